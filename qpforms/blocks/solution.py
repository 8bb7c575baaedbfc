"""A Solution whose per-row results are Dask arrays, or arrays on disk."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qpforms.core import inputs
from qpforms.core.arrays import Index, frozen
from qpforms.solution import Solution
from qpforms.sources.base import LazyIndex


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BlockSolution(Solution):
    """Printing it reads no rows."""

    per_row: dict[str, Any] = field(default_factory=dict)
    class_support: Index | None = None  # the number of support rows in each class
    # For `to_frame`, whose index lets it show rows even if they have no fixed order.
    columns: dict[str, Any] = field(default_factory=dict)
    lazy_index: LazyIndex | None = None
    halves: int = 1

    @property
    def alpha(self) -> Any:
        alpha = self.per_row.get("alpha")
        return frozen(alpha) if isinstance(alpha, np.ndarray) else alpha

    def to_frame(self) -> Any:
        """As `Solution.to_frame`, but with Dask input it is a Dask dataframe."""
        from qpforms.blocks.table import Table  # only tables pay for loading pandas

        classes = self._require_classifier().classes
        values = dict(self.columns)
        if self.xi is None:  # the program has no slacks
            del values["xi"], values["beta"]
        n = len(values["case"]) // self.halves
        table = Table(classes, self.degenerate, n, is_paired=self.halves == 2)
        if inputs.is_dask(values["case"]):
            return table.lazy(values, self.lazy_index)
        return table.whole(values)

    @property
    def lists_rows(self) -> bool:
        return False
