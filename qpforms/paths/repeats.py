"""Repeated rows merged into one, which carries their total weight."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from qpforms.core.arrays import Array, Index
from qpforms.core.form import Form
from qpforms.core.task import Task


@dataclass(frozen=True, eq=False)
class Repeats:
    first: Index  # one of the form's rows for each group
    group: Index  # the group of each of the form's rows
    paired: bool

    @classmethod
    def of(cls, task: Task) -> "Repeats":
        X = task.data.points.X[task.data.kept]
        if isinstance(X, np.ndarray):
            keys = [row.tobytes() for row in X + 0.0]  # adding 0 makes −0 and 0 alike
        else:
            parts = (slice(*ends) for ends in pairwise(X.indptr))
            keys = [X.indices[part].tobytes() + X.data[part].tobytes() for part in parts]
        seen: dict[tuple[bytes, float], int] = {}
        rows = zip(keys * task.copies, task.form.sign.tolist(), strict=True)
        group = np.array([seen.setdefault(row, len(seen)) for row in rows])
        return cls(np.unique(group, return_index=True)[1], group, task.program.paired)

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
