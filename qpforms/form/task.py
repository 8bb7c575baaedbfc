"""A named program on some data, and the form that it has."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from qpforms.data.data import Data
from qpforms.data.rows import Twice
from qpforms.errors import InputError
from qpforms.form.form import Form
from qpforms.form.programs import Program, sides
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, DoubleDouble, length
from qpforms.numerics.caching import cached_property
from qpforms.numerics.halfspaces import ONE_GROUP, Halfspaces

UNIT_MARGIN, NO_MARGIN = np.ones(1), np.zeros(1)
NO_DEMAND, UNIT_DEMAND = np.zeros((2, 1)), precise.widen(np.ones(1))
# A ν that is this near to the largest, relatively, was meant to be that: it is a rounded quotient.
NU_ROUNDING = Fraction(1e-13)


@dataclass(frozen=True, eq=False)
class Task:
    """A program on some data, at the `value` of its first parameter. The hard margin has C = ∞."""

    program: Program
    data: Data
    value: float = np.inf
    second: float = 0.0  # the value of a second parameter
    total_weight: Fraction | None = None  # of all rows, where the data are only a block of them

    @classmethod
    def at(cls, program: Program, data: Data, parameters: Mapping[str, float]) -> "Task":
        values = (parameters[name] for name in program.parameters)
        return cls(program, data, next(values, np.inf), next(values, 0.0))

    @property
    def parameters(self) -> dict[str, float]:
        return dict(zip(self.program.parameters, (self.value, self.second), strict=False))

    @cached_property
    def form(self) -> Form:
        program, data = self.program, self.data
        rows = Twice(data.rows) if program.copies > 1 else data.rows
        weights = data.weights[data.kept]
        caps = np.tile(weights, 2) if program.copies > 1 else weights
        sign, a = sides(program, data)
        group = (a < 0).view(np.uint8) if len(program.offsets) > 1 else ONE_GROUP

        cost, demand = (self.value, 0.0), NO_DEMAND
        if self.value in (0, np.inf):
            caps, cost = np.full(rows.n, np.inf), (1.0, 0.0)
        if "nu" in program.parameters:
            cost, demand = self._cost_and_demand(caps, a) if self.value else (cost, UNIT_DEMAND)

        q = NO_MARGIN if program.margin == "zero" else UNIT_MARGIN
        form = Form(rows, Halfspaces(q, sign, a, group), caps, cost, demand)
        if program.margin == "targets":
            return form.with_margins(*self._tube())
        if program.margin == "half squares":
            return form.with_margins(*self._ball())
        return form

    def _cost_and_demand(self, caps: Array, a: Array) -> tuple[tuple[float, float], DoubleDouble]:
        """κ, and the γ that each group must have: an equal share of νS."""
        program, data = self.program, self.data
        total = self.total_weight or _sum(data.weights)
        given = {name: Fraction(value) for name, value in self.parameters.items()}
        share = given["nu"] * total / len(program.offsets)
        if program.labelled:
            smaller_class = min(_sum(caps[a > 0]), _sum(caps[a < 0]))
            if share > smaller_class * (1 + NU_ROUNDING):
                raise nu_too_large(self.parameters["nu"], float(2 * smaller_class / total))
            share = min(share, smaller_class)
        high, low = precise.of_fraction(share)
        demand = np.array([[high, -high], [low, -low]])[:, : len(program.offsets)].copy()
        return precise.of_fraction(program.cost(S=total, **given)), demand

    def _tube(self) -> tuple[DoubleDouble, float, float]:
        """±y − ε, its error, and its spread."""
        y = self.data.precise_targets()
        epsilon = self.parameters.get("epsilon", 0.0)
        q = precise.add(np.hstack([y, -y]), np.full(2 * y.shape[1], -epsilon))
        size = float(np.abs(y[0]).max()) + epsilon
        spread = float(np.abs(y[0] - y[0].mean()).mean()) + epsilon
        return q, 2 * EPS**2 * size, spread or size or 1.0

    def _ball(self) -> tuple[DoubleDouble, float, float]:
        """½|x|², its error, and at least half the squared radius."""
        extent = self.data.rows.extent
        radius = min(extent.radius, length(extent.span)) or extent.radius or 1.0
        return *self.data.rows.half_squares(), radius**2 / 2

    def expand(self, values: NDArray, fill: object = 0) -> NDArray:
        """Values on the form's rows, laid out over the caller's."""
        if isinstance(self.data.kept, slice):
            return values
        copies = self.program.copies
        full = np.full((copies, len(self.data.weights)), fill, dtype=values.dtype)
        full[:, self.data.kept] = values.reshape(copies, -1)
        return full.ravel()

    def contract(self, values: NDArray) -> NDArray:
        """Values on the caller's rows, cut down to the form's."""
        return values.reshape(self.program.copies, -1)[:, self.data.kept].ravel()


def nu_too_large(nu: object, largest: object) -> InputError:
    return InputError(
        f"nu = {nu} is too large for these classes: it can be at most {largest}, which is twice "
        "the smaller class's share of the rows' weight."
    )


def _sum(weights: Array) -> Fraction:
    high, low = precise.total(weights).tolist()
    return Fraction(high) + Fraction(low) if low else Fraction(high)
