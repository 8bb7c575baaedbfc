"""What a source of blocks offers: a pass that reduces, and a pass that yields per-row arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qpforms.data import frames, inputs
from qpforms.errors import InputError
from qpforms.numerics.arrays import Index

if TYPE_CHECKING:
    import pandas
    from dask.delayed import Delayed

FAN_IN = 8  # replies that are merged at once
FIX_THE_ORDER = (
    "Keep X, y and any weights in one dataframe, call frame = frame.persist() or write it to "
    "Parquet and read it back, and only then select each of them from it, with no further "
    "persist() or compute()."
)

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

    @property
    def row_names(self) -> inputs.RowNames:
        """What messages call the rows: X's index, unless that may start again in every file."""
        index = frames.index_of(self.X)
        if index is None or (only_counts(index) and index[0] == 0):
            return self.first
        return index


@dataclass(frozen=True, eq=False)
class LazyIndex:
    """The index of a Dask dataframe."""

    blocks: "list[Delayed]"
    example: "pandas.Index"  # one made-up entry of the right type
    divisions: tuple[Any, ...] | None


@dataclass(frozen=True, eq=False)
class ResultShape:
    """A result that is laid out as every block's first part, then every block's second."""

    dtype: Any
    sizes: Index  # parts × blocks


class Source(ABC):
    """Jobs must be picklable and keep no state, as any of them may run twice, anywhere."""

    is_recomputed = False  # whether each pass makes the blocks anew
    index: LazyIndex | None = None

    def __init__(self, counts: Sequence[int], head: Any, weights_name: str) -> None:
        """`head` is X without its rows. Blocks without rows are left out of `counts`."""
        self.counts = np.array(counts, dtype=np.intp)
        self.firsts = self.counts.cumsum() - self.counts
        self.n = int(self.counts.sum())
        self.head = head
        self.weights_name = weights_name
        self.d = head.shape[1] if head.ndim > 1 else 1
        self.columns = None if isinstance(head, np.ndarray) else frames.read_frame(head)[1]
        self.passes = 0
        if not self.n or not self.d:
            raise InputError(f"X is empty: its shape is {(self.n, self.d)}.")

    @abstractmethod
    def reduce(self, job: Callable[[Piece], Reply], *merges: Callable[[Any], Any]) -> Any:
        """One pass: the merged replies of all blocks."""

    @abstractmethod
    def collect(
        self, job: Callable[[Piece], dict[str, list[NDArray]]], columns: dict[str, ResultShape]
    ) -> dict[str, Any]:
        """Arrays, outside this process's memory, of the parts that the job gives for each block."""

    def by_position(self, values: Any) -> Any:
        """A collected array for the caller, who can match it to X only if X has a fixed order."""
        return values

    def in_memory(self, values: Any, name: str) -> Any:
        """y or the weights as a flat array that can be cut into blocks."""
        if values is None:
            return None
        require_fixed_order(values, name)
        if isinstance(values, np.ndarray):
            return inputs.flat(values, name, self.n)
        if name == "y":
            return inputs.read_some_labels(values, self.n)
        return inputs.read_vector(values, name, self.n)


def require_fixed_order(values: Any, name: str) -> None:
    """Refuse Dask values that are yet to be shuffled, for rows of X that are not in Dask."""
    if not inputs.is_dask(values):
        return
    from qpforms.data.sources.lineage import Lineage

    if Lineage.of(values.__dask_graph__(), is_frame=False).shuffles:
        raise InputError(
            f"{name} comes from a Dask merge, sort or shuffle, whose rows may be in another order "
            f"each time that it runs. Compute the whole dataframe once, and take both X and {name} "
            "from the result."
        )


def only_counts(index: "pandas.Index") -> bool:
    """Whether an index just numbers the rows, perhaps starting again from 0 as files are joined."""
    if not isinstance(index.dtype, np.dtype) or index.dtype.kind != "i":
        return False
    numbers = index.to_numpy()
    return bool(np.all((np.diff(numbers) == 1) | (numbers[1:] == 0)))


def changed(name: str, first: int) -> InputError:
    return InputError(
        f"{name} changed between passes, in the block that starts at row {first}, as it may after "
        f"a shuffle or a random draw. {FIX_THE_ORDER} Persist Dask arrays in one call: "
        "X, y = dask.persist(X, y)."
    )


def merge(merges: Merges, *replies: Reply) -> Reply:
    given = [reply for reply in replies if reply is not None]
    if len(given) < 2:
        return given[0] if given else None
    return tuple(one(values) for one, values in zip(merges, zip(*given, strict=True), strict=True))
