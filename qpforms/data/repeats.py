"""Find the rows of a matrix that are exact copies of one another."""

from itertools import pairwise

import numpy as np

from qpforms.numerics.arrays import Index, Matrix

# Most rows differ within this many entries, which spares a copy of the rest.
LEADING_COLUMNS = 8


def first_copies(X: Matrix) -> Index:
    """For each row, the earliest row that equals it."""
    if not isinstance(X, np.ndarray):
        X = X.sorted_indices()
        X.eliminate_zeros()
        parts = (slice(*ends) for ends in pairwise(X.indptr.tolist()))
        return _first([X.indices[part].tobytes() + X.data[part].tobytes() for part in parts])
    first = _first(_keys(X[:, :LEADING_COLUMNS]))
    alike = np.flatnonzero(np.bincount(first)[first] > 1)
    first[alike] = alike[_first(_keys(X[alike]))]
    return first


def _keys(X: np.ndarray) -> list[bytes]:
    X = np.add(X, 0.0, order="C")  # which makes −0 and 0 alike
    return X.view(f"V{X.shape[1] * X.itemsize}").ravel().tolist()


def _first(keys: list[bytes]) -> Index:
    seen: dict[bytes, int] = {}
    return np.fromiter(map(seen.setdefault, keys, range(len(keys))), np.intp, len(keys))
