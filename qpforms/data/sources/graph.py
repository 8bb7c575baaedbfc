"""A Dask array or dataframe. Each pass is one graph, for whichever scheduler is current."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import pandas
from dask.base import persist
from dask.delayed import Delayed, delayed
from dask.task_spec import DataNode
from numpy.typing import NDArray

from qpforms.data import frames, inputs
from qpforms.data.sources.base import (
    FAN_IN,
    FIX_THE_ORDER,
    LazyIndex,
    Piece,
    Reply,
    ResultShape,
    Source,
    changed,
    merge,
    only_counts,
)
from qpforms.data.sources.lineage import Lineage
from qpforms.data.sources.partitions import Partitions
from qpforms.errors import InputError


class DaskSource(Source):
    is_recomputed = True

    def __init__(self, X: Any, y: Any, weights: Any, weights_name: str) -> None:
        self._X = Partitions.of(X, "X")
        is_frame = not isinstance(X, da.Array)
        is_table = is_frame and X.ndim == 2
        head = X._meta if is_table else np.empty((0, *map(int, X.shape[1:])))
        filled = np.flatnonzero(self._X.counts).tolist()
        super().__init__([self._X.counts[k] for k in filled], head, weights_name)
        self._layout = _PartitionCheck(X._meta.columns if is_table else None, weights_name)
        blocks = [self._X.blocks[k] for k in filled]
        labels = self._aligned(y, "y")
        weights = self._aligned(weights, weights_name)
        spans = self.firsts.tolist(), self.counts.tolist()
        self._blocks = list(zip(*spans, blocks, labels, weights, strict=True))
        if is_frame:
            divisions = self._X.divisions
            if divisions is not None:
                divisions = (*(divisions[k] for k in filled), divisions[-1])
            example = X._meta_nonempty.index[:1]
            self.index = LazyIndex([block.index for block in blocks], example, divisions)

    def reduce(self, job: Callable[[Piece], Reply], *merges: Callable[[Any], Any]) -> Any:
        self.passes += 1
        replies = self._map(job)
        rules = _node(merges)
        while len(replies) > 1:
            groups = (replies[k : k + FAN_IN] for k in range(0, len(replies), FAN_IN))
            replies = [delayed(merge)(rules, *group) for group in groups]
        return replies[0].compute()

    def collect(
        self, job: Callable[[Piece], dict[str, list[NDArray]]], columns: dict[str, ResultShape]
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

    def by_position(self, values: Any) -> Any:
        if not self._X.lineage.shuffles:
            return values
        return values.map_blocks(_refuse_positions, meta=values._meta)

    def _map(self, job: Callable[[Piece], Any]) -> list[Any]:
        shared = _node(partial(self._layout.run, job))
        run = delayed(_run)
        return [run(shared, number, *block) for number, block in enumerate(self._blocks)]

    def _aligned(self, values: Any, name: str) -> list[Any]:
        """y or the weights, cut where X is. Rows are matched by position."""
        spans = list(zip(self.firsts.tolist(), self.counts.tolist(), strict=True))
        if values is None:
            return [None] * len(spans)
        if not inputs.is_dask(values):  # send them once, and not with every pass
            self._require_one_order(Lineage(), name)
            array = self.in_memory(values, name).copy()  # lazy results outlive the call
            if (index := frames.index_of(values)) is not None:
                array = pandas.Series(array, index, dtype=array.dtype).iloc
            return list(persist(*(_node(array[first : first + count]) for first, count in spans)))
        partitions = Partitions.of(values, name)
        self._require_one_order(partitions.lineage, name)
        parts, counts = partitions.blocks, partitions.counts
        if sum(counts) != self.n:
            raise InputError(
                f"{name} has length {sum(counts)}, but needs {self.n} entries: one per row of X."
            )
        ends = np.cumsum(counts)
        aligned = []
        for first, count in spans:
            low, high = np.searchsorted(ends, [first, first + count - 1], side="right")
            some = [parts[k] for k in range(low, high + 1) if counts[k]]
            skip = int(first - (ends[low] - counts[low]))
            whole = not skip and counts[low] == count
            aligned.append(some[0] if whole else delayed(_cut)(skip, count, *some))
        return aligned

    def _require_one_order(self, other: Lineage, name: str) -> None:
        """Refuse y or weights whose rows may have been shuffled apart from X's."""
        own = self._X.lineage
        if own.shuffles != other.shuffles:
            cause = "they do not come from the same run of a merge, sort or shuffle"
        elif own.was_computed_apart_from(other) and not self._X.is_sorted:
            cause = f"X was persisted apart from {name}, and has no sorted, unique index"
        else:
            return
        raise InputError(
            f"The rows of X and {name} may be in different orders, as {cause}. {FIX_THE_ORDER}"
        )


@dataclass(frozen=True, eq=False)
class _PartitionCheck:
    """What Dask promises of every partition, but does not check."""

    columns: pandas.Index | None
    weights_name: str

    def run(
        self,
        job: Callable[[Piece], Any],
        number: int,
        first: int,
        count: int,
        X: Any,
        y: Any,
        weights: Any,
    ) -> Any:
        for name, values in (("X", X), ("y", y), (self.weights_name, weights)):
            if values is not None and values.shape[0] != count:
                raise changed(name, first)
        _require_same_index(X, y, "y", first)
        _require_same_index(X, weights, self.weights_name, first)
        return job(Piece(number, first, self._in_order(X, first), y, weights))

    def _in_order(self, X: Any, first: int) -> Any:
        if self.columns is None or X.columns.equals(self.columns):
            return X
        if len(X.columns) != len(self.columns) or set(X.columns) != set(self.columns):
            raise InputError(
                f"X has the columns {self.columns.tolist()}, but its partition that starts at row "
                f"{first} has {X.columns.tolist()}. Give every partition the columns of its meta."
            )
        return X[self.columns]


def _require_same_index(X: Any, values: Any, name: str, first: int) -> None:
    index = frames.index_of(X)
    other = frames.index_of(values)
    if index is None or other is None or index.equals(other):
        return
    if only_counts(index) and index[0] == 0 and only_counts(other):
        return  # as when each of X's files is numbered from 0, and the values straight through
    raise InputError(
        f"X and {name} have different indexes in the block that starts at row {first}, so their "
        f"rows may not belong together. {FIX_THE_ORDER} If the rows do match by position, pass "
        f"{name}.values."
    )


def _refuse_positions(_block: NDArray) -> NDArray:
    raise InputError(
        "X comes from a merge, sort or shuffle, whose rows may be in another order each time that "
        f"it runs, so an array of results could not be matched to them. {FIX_THE_ORDER}"
    )


def _node(value: Any) -> Any:
    """A value as one node of a graph, which Dask neither searches nor hashes."""
    key = f"qpforms-{uuid4().hex}"
    return Delayed(key, {key: DataNode(key, value)})


def _run(job: Callable[..., Any], *arguments: Any) -> Any:
    return job(*arguments)


def _cut(skip: int, count: int, *parts: Any) -> Any:
    if frames.index_of(parts[0]) is not None:
        return pandas.concat(parts).iloc[skip : skip + count]
    join = np.ma.concatenate if any(map(np.ma.is_masked, parts)) else np.concatenate
    return join([np.asanyarray(part) for part in parts])[skip : skip + count]


def _part(reply: dict[str, list[NDArray]], name: str, k: int) -> NDArray:
    return reply[name][k]
