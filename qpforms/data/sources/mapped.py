"""A memmap, read in order by this process. Per-row results go to temporary files."""

import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpforms.data.sources.base import FAN_IN, Piece, Reply, ResultShape, Source, merge

BLOCK_ENTRIES = 2**22
BLOCK_ROWS = 2**18


class MappedSource(Source):
    def __init__(self, X: np.memmap, y: Any, weights: Any, weights_name: str) -> None:
        step = max(1, min(BLOCK_ROWS, BLOCK_ENTRIES * len(X) // X.size))
        counts = [min(step, len(X) - first) for first in range(0, len(X), step)]
        super().__init__(counts, np.asarray(X[:0]), weights_name)
        self._arrays = np.asarray(X), self.in_memory(y, "y"), self.in_memory(weights, weights_name)

    def reduce(self, job: Callable[[Piece], Reply], *merges: Callable[[Any], Any]) -> Any:
        replies = []
        for piece in self._pieces():
            replies.append(job(piece))
            if len(replies) == FAN_IN:
                replies = [merge(merges, *replies)]
        return merge(merges, *replies)

    def collect(
        self, job: Callable[[Piece], dict[str, list[NDArray]]], columns: dict[str, ResultShape]
    ) -> dict[str, Any]:
        arrays = {name: _on_disk(column) for name, column in columns.items()}
        ends = {name: c.sizes.cumsum().reshape(c.sizes.shape) for name, c in columns.items()}
        for piece in self._pieces():
            values = job(piece)
            for name, array in arrays.items():
                for part, end in zip(values[name], ends[name][:, piece.number], strict=True):
                    array[end - len(part) : end] = part
        return arrays

    def _pieces(self) -> Iterator[Piece]:
        self.passes += 1
        for number, (first, count) in enumerate(zip(self.firsts, self.counts, strict=True)):
            cut = (None if a is None else a[first : first + count] for a in self._arrays)
            yield Piece(number, int(first), *cut)


def _on_disk(column: ResultShape) -> NDArray:
    size = int(column.sizes.sum())
    with tempfile.TemporaryFile() as file:  # the mapping keeps it alive, and cannot be empty
        return np.asarray(np.memmap(file, column.dtype, "w+", shape=(size + 1,)))[:size]
