"""Many columns: coordinate descent finds the free rows, and conjugate gradients settle them.

Both work on the dual and form no matrix, so the cost follows the number of nonzero entries.
"""

import numpy as np

from qpforms.core.arrays import EPS, Array, Index, Matrix, join
from qpforms.core.form import Form
from qpforms.core.loops import stored
from qpforms.solvers import descent_loops
from qpforms.solvers.clock import Clock
from qpforms.solvers.descent_loops import ALPHA, CAP

SWEEPS = 6  # in a round
# Entries that a compiled loop may visit between looks at the clock and at Ctrl-C.
CHUNK = 200_000_000
# Rounds in which neither the violation nor the objective may improve before giving up.
MAX_STALLS = 30
ROUND_COST = 50_000  # of the NumPy calls in one round, in entries


class Descent:
    """α in its box, with x = (Zᵀα, t). X holds the form's rows; its caps must be finite."""

    def __init__(self, form: Form, X: Matrix, gamma: Array) -> None:
        self.form, self.X, self.work = form, stored(X), 0.0
        squares, self.lengths = np.empty(form.n), np.empty(form.n)
        descent_loops.squared_lengths(self.X, squares, self.lengths)
        # aᵀα = δ is enforced by an augmented Lagrangian: t moves against the imbalance.
        typical = float(np.median(squares[:: 1 + form.n // 500])) or float(squares.mean()) or 1.0
        self.stiffness = 0.05 * typical * form.has_offset
        inverse, alpha = 1 / (squares + (self.stiffness + 1e-12 * typical)), form.kappa * gamma
        self.table = np.column_stack([alpha, form.kappa * form.caps, inverse, form.sign, form.a])
        self.x = np.zeros(X.shape[1] + 1)
        self.is_free, self.imbalance = np.zeros(form.n, np.bool_), form.a.dot(alpha) - form.delta
        if alpha.any():
            self.x = join((form.sign * alpha).reshape(-1, X.shape[0]).sum(axis=0) @ X, 0.0)

    @property
    def gamma(self) -> Array:
        alpha, form = self.table[:, ALPHA], self.form
        return np.where(alpha >= self.table[:, CAP], form.caps, alpha / form.kappa)

    def solve(self, effort: float, trial: float, clock: Clock) -> bool:
        """Say whether the multipliers converged, having visited about `effort` entries at most.

        After `trial` entries, it stops if that seems unlikely.
        """
        form, x, everything = self.form, self.x, np.arange(self.form.n)
        active, least, highest, stalls = everything, np.inf, -np.inf, 0
        free, one_pass = np.inf, float(self.lengths.sum()) + 8 * form.n
        while self.work < effort and stalls < MAX_STALLS and clock.tick("coordinate descent"):
            # Shortfalls this small are rounding.
            noise = 512 * EPS * (form.q or max(abs(x[-1]), 1e-6 * form.rows.extent.radius**2))
            # Stay with the active rows until a look at all is cheap beside the work on them.
            until, violation = self.work + 3 * one_pass, np.inf
            while self.work < until and violation > noise:
                active, violation = self._round(active, SWEEPS if self.work else 2, noise)
            active, violation = self._review(everything)
            self.work += one_pass
            _, total, balance = descent_loops.census(self.table, everything, self.is_free)
            self.imbalance = balance - form.delta
            if violation <= noise and abs(self.imbalance) <= 64 * EPS * total:
                return True
            # An optimum needs at most d + 1 free rows. Many more that stay so mean a long crawl.
            free_before, free = free, np.count_nonzero(self.is_free)
            if self.work > trial and free > max(1.5 * len(x), 0.8 * free_before):
                return False
            value = form.q * total - float(x[:-1].dot(x[:-1])) / 2
            progressed = violation < least / 2 or value > highest + 1e-11 * abs(value)
            stalls = 0 if progressed else stalls + 1
            least, highest = min(least, violation), max(highest, value)
        return False

    def _round(self, active: Index, sweeps: int, noise: float) -> tuple[Index, float]:
        """Return the rows that stay active, and their violation, or 0 if all need a look."""
        form, rows, seed = self.form, (self.X, self.table), int(self.work)
        work, self.imbalance = descent_loops.sweep(
            *rows, active.copy(), sweeps, seed, form.q, self.stiffness, self.imbalance, self.x
        )
        self.work += work + ROUND_COST
        changed, _, _ = descent_loops.census(self.table, active, self.is_free)
        free = active[self.is_free[active]]
        if len(free) and changed <= 0.02 * len(free) + 1:
            entries = self.lengths[free].sum() + len(self.x) / 8
            limit, reduction = int(max(5, min(500, CHUNK / 2 / entries))), 3e-2 if changed else 1e-6
            passes, self.imbalance = descent_loops.conjugate_gradients(
                *rows, free, form.q, self.imbalance, reduction, noise / 16, limit, self.x
            )
            self.work += entries * passes
        return self._review(active) if 3 * len(active) < form.n else (active, 0.0)

    def _review(self, index: Index) -> tuple[Index, float]:
        """Those of some rows whose multipliers may yet move, and the worst violation."""
        pressure = np.empty(len(index))
        worst, typical = descent_loops.review(
            self.X, self.table, index, self.form.q, self.x, pressure
        )
        return index[pressure >= -2 * typical], worst
