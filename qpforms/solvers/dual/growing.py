"""A small Gaussian soft margin, as each pair of classes has, on one block that only grows.

With a few hundred support rows, making a new block and a new gradient costs far more than solving
the block. So a row that joins stays, with its kernel values, and a few join at a time.
"""

import numpy as np

from qpforms.certificate.multipliers import Dual
from qpforms.certificate.proof import SHARP_GAP, Proof, prove
from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.data.kernels.values import RBFValues
from qpforms.form.form import Form, Point
from qpforms.numerics.arrays import EPS, HUGE, Array, Index, Mask, length
from qpforms.numerics.clock import Clock
from qpforms.numerics.jit import jit_finite, larger, smaller
from qpforms.solvers.dual.face import Face
from qpforms.solvers.dual.smo import DualBlock

# Beyond these, a decomposition's float32 values and its smaller blocks are quicker.
MOST_ROWS, MOST_MEMBERS = 4000, 600
# Nearly every round adds rows, and about 20 fill the block. Many more would only chase rounding.
MOST_ROUNDS = 60
# The rows that may join in each direction: the first so many, and one more for so many members.
FIRST_JOINERS, MEMBERS_PER_JOINER = 6, 10
# While more than a few rows join, the block is solved only to this share of the violation.
FEW_JOINERS, ROUGHLY = 2, 0.15
# A block that needs more SMO steps than this for each member is better solved by Newton's method.
STEPS_PER_MEMBER = 30
# The gradient is off by about this much for each unit of |v|, so a smaller violation is noise.
NOISE = 16 * EPS


def suits(form: Form) -> bool:
    rows = form.rows
    if not (isinstance(rows, KernelRows) and isinstance(rows.matrix.table, RBFValues)):
        return False
    is_soft_margin = form.has_unit_margin and form.has_slack and form.has_offset
    has_each_point_once = rows.n == rows.d and np.array_equal(form.a, form.sign * rows.flip)
    return is_soft_margin and has_each_point_once and rows.n <= MOST_ROWS


def solve(form: Form, clock: Clock) -> Proof | Point:
    """The proof of the optimum, or else a start for a decomposition."""
    assert isinstance(form.rows, KernelRows)
    state = _Growth(form)
    is_solved = _converges(state, clock)
    point = state.point()
    if not is_solved:
        return point
    proof = prove(form, point.x, Dual.of(form, point.gamma))
    is_sharp = proof.relative_gap() <= max(SHARP_GAP, form.rows.matrix.budget.accuracy)
    return proof if is_sharp else point


def _converges(state: "_Growth", clock: Clock) -> bool:
    """Grow and solve the block until no row violates, unless it gets too large or too hard."""
    for _ in range(MOST_ROUNDS):
        noise = NOISE * (1 + length(state.v))
        violation = state.violation()
        if violation <= 2 * noise:
            return True
        if state.size == MOST_MEMBERS or not clock.tick("SMO"):
            return False
        joined = state.grow()
        tol = max(ROUGHLY * violation, noise) if joined > FEW_JOINERS else noise
        if not state.improve(tol):
            return False
    return False


class _Growth:
    """v = y·α in its box and the dual's gradient G, on all rows; and the block's members."""

    def __init__(self, form: Form) -> None:
        assert isinstance(form.rows, KernelRows)
        self.form = form
        self.rows = form.rows
        ends = form.a * form.caps * form.kappa
        self.low = np.minimum(ends, 0.0)
        self.high = np.maximum(ends, 0.0)
        self.v = np.zeros(form.n)
        self.G = form.a.astype(np.float64)
        self.level = 0.0  # that the free multipliers' gradients should share: the offset

        room = min(form.n, MOST_MEMBERS)
        self.size = 0
        self.members = np.empty(room, dtype=np.intp)
        self.is_member = np.zeros(form.n, dtype=np.bool_)
        # glibc keeps one freed block for the next pair, but hands two back to the system.
        space = np.empty(room * (form.n + room))
        self.values = space[: room * form.n].reshape(room, form.n)  # members against all rows
        self.Q = space[room * form.n :].reshape(room, room)
        self.face = Face(form.n)

    def violation(self) -> float:
        violation, self.level = _survey(self.G, self.v, self.low, self.high)
        return violation

    def grow(self) -> int:
        """Let some violators join, and return their number."""
        old = self.size
        count = FIRST_JOINERS + old // MEMBERS_PER_JOINER
        self.size = _join(self.G, self.level, self.high, self.is_member, self.members, old, count)
        if self.size > old:
            points = self.rows.index[self.members[old : self.size]]
            self.rows.matrix.fill_rows(points, self.values, np.arange(old, self.size))
            _extend(self.Q, self.values, self.members, old, self.size)
        return self.size - old

    def improve(self, tol: float) -> bool:
        """Solve the block, and say whether that reached tol."""
        members = self.members[: self.size]
        G, v, low, high = (vector[members] for vector in (self.G, self.v, self.low, self.high))
        block = DualBlock(self.Q, G, v, low, high, np.array([0, self.size]), members, self.face)
        violation = block.steps(STEPS_PER_MEMBER * self.size, tol)
        _move(self.G, self.v, self.values, members, block.v)
        return violation <= tol

    def point(self) -> Point:
        form = self.form
        alpha = np.abs(self.v)
        gamma = np.where(alpha >= self.high - self.low, form.caps, alpha / form.kappa)
        w = form.rows.combine(form.sign * form.kappa * gamma)
        return Point.of(form.point(w, self.level), gamma)


@jit_finite
def _survey(G: Array, v: Array, low: Array, high: Array) -> tuple[float, float]:
    """The largest gain that a pair offers, and the level: the free rows' mean, or the midpoint."""
    top = -HUGE
    bottom = HUGE
    free_sum = free_count = 0.0
    for i in range(len(G)):
        can_rise = v[i] < high[i]
        can_fall = v[i] > low[i]
        top = larger(top, G[i] if can_rise else -HUGE)
        bottom = smaller(bottom, G[i] if can_fall else HUGE)
        is_free = 1.0 if can_rise & can_fall else 0.0
        free_sum += is_free * G[i]
        free_count += is_free
    return top - bottom, free_sum / free_count if free_count else (top + bottom) / 2


@jit_finite
def _join(
    G: Array, level: float, high: Array, is_member: Mask, members: Index, size: int, count: int
) -> int:
    """Add the worst violator in each direction from each of `count` sets. Return the new size.

    The very worst violators tend to be neighbours, and one step mends them all. The sets mix them.
    """
    for first in range(count):
        riser = faller = -1
        top = bottom = level
        for i in range(first, len(G), count):
            # Other rows have v = 0, which is one end of their box.
            if G[i] > top and high[i] > 0 and not is_member[i]:
                top = G[i]
                riser = i
            if G[i] < bottom and high[i] == 0 and not is_member[i]:
                bottom = G[i]
                faller = i
        for i in (riser, faller):
            if i >= 0 and size < len(members):
                is_member[i] = True
                members[size] = i
                size += 1
    return size


@jit_finite
def _extend(Q: Array, values: Array, members: Index, old: int, size: int) -> None:
    for a in range(old, size):
        for b in range(size):
            Q[a, b] = Q[b, a] = values[a, np.uint64(members[b])]


@jit_finite
def _move(G: Array, v: Array, values: Array, members: Index, new_v: Array) -> None:
    for a in range(len(members)):
        change = new_v[a] - v[members[a]]
        if change != 0:
            v[members[a]] = new_v[a]
            for j in range(len(G)):
                G[j] -= change * values[a, j]
