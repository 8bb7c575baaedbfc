"""Give each column of a table its role: feature, label, weight or none."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse

from qpforms.cli.files import numerals
from qpforms.cli.files.labels import Labels, read_labels
from qpforms.cli.files.table import Column, Table, fold
from qpforms.data.inputs import MAX_COLUMNS
from qpforms.data.unrounded import LONG
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array, Matrix

LABEL_NAMES = ("label", "class", "target")


@dataclass(frozen=True)
class Roles:
    """What the user says about the columns."""

    label: str | None = None
    positive: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    weights: str | None = None
    decimal: str | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    table: Table
    X: Matrix
    features: list[int]
    label: Column | None = None
    labels: Labels | None = None
    weight: Column | None = None
    weights: Array | None = None
    ignored: list[Column] = field(default_factory=list)


def select(table: Table, roles: Roles, *, labelled: bool) -> Dataset:
    if 0 in table.cells.shape or table.width > MAX_COLUMNS:
        raise InputError(
            f"The table has {table.cells.shape[0]:,} rows and {table.width:,} columns, but needs "
            f"a row, and from 1 to {MAX_COLUMNS:,} columns."
        )
    names = (
        n for text in roles.ignore for n in ([text] if table.matches(text) else text.split(","))
    )
    ignored = list(dict.fromkeys(table.find(name, "--ignore") for name in names))
    weight = None if roles.weights is None else table.find(roles.weights, "--weights")
    label = None if roles.label is None else table.find(roles.label, "--label")
    taken = [column for column in (*ignored, weight, label) if column is not None]
    if len(set(taken)) < len(taken):
        raise InputError("--label, --weights and --ignore must name different columns.")
    left_out = {*taken, *_fillers(table, taken)}
    features = [k for k in range(table.width) if k not in left_out]
    if label is None and features:
        label = _default_label(table, features, taken, labelled)
        features = [k for k in features if k != label]
    if not features:
        raise InputError(f"No column of the {table.width} is left for the features.")
    unused = [name for name in table.vectors if name not in (label, *taken)]

    X, mark = _numbers(table, table.take(features), features, roles.decimal)
    X = _with_long_integers(X, table, features)
    table.format += ", decimal commas" if mark == "," else ""
    weights = None
    if weight is not None:
        weights = _weights(table, weight, "," if mark == "," else roles.decimal)
    labels = None
    if labelled and label is not None:
        labels = read_labels(table, label, roles.positive, mark)
        classes = [*labels.negative, *labels.positive]
        if roles.label is None and len(classes) > 2 and float in map(type, classes):
            raise InputError(
                f"The label would be {table.title(label)}, but that holds measurements, not "
                "classes. Choose with --label."
            )
    return Dataset(table, X, features, label, labels, weight, weights, [*ignored, *unused])


def _fillers(table: Table, taken: list[Column]) -> list[int]:
    """Columns without a name that are empty, or first: pandas and R write their index so."""
    if table.lines is None or scipy.sparse.issparse(table.cells):
        return []
    fillers = []
    for k in range(table.width):
        if k in taken or (table.name(k) != k and table.name(k) != "Unnamed: 0"):
            continue
        if table.cells[0, k] == "" and (table.column(k) == "").all():
            table.notes.append(f"left out column {k}, which is empty")
            fillers.append(k)
        elif k == 0 and table.names:
            table.notes.append("left out column 0, which has no name and so labels the rows")
            fillers.append(0)
    return fillers


def _default_label(
    table: Table, features: list[int], taken: list[Column], labelled: bool
) -> Column | None:
    """The format's own label, a column that is called or looks like one, or the last."""
    if table.label is not None and table.label not in taken:
        return table.label
    last = features[-1]
    named = [k for k in features if table.names and fold(table.names[k]) in LABEL_NAMES]
    likely = named[-1] if named else _two_words(table, features)
    if labelled:
        if any(name not in taken for name in table.vectors):
            raise InputError(f"Choose the labels with --label: one of {list(table.vectors)}.")
        if likely != last and len(_values(table, last)) == 2:
            raise InputError(
                f"The label may be {table.title(likely)} or the last, {table.title(last)}. "
                "Choose with --label."
            )
        return likely
    values = _values(table, likely)
    if len(features) == 1:
        return None
    if named or all(map(_is_word, values)):
        return likely
    if len(values) == 2:
        table.notes.append(
            f"{table.title(likely)} is a feature here; if it is a label, use --label {likely}"
        )
    return None


def _two_words(table: Table, features: list[int]) -> int:
    """The only column of words, if it has two and the last has not two values; else the last."""
    if scipy.sparse.issparse(table.cells):
        return features[-1]
    first = np.asarray(table.cells[:1])[0]
    wordy = [k for k in features if _is_word(fold(str(first[k])))]
    values = _values(table, wordy[0]) if len(wordy) == 1 else set()
    if len(values) == 2 != len(_values(table, features[-1])) and all(map(_is_word, values)):
        return wordy[0]
    return features[-1]


def _is_word(value: str) -> bool:
    """Whether the cell can be no number, not even one with a unit, such as 5% or 3 kg."""
    lettered = any(map(str.isalpha, value)) and not value.lstrip("+-−.,")[:1].isdigit()
    return lettered and value not in numerals.MISSING | {"true", "false", "inf", "-inf"}


def _values(table: Table, column: int) -> set[str]:
    return set(map(fold, set(table.column(column).astype(numerals.TEXT).tolist())))


def _with_long_integers(X: Matrix, table: Table, features: list[int]) -> Any:
    """X, with the file's own integers in the columns where floats may have rounded them."""
    if abs(X).max() < LONG:
        return X
    if not isinstance(X, np.ndarray):
        return table.take(features)
    unrounded = X.astype(object)
    for j in np.flatnonzero(abs(X).max(axis=0) >= LONG):
        for row, cell in enumerate(map(str, table.column(features[j]).tolist())):
            with suppress(ValueError):
                unrounded[row, j] = int(cell)
    return unrounded


def _weights(table: Table, column: Column, mark: str | None) -> Array:
    weights = _numbers(table, table.column(column)[:, None], [column], mark)[0][:, 0]
    if weights.min() < 0:
        raise InputError(f"The weight is negative at {table.place(int(weights.argmin()), column)}.")
    return weights


def _numbers(table: Table, cells: Any, columns: list[Any], mark: str | None) -> tuple[Any, str]:
    """The cells as finite floats and their decimal mark, or an error that names the first fault."""
    if is_text := cells.dtype.kind not in "fiub":
        cells = cells.astype(numerals.TEXT, copy=False)
        mark = mark or numerals.decimal_mark(cells, table.semicolons)
        X: Any = numerals.numbers(cells, mark)
    else:
        X = cells.astype(float, copy=False)
        mark = mark or "."
    if np.isfinite(X if isinstance(X, np.ndarray) else X.data).all():
        return X, mark
    entries = scipy.sparse.coo_array(X)
    bad = np.flatnonzero(~np.isfinite(entries.data))
    row, k = int(entries.row[bad[0]]), int(entries.col[bad[0]])
    cell = str(cells[row, k])
    message = f"The cell at {table.place(row, columns[k])} is "
    message += f"{cell!r:.60}, not a finite number" if cell else "empty"
    if numerals.is_number(cell) and np.isnan(X[row, k]):
        message += f" with the decimal {'comma' if mark == ',' else 'point'} of the others"
    if (entries.col[bad] == k).sum() == X.shape[0]:
        message += (
            f". That column has no numbers: make it the --label, or use --ignore {columns[k]}"
        )
    elif row == 0 and cell and is_text and table.lines is not None and not table.names:
        message += ". If that line is a header, use --header"
    raise InputError(message + ".")
