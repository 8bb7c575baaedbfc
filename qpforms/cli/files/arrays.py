"""NumPy's .npy and .npz files, and SciPy's sparse matrices."""

import io

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from qpforms.cli.files.numerals import TEXT
from qpforms.cli.files.table import Table, listed
from qpforms.errors import InputError

ARCHIVE = "NumPy archive"
_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def read_npy(file: io.BytesIO) -> Table:
    return _table("NumPy array", np.load(file))


def read_npz(file: io.BytesIO) -> Table:
    arrays: dict[str, NDArray] = dict(np.load(file))
    if "format" in arrays:
        file.seek(0)
        return Table(ARCHIVE, scipy.sparse.csr_array(scipy.sparse.load_npz(file)))
    if all(part in arrays for part in _SPARSE_PARTS):
        data, indices, starts, shape = (_plain(arrays.pop(part)) for part in _SPARSE_PARTS)
        X = scipy.sparse.csr_array((data, indices, starts), shape=tuple(shape))
        X.check_format()
        table = Table(ARCHIVE, X)
    else:
        table = _table(ARCHIVE, arrays.pop(_key_of_rows(arrays)))

    n = table.height
    table.vectors = {k: _plain(a).ravel() for k, a in arrays.items() if a.shape in ((n,), (n, 1))}
    named = [key for key in arrays if key.lower() == "y"]
    if named and named[0] not in table.vectors:
        raise InputError(f"{named[0]} has the shape {arrays[named[0]].shape}, but X has {n} rows.")
    table.labels = [*(named or table.vectors)]
    if others := [key for key in arrays if key not in table.vectors]:
        table.notes.append(f"left out the arrays {listed(others)}")
    return table


def _key_of_rows(arrays: dict[str, NDArray]) -> str:
    keys = [key for key in arrays if key.lower() == "x"]
    keys = keys or [key for key in arrays if arrays[key].ndim == 2] or list(arrays)
    if len(keys) != 1:
        raise InputError(f"The archive holds {listed(arrays)}. Call the rows X, the labels y.")
    return keys[0]


def _table(kind: str, array: NDArray) -> Table:
    if names := array.dtype.names:
        import pandas

        frame = pandas.DataFrame({name: _plain(array[name]) for name in names})
        return Table(kind, frame, list(names))
    if array.ndim not in (1, 2):
        raise InputError(f"The array must have rows and columns, but its shape is {array.shape}.")
    return Table(kind, _plain(array[:, None] if array.ndim == 1 else array))


def _plain(array: NDArray) -> NDArray:
    """Numbers or text in this machine's byte order, which NumPy's cast to text assumes."""
    if array.dtype.kind == "c":
        raise InputError("The file holds complex numbers, but real ones are needed.")
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    return native if native.dtype.kind in "fiub" else native.astype(TEXT)
