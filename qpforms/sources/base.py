"""What a source of blocks offers: a pass that reduces, and a pass that yields per-row arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpforms.core import inputs
from qpforms.core.arrays import Index
from qpforms.errors import InputError

FAN_IN = 8  # replies that are merged at once

Reply = tuple[Any, ...] | None  # None from a block that has nothing to add
Merges = Sequence[Callable[[Any], Any]]  # for each entry of a reply, from many values to one


@dataclass(frozen=True, eq=False)
class Piece:
    """One block of the caller's arguments, unchecked."""

    number: int
    first: int  # its first row's place among all
    X: Any
    y: Any
    weights: Any


@dataclass(frozen=True, eq=False)
class Column:
    """A result that is laid out as every block's first part, then every block's second."""

    dtype: Any
    sizes: Index  # parts × blocks


class Source(ABC):
    """Jobs must be picklable and keep no state, as any of them may run twice, anywhere."""

    def __init__(self, counts: Sequence[int], head: Any, weights_name: str) -> None:
        """`head` is X without its rows. Blocks without rows are left out of `counts`."""
        self.counts = np.array(counts, dtype=np.intp)
        self.firsts = self.counts.cumsum() - self.counts
        self.n, self.head, self.weights_name = int(self.counts.sum()), head, weights_name
        self.d = head.shape[1] if head.ndim > 1 else 1
        self.columns = None if isinstance(head, np.ndarray) else inputs.read_frame(head)[1]
        self.passes = 0
        if not self.n or not self.d:
            raise InputError(f"X is empty: its shape is {(self.n, self.d)}.")

    @abstractmethod
    def reduce(self, job: Callable[[Piece], Reply], *merges: Callable[[Any], Any]) -> Any:
        """One pass: the merged replies of all blocks."""

    @abstractmethod
    def collect(
        self, job: Callable[[Piece], dict[str, list[NDArray]]], columns: dict[str, Column]
    ) -> dict[str, Any]:
        """Arrays, outside this process's memory, of the parts that the job gives for each block."""

    def in_memory(self, values: Any, name: str) -> Any:
        """y or the weights as a flat array that can be cut into blocks."""
        if values is None:
            return None
        if isinstance(values, np.ndarray):
            return inputs.flat(values, name, self.n)
        if name == "y":
            return inputs.read_some_labels(values, self.n)
        return inputs.read_vector(values, name, self.n)


def merge(merges: Merges, *replies: Reply) -> Reply:
    given = [reply for reply in replies if reply is not None]
    if len(given) < 2:
        return given[0] if given else None
    return tuple(one(values) for one, values in zip(merges, zip(*given, strict=True), strict=True))
