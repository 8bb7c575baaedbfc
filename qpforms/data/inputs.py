"""Users' arguments as clean arrays and numbers, or an `InputError` that names the cause."""

import decimal
import numbers
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from qpforms.data import frames
from qpforms.data.frames import Names, read_frame
from qpforms.data.rows import MatrixRows
from qpforms.data.unrounded import with_lost_digits
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array, Matrix

if TYPE_CHECKING:
    import pandas

# Beyond these, squares and their rounding errors leave the range of float64.
SMALLEST, LARGEST = 1e-40, 1e40
# w is dense, even if X is not.
MAX_COLUMNS = 20_000_000
LISTED_LABELS = 8  # in a message

_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_)

# What messages call the rows: the number of the first, an index, or None for the value's own.
RowNames: TypeAlias = "int | pandas.Index | None"


def is_dask(value: Any) -> bool:
    if not hasattr(type(value), "__dask_graph__"):
        return False
    # xarray's arrays have that method too, and no graph if they are in memory. A dataframe is not
    # asked, as building its graph can start a computation.
    return hasattr(type(value), "map_partitions") or value.__dask_graph__() is not None


def read_rows(X: Any, *, copy: bool, first: RowNames = None) -> tuple[MatrixRows, Names]:
    """X as finite float64 rows, with its column names if it has any."""
    if is_dask(X):
        raise InputError(
            "X is a Dask collection, but this call needs all rows in memory. Use the estimators in "
            "qpforms.estimators with kernel='linear', or a proposition check, or pass X.compute()."
        )
    X = frames.with_own_index(X)
    names = None
    first = _row_names(X, first)
    matrix: Any
    if scipy.sparse.issparse(X):
        cells = _canonical(X)
        matrix = scipy.sparse.csr_array(cells, dtype=float, copy=copy)
    else:
        cells, names = read_frame(X) if frames.is_frame(X) else (X, None)
        cells = _real_array(cells, "X", names, first)
        matrix = _floats(cells, "X", copy)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2:
        raise InputError(f"X must be a table of rows and columns, but its shape is {matrix.shape}.")
    if 0 in matrix.shape:
        raise InputError(f"X is empty: its shape is {matrix.shape}.")
    if matrix.shape[1] > MAX_COLUMNS:
        raise InputError(f"X has {matrix.shape[1]:,} columns; the most is {MAX_COLUMNS:,}.")
    rows = MatrixRows(matrix)
    if not rows.extent.radius <= LARGEST:
        _refuse_unbounded(matrix, names, first)
    return with_lost_digits(rows, X, cells), names


def read_numbers(value: Any, name: str, *, copy: bool = True, first: RowNames = None) -> Array:
    """Anything array-like as a C-ordered float64 array. Text is never parsed."""
    return _floats(_real_array(value, name, None, _row_names(value, first)), name, copy)


def _real_array(value: Any, name: str, names: Names, first: RowNames) -> NDArray:
    """An array of real numbers in their own type, with NaN for any that are masked."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} is ragged: its rows differ in length.") from None
    if array.dtype.kind in "OUS":
        cells = np.asarray(value, dtype=object)
        if not all(issubclass(kind, _NUMBERS) for kind in set(map(type, cells.flat))):
            at, cell = next(item for item in np.ndenumerate(cells) if not _is_number(item[1]))
            kind = "the text " if isinstance(cell, str | bytes) else ""
            place = _at(at, first, names)
            raise InputError(f"{name} must be numeric, but has {kind}{cell!r:.60}{place}.")
    elif array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    return np.where(value.mask, np.nan, array) if np.ma.is_masked(value) else array


def _floats(array: NDArray, name: str, copy: bool) -> Array:
    # NumPy would copy an unaligned array, as one that came over a network may be, at every use.
    copy = copy or not array.flags.aligned
    try:
        return np.array(array, dtype=np.float64, order="C", copy=copy or None)
    except OverflowError:
        raise InputError(f"{name} has a number that is too large for float64.") from None


def read_vector(
    value: Any, name: str, size: int, per: str = "row of X", first: RowNames = None
) -> Array:
    """A finite vector of a given length."""
    first = _row_names(value, first)
    vector = flat(read_numbers(value, name, first=first), name, size, per)
    if len(bad := np.flatnonzero(~np.isfinite(vector))):
        raise InputError(f"{name} has {_spell(vector[bad[0]])}{_at(bad[:1], first)}.")
    return vector


def read_weights(weights: Any, n: int, name: str = "weights", first: RowNames = None) -> Array:
    if weights is None:
        return np.ones(n)
    weights = read_some_weights(weights, n, name, first)
    if not weights.any():
        raise no_weight(name)
    return weights


def no_weight(name: str) -> InputError:
    return InputError(f"{name} are all zero; at least one row needs a positive weight.")


def read_some_weights(weights: Any, n: int, name: str, first: RowNames = None) -> Array:
    """The weights of some of the rows, which may all be zero."""
    first = _row_names(weights, first)
    weights = read_vector(weights, name, n, first=first)
    if len(negative := np.flatnonzero(weights < 0)):
        raise InputError(
            f"{name} has the negative value {weights[negative[0]]}{_at(negative[:1], first)}."
        )
    if weights.max() > LARGEST or weights[weights > 0].min(initial=1.0) < SMALLEST:
        raise InputError(f"{name} must be zero or between {SMALLEST:g} and {LARGEST:g}.")
    return weights


def read_some_labels(y: Any, n: int, first: RowNames = None) -> NDArray:
    """One label for each row, of any number of classes."""
    if y is None:
        raise InputError("y is missing: this program needs a label for each row of X.")
    try:
        labels = np.asarray(y)
    except ValueError:
        raise InputError("y is ragged: it must have one label for each row of X.") from None
    if labels.dtype.kind in "US" and not isinstance(y, np.ndarray):
        labels = np.asarray(y, dtype=object)  # keep a NaN or a number among text for what it is
    labels = flat(labels, "y", n)
    missing = np.ma.getmaskarray(y).ravel() if np.ma.is_masked(y) else _missing(labels)
    if missing.any():
        place = _at([missing.argmax()], _row_names(y, first))
        raise InputError(f"y has a missing, NaN or infinite label{place}.")
    return labels


def read_labels(y: Any, n: int, first: RowNames = None) -> tuple[Array, NDArray]:
    """The signs ±1 of two labels, and the labels in order; the larger is +1."""
    labels = read_some_labels(y, n, first)
    is_first = labels == labels[0]
    other = int(is_first.argmin())
    if is_first[other]:
        raise InputError(
            f"y has one class, {labels[:1].tolist()[0]!r}, but two classes are needed."
        )
    is_other = labels == labels[other]
    if np.count_nonzero(is_first) + np.count_nonzero(is_other) < n:
        found = list(dict.fromkeys(labels.tolist()))
        listed = ", ".join(map(repr, found[:LISTED_LABELS])) + (
            ", …" if len(found) > LISTED_LABELS else ""
        )
        raise InputError(f"y has {len(found)} classes ({listed}), but exactly two are needed.")
    try:
        classes = np.sort(labels[[0, other]])
    except TypeError:
        pair = labels[[0, other]].tolist()
        raise InputError(f"y has the labels {pair}, which cannot be put in order.") from None
    signs = is_first.view(np.int8) - is_other.view(np.int8)
    return (signs if classes[1] == labels[0] else -signs).astype(np.float64), classes


def read_scalar(value: Any, name: str) -> float:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if not _is_number(value) or isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be a number, not {value!r:.60}.")
    if value != value:
        raise InputError(f"{name} must be a number, not NaN.")
    return float(value if abs(value) <= LARGEST else read_numbers(value, name))


def read_positive(value: Any, name: str) -> float:
    number = read_scalar(value, name)
    if not 0 < number < np.inf:
        raise InputError(f"{name} must be positive and finite, not {number:g}.")
    return number


def read_cost(C: Any, name: str = "C") -> float:
    C = read_positive(C, name)
    if not SMALLEST**2 <= C <= LARGEST**2:
        raise InputError(f"{name} must be between {SMALLEST**2:g} and {LARGEST**2:g}, not {C:g}.")
    return C


def read_nu(nu: Any) -> float:
    nu = read_scalar(nu, "nu")
    if not 0 <= nu <= 1:
        raise InputError(f"nu must be between 0 and 1, not {nu}.")
    if 0 < nu < SMALLEST:
        raise InputError(f"nu must be 0 or at least {SMALLEST:g}, not {nu:g}.")
    return nu


def read_epsilon(epsilon: Any) -> float:
    epsilon = read_scalar(epsilon, "epsilon")
    if not 0 <= epsilon <= LARGEST:
        raise InputError(f"epsilon must be between 0 and {LARGEST:g}, not {epsilon:g}.")
    return epsilon


def read_targets(y: Any, n: int, first: RowNames = None) -> Array:
    if y is None:
        raise InputError("y is missing: this program needs a target for each row of X.")
    targets = read_vector(y, "y", n, first=first)
    size = np.abs(targets).max()
    if size > LARGEST or 0 < size < SMALLEST:
        raise InputError(f"y's largest entry must be 0, or between {SMALLEST:g} and {LARGEST:g}.")
    return targets


def _canonical(X: Any) -> Any:
    """A sparse matrix as a CSR array without repeated entries, in its own type."""
    if X.dtype.kind not in "fiub":
        raise InputError(f"X must hold real numbers, not {X.dtype}.")
    table: Any = X.reshape(-1, 1) if X.ndim == 1 else X
    # Repeated entries are added up, which a short type could not hold.
    dtype = X.dtype if X.dtype.itemsize >= 8 else np.float64
    matrix: Any = scipy.sparse.csr_array(table, dtype=dtype)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _refuse_unbounded(X: Matrix, names: Names, first: RowNames) -> None:
    entries = scipy.sparse.coo_array(X)
    k = int(np.nan_to_num(np.abs(entries.data), nan=np.inf, posinf=np.inf).argmax())
    value = entries.data[k]
    at = _at((entries.row[k], entries.col[k]), first, names)
    limit = f"; rows may be at most {LARGEST:g} long" if np.isfinite(value) else ""
    raise InputError(f"X has {_spell(value)}{at}{limit}.")


def flat(array: NDArray, name: str, size: int, per: str = "row of X") -> NDArray:
    if array.ndim > 1 and array.size not in array.shape:
        raise InputError(f"{name} must be one-dimensional, but its shape is {array.shape}.")
    if array.size != size:
        raise InputError(
            f"{name} has length {array.size}, but needs {size} entries: one per {per}."
        )
    return array.ravel()


def _missing(labels: NDArray) -> NDArray:
    if labels.dtype != object:
        return ~np.isfinite(labels) if labels.dtype.kind in "fmM" else np.zeros(1, bool)
    import pandas

    return pandas.isna(labels)


def _is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS)


def _spell(value: Any) -> str:
    return "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"


def _row_names(value: Any, first: RowNames) -> RowNames:
    return frames.index_of(value) if first is None else first


def _at(position: Any, first: RowNames, names: Names = None) -> str:
    if not len(position):
        return ""
    row = int(position[0])
    if first is None or isinstance(first, int):
        row += first or 0
    elif row < len(first):
        row = first[row : row + 1].tolist()[0]
    place = f" at row {row!r:.60}"
    if len(position) > 1:
        place += f", column {names[position[1]]!r}" if names else f", column {position[1]}"
    return place
