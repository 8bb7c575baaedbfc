"""Tell the titles, the header and the rows of a text file apart, by where its numbers are."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from qpforms.cli.files.numerals import MISSING, is_number, marks, number
from qpforms.errors import InputError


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
                f"column(s): {' | '.join(self.cells)!r:.80}. Mend the line, or see --skip and "
                "--delimiter."
            )
        return self.cells[:width]


@dataclass(frozen=True)
class Shape:
    """What most rows look like."""

    columns: list[Counter[str]]
    numeric: list[int]
    spaced: bool  # whether spaces separate the cells, and so also the words of a title

    @classmethod
    def of(cls, head: list[Record], delimiter: str) -> "Shape":
        rows = [record for record in head if any(map(is_number, record.cells))]
        if not rows:
            found = head and f"It starts {' | '.join(head[0].cells)!r:.80}; see --delimiter."
            raise InputError(f"The file has no rows of numbers. {found or 'It is empty.'}")
        usual = Counter(len(record.cells) for record in reversed(rows)).most_common(1)[0][0]
        rows = [record for record in rows if len(record.cells) == usual]
        width = max(record.length for record in rows)
        columns = [Counter(record.cells[k] for record in rows) for k in range(width)]
        numeric = [
            k
            for k, column in enumerate(columns)
            if 2 * sum(n for cell, n in column.items() if is_number(cell)) > len(rows)
        ]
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


def split_head(
    head: list[Record], shape: Shape, header: bool | None
) -> tuple[list[Record], Record | None, list[Record]]:
    """The titles, the header and the first rows. `header` says whether the first line is one."""
    if header is not None:
        return ([], _names(head[0], shape), head[1:]) if header else ([], None, head)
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
    if len(numbered) == sum(is_number(cell) for cell, _ in pairs):  # names do not repeat
        certain, possible = _as_names(numbered, beside_words=bool(words))
        if certain:
            return True
        doubtful = doubtful or possible
    if doubtful:
        raise InputError(
            f"Line {record.line} may be a header or a row: {' | '.join(record.cells)!r:.80}. "
            "Say which with --header or --no-header"
            + (f", and --skip {record.line - 1}." if record.line > 1 else ".")
        )
    return False


def _as_names(numbered: dict[str, Counter[str]], beside_words: bool) -> tuple[bool, bool]:
    """Whether some numbers are surely, and whether possibly, the names of the cells below them."""
    n = len(numbered)
    columns = list(numbered.values())
    fractional = [any(re.search(r"\d[.,]\d", cell) for cell in below) for below in columns]
    if list(numbered) == list(map(str, range(n))):
        return sum(fractional) >= 2 and (beside_words or n > 2), n > 3 or sum(fractional) == 2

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
