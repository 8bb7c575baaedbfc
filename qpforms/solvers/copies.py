"""Repeated rows, merged into one with their total weight."""

from dataclasses import dataclass, replace

import numpy as np

from qpforms.core.arrays import Array, Index
from qpforms.core.form import Form


@dataclass(frozen=True, eq=False)
class Merged:
    """Rows are matched by a random score, so a solution of `form` is only a start for the whole."""

    whole: Form
    form: Form
    group: Index

    @classmethod
    def of(cls, whole: Form) -> "Merged | None":
        """None unless enough rows repeat for merging to pay."""
        if whole.n < 50:
            return None
        probe = np.cos(np.arange(whole.rows.d + 1) ** 1.5 + 1)
        probe[:-1] /= whole.spread + (whole.spread == 0)
        keys = whole.margins(probe)
        ordered = np.sort(keys)
        if np.count_nonzero(ordered[1:] == ordered[:-1]) < whole.n // 8:
            return None
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        return cls(whole, replace(whole.take(first), caps=np.bincount(group, whole.caps)), group)

    def gather(self, gamma: Array) -> Array:
        return np.minimum(np.bincount(self.group, gamma), self.form.caps)

    def share(self, gamma: Array) -> Array:
        """Multipliers of the merged rows, divided among their copies by weight."""
        return self.whole.caps * (gamma / self.form.caps)[self.group]
