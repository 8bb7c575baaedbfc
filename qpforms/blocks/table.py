"""The table of `to_frame`, made a block at a time."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from qpforms.solution import paired_rows, row_columns, row_frame
from qpforms.sources.base import LazyIndex


@dataclass(frozen=True, eq=False)
class Table:
    classes: NDArray
    degenerate: bool | None
    n: int  # the number of rows in X
    is_paired: bool

    def whole(self, values: dict[str, NDArray]) -> pandas.DataFrame:
        columns = self.columns(values)
        index = pandas.RangeIndex(self.n, name="row")
        if self.is_paired:
            index, columns["mirrors"] = paired_rows(self.n, None)
        return row_frame(columns, values["case"], index)

    def lazy(self, values: dict[str, Any], index: LazyIndex | None) -> Any:
        """A Dask dataframe with a partition for each chunk of the arrays."""
        from dask.dataframe import from_delayed
        from dask.delayed import delayed

        starts = np.cumsum([0, *values["case"].chunks[0]]).tolist()
        # Unoptimised, the columns and the index share one computation of each block.
        chunks = {name: array.to_delayed(optimize_graph=False) for name, array in values.items()}
        parts = []
        for k, start in enumerate(starts[:-1]):
            own = {name: chunks[name][k] for name in chunks}
            names = None if index is None else index.blocks[k % len(index.blocks)]
            parts.append(delayed(partial(_part, self))(own, names, start))

        if index is None:
            divisions = (*starts[:-1], starts[-1] - 1)
        else:
            divisions = None if self.is_paired else index.divisions
        # pandas infers the type of text from its values, so the meta is cut from a row.
        row = {name: np.zeros(1, array.dtype) for name, array in values.items()}
        meta = _part(self, row, None if index is None else index.example, 0).iloc[:0]
        return from_delayed(parts, meta, divisions, verify_meta=False)

    def columns(self, values: dict[str, NDArray]) -> dict[str, Any]:
        return row_columns(
            self.classes,
            values.get("sign"),
            values["scores"],
            values.get("xi"),
            values["alpha"],
            values.get("beta"),
            degenerate=self.degenerate,
        )


def _part(
    table: Table, values: dict[str, NDArray], index: pandas.Index | None, start: int
) -> pandas.DataFrame:
    """The lines from `start` on, which lie in one half of a paired program."""
    count = len(values["case"])
    columns = table.columns(values)
    if table.is_paired:
        half, first = divmod(start, table.n)
        _, mirrors = paired_rows(count, index, first)
        columns["mirrors"] = mirrors[half * count : (half + 1) * count]
    if index is None:
        index = pandas.RangeIndex(start, start + count, name="row")
    return row_frame(columns, values["case"], index)
