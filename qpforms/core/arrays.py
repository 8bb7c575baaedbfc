"""Array types and the few constants of float64 arithmetic that every layer shares."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Array = NDArray[np.float64]
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]
Matrix = Array | scipy.sparse.csr_array

EPS = 2.0**-52


def frozen(array: NDArray) -> NDArray:
    """A read-only view; the array's owner can still write to it."""
    view = array.view()
    view.setflags(write=False)
    return view


def ratio(size: Any, scale: Any) -> float:
    """size / scale, reading 0/0 as 0."""
    if size == 0:
        return 0.0
    return float(size / scale) if scale else np.inf


def length(vector: Array) -> float:
    """The Euclidean norm, without the call overhead of numpy.linalg."""
    return float(vector.dot(vector)) ** 0.5


def where(mask: Mask) -> Index:
    """The indices at which a vector is true, without the call overhead of numpy.flatnonzero."""
    return mask.nonzero()[0]


def within(values: Array, reach: float) -> Index:
    """Where |values| ≤ reach, without a temporary of floats."""
    return where((values <= reach) & (values >= -reach))


def join(vector: Array, last: Any) -> Array:
    """The vector and one more entry, without the call overhead of numpy.append."""
    joined = np.empty(len(vector) + 1)
    joined[:-1], joined[-1] = vector, last
    return joined


def dense(X: Any) -> Any:
    return X.toarray() if hasattr(X, "toarray") else X


def squared_lengths(X: Any) -> Any:
    """|x_i|² for each row of a dense or sparse matrix."""
    return np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else X.power(2).sum(axis=1)
