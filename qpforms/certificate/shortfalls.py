"""The shortfalls at a point, with their errors, and what they say about each row's side."""

from dataclasses import dataclass

import numpy as np

from qpforms.data.rows import SCORE_ACCURACY
from qpforms.form.form import Form
from qpforms.numerics.arrays import EPS, Array, Bound, DoubleDouble, Mask, largest, length, within

# A step below this share of the point is a rounding of it, and may be applied in plain floats.
ROUNDING_STEP = 1e-13
# With more entries than this, it pays to apply such a step only near the margin, if few rows are.
MANY_ENTRIES, FEW_ROWS = 1e5, 1 / 8


@dataclass(frozen=True, eq=False)
class Shortfalls:
    """r is off by at most `error`, plus SCORE_ACCURACY times itself."""

    form: Form
    x: DoubleDouble
    r: Array
    error: Bound

    @classmethod
    def at(cls, form: Form, x: DoubleDouble) -> "Shortfalls":
        return cls(form, x, *form.accurate_shortfalls(x))

    def moved_to(self, x: DoubleDouble) -> "Shortfalls":
        """Those at another point, which are cheap if that is a rounding of this one."""
        form = self.form
        step = (x[0] - self.x[0]) + (x[1] - self.x[1])
        size = form.margin_size(step)
        if not form.rows.explicit or size > ROUNDING_STEP * form.margin_size(x[0]):
            return Shortfalls.at(form, x)
        error = self.error + 2 * SCORE_ACCURACY * size
        if form.n * form.rows.extent.terms >= MANY_ENTRIES:
            # Far from the margin a step this small is lost in the shortfalls' relative error.
            near = within(self.r, 4 * size / SCORE_ACCURACY)
            if len(near) <= FEW_ROWS * form.n:
                r = self.r.copy()
                r[near] -= form.take(near).margins(step) if len(near) else 0.0
                return Shortfalls(form, x, r, error)
        return Shortfalls(form, x, self.r - form.margins(step), error)

    def uncertainty(self, w_error: float) -> float:
        """How far a shortfall can be from its value at the optimum, or is by rounding alone."""
        form = self.form
        # A change in w moves the scores, and the best offset by as much again.
        reach = form.rows.extent.radius * (2 if form.has_offset else 1)
        if form.offset_absorbs_shifts:
            reach = min(reach, length(form.spread))
        rounding = 2 * EPS * float(form.spread.dot(np.abs(self.x[0, : form.d])))
        return w_error * reach + 2 * largest(self.error) + rounding

    def sides(self, doubt: float, shift: Array) -> tuple[Mask, Mask]:
        """With t moved by `shift`: the rows inside the margin beyond doubt, and those outside."""
        distance = max(map(abs, shift.tolist()))
        doubt += 2 * SCORE_ACCURACY * distance
        if distance <= doubt:
            return self.r > doubt + distance, self.r < -doubt - distance
        r = self.r - self.form.offset_terms(shift)
        return r > doubt, r < -doubt
