"""A Dask collection as delayed blocks of whole rows."""

import threading
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import dask.array as da
import dask.config
import numpy as np
from dask.base import compute
from dask.delayed import Delayed, delayed

from qpforms.data import frames
from qpforms.data.sources.lineage import Lineage
from qpforms.errors import InputError

# Dask's settings belong to the process, so two threads could restore each other's.
_SETTINGS = threading.RLock()


@dataclass(frozen=True)
class Outline:
    """A block's length and, if its index rises strictly, the first and last entries of that."""

    count: int
    ends: tuple[Any, Any] | None = None

    @classmethod
    def of(cls, block: Any) -> "Outline":
        index = frames.index_of(block)
        if index is None or index.empty or not (index.is_monotonic_increasing and index.is_unique):
            return cls(len(block))
        return cls(len(block), (index[0], index[-1]))


@dataclass(frozen=True, eq=False)
class Partitions:
    blocks: list[Delayed]
    lineage: Lineage
    known_counts: tuple[int, ...] | None = None
    divisions: tuple[Any, ...] | None = None  # of a dataframe's index, if Dask knows them

    @classmethod
    def of(cls, values: Any, name: str) -> "Partitions":
        if isinstance(values, da.Array):
            return cls._of_array(values, name)
        if hasattr(type(values), "map_partitions") and hasattr(type(values), "ndim"):
            return cls._of_frame(values)
        is_wrapper = hasattr(type(values), "data") and isinstance(values.data, da.Array)
        advice = f" Pass {name}.data, the Dask array that it holds." if is_wrapper else ""
        raise InputError(
            f"{name} must be a Dask array or dataframe, not {type(values).__name__}.{advice}"
        )

    @classmethod
    def _of_array(cls, array: Any, name: str) -> "Partitions":
        if array.ndim not in (1, 2) or np.isnan(array.shape[1:]).any():
            raise InputError(
                f"{name} must have rows of known length, but its shape is {array.shape}."
            )
        whole_rows = array.rechunk({1: -1}) if array.ndim == 2 else array
        # An optimised graph lets go of persisted chunks, which lazy results must keep alive.
        blocks = list(whole_rows.to_delayed(optimize_graph=False).ravel())
        counts = None if np.isnan(array.chunks[0]).any() else array.chunks[0]
        return cls(blocks, Lineage.of(array.dask, is_frame=False), counts)

    @classmethod
    def _of_frame(cls, frame: Any) -> "Partitions":
        # Of Dask's ways to shuffle, only this one gives the same order in every pass.
        with _SETTINGS, dask.config.set({"dataframe.shuffle.method": "tasks"}):
            blocks = frame.to_delayed(optimize_graph=False)
        lineage = Lineage.of(blocks[0].dask, is_frame=True)
        if lineage.shuffles:  # optimising would give X and y a shuffle each
            return cls(blocks, lineage)
        optimised = frame.optimize()  # reads only the columns that are needed
        divisions = optimised.divisions if optimised.known_divisions else None
        return cls(optimised.to_delayed(optimize_graph=False), lineage, divisions=divisions)

    @cached_property
    def outlines(self) -> list[Outline]:
        """These cost a pass if Dask lacks the lengths."""
        if self.known_counts is not None:
            return list(map(Outline, self.known_counts))
        return list(compute(*map(delayed(Outline.of), self.blocks)))

    @property
    def counts(self) -> list[int]:
        return [outline.count for outline in self.outlines]

    @property
    def is_sorted(self) -> bool:
        """Whether the index rises strictly through all blocks, which allows only one order."""
        filled = [outline for outline in self.outlines if outline.count]
        ends = [outline.ends for outline in filled if outline.ends is not None]
        if len(ends) < len(filled):
            return False
        return all(last < first for (_, last), (first, _) in pairwise(ends))
