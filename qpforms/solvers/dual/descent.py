"""Many columns: coordinate descent finds the free rows, and conjugate gradients place them.

Both work on the dual and form no matrix, so the cost follows the number of nonzero entries.
The constants were tuned on benchmarks/linear.py, and affect only the time taken.
"""

import numpy as np

from qpforms.form.form import Form
from qpforms.numerics.arrays import EPS, Array, Index, Matrix, length
from qpforms.numerics.clock import Clock
from qpforms.numerics.row_loops import stored
from qpforms.solvers.accuracy import GOOD_ACCURACY, is_negligible
from qpforms.solvers.dual import descent_loops
from qpforms.solvers.dual.descent_loops import ALPHA, CAP

FIRST_SWEEPS, SWEEPS = 2, 6  # in a round
# Entries that a compiled loop may visit between looks at the clock and at Ctrl-C.
CHUNK = 200_000_000
# Reviews in which the violation may fail to halve, and the objective to gain this share.
MAX_STALLS, LEAST_GAIN = 30, 1e-11
ROUND_COST = 50_000  # of the NumPy calls in one round, in entries
PASSES_PER_REVIEW = 3  # of work on the active rows, beside which a look at all is cheap
# The penalty on the imbalance, and the least curvature, as shares of a typical row's |x|².
STIFFNESS, LEAST_CURVATURE = 0.05, 1e-12
TYPICAL_SAMPLE = 500  # rows
# Shortfalls this small for a score, and imbalances this small for Σα, are rounding.
SCORE_NOISE, BALANCE_NOISE = 512 * EPS, 64 * EPS
LEAST_SCORE = 1e-6  # as a share of R², where scores have no unit
# An optimum needs at most d + 1 free rows. This many times more, of which this share stay so from
# one review to the next, mean a long crawl.
TOO_MANY_FREE, STAYING_FREE = 1.5, 0.8
# Conjugate gradients start once under this share of the free rows change in a round. They reduce
# the residual roughly while any do, and then closely, in a number of steps within this range.
STEADY, ROUGHLY, CLOSELY, CG_STEPS = 0.02, 3e-2, 1e-6, (5, 500)


class Descent:
    """α in its box, with x = (Zᵀα, t). X holds the form's rows; its caps must be finite.

    The balances are enforced by an augmented Lagrangian: t moves against the imbalance.
    """

    def __init__(self, form: Form, X: Matrix, gamma: Array) -> None:
        assert form.held is None, "the dual solvers know nothing of held rows"
        self.form = form
        self.matrix = X
        self.X = stored(X)
        self.work = 0.0
        squares = np.empty(form.n)
        self.lengths = np.empty(form.n)
        descent_loops.squared_lengths(self.X, squares, self.lengths)
        typical = float(np.median(squares[:: 1 + form.n // TYPICAL_SAMPLE]))
        typical = typical or float(squares.mean()) or 1.0
        self.stiffness = STIFFNESS * typical if form.has_offset else 0.0

        alpha = form.kappa * gamma
        inverse = 1 / (squares + (self.stiffness + LEAST_CURVATURE * typical))
        self.table = descent_loops.table_of(alpha, form.kappa * form.caps, inverse, form.halfspaces)
        self.is_free = np.zeros(form.n, np.bool_)
        self.imbalance = form.group_sums(alpha) - form.delta
        self.x = np.zeros(form.d + form.groups)
        if alpha.any():
            self.x[: form.d] = (form.sign * alpha).reshape(-1, X.shape[0]).sum(axis=0) @ X

    @property
    def gamma(self) -> Array:
        alpha = self.table[:, ALPHA]
        form = self.form
        return np.where(alpha >= self.table[:, CAP], form.caps, alpha / form.kappa)

    def solve(self, budget: float, trial: float, clock: Clock) -> bool:
        """Say whether the multipliers converged, having visited about `budget` entries at most.

        After `trial` entries, it stops if that seems unlikely.
        """
        form = self.form
        active = everything = np.arange(form.n)
        one_pass = float(self.lengths.sum()) + descent_loops.ROW_COST * form.n
        least_violation = np.inf
        highest_value = -np.inf
        free = np.inf
        stalls = 0
        while self.work < budget and stalls < MAX_STALLS and clock.tick("coordinate descent"):
            noise = self._noise()
            self._improve(active, self.work + PASSES_PER_REVIEW * one_pass, noise)
            active, violation = self._review(everything)
            self.work += one_pass

            value, total = self._take_stock(everything)
            if violation <= noise and np.abs(self.imbalance).max() <= BALANCE_NOISE * total:
                return True
            if self._is_zero(total):
                return True
            free_before = free
            free = np.count_nonzero(self.is_free)
            is_crawling = free > max(TOO_MANY_FREE * len(self.x), STAYING_FREE * free_before)
            if is_crawling and self.work > trial:
                return False

            has_gained = value > highest_value + LEAST_GAIN * abs(value)
            stalls = 0 if violation < least_violation / 2 or has_gained else stalls + 1
            least_violation = min(least_violation, violation)
            highest_value = max(highest_value, value)
        return False

    def _is_zero(self, total: float) -> bool:
        """Whether Zᵀα, once it is balanced, is small enough to prove that w = 0."""
        form = self.form
        v = np.abs(self.x[: form.d]) + np.abs(self.imbalance).sum() * form.spread
        return is_negligible(form, 2 * v, total / form.kappa, GOOD_ACCURACY)

    def _noise(self) -> float:
        form = self.form
        least = LEAST_SCORE * form.mass * form.rows.extent.radius**2 if form.is_homogeneous else 0.0
        return SCORE_NOISE * max(form.score_unit(self.x), least)

    def _take_stock(self, everything: Index) -> tuple[float, float]:
        """Recount the free rows and the imbalance. Return the dual objective, and Σα."""
        form = self.form
        descent_loops.update_free(self.table, everything, self.is_free)
        alpha = np.ascontiguousarray(self.table[:, ALPHA])
        self.imbalance = form.group_sums(alpha) - form.delta
        return float((form.q * alpha).sum()) - length(self.x[: form.d]) ** 2 / 2, float(alpha.sum())

    def _improve(self, active: Index, until: float, noise: float) -> None:
        """Work on the active rows, which thin out, until they are solved or all need a look."""
        violation = np.inf
        while self.work < until and violation > noise:
            self._sweep(active)
            self._place_free_rows(active, noise)
            if 3 * len(active) >= self.form.n:  # reviewing them costs nearly as much as all
                return
            active, violation = self._review(active)

    def _sweep(self, active: Index) -> None:
        count = SWEEPS if self.work else FIRST_SWEEPS
        seed = int(self.work)
        self.work += ROUND_COST + descent_loops.sweep(
            self.X, self.table, active.copy(), count, seed, self.stiffness, self.imbalance, self.x
        )

    def _place_free_rows(self, active: Index, noise: float) -> None:
        changed = descent_loops.update_free(self.table, active, self.is_free)
        free = active[self.is_free[active]]
        if not len(free) or changed > STEADY * len(free) + 1:
            return
        entries = self.lengths[free].sum() + len(self.x) / descent_loops.ROW_COST
        steps = int(np.clip(CHUNK / 2 / entries, *CG_STEPS))
        reduction = ROUGHLY if changed else CLOSELY
        X, rows = self.X, free
        if self.form.rows.is_sparse:  # short rows are read much faster side by side
            X, rows = stored(self.matrix[free % self.matrix.shape[0]]), np.arange(len(free))
        self.work += entries * descent_loops.conjugate_gradients(
            X, rows, self.table, free, self.imbalance, reduction, noise / 16, steps, self.x
        )

    def _review(self, index: Index) -> tuple[Index, float]:
        """Those of some rows whose multipliers may yet move, and the worst violation."""
        pressure = np.empty(len(index))
        worst, typical = descent_loops.review(
            self.X, self.table, index, self.form.d, self.x, pressure
        )
        return index[pressure >= -2 * typical], worst
