"""A Solution whose per-row results are Dask arrays, or arrays on disk."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qpforms.core import inputs
from qpforms.core.arrays import Index, frozen
from qpforms.solution import Solution, row_frame


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BlockSolution(Solution):
    """Printing it reads no rows."""

    per_row: dict[str, Any] = field(default_factory=dict)
    class_support: Index | None = None  # the number of support rows in each class

    @property
    def alpha(self) -> Any:
        alpha = self.per_row.get("alpha")
        return frozen(alpha) if isinstance(alpha, np.ndarray) else alpha

    def to_frame(self) -> Any:
        """As `Solution.to_frame`, but with Dask input it is a Dask dataframe."""
        self._require_classifier()
        case, columns = self.per_row["case"], self._row_columns()
        if not inputs.is_dask(case):
            return row_frame(case, columns)
        from dask.dataframe import from_delayed
        from dask.delayed import delayed

        firsts = np.cumsum([0, *case.chunks[0]]).tolist()
        chunks = {name: values.to_delayed() for name, values in columns.items()}
        parts = [
            delayed(row_frame)(part, {name: chunks[name][k] for name in chunks}, firsts[k])
            for k, part in enumerate(case.to_delayed())
        ]
        meta = row_frame(np.empty(0, np.int8), dict.fromkeys(columns, np.empty(0)))
        return from_delayed(parts, meta, (*firsts[:-1], firsts[-1] - 1))

    @property
    def lists_rows(self) -> bool:
        return False
