"""Repeated rows merged into one, which carries their total weight."""

from dataclasses import dataclass, replace

import numpy as np

from qpforms.core.arrays import Array, Index
from qpforms.core.form import Form
from qpforms.core.repeats import first_copies
from qpforms.core.task import Task


@dataclass(frozen=True, eq=False)
class Repeats:
    first: Index  # one of the form's rows for each group
    group: Index  # the group of each of the form's rows
    paired: bool

    @classmethod
    def of(cls, task: Task) -> "Repeats":
        copies = np.tile(first_copies(task.data.points.X[task.data.kept]), task.copies)
        keys = 2 * copies + (task.form.sign > 0)
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        return cls(first, group, task.program.paired)

    def merge(self, form: Form) -> Form:
        if len(self.first) == form.n:
            return form
        merged = replace(form.take(self.first), caps=np.bincount(self.group, form.caps))
        # Equal shares for a point's two rows meet aᵀα = 0 in (4), so its offset drops out.
        return replace(merged, a=np.zeros(merged.n)) if self.paired else merged

    def share(self, gamma: Array, weights: Array) -> Array:
        """A pair of the groups' multipliers, split among their rows by weight."""
        if len(self.first) == len(self.group):
            return gamma
        return (gamma / np.bincount(self.group, weights)).take(self.group, axis=1) * weights
