"""Find the rows of a matrix that are exact copies of one another."""

from itertools import pairwise

import numpy as np

from qpforms.numerics.arrays import EPS, Array, Index, Matrix


def first_copies(X: Matrix) -> Index:
    """For each row, the earliest row that equals it."""
    if not isinstance(X, np.ndarray):
        X = X.sorted_indices()
        X.eliminate_zeros()
        parts = (slice(*ends) for ends in pairwise(X.indptr.tolist()))
        return _first([X.indices[part].tobytes() + X.data[part].tobytes() for part in parts])
    first = np.arange(len(X))
    alike = _alike(X)
    first[alike] = alike[_first(_keys(X[alike]))]
    return first


def _alike(X: Array) -> Index:
    """The rows that may have a copy, as another has nearly the same weighted sum of entries."""
    d = X.shape[1]
    sums = np.einsum("ij,j->i", X, np.sin(np.arange(1, d + 1)))  # which counts cannot cancel
    rounding = d * d * EPS * max(X.max(initial=0.0), -X.min(initial=0.0))
    order = sums.argsort()
    is_near = np.diff(sums[order]) <= rounding
    is_alike = np.zeros(len(X), dtype=np.bool_)
    is_alike[order[:-1][is_near]] = True
    is_alike[order[1:][is_near]] = True
    return np.flatnonzero(is_alike)


def _keys(X: np.ndarray) -> list[bytes]:
    X = np.add(X, 0.0, order="C")  # which makes −0 and 0 alike
    return X.view(f"V{X.shape[1] * X.itemsize}").ravel().tolist()


def _first(keys: list[bytes]) -> Index:
    seen: dict[bytes, int] = {}
    return np.fromiter(map(seen.setdefault, keys, range(len(keys))), np.intp, len(keys))
