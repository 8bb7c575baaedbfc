"""Tell the titles, the header and the rows of a text file apart, by where its numbers are."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from qpforms.cli.files.numerals import MISSING, fold, is_missing, is_number, key, marks, number
from qpforms.errors import InputError

SHORT_COUNT = 3  # a row often starts 0, 1 by chance, and seldom 0, 1, 2


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def length(self) -> int:
        """The number of cells, less any empty ones at the end."""
        return max((k + 1 for k, cell in enumerate(self.cells) if cell), default=0)

    def fitted(self, width: int) -> list[str]:
        if len(self.cells) < width or any(self.cells[width:]):
            raise InputError(
                f"Line {self.line} has {len(self.cells)} cell(s), but the table has {width} "
                f"column(s): {_shown(self)}. Mend the line, or see --skip and --delimiter."
            )
        return self.cells[:width]


class HeaderDoubt(InputError):
    def __init__(self, record: Record) -> None:
        self.doubt = f"Line {record.line} may be a header or a row: {_shown(record)}."
        skip = f", and --skip {record.line - 1}" if record.line > 1 else ""
        super().__init__(f"{self.doubt} Say which with --header or --no-header{skip}.")


@dataclass(frozen=True)
class Shape:
    """What most rows look like."""

    columns: list[Counter[str]]
    numeric: list[int]
    spaced: bool  # whether spaces separate the cells, and so also the words of a title

    @classmethod
    def of(cls, head: list[Record], delimiter: str) -> "Shape":
        has_numbers = any(is_number(c) for record in head[len(head) // 2 :] for c in record.cells)
        rows = [r for r in head if any(map(is_number, r.cells))] if has_numbers else head
        usual = _usual_size(rows)
        rows = [record for record in rows if len(record.cells) == usual]
        width = max(record.length for record in rows)
        columns = [Counter(record.cells[k] for record in rows) for k in range(width)]
        numeric = [k for k, own in enumerate(columns) if has_numbers and _is_numeric(own)]
        return cls(columns, numeric, delimiter == " ")

    @property
    def width(self) -> int:
        return len(self.columns)

    def is_row(self, cells: list[str]) -> bool:
        return len(cells) >= self.width and all(is_number(cells[k]) for k in self.numeric)

    def is_header(self, cells: list[str]) -> bool:
        """Whether the cells are words that name the columns, and are not found in them."""
        named = [cell for cell in cells if cell]
        pairs = [(c, own) for c, own in zip(cells, self.columns, strict=False) if any(own)]
        unnamed = sum(not cell for cell, _ in pairs[1:])  # the first may hold row labels
        return (
            len(cells) >= self.width
            and not (self.spaced and len(cells) > self.width)
            and unnamed < len(named)
            and not any(map(is_number, named))
            and not all(cell.lower() in MISSING for cell in named)
            and not any(cell and own[cell] for cell, own in pairs)
        )

    def is_title(self, cells: list[str]) -> bool:
        """Whether a line above a table without a header can be no damaged row or header."""
        if is_number(cells[0]) or cells[0].lower() in MISSING:
            return False
        if cells[0][0] in "#%" and len(cells) != self.width:
            return True
        if self.spaced:
            wordy = 2 * sum(map(is_number, cells)) < len(cells)
            return wordy and len(cells) not in (self.width, self.width - 1)
        return not any(cells[1:])


Split = tuple[list[Record], Record | None, list[Record]]


def with_row_names(head: list[Record], lines: list[str]) -> list[Record]:
    """The head, with the cell above the row names that R's write.table leaves out."""
    size = _usual_size(head)
    k = next(k for k, record in enumerate(head) if len(record.cells) == size)
    header = head[k - 1]
    if k == 0 or len(header.cells) != size - 1 or any(map(is_number, header.cells)):
        return head
    if all(record.length < size for record in head[k:]):  # the rows only end in a delimiter
        return head
    row_names = [record.cells[0] for record in head[k:]]
    are_quoted = all(lines[record.line - 1].startswith('"') for record in (header, head[k]))
    are_counted = counts_from(1, row_names)
    # Without R's quotes, the line may as well be a title or a header that lacks its last name.
    are_plain_names = size > 2 and (are_counted or not any(map(is_number, row_names)))
    if not (are_quoted or are_plain_names) or len(set(row_names)) < len(row_names):
        return head
    return [*head[: k - 1], Record(header.line, ["", *header.cells]), *head[k:]]


def split_head(
    head: list[Record], shape: Shape, header: bool | None, expected: tuple[str, ...]
) -> Split:
    """The titles, the header and the first rows. `header` says whether the first line is one."""
    if header is not None:
        return ([], _names(head[0], shape), head[1:]) if header else ([], None, head)
    if (k := _line_with(expected, head)) is not None:
        return head[:k], _names(head[k], shape), head[k + 1 :]
    if not shape.numeric:
        return _split_words(head, shape)
    above = list(takewhile(lambda record: not shape.is_row(record.cells), head))
    found = [k for k, record in enumerate(above) if shape.is_header(_uncommented(record, shape))]
    if found:
        k = found[-1]
        if k - 1 in found and _rivals(head[k - 1], head[k]):
            raise InputError(
                f"Lines {head[k - 1].line} and {head[k].line} both look like a header. Remove one, "
                f"or use --skip {head[k - 1].line} to take the names from the second."
            )
    else:
        k = len(list(takewhile(lambda record: shape.is_title(record.cells), above)))
        if k == len(head) or not _has_numbers_for_names(head[k], shape):
            return head[:k], None, head[k:]
    return head[:k], _names(head[k], shape), head[k + 1 :]


def _usual_size(records: list[Record]) -> int:
    """The commonest number of cells. In a tie the later lines win, as titles come first."""
    return Counter(len(record.cells) for record in reversed(records)).most_common(1)[0][0]


def _is_numeric(column: Counter[str]) -> bool:
    """Whether most of the cells that are there are numbers."""
    numbers = sum(count for cell, count in column.items() if is_number(cell))
    gaps = sum(count for cell, count in column.items() if cell.lower() in MISSING)
    return 2 * numbers > column.total() - gaps


def _line_with(names: tuple[str, ...], head: list[Record]) -> int | None:
    """The place of the line that has all the names. Numbers count on the first line only."""
    if not names:
        return None
    wanted = set(map(fold, names))
    candidates = head[:1] if all(map(is_number, names)) else head
    return next((k for k, r in enumerate(candidates) if wanted <= set(map(fold, r.cells))), None)


def _split_words(head: list[Record], shape: Shape) -> Split:
    """In a table without numbers, a row's words come again in their columns, and names do not."""
    k = 0
    while k + 1 < len(head) and _is_above_words(head[k], head[k + 1], shape):
        k += 1
    first = head[k]
    if k + 1 == len(head):
        raise InputError(
            f"The file has no rows of numbers, and only one of words: {_shown(first)}. "
            "If that is a row, put a header above it; or see --delimiter."
        )
    pairs = [(cell, own) for cell, own in zip(first.cells, shape.columns, strict=False) if cell]
    repeating = sum(max(own.values()) > 1 for _, own in pairs)
    recurring = sum(own[cell] > 1 for cell, own in pairs)
    if 2 * recurring > repeating:
        return head[:k], None, head[k:]
    if recurring or not repeating:
        raise HeaderDoubt(first)
    return head[:k], _names(first, shape), head[k + 1 :]


def _is_above_words(record: Record, below: Record, shape: Shape) -> bool:
    """Whether the line is a title: a comment, or one cell, or no row and set apart."""
    is_comment = record.cells[0].startswith("#") and len(record.cells) != shape.width
    is_apart = below.line > record.line + 1 and record.length != shape.width
    is_one_cell = record.length == 1 < shape.width
    return is_comment or is_apart or is_one_cell


def _shown(record: Record) -> str:
    return f"{' | '.join(record.cells)!r:.80}"


def _rivals(upper: Record, lower: Record) -> bool:
    """Whether the upper line may as well be the header, with units or a damaged row below it."""
    as_full = sum(map(bool, upper.cells)) >= sum(map(bool, lower.cells))
    return as_full and upper.line + 1 == lower.line and not upper.cells[0].startswith("#")


def _names(record: Record, shape: Shape) -> Record:
    cells = _uncommented(record, shape)
    names = Record(record.line, cells)
    return Record(record.line, names.fitted(max(shape.width, names.length)))


def _uncommented(record: Record, shape: Shape) -> list[str]:
    """The cells without the "# " that NumPy puts before a header."""
    first, *rest = record.cells
    return rest if shape.spaced and first == "#" else [first.removeprefix("# "), *rest]


def _has_numbers_for_names(record: Record, shape: Shape) -> bool:
    """Whether the first row is really a header, such as years or the 0, 1, 2 that pandas writes."""
    pairs = [(c, own - Counter([c])) for c, own in zip(record.cells, shape.columns, strict=False)]
    words = [(cell, below) for cell, below in pairs if cell and not is_number(cell)]
    numbered = {cell: below for cell, below in pairs if is_number(cell)}
    if not numbered or any(below[cell] for cell, below in words):
        return False
    # A word that stands alone above a column of repeated labels may be that column's name.
    doubtful = any(
        len(below) > 1 and min(below.values()) > 2 and cell.lower() not in MISSING
        for cell, below in words
    )
    numbers = [cell for cell, _ in pairs if is_number(cell)]
    if counts_from(0, numbers):
        if _is_pandas_header(pairs):
            return True
        doubtful = doubtful or len(numbers) > 1
    elif len(numbered) == len(numbers):  # names do not repeat
        certain, possible = _as_names(numbered)
        if certain:
            return True
        doubtful = doubtful or possible
    elif len(numbers) > SHORT_COUNT and counts_from(0, numbers[:-1]) and numbers[-1] == "0":
        doubtful = True  # pandas.concat of a table and its labels, each without names
    if doubtful:
        raise HeaderDoubt(record)
    return False


def counts_from(start: int, cells: list[str]) -> bool:
    return all(cell == str(k) for k, cell in enumerate(cells, start))


def _is_pandas_header(pairs: list[tuple[str, Counter[str]]]) -> bool:
    """Whether a line 0, 1, 2, given with the cells below each, is unlike a row of its table."""
    corner, first_column = pairs[0]
    if not corner and any(first_column) and not any(map(is_missing, first_column)):
        return True  # the index has no name
    is_long = len(pairs) >= SHORT_COUNT
    if is_long and sum(_has_fractions(below) for cell, below in pairs if is_number(cell)) >= 2:
        return True
    # A column of two classes would have the line's cell as a third.
    last, classes = pairs[-1]
    has_two_classes = len(classes) == 2 and min(classes.values()) > 1
    return has_two_classes and not is_missing(last) and key(last) not in map(key, classes)


def _has_fractions(column: Counter[str]) -> bool:
    return any(re.search(r"\d[.,]\d", cell) for cell in column)


def _as_names(numbered: dict[str, Counter[str]]) -> tuple[bool, bool]:
    """Whether some numbers are surely, and whether possibly, the names of the cells below them."""
    n = len(numbered)
    columns = list(numbered.values())
    fractional = list(map(_has_fractions, columns))
    values = np.array([_size(cell) for cell in numbered])
    dwarfs = values > [10 * max(map(_size, below), default=np.inf) for below in columns]
    steps = np.diff(values)
    if all(map(_is_year, numbered)) and (abs(steps) <= 10).all():
        unlike = bool((dwarfs | fractional).all()) if n > 1 else False
        others = not all(_is_year(cell) for below in columns for cell in below)
        return unlike, others if n > 1 else bool(dwarfs.all())
    if n < 2 or columns[0].total() < 3:
        return False, False
    whole = all(map(str.isdigit, numbered))
    rising = n > 2 and (steps > 0).all()
    evenly = rising and whole and np.ptp(steps) == 0
    return False, bool((dwarfs.all() and (whole or rising)) or (evenly and all(fractional)))


def _is_year(cell: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d", cell))


def _size(cell: str) -> float:
    """The least magnitude that the cell can be read as, or 0 if it is no number."""
    return min((abs(number(cell, mark)) for mark in marks(cell)), default=0.0)
