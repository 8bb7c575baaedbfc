"""A named program on some data, and the form that it has."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qpforms.data.data import Data
from qpforms.data.rows import Twice
from qpforms.form.form import Form
from qpforms.form.programs import Program
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array
from qpforms.numerics.halfspaces import ONE_GROUP, Halfspaces

UNIT_MARGIN, NO_MARGIN = np.ones(1), np.zeros(1)
NO_DEMAND = np.zeros((2, 1))


@dataclass(frozen=True, eq=False)
class Task:
    """A program on some data at one value of its C or ν. The hard margin has C = ∞."""

    program: Program
    data: Data
    value: float = np.inf
    total_weight: Fraction | None = None  # of all rows, where the data are only a block of them

    @cached_property
    def form(self) -> Form:
        program, data = self.program, self.data
        rows = Twice(data.rows) if program.paired else data.rows
        weights = data.weights[data.kept]
        caps = np.tile(weights, 2) if program.paired else weights
        is_labelled = program.labelled and data.signs is not None
        sign = data.signs[data.kept] if is_labelled and data.signs is not None else np.ones(rows.n)
        a = np.repeat([1.0, -1.0], data.rows.n) if program.paired else sign
        if program.offset is None:
            a = np.zeros(rows.n)

        q = UNIT_MARGIN
        cost = (self.value, 0.0)
        demand = NO_DEMAND
        if program.parameter == "nu":
            total = self.total_weight or precise.to_fraction(precise.total(weights))
            mass = Fraction(self.value) * total or Fraction(1)
            q = NO_MARGIN
            demand = precise.of_fractions([mass])
            high, low = precise.of_fractions([1 / mass])[:, 0].tolist()
            cost = high, low
        if self.value in (0, np.inf):
            caps = np.full(rows.n, np.inf)
            cost = (1.0, 0.0)
        return Form(rows, Halfspaces(q, sign, a, ONE_GROUP), caps, cost, demand)

    def expand(self, values: NDArray, fill: object = 0) -> NDArray:
        """Values on the form's rows, laid out over the caller's."""
        if isinstance(self.data.kept, slice):
            return values
        copies = self.program.copies
        full = np.full((copies, len(self.data.weights)), fill, dtype=values.dtype)
        full[:, self.data.kept] = values.reshape(copies, -1)
        return full.ravel()

    def contract(self, values: Array) -> Array:
        """Values on the caller's rows, cut down to the form's."""
        return values.reshape(self.program.copies, -1)[:, self.data.kept].ravel()
