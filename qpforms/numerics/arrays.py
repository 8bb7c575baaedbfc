"""Array types, constants of float64, and small operations on arrays that every layer shares."""

from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Array = NDArray[np.float64]
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]
Matrix = Array | scipy.sparse.csr_array
# 2 × k: a high and a low row, which add up to about 32 digits. See `precise`.
DoubleDouble = Array
# A bound on an absolute error: one for all entries of a vector, or one for each.
Bound = float | Array
Entry = TypeVar("Entry", bound=np.generic)

EPS = 2.0**-52
# Added to a divisor that may be 0. It is far below any number that the input limits allow.
TINY = 1e-300
# Stands for infinity in compiled loops, which assume finite numbers.
HUGE = 1e300
# This many evenly spaced rows place the centre of a table well enough to condition it.
CENTRE_SAMPLE = 200
# Solvers count work in visits to a sparse entry. In the time of one, BLAS does about this many
# operations, and a loop reads this many dense entries.
OPERATIONS_PER_VISIT, DENSE_PER_VISIT = 40, 4


def frozen(array: NDArray) -> NDArray:
    """A read-only view; the array's owner can still write to it."""
    view = array.view()
    view.setflags(write=False)
    return view


def ratio(size: float, scale: float) -> float:
    """size / scale, reading 0/0 as 0."""
    if size == 0:
        return 0.0
    return float(size / scale) if scale else np.inf


def length(vector: Array) -> float:
    """The Euclidean norm, without the call overhead of numpy.linalg."""
    return float(vector.dot(vector)) ** 0.5


def largest(bound: Bound) -> float:
    return float(bound.max() if isinstance(bound, np.ndarray) else bound)


def where(mask: Mask) -> Index:
    """The indices at which a vector is true, without the call overhead of numpy.flatnonzero."""
    return mask.nonzero()[0]


def within(values: Array, reach: float) -> Index:
    """Where |values| ≤ reach, without a temporary of floats."""
    return where((values <= reach) & (values >= -reach))


def join(first: NDArray[Entry], second: NDArray[Entry]) -> NDArray[Entry]:
    """Two vectors end to end, without the call overhead of numpy.append."""
    return np.concatenate((first, second))


def pick(values: NDArray, index: Index | slice) -> NDArray:
    """Some rows' entries, of a vector that has one for each row or a single one for all."""
    return values if len(values) == 1 else values[index]


def dense(X: Any) -> Any:
    return X.toarray() if hasattr(X, "toarray") else X


def squared_lengths(X: Any) -> Array:
    """|x_i|² for each row of a dense or sparse matrix."""
    return np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else X.power(2).sum(axis=1)


def centre_of(X: Array) -> Array:
    """About the mean of the rows, and exactly the value of any constant column."""
    sample = X[:: 1 + len(X) // CENTRE_SAMPLE]
    return X[0] + (sample - X[0]).mean(axis=0)
