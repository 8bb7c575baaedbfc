"""Per-row results that are Dask arrays, or arrays on disk."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from qpforms.data import inputs
from qpforms.data.sources.base import LazyIndex
from qpforms.results import row_results, storage
from qpforms.results.row_results import RowResults, SupportByClass
from qpforms.results.storage import State

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, eq=False)
class BlockRows(RowResults):
    # For `to_frame`, whose index lets it show rows even if they have no fixed order.
    columns: dict[str, Any]
    lazy_index: LazyIndex | None
    by_class: SupportByClass

    is_lazy: ClassVar[bool] = True

    def support_by_class(self) -> SupportByClass:
        return self.by_class

    def to_frame(self, classes: NDArray, index: "pandas.Index | None", predicts: bool) -> Any:
        if not inputs.is_dask(self.scores):
            return self._in_memory().to_frame(classes, index, predicts)
        from dask.dataframe import from_delayed
        from dask.delayed import delayed

        values, lazy_index = self.columns, self.lazy_index
        half = len(self.scores) // 2 if self.is_doubled else None
        lines = partial(_lines, classes, predicts, half)
        starts = np.cumsum([0, *values["case"].chunks[0]]).tolist()
        # Unoptimised, the columns and the index share one computation of each block.
        chunks = {name: array.to_delayed(optimize_graph=False) for name, array in values.items()}
        parts = []
        for k, start in enumerate(starts[:-1]):
            own = {name: chunks[name][k] for name in chunks}
            names = lazy_index and lazy_index.blocks[k % len(lazy_index.blocks)]
            parts.append(delayed(lines)(own, names, start))

        if lazy_index is None:
            divisions = (*starts[:-1], starts[-1] - 1)
        else:
            divisions = None if self.is_doubled else lazy_index.divisions
        # pandas infers the type of text from its values, so the meta is cut from a row.
        one_row = {name: np.zeros(1, array.dtype) for name, array in values.items()}
        meta = lines(one_row, lazy_index and lazy_index.example, 0).iloc[:0]
        return from_delayed(parts, meta, divisions, verify_meta=False)

    def stored(self) -> State:
        return (
            storage.pack_graph(self) if inputs.is_dask(self.scores) else self._in_memory().stored()
        )

    def _in_memory(self) -> RowResults:
        is_absent = self.columns["case"] == row_results.ZERO_WEIGHT
        values = self.scores, self.alpha, self.xi, self.beta
        return RowResults(*values, self.sets, self.signs, None, is_absent, self.is_doubled)


def _lines(
    classes: NDArray,
    predicts: bool,
    half: int | None,
    values: dict[str, NDArray],
    index: "pandas.Index | None",
    start: int,
) -> "pandas.DataFrame":
    """A block's lines, from `start` on. A paired program has `half` lines in each half."""
    import pandas

    count = len(values["case"])
    columns = row_results.table_columns(values, classes, predicts)
    if half is not None:
        which, first = divmod(start, half)
        _, mirrors = row_results.doubled_index(count, index, first)
        columns["mirrors"] = mirrors[which * count : (which + 1) * count]
    if index is None:
        index = pandas.RangeIndex(start, start + count, name="row")
    return row_results.table(columns, values["case"], index)
