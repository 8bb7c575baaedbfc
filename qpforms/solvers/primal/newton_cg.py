"""Newton's equations (H + ρ·AᵀA) y = b on some rows of A, by conjugate gradients.

The preconditioner is the matrix itself on its heaviest columns, and its diagonal on the others. So
raw columns beside text cost nothing. Once iterating costs more than factoring would, the exact
block takes every column, and is then kept for as long as it serves.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from qpforms.numerics import cholesky
from qpforms.numerics.arrays import DENSE_PER_VISIT, OPERATIONS_PER_VISIT, Array, Index, where
from qpforms.numerics.clock import Clock
from qpforms.numerics.jit import INNER, jit_reordered
from qpforms.numerics.row_loops import Stored, add, dot, row, stored
from qpforms.solvers.primal.newton_system import NewtonSystem

HEAVY_COLUMNS, MAX_SIDE = 48, 4000  # the exact block's side: at first, and at most
# Conjugate gradients reduce the residual's preconditioned square by this factor, in at most so
# many steps. Newton's next step mends the rest.
REDUCTION, MAX_STEPS = 5e-3, 300
STEP_OVERHEAD = 20_000  # of the NumPy calls in one step, in visits to a sparse entry
# A whole block is made once iterating has cost this share of it, or ρ has outgrown the last one.
PATIENCE, OUTGROWN = 0.5, 10.0
# A dense block is formed from about this many rows for each column, which gets it roughly right.
ROWS_PER_COLUMN = 20


class _Preconditioner(NamedTuple):
    diagonal: Array
    heavy: Index
    factor: Array  # of the block on the heavy columns
    rho: float
    is_whole: bool

    def solve(self, b: Array) -> Array:
        y = b / self.diagonal
        y[self.heavy] = cholesky.solve(self.factor, b[self.heavy])
        return y


class NewtonCG:
    """A and H are those of a system. `work` is the cost so far, in visits to a sparse entry."""

    def __init__(self, system: NewtonSystem) -> None:
        self.system = system
        self.A = A = system.whole()
        self.transposed = A.T
        self.row_cost = A.size / A.shape[0] / (1 if system.stays_sparse else DENSE_PER_VISIT)
        self.work = 0.0
        self._rows = stored(A)
        self._offsets = where(system.curvature == 0)
        self._last: _Preconditioner | None = None
        self._work_since = 0.0  # of iterating with the last preconditioner
        self._has_failed = False  # to solve the last equations

    def squares(self, index: Index) -> Array:
        """The diagonal of AᵀA on some rows."""
        squares = np.zeros(self.A.shape[1])
        _add_squares(self._rows, index, squares)
        return squares

    def decrement(self, b: Array) -> float:
        """About bᵀy, for the equations that were last solved."""
        assert self._last is not None
        return float(b.dot(self._last.solve(b)))

    def solve(self, index: Index, rho: float, b: Array, clock: Clock) -> Array:
        squares = self.squares(index)
        # An offset that none of the rows holds would take an endless step, so it is lent one.
        loose = self._offsets[squares[self._offsets] == 0]
        squares[loose] = 1.0
        preconditioner = self._preconditioner(index, rho, squares, clock)
        step_cost = 2 * len(index) * self.row_cost + 4 * len(b) + STEP_OVERHEAD
        step_cost += len(preconditioner.heavy) ** 2 / DENSE_PER_VISIT

        y = np.zeros(len(b))
        residual = b.copy()
        direction = preconditioner.solve(residual)
        energy = float(residual.dot(direction))
        goal = REDUCTION * energy
        for _ in range(MAX_STEPS):
            image = self.system.curved(direction)
            image[loose] += rho * direction[loose]
            _add_product(self._rows, index, rho, direction, image)
            curvature = float(direction.dot(image))
            if not (curvature > 0 and energy > 0):
                break
            y += energy / curvature * direction
            residual -= energy / curvature * image
            self.work += step_cost
            self._work_since += step_cost

            preconditioned = preconditioner.solve(residual)
            previous = energy
            energy = float(residual.dot(preconditioned))
            if energy <= goal or clock.expired:
                break
            direction = preconditioned + energy / previous * direction
        self._has_failed = energy > goal
        return y

    def _preconditioner(
        self, index: Index, rho: float, squares: Array, clock: Clock
    ) -> _Preconditioner:
        last = self._last
        used = max(int(np.count_nonzero(squares)), 1)
        whole_cost = self._block_cost(len(index), used)
        is_due = self._work_since > PATIENCE * whole_cost
        was_whole = last is not None and last.is_whole
        if last is not None and was_whole and not is_due and rho <= OUTGROWN * last.rho:
            return last

        can_be_whole = used <= MAX_SIDE and clock.allows(OPERATIONS_PER_VISIT * whole_cost)
        is_whole = can_be_whole and (was_whole or is_due)
        side = used if is_whole else min(HEAVY_COLUMNS, used)
        weights = squares.copy()
        weights[self._offsets] = np.inf
        heavy = np.sort(np.argpartition(-weights, side - 1)[:side])

        block = self._gram(index, heavy)
        np.fill_diagonal(block, np.maximum(block.diagonal(), squares[heavy]))
        block *= rho
        self.system.add_curvature(block, heavy)
        diagonal = self.system.curvature + rho * squares
        self._last = _Preconditioner(diagonal, heavy, cholesky.ridged_factor(block), rho, is_whole)
        if is_whole or not self._has_failed:  # failures in a row add up to a case for the whole
            self._work_since = 0.0
        self.work += self._block_cost(len(index), side)
        return self._last

    def _block_cost(self, count: int, side: int) -> float:
        if self.system.stays_sparse:
            forming = count * min(self.row_cost, side) ** 2 / 2
        else:
            forming = min(count, ROWS_PER_COLUMN * side) * side**2 / OPERATIONS_PER_VISIT
        return forming + cholesky.cost(side)

    def _gram(self, index: Index, heavy: Index) -> Array:
        """The upper triangle of AᵀA on some rows and columns, or an estimate of it."""
        if isinstance(self.A, np.ndarray):
            some = index[:: 1 + len(index) // (ROWS_PER_COLUMN * len(heavy))]
            block = self.A[some] if len(heavy) == self.A.shape[1] else self.A[np.ix_(some, heavy)]
            return block.T.dot(block) * (len(index) / max(len(some), 1))
        place = np.full(self.A.shape[1], -1)
        place[heavy] = np.arange(len(heavy))
        upper = np.zeros((len(heavy), len(heavy)))
        _add_gram(self._rows, index, place, np.empty(len(heavy)), np.empty_like(heavy), upper)
        return upper


@jit_reordered
def _add_product(A: Stored, index: Index, rho: float, v: Array, out: Array) -> None:
    for i in index:
        entries, columns = row(A, i)
        add(entries, columns, rho * dot(entries, columns, v), out)


@jit_reordered
def _add_squares(A: Stored, index: Index, out: Array) -> None:
    for i in index:
        entries, columns = row(A, i)
        _add_row_squares(entries, columns, out)


@register_jitable(**INNER)
def _add_row_squares(entries: Array, columns: Any, out: Array) -> None:
    for p in range(len(entries)):
        out[p if columns is None else columns[p]] += entries[p] * entries[p]


@jit_reordered
def _add_gram(
    A: Stored, index: Index, place: Index, values: Array, places: Index, upper: Array
) -> None:
    """`place` is each column's in the block, or −1. `values` and `places` are space for a row."""
    for i in index:
        entries, columns = row(A, i)
        count = 0
        for p in range(len(entries)):
            if place[columns[p]] >= 0:
                values[count] = entries[p]
                places[count] = place[columns[p]]
                count += 1
        for p in range(count):
            for other in range(p, count):
                upper[np.uint64(places[p]), np.uint64(places[other])] += values[p] * values[other]
