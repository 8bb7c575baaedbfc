"""The stored format: what pickle and joblib write for a model, Solution, Problem or Path.

A state is a dict of plain values with a format version. It names no private class and holds no
cache, so the inside of the package is free to change. Changing a state's keys or their meaning
needs a new version, and a migration from the last. See docs/saving.md.
"""

import pickle
import zlib
from typing import Any

import numpy as np
import scipy.sparse

from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.rows import MatrixRows
from qpforms.data.unrounded import UnroundedRows
from qpforms.errors import QPFormsError
from qpforms.numerics.arrays import Array

State = dict[str, Any]

FORMAT = 1
# Shorter arrays are stored as they are. Per-row results repeat a few values, and shrink a lot.
PACKED_LENGTH = 1000
QUICKEST = 1  # zlib's level
# Compressing must save at least this share of a first stretch, or it is not worth its time.
LEAST_SAVING, TRIAL_BYTES = 0.2, 2**16


def stamped(**values: Any) -> State:
    return {"format": FORMAT, **values}


def require_known(state: State) -> None:
    if state["format"] > FORMAT:
        raise QPFormsError(
            f"This file has the stored format {state['format']}, from a newer qpforms, but this "
            f"one reads formats up to {FORMAT}. Upgrade qpforms to open it."
        )


def pack(values: Any, guess: Array | None = None) -> Any:
    """Per-row values without loss, and small if they repeat, rise, or are mostly as guessed."""
    if inputs.is_dask(values):
        return pack_graph(values)
    is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "fib"
    if not is_numeric or values.size < PACKED_LENGTH:
        return values
    coded = np.ascontiguousarray(values).ravel()
    if guess is not None:
        coded = coded.view(np.int64) ^ guess.view(np.int64)
    elif coded.dtype.kind == "i":
        coded = np.diff(coded, prepend=coded.dtype.type(0))
    raw = coded.astype(coded.dtype.newbyteorder("<"), copy=False).tobytes()
    trial = raw[:TRIAL_BYTES]
    if len(zlib.compress(trial, QUICKEST)) > (1 - LEAST_SAVING) * len(trial):
        return values
    return {"zlib": zlib.compress(raw, QUICKEST), "dtype": values.dtype.name, "shape": values.shape}


def unpack(stored: Any, guess: Array | None = None) -> Any:
    if not isinstance(stored, dict):
        return stored
    if "graph" in stored:
        return unpack_graph(stored)
    dtype = np.dtype(stored["dtype"])
    coded_type = dtype if guess is None else np.dtype(np.int64)
    coded = np.frombuffer(zlib.decompress(stored["zlib"]), coded_type.newbyteorder("<"))
    values = coded.astype(coded_type)
    if guess is not None:
        values = (values ^ guess.view(np.int64)).view(dtype)
    elif dtype.kind == "i":
        values = values.cumsum(dtype=dtype)
    return values.reshape(stored["shape"])


def pack_graph(lazy: object) -> State:
    """Dask's graphs name private functions, so they are sealed: the rest must still open."""
    return {"graph": pickle.dumps(lazy)}


def unpack_graph(stored: State) -> Any:
    try:
        return pickle.loads(stored["graph"])
    except (AttributeError, ImportError, TypeError):  # another version of qpforms or of Dask
        return None


def pack_matrix(X: Any) -> Any:
    if X is None or isinstance(X, np.ndarray):
        return X
    return {"data": X.data, "indices": X.indices, "indptr": X.indptr, "shape": X.shape}


def unpack_matrix(stored: Any) -> Any:
    if isinstance(stored, dict):
        parts = (np.asarray(stored[name]) for name in ("data", "indices", "indptr"))
        return scipy.sparse.csr_array(tuple(parts), shape=stored["shape"])
    return np.asarray(stored) if isinstance(stored, np.memmap) else stored


def pack_data(data: Data) -> State:
    points = data.points
    given = points.given if isinstance(points, UnroundedRows) else None
    return {
        "X": pack_matrix(points.X),
        "X_low": pack_matrix(points.low),
        "X_exact": given,
        "weights": pack(data.weights),
        "exact_weights": data.exact_weights,
        "signs": pack(data.signs),
        "targets": data.targets,
        "exact_targets": data.exact_targets,
        "classes": data.classes,
        "columns": data.columns,
        "index": data.index,
        "kernel": data.kernel,
        "is_mirrored": data.is_mirrored,
    }


def unpack_data(stored: State) -> Data:
    X, low = unpack_matrix(stored["X"]), unpack_matrix(stored["X_low"])
    if low is not None:
        points = UnroundedRows(X, low, stored["X_exact"])
    elif stored["X_exact"] is not None:
        points = inputs.read_rows(stored["X_exact"], copy=False)[0]
    else:
        points = MatrixRows(X)
    signs = unpack(stored["signs"])
    return Data(
        points,
        np.array(unpack(stored["weights"])),  # joblib may hand back a read-only map
        None if signs is None else np.array(signs),
        stored["classes"],
        stored["columns"],
        stored["index"],
        stored["exact_weights"],
        stored["kernel"],
        stored["is_mirrored"],
        targets=unpack_matrix(stored["targets"]),
        exact_targets=stored["exact_targets"],
    )
