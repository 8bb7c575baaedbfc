"""Weka's ARFF, dense or sparse, and KEEL's variant of it.

SciPy's reader lacks sparse rows and strings, and liac-arff cuts the fractions off "integer" values.
Neither takes a comment after a row, a row's weight or KEEL's header.
"""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from qpforms.cli.files import numerals
from qpforms.cli.files.header import Record
from qpforms.cli.files.table import Table, is_indicator, listed, text_cells
from qpforms.errors import InputError

SAMPLE = 5  # @relation is among this many first lines, comments aside
WEIGHT = "instance weight"  # Weka's name for the {2} that may end a row

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# A quote opens a value only at its start, so that O'Hara may go without any.
_BEFORE_COMMENT = re.compile(rf"(?:(?<!\w)(?:{_QUOTED})|[^%])*+")
_WORD = re.compile(rf"{_QUOTED}|\S+")
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(.*)")
_WEIGHTED = re.compile(r"(.*\S)(?:\s*,\s*|\s+)\{\s*([^\s{}]+)\s*\}")
_ENTRY = re.compile(r"(\d+)\s+(.+)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

Line = tuple[int, str]  # its number from 1, and its text without any comment


@dataclass
class Header:
    names: list[str] = field(default_factory=list)
    levels: dict[int, list[str]] = field(default_factory=dict)  # of the nominal attributes
    strings: list[int] = field(default_factory=list)  # the attributes of free text, or dates
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


def is_arff(lines: list[str]) -> bool:
    first = islice(_statements(lines), SAMPLE)
    return any(re.match(r"(?i)@(relation|attribute)(\s|$)", text) for _, text in first)


def read_arff(lines: list[str], delimiter: str) -> Table:
    statements = _statements(lines)
    header = _read_header(statements)
    rows, weights = _take_weights(list(statements))
    if not rows:
        raise InputError("There is a header, but no rows below it.")
    if any(text.startswith("{") for _, text in rows):
        table = _sparse_table(rows, header)
    else:
        width = len(header.names)
        cells, _ = text_cells((_record(row, delimiter, width) for row in rows), width)
        table = Table("ARFF", cells, header.names, levels=header.levels)
    table.lines = np.array([line for line, _ in rows])
    if weights is not None:
        table.vectors[WEIGHT] = weights
        table.weight = WEIGHT
    if not table.is_sparse:
        _require_declared(table)
    _apply_keel_roles(table, header)
    return table


def _statements(lines: list[str]) -> Iterator[Line]:
    for number, line in enumerate(lines, 1):
        found = "%" in line and _BEFORE_COMMENT.match(line)
        text = (found[0] if found else line).strip()
        if text.strip(", \t"):
            yield number, text


def _read_header(statements: Iterator[Line]) -> Header:
    """Take the statements up to @data."""
    header = Header()
    for line, text in statements:
        keyword = text.split()[0].lower()
        rest = text[len(keyword) :].strip()
        if keyword == "@data" and header.names:
            return header
        if keyword == "@attribute" and (found := _ATTRIBUTE.fullmatch(rest)):
            _declare(header, _unquoted(found[1]), found[2], line)
        elif keyword in ("@input", "@inputs"):
            header.inputs += map(_unquoted, _split(rest, ",", line))
        elif keyword in ("@output", "@outputs"):
            header.outputs += map(_unquoted, _split(rest, ",", line))
        elif keyword != "@relation":
            raise InputError(
                f"Line {line} is no @attribute, and stands above @data: {text!r:.60}. "
                "Mend it, or see --skip."
            )
    raise InputError("The ARFF header has no @data line.")


def _declare(header: Header, name: str, kind: str, line: int) -> None:
    position = len(header.names)
    header.names.append(name)
    if kind.startswith("{") and kind.endswith("}"):
        header.levels[position] = list(map(_unquoted, _split(kind[1:-1], ",", line)))
    elif re.match(r"(?i)string|date", kind):
        header.strings.append(position)
    elif not re.match(r"(?i)numeric|real|integer", kind):
        raise InputError(
            f"Line {line} gives {name!r:.60} the type {kind!r:.60}, but only numeric, nominal, "
            "string and date attributes can be read."
        )


def _take_weights(rows: list[Line]) -> tuple[list[Line], NDArray | None]:
    """The rows without their weights, and those, if any row has one."""
    weights = ["1"] * len(rows)
    bare = list(rows)
    for k, (line, text) in enumerate(rows):
        if text.endswith("}") and (found := _WEIGHTED.fullmatch(text)):
            bare[k] = line, found[1].rstrip(", ")
            weights[k] = found[2]
    return bare, None if bare == rows else np.array(weights, dtype=numerals.TEXT)


def _split(text: str, delimiter: str, line: int) -> list[str]:
    """The values between the delimiters, still in their quotes."""
    if "'" not in text and '"' not in text:
        return [value.strip() for value in text.split(delimiter)]
    end = re.escape(delimiter)
    values = re.findall(rf"((?:(?<!\w)(?:{_QUOTED})|[^{end}])*+){end}", text + delimiter)
    for value in values:
        if value.lstrip()[:1] in ("'", '"') and not re.match(_QUOTED, value.lstrip()):
            raise InputError(f"Line {line} has an open quote: {value!r:.60}.")
    return [value.strip() for value in values]


def _unquoted(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), value[1:-1]).strip()


def _record(row: Line, delimiter: str, width: int) -> Record:
    line, text = row
    values = _split(text, delimiter, line)
    if len(values) == 1 < width:  # Weka also takes spaces and tabs between the values
        values = _WORD.findall(text)
    has_quotes = "'" in text or '"' in text
    return Record(line, list(map(_unquoted, values)) if has_quotes else values)


def _require_declared(table: Table) -> None:
    for column, levels in table.levels.items():
        cells = table.column(column).tolist()
        spellings = {cell: _level(cell, levels) for cell in set(cells)}
        if None in spellings.values():
            row = next(k for k, cell in enumerate(cells) if spellings[cell] is None)
            raise InputError(
                f"The cell at {table.place(row, column)} is {cells[row]!r:.60}, but its "
                f"@attribute allows only {listed(levels)}."
            )
        table.cells[:, column] = [spellings[cell] for cell in cells]


def _level(cell: str, levels: list[str]) -> str | None:
    """The declared value that the cell spells, as 1.0 does 1 and Yes does yes; or "?" for a gap."""
    if cell in levels:
        return cell
    if numerals.is_missing(cell):
        return "?"
    return next((level for level in levels if numerals.key(level) == numerals.key(cell)), None)


def _entries(row: Line, width: int) -> dict[int, str]:
    """The values that a row states, by position. A sparse file may have dense rows too."""
    line, text = row
    if not text.startswith("{"):
        return dict(enumerate(_record(row, ",", width).fitted(width)))
    pairs = [_ENTRY.fullmatch(pair) for pair in _split(text[1:-1], ",", line) if pair]
    entries = {int(pair[1]): _unquoted(pair[2]) for pair in pairs if pair}
    if not text.endswith("}") or len(entries) < len(pairs) or max(entries, default=0) >= width:
        raise InputError(
            f"Line {line} is no sparse row: {text!r:.60}. It needs {{position value, ...}}, "
            f"with each position from 0 to {width - 1} at most once."
        )
    return entries


def _sparse_table(rows: list[Line], header: Header) -> Table:
    """A value that is left out is 0, or a nominal attribute's first. Those are stored as codes."""
    # The codes of false and true must be their values, whichever is declared first.
    levels = {
        k: sorted(own, key=str.lower) if is_indicator(own) else own
        for k, own in header.levels.items()
    }
    unstated = {k: own[0] for k, own in header.levels.items() if own[0] != levels[k][0]}
    strings: dict[int, list[str]] = {k: [] for k in header.strings}
    unstated |= dict.fromkeys(strings, "?")

    def code(position: int, cell: str, line: int) -> float:
        if position in strings:
            strings[position].append(cell)
            return numerals.number(cell, ".")
        if position not in levels:
            value = numerals.number(cell, ".")
            if value == value or numerals.is_missing(cell):
                return value
        elif (level := _level(cell, levels[position])) is not None:
            return levels[position].index(level) if level in levels[position] else np.nan
        raise InputError(
            f"Line {line} has {cell!r:.60} for {header.names[position]!r:.60}, which its "
            "@attribute does not allow."
        )

    width = len(header.names)
    values = array("d")
    positions = array("q")
    starts = [0]
    for row in rows:
        entries = unstated | _entries(row, width)
        values.extend(code(position, cell, row[0]) for position, cell in entries.items())
        positions.extend(entries)
        starts.append(len(values))
    parts = np.array(values), np.array(positions), np.array(starts)
    cells = scipy.sparse.csr_array(parts, shape=(len(rows), width)).tocsc()  # read by column
    words = {k: np.array(own, dtype=numerals.TEXT) for k, own in strings.items()}
    return Table("sparse ARFF", cells, header.names, levels=levels, words=words)


def _apply_keel_roles(table: Table, header: Header) -> None:
    table.labels = [table.find(name, "@outputs") for name in header.outputs]
    if inputs := {table.find(name, "@inputs") for name in header.inputs}:
        table.withheld = [k for k in range(table.width) if k not in inputs]
