"""Delimited text, with or without a header."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from qpforms.cli.files import DELIMITERS
from qpforms.cli.files.header import Record, Shape, counts_from, split_head, with_row_names
from qpforms.cli.files.numerals import is_number
from qpforms.cli.files.table import Table, text_cells
from qpforms.errors import InputError

HEAD = 300  # the number of lines that decide the layout
VOTERS = 25  # the last of those lines, being furthest from any title, decide the delimiter
SNIFFED = 5000  # characters; the sniffer's time grows with their square

_QUOTED = re.compile(r'"[^"]*"|\'')  # the sniffer would take an apostrophe for a quote too


@dataclass(frozen=True)
class Layout:
    """What the user says about a text file. None leaves it to be found."""

    encoding: str | None = None
    delimiter: str | None = None
    skip: int = 0
    header: bool | None = None
    expected: tuple[str, ...] = ()  # names by which the header is known, if there is one


def read_delimited(lines: list[str], layout: Layout) -> Table:
    delimiter = layout.delimiter or _sniff(lines)
    records = _records(lines, delimiter)
    head = list(islice(records, HEAD))
    if not head:
        raise InputError("The file has no rows: it is empty.")
    if layout.header is not False:
        head = with_row_names(head, lines)
    shape = Shape.of(head, delimiter)
    titles, header, body = split_head(head, shape, layout.header, layout.expected)
    if not layout.delimiter and not header:
        _refuse_split_decimals(titles, body, delimiter)
    width = len(header.cells) if header else shape.width
    cells, numbers = text_cells(chain(body, records), width)

    kind = f"{DELIMITERS.get(delimiter, delimiter)}-separated" if width > 1 else "text"
    where = f"header on line {header.line}" if header else "no header"
    table = Table(f"{kind}, {where}", cells, header.cells if header else None, numbers)
    table.semicolons = delimiter == ";"
    table.notes = [
        f"skipped line {t.line}, above the table: {lines[t.line - 1]!r:.60}" for t in titles
    ]
    if layout.header is None and not header and body[0].cells == ["0"]:
        table.notes.append("read the first 0 as a row, not as pandas' header; see --header")
    if not header and _has_quoted_counts(table, lines[body[0].line - 1], delimiter):
        table.row_names = 0
    return table


def _has_quoted_counts(table: Table, line: str, delimiter: str) -> bool:
    """Whether the rows start "1", "2", ... beside bare numbers, as R writes their names."""
    if not line.startswith('"1"') or not _isolates_numbers(delimiter, [line]):
        return False
    return counts_from(1, table.texts(0))


def _sniff(lines: list[str]) -> str:
    """The delimiter of the rows. If a title or a damaged row hides it, each line has a vote."""
    head = list(islice(filter(re.compile(r"\w").search, lines), HEAD))
    has_digit = re.compile(r"\d").search
    if any(map(has_digit, head[len(head) // 2 :])):  # so the lines without one are not rows
        head = list(filter(has_digit, head))
    # What is in quotes says nothing about the delimiter, and would mislead the sniffer.
    sample = [_QUOTED.sub(_stand_in, line).strip(" ") for line in head[-VOTERS:]]
    votes = Counter(_delimiter(line) or "," for line in sample)
    common = _delimiter("\n".join(sample)) if len(votes) > 1 else None
    found = common or (votes.most_common(1)[0][0] if votes else ",")
    # Each row may have a list such as red|blue in a cell. The true delimiter sets numbers apart.
    rivals = (sign for sign in DELIMITERS if sign != " " and all(sign in line for line in sample))
    return next((sign for sign in (found, *rivals) if _isolates_numbers(sign, sample)), found)


def _stand_in(quoted: re.Match[str]) -> str:
    return "0" if is_number(quoted[0].strip('"')) else "x"


def _isolates_numbers(delimiter: str, lines: list[str]) -> bool:
    return any(is_number(cell.strip()) for line in lines for cell in line.split(delimiter))


def _delimiter(sample: str) -> str | None:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    try:
        return sniffer.sniff(sample[:SNIFFED], "".join(DELIMITERS)).delimiter
    except csv.Error:
        return None


def _records(lines: list[str], delimiter: str) -> Iterator[Record]:
    """The rows that are not blank."""
    if delimiter == " ":
        lines = [line.replace("\t", " ") for line in lines]
    ended = (line.strip(" ") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield Record(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"The row at line {line} has a stray or open quote ({error}).") from None


def _refuse_split_decimals(titles: list[Record], body: list[Record], delimiter: str) -> None:
    """Lines such as 1,5 are two columns, unless one name or a leading zero casts doubt on that."""
    lines = [delimiter.join(record.cells) for record in body]
    if not all(re.fullmatch(r"[-+]?\d+(,\d+)?", line) for line in lines):
        return
    split = [line for line in lines if "," in line]
    if split and (titles or any(re.search(r",0\d", line) for line in split)):
        raise InputError(
            f"Lines such as {split[0]!r} may be two columns, or one with a decimal comma. "
            "Use --delimiter comma for two, or --delimiter semicolon for one."
        )
