"""A Dask array or dataframe. Each pass is one graph, for whichever scheduler is current."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.base import compute, persist
from dask.delayed import Delayed, delayed
from dask.task_spec import DataNode
from numpy.typing import NDArray

from qpforms.core import inputs
from qpforms.errors import InputError
from qpforms.sources.base import FAN_IN, Column, Piece, Reply, Source, merge


class DaskSource(Source):
    def __init__(self, X: Any, y: Any, weights: Any, weights_name: str) -> None:
        parts, counts = _partitions(X, "X")
        is_frame = X.ndim == 2 and not isinstance(X, da.Array)
        head = X._meta if is_frame else np.empty((0, *map(int, X.shape[1:])))
        super().__init__([count for count in counts if count], head, weights_name)
        blocks = [part for part, count in zip(parts, counts, strict=True) if count]
        beside = self._aligned(y, "y"), self._aligned(weights, weights_name)
        self._blocks = list(zip(self.firsts.tolist(), blocks, *beside, strict=True))

    def reduce(self, job: Callable[[Piece], Reply], *merges: Callable[[Any], Any]) -> Any:
        self.passes += 1
        replies, rules = self._map(job), _node(merges)
        while len(replies) > 1:
            groups = (replies[k : k + FAN_IN] for k in range(0, len(replies), FAN_IN))
            replies = [delayed(merge)(rules, *group) for group in groups]
        return replies[0].compute()

    def collect(
        self, job: Callable[[Piece], dict[str, list[NDArray]]], columns: dict[str, Column]
    ) -> dict[str, Any]:
        # As the one chunk of an array, each reply can be cut up by blockwise operations.
        meta = np.empty(0, dtype=object)
        replies = da.concatenate([da.from_delayed(r, (1,), meta=meta) for r in self._map(job)])
        arrays = {}
        for name, column in columns.items():
            meta = np.empty(0, dtype=column.dtype)
            parts = (
                replies.map_blocks(_part, name, k, chunks=(tuple(sizes),), meta=meta)
                for k, sizes in enumerate(column.sizes.tolist())
            )
            arrays[name] = da.concatenate(list(parts))
        return arrays

    def _map(self, job: Callable[[Piece], Any]) -> list[Any]:
        shared, run = _node(job), delayed(_run)
        return [run(shared, number, *block) for number, block in enumerate(self._blocks)]

    def _aligned(self, values: Any, name: str) -> list[Any]:
        """y or the weights, cut where X is. Rows are matched by position, not by index."""
        spans = list(zip(self.firsts.tolist(), self.counts.tolist(), strict=True))
        if values is None:
            return [None] * len(spans)
        if not inputs.is_dask(values):  # send them once, and not with every pass
            array = self.in_memory(values, name).copy()  # lazy results outlive the call
            return list(persist(*(_node(array[first : first + count]) for first, count in spans)))
        parts, counts = _partitions(values, name)
        if sum(counts) != self.n:
            raise InputError(
                f"{name} has length {sum(counts)}, but needs {self.n} entries: one per row of X."
            )
        ends, aligned = np.cumsum(counts), []
        for first, count in spans:
            low, high = np.searchsorted(ends, [first, first + count - 1], side="right")
            some = [parts[k] for k in range(low, high + 1) if counts[k]]
            skip = int(first - (ends[low] - counts[low]))
            whole = not skip and counts[low] == count
            aligned.append(some[0] if whole else delayed(_cut)(skip, count, *some))
        return aligned


def _partitions(values: Any, name: str) -> tuple[list[Any], list[int]]:
    """Delayed blocks of whole rows, and their lengths, which cost a pass if Dask lacks them."""
    if isinstance(values, da.Array):
        if values.ndim not in (1, 2) or np.isnan(values.shape[1:]).any():
            raise InputError(
                f"{name} must have rows of known length, but its shape is {values.shape}."
            )
        whole_rows: Any = values
        if values.ndim == 2:
            whole_rows = whole_rows.rechunk({1: -1})
        # An optimised graph lets go of persisted chunks, which lazy results must keep alive.
        parts = list(whole_rows.to_delayed(optimize_graph=False).ravel())
        counts = list(values.chunks[0])
        if not np.isnan(counts).any():
            return parts, counts
    elif hasattr(type(values), "map_partitions") and hasattr(type(values), "ndim"):
        parts = values.to_delayed()
    else:
        raise InputError(f"{name} must be a Dask array or dataframe, not {type(values).__name__}.")
    return parts, list(compute(*map(delayed(len), parts)))


def _node(value: Any) -> Any:
    """A value as one node of a graph, which Dask neither searches nor hashes."""
    key = f"qpforms-{uuid4().hex}"
    return Delayed(key, {key: DataNode(key, value)})


def _run(job: Callable[[Piece], Any], number: int, first: int, *arrays: Any) -> Any:
    return job(Piece(number, first, *arrays))


def _cut(skip: int, count: int, *parts: Any) -> NDArray:
    join = np.ma.concatenate if any(map(np.ma.is_masked, parts)) else np.concatenate
    return join([np.asanyarray(part) for part in parts])[skip : skip + count]


def _part(reply: dict[str, list[NDArray]], name: str, k: int) -> NDArray:
    return reply[name][k]
