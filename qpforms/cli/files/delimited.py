"""Delimited text, with or without a header, and the ARFF and KEEL files that wrap it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from qpforms.cli.files import DELIMITERS
from qpforms.cli.files.header import Record, Shape, split_head
from qpforms.cli.files.numerals import TEXT
from qpforms.cli.files.table import Table
from qpforms.errors import InputError

HEAD = 300  # the number of lines that decide the layout
SNIFFED = 5000  # characters; the sniffer's time grows with their square


@dataclass(frozen=True)
class Layout:
    """What the user says about a text file. None leaves it to be found."""

    encoding: str | None = None
    delimiter: str | None = None
    skip: int = 0
    header: bool | None = None


def read_delimited(lines: list[str], layout: Layout) -> Table:
    names, output = _take_attributes(lines)
    delimiter = layout.delimiter or _sniff(lines)
    records = _records(lines, delimiter)
    head = list(islice(records, HEAD))
    shape = Shape.of(head, delimiter)
    titles, header, body = split_head(head, shape, False if names else layout.header)
    if not layout.delimiter and not (header or names):
        _refuse_split_decimals(titles, body, delimiter)
    names = names or (header and header.cells)
    width = len(names) if names else shape.width

    blocks = []
    numbers = []
    rows = chain(body, records)
    while block := list(islice(rows, 1 + 100_000 // width)):
        blocks.append(np.array([record.fitted(width) for record in block], dtype=TEXT))
        numbers += [record.line for record in block]
    if not blocks:
        raise InputError("There is a header, but no rows below it.")
    kind = f"{DELIMITERS.get(delimiter, delimiter)}-separated" if width > 1 else "text"
    where = f"header on line {header.line}" if header else "@attribute header" if names else None
    table = Table(f"{kind}, {where or 'no header'}", np.concatenate(blocks), names or None)
    table.lines = np.array(numbers)
    table.semicolons = delimiter == ";"
    table.label = table.find(output, "@outputs") if output else None
    table.notes = [
        f"skipped line {t.line}, above the table: {lines[t.line - 1]!r:.60}" for t in titles
    ]
    return table


def _take_attributes(lines: list[str]) -> tuple[list[str], str | None]:
    """The column names and the label's in an ARFF or KEEL header, whose lines are then blanked."""
    first = next((line.strip() for line in lines if line.strip()[:1] not in ("", "%")), "")
    if not first.lower().startswith("@relation"):
        return [], None
    names = []
    output = None
    for k, line in enumerate(lines):
        if found := re.match(r"""(?i)\s*@attribute\s+('.*?'|".*?"|[^\s{]+)""", line):
            names.append(found[1].strip("'\""))
        elif found := re.match(r"(?i)\s*@outputs?\s+(.+)", line):
            output = found[1].strip()
        elif not re.match(r"(?i)\s*(%|@(relation|inputs?|data)\b)", line):
            continue
        lines[k] = ""
    return names, output


def _sniff(lines: list[str]) -> str:
    """The delimiter of the rows. If a title or a damaged row hides it, each line has a vote."""
    with_digits = list(islice(filter(re.compile(r"\d").search, lines), HEAD))
    sample = [line.strip(" ") for line in with_digits[-25:] or lines[:1]]
    votes = Counter(_delimiter(line) or "," for line in sample)
    if len(votes) > 1 and (common := _delimiter("\n".join(sample))):
        return common
    return votes.most_common(1)[0][0] if votes else ","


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
