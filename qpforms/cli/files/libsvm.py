"""LIBSVM's sparse rows, and its layout for a precomputed kernel."""

import io
import re
from itertools import islice

import numpy as np
import scipy.sparse

from qpforms.cli.files.numerals import is_number
from qpforms.cli.files.table import Table
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array

SAMPLE = 100  # the number of lines that decide whether a file is LIBSVM's
_PAIR = r"(qid|\d+):[^\s:,;]+"
_ROW = re.compile(rf"\s*(?P<label>[^\s:;#]+\s+)?{_PAIR}((?P<more>\s+{_PAIR})|\s*#|\s*$)")


def is_libsvm(lines: list[str]) -> bool:
    """Whether most lines are such rows. One is not enough: a title may end in a time of day."""
    sample = islice(filter(_has_row, lines), SAMPLE)
    telling = [line for line in sample if not is_number(line.strip())]  # a row of zeros is a label
    return 2 * sum(map(_is_row, telling)) > len(telling)


def read_libsvm(lines: list[str]) -> Table:
    numbers = np.flatnonzero(list(map(_has_row, lines)))
    # Rows to be predicted may lack their labels, and LIBSVM's guide gives them the serial "?".
    is_labelled = any(":" not in lines[k].split(maxsplit=1)[0] for k in numbers)
    rows = [lines[k] if is_labelled else f"0 {lines[k]}" for k in numbers]
    rows = [row.replace(" 0:?", " 0:0") for row in rows]
    try:
        X, y = _load(rows)
    except (ValueError, OverflowError) as error:
        k = numbers[_first_bad(rows)]
        raise InputError(
            f"Line {k + 1} is no LIBSVM row: {lines[k]!r:.60} ({error}). Mend it, or see --skip."
        ) from None
    first_index = 0 if (X.indices == 0).any() else 1
    table = Table("LIBSVM", X[:, 1:] if first_index else X, lines=numbers + 1)
    table.first_index = first_index
    if is_labelled:
        table.vectors = {"label": y}
        table.labels = ["label"]
    return table


def serial_numbers(table: Table) -> list[int] | None:
    """Each row's own column of a precomputed kernel, if the rows start with 0:serial."""
    if table.first_index != 0 or table.width <= table.height:
        return None
    serials = table.column(0)
    are_columns = np.isin(serials, np.arange(1, table.width)).all()
    return serials.astype(int).tolist() if are_columns else None


def _has_row(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _is_row(line: str) -> bool:
    found = _ROW.match(line)
    if found is None:
        return False
    return bool(found["more"]) or not found["label"] or is_number(found["label"].strip())


def _load(rows: list[str]) -> tuple[scipy.sparse.csr_array, Array]:
    from sklearn.datasets import load_svmlight_file

    X, y, *_ = load_svmlight_file(io.BytesIO("\n".join(rows).encode()), zero_based=True)  # pyright: ignore[reportArgumentType]
    return scipy.sparse.csr_array(X), y


def _first_bad(rows: list[str]) -> int:
    """The reader names no line, so halve the rows until one is left."""
    low = 0
    high = len(rows)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _load(rows[low:middle])
            low = middle
        except (ValueError, OverflowError):
            high = middle
    return low
