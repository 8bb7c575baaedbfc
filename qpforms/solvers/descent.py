"""Wide sparse data: coordinate descent finds the free rows, and conjugate gradients settle them.

Both work on the dual and form no matrix, so the cost follows the number of nonzero entries.
"""

from typing import Any

import numpy as np

from qpforms.core.arrays import EPS, Array, Index, where
from qpforms.core.form import Form
from qpforms.core.rows import without_empty_columns
from qpforms.solvers import sparse_loops
from qpforms.solvers.clock import Clock

SWEEPS = 6  # between looks at all rows
# Entries that a compiled loop may visit between looks at the clock and at Ctrl-C.
CHUNK = 200_000_000
# Rounds in which neither the violation nor the objective may improve before giving up.
MAX_STALLS = 30
ROUND_COST = 200_000  # of the NumPy calls in one round, in entries


class Descent:
    """α in its box, with w = Zᵀα and an offset t. Caps must be finite."""

    def __init__(self, form: Form, gamma: Array) -> None:
        Z: Any
        Z, _ = form.rows.compact(np.arange(form.n))
        self.form, self.lengths = form, np.diff(Z.indptr)
        Z.data *= np.repeat(form.sign, self.lengths)
        self.matrix, self.Z = Z, _compressed(Z)
        self.caps, self.alpha = form.kappa * form.caps, form.kappa * gamma
        squares = np.add.reduceat(np.append(Z.data**2, 0.0), Z.indptr[:-1]) * (self.lengths > 0)
        # aᵀα = δ is enforced by an augmented Lagrangian: t moves against the imbalance.
        typical = float(np.median(squares)) or float(squares.mean()) or 1.0
        self.stiffness = 0.1 * typical * form.has_offset
        self.inverse = 1 / (squares + self.stiffness + 1e-12 * typical)
        self.w, self.t, self.work = self.alpha @ Z, 0.0, 0.0

    @property
    def gamma(self) -> Array:
        return np.where(self.alpha >= self.caps, self.form.caps, self.alpha / self.form.kappa)

    def solve(self, effort: float, clock: Clock) -> bool:
        """Visit about `effort` entries at most, and say whether the multipliers converged."""
        form, alpha, random = self.form, self.alpha, np.random.default_rng(0)
        rows = np.column_stack([form.a, self.caps, self.inverse])
        active, was_free, sweeps = np.arange(form.n), np.zeros(form.n, dtype=np.bool_), 2
        least, highest, stalls = np.inf, -np.inf, 0
        while self.work < effort and stalls < MAX_STALLS and clock.tick("coordinate descent"):
            self._sweep(random.permutation(active), rows, sweeps, random)
            is_free = (alpha > 0) & (alpha < self.caps)
            free, changed = where(is_free), np.count_nonzero(is_free != was_free)
            floor = 4 * EPS * (form.q or max(abs(self.t), 1e-6 * form.rows.extent.radius**2))
            if len(free) and changed <= 0.02 * len(free) + 1:
                self._settle(free, 3e-2 if changed else 1e-5, floor)

            r = form.q - self.matrix @ self.w - form.a * self.t
            self.work += self.matrix.nnz + ROUND_COST
            pressure = np.maximum(
                np.where(alpha < self.caps, r, -np.inf), np.where(alpha > 0, -r, -np.inf)
            )
            violation, total = float(pressure.max()), float(alpha.sum())
            if violation <= 128 * floor and abs(self._imbalance()) <= 64 * EPS * total:
                return True
            typical = float(np.abs(r[free]).mean()) if len(free) else violation
            active, was_free, sweeps = where(pressure >= -3 * typical), is_free, SWEEPS
            value = form.q * total - float(self.w @ self.w) / 2
            progressed = violation < least / 2 or value > highest + 1e-11 * abs(value)
            stalls = 0 if progressed else stalls + 1
            least, highest = min(least, violation), max(highest, value)
        return False

    def _imbalance(self) -> float:
        return float(self.form.a @ self.alpha) - self.form.delta

    def _sweep(self, order: Index, rows: Array, count: int, random: np.random.Generator) -> None:
        imbalance = self._imbalance()
        for _ in range(count):
            imbalance = sparse_loops.sweep(
                self.Z,
                order,
                rows,
                self.form.q,
                self.t,
                self.stiffness,
                imbalance,
                self.alpha,
                self.w,
            )
            self.t += self.stiffness * imbalance
            random.shuffle(order)
        self.work += 2.0 * count * (self.lengths[order].sum() + len(order))

    def _settle(self, free: Index, reduction: float, floor: float) -> None:
        form, (part, columns) = self.form, without_empty_columns(self.matrix[free])
        a, caps, scale, alpha = (v[free] for v in (form.a, self.caps, self.inverse, self.alpha))
        balanced = np.clip(alpha - a * scale * (self._imbalance() / scale.sum()), 0, caps)
        w = self.w[columns] + (balanced - alpha) @ part
        vectors = np.array([a, caps, scale, form.q - part @ w - a * self.t, balanced])
        count = max(5, min(500, CHUNK // (2 * part.nnz + len(w))))
        taken, shift = sparse_loops.conjugate_gradients(
            _compressed(part), vectors, reduction, floor, count, w
        )
        self.alpha[free], self.w[columns] = vectors[4], w
        self.t += shift
        self.work += 2.0 * taken * part.nnz


def _compressed(Z: Any) -> sparse_loops.Compressed:
    # Unsigned indices spare the compiled loops a test for negative ones.
    return Z.data, Z.indices.astype(np.uint32), Z.indptr.astype(np.uint64)
