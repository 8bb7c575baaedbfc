"""Numbers as people write them: with a decimal point or comma, and perhaps grouped in thousands."""

import re
import unicodedata
from collections import Counter
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from qpforms.data.unrounded import LONG
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array

TEXT = np.dtypes.StringDType()
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "<null>", "."})
TRUTH = {"false": 0.0, "true": 1.0}
VOTES = 1000  # the number of cells that decide the decimal mark

Label = int | float | str

_GROUPING = {".": ",\u00a0\u202f'", ",": ".\u00a0\u202f'"}
_PATTERNS = {
    mark: re.compile(
        rf"[-+−]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{groups}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+−]?\d+)?"
    )
    for mark, groups in _GROUPING.items()
}
_PLAIN = {mark: str.maketrans(mark + "−", ".-", groups) for mark, groups in _GROUPING.items()}


def fold(text: str) -> str:
    """Text without its letter case, outer spaces and way of storing accents."""
    return unicodedata.normalize("NFC", text.strip().casefold())


def is_missing(cell: str) -> bool:
    return fold(cell) in MISSING


def label(cell: str, mark: str = ".") -> Label:
    """A number if it is one, so that 1, +1 and 1.0 are one class and 10 sorts after 9."""
    cell = cell.strip()
    value = number(cell, "," if "," in cell and mark == "," else ".")
    if not abs(value) < LONG:
        return unicodedata.normalize("NFC", cell)
    return int(value) if value.is_integer() else value


def key(cell: str) -> str:
    """What all the spellings of a class or category have in common."""
    plain = unicodedata.normalize("NFKC", str(label(cell)))  # without full-width letters
    return fold(plain).removesuffix(".")


def marks(cell: str) -> str:
    """The decimal marks with which the cell is a number."""
    return "".join(mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell))


def is_number(cell: str) -> bool:
    return bool(marks(cell))


def number(cell: str, mark: str) -> float:
    """The cell's value with that decimal mark, or NaN."""
    return float(cell.translate(_PLAIN[mark])) if _PATTERNS[mark].fullmatch(cell) else np.nan


def numbers(cells: NDArray, mark: str) -> Array:
    """`number` for a table of cells. A column of nothing but true and false is 1 and 0."""
    # Python reads 1_000 as a number, and would take a grouping point for a decimal one.
    if not any(_containing(cells, sign).any() for sign in ("_." if mark == "," else "_")):
        try:
            return (cells if mark == "." else np.strings.replace(cells, ",", ".")).astype(float)
        except ValueError:
            pass
    if cells.shape[1] > 1:
        return np.hstack([numbers(column[:, None], mark) for column in cells.T])
    column = cells[:, 0].tolist()
    distinct = set(column)
    if all(fold(cell) in TRUTH or is_missing(cell) for cell in distinct):
        values = {cell: TRUTH.get(fold(cell), np.nan) for cell in distinct}
    else:
        values = {cell: number(cell, mark) for cell in distinct}
    return np.array([values[cell] for cell in column])[:, None]


def decimal_mark(cells: NDArray, semicolons: bool) -> str:
    """The mark that the cells show. Files with semicolons are expected to have decimal commas."""
    commas = _containing(cells, ",")
    if not (semicolons or commas.any()):
        return "."
    marked = commas | _containing(cells, ".")
    candidates = (cells.flat[k] for k in np.flatnonzero(marked))
    telling = (found for found in map(marks, candidates) if len(found) == 1)
    if votes := Counter(islice(telling, VOTES)):
        return votes.most_common(1)[0][0]
    doubtful = next(filter(is_number, cells[marked & ~commas if semicolons else commas]), None)
    if doubtful is not None:
        low, high = sorted(number(doubtful, mark) for mark in ".,")
        raise InputError(
            f"{doubtful!r} may be {low:g} or {high:g}, and no other cell shows which. "
            "Name the decimal mark with --decimal point or --decimal comma."
        )
    return "," if semicolons and commas.any() else "."


def _containing(cells: NDArray, sign: str) -> NDArray[np.bool_]:
    return np.strings.find(cells, sign) >= 0
