"""Rows that arrive a block at a time, from a large memmap or a Dask collection."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpforms import extras
from qpforms.data import inputs
from qpforms.data.rows import MatrixRows
from qpforms.data.sources.base import Piece, ResultShape, Source
from qpforms.data.sources.mapped import MappedSource

# A smaller memmap is just an array. joblib, for one, passes any array above 1 MB as a memmap.
LARGE_BYTES = 2**27
# The driver holds d × d matrices, and at least 12·d rows.
MAX_COLUMNS = 2000


def is_blocked(X: Any) -> bool:
    if isinstance(X, np.memmap):
        return X.size * 8 > LARGE_BYTES and X.ndim <= 2 and X.size <= MAX_COLUMNS * len(X)
    return inputs.is_dask(X)


def open_source(X: Any, y: Any = None, weights: Any = None, name: str = "weights") -> Source:
    """`name` is what messages call the weights."""
    if isinstance(X, np.memmap):
        return MappedSource(X, y, weights, name)
    extras.require("dask.array", "dask")
    from qpforms.data.sources.graph import DaskSource

    return DaskSource(X, y, weights, name)


def map_rows(source: Source, job: Callable[[MatrixRows], NDArray], dtype: Any = float) -> Any:
    """One value for each row, from a function of a block of checked rows."""
    columns = {"values": ResultShape(dtype, source.counts[None])}
    return source.by_position(source.collect(partial(_on_rows, job), columns)["values"])


def choose(classes: NDArray, is_second: Any) -> Any:
    """One of two classes for each row; lazily, if the mask is lazy."""
    index = is_second.astype(np.intp)
    if inputs.is_dask(index):
        return index.map_blocks(partial(np.take, classes), meta=classes[:0])
    return classes[index]


def _on_rows(job: Callable[[MatrixRows], NDArray], piece: Piece) -> dict[str, list[NDArray]]:
    return {"values": [job(inputs.read_rows(piece.X, copy=False, first=piece.row_names)[0])]}
