"""Newton's method on a face of the dual's box, where some multipliers are free and the rest fixed.

It keeps a factor RᵀR of the free rows' Gram matrix. For f such rows a new factor costs f³/3, but a
row joins or leaves for about f², so the factor follows the face from step to step.
"""

import math
from functools import partial

import numpy as np
from numba.extending import register_jitable
from scipy.linalg import lapack

from qpforms.numerics.arrays import TINY, Array, Index, where
from qpforms.numerics.clock import Clock
from qpforms.numerics.jit import INNER, REORDERED, jit, larger, smaller

# A Gram matrix is often singular, so its factor has a ridge. That starts at this times √side, on a
# diagonal that is at least this share of its largest entry, and grows until a factor exists.
FIRST_RIDGE, LEAST_DIAGONAL, RIDGE_GROWTH = 1e-15, 1e-8, 30
LEAST_SCALE = 1e-200  # of a diagonal that is all zeros
# A new factor costs about as much as removing this share of the rows, or this many.
WORTH_REMOVING, MOST_REMOVED = 1 / 16, 100
JOINING_ROWS = 1000  # at a time: enough for BLAS, and few for the memory and the clock
SPARE_ROOM = 1.2  # R is made this much larger than it must be
# Entries of R that the compiled loop visits between looks at the clock and at Ctrl-C.
CHUNK = 100_000_000
GATHERED_ROWS = 64  # copied at a time, so that they stay in the processor's cache


# Loops that allocate nothing need count no references, and so compile more quickly.
_jit_in_place = partial(jit, _nrt=False, **REORDERED)


class Face:
    """The factor of `rows`, in that order, out of n."""

    def __init__(self, n: int) -> None:
        self.n = n
        self.rows = np.empty(0, dtype=np.intp)
        self.R = np.empty((0, 0))

    def is_near(self, free: int) -> bool:
        """Whether the factor may serve a face of so many rows."""
        return abs(len(self.rows) - free) < 2 * WORTH_REMOVING * free

    def follow(self, Q: Array, rows: Index, free: Index, clock: Clock) -> Index:
        """Become the face of rows[free], or of those that there is time for.

        Q is the Gram matrix of `rows`. Return the face's places in it, in the factor's order.
        Those that join come last, in the order that they have in `free`.
        """
        members = self._keep(rows, free)
        self._make_room(len(members), len(free), len(Q))
        ridge = FIRST_RIDGE * len(free) ** 0.5
        is_new = np.ones(len(Q), dtype=np.bool_)
        is_new[members] = False
        waiting = free[is_new[free]]
        is_fresh = not len(members)
        while len(waiting) and not clock.expired:
            joining, waiting = waiting[:JOINING_ROWS], waiting[JOINING_ROWS:]
            if self._extend(Q, members, joining, ridge) or ridge > 1:
                members = np.concatenate([members, joining])
            else:  # start again, and with a larger ridge unless old roundings may be to blame
                ridge *= RIDGE_GROWTH if is_fresh else 1
                members, waiting, is_fresh = free[:0], free, True
        self.rows = rows[members]
        return members

    def maximise(
        self, G: Array, balances: list[Array], v: Array, low: Array, high: Array, clock: Clock
    ) -> Array:
        """The best point on the face, or on the smaller one to which the bounds lead.

        All arrays are in the factor's order. Each balance is 1 on rows whose sum must not change.
        """
        size = len(v)
        sides = self._forward(np.array([*balances, G]), size)
        groups = np.array(balances).reshape(len(balances), size)
        v = v.copy()
        moving = np.arange(size)
        step = np.empty(size)
        while not clock.expired:
            most = 1 + CHUNK // size**2
            left = _climb(self.R, size, sides, groups, moving, v, low, high, most, step)
            is_at_top = size - left < most
            size = left
            if is_at_top or not size:
                break
        self.rows = self.rows[moving[:size]]
        return v

    def _forward(self, vectors: Array, size: int) -> Array:
        """R⁻ᵀ times each row, in place."""
        return lapack.dtrtrs(self.R[:size].T, vectors.T, lower=True, overwrite_b=True)[0].T

    def _keep(self, rows: Index, free: Index) -> Index:
        """Remove the rows that are no longer free, or all if those are many. Return the rest."""
        place = np.full(self.n, -1)
        place[rows[free]] = free
        members = place[self.rows]
        leaving = where(members < 0)
        if len(leaving) > min(WORTH_REMOVING * len(members), MOST_REMOVED):
            return members[:0]
        for removed, position in enumerate(leaving[::-1]):
            _remove(self.R, len(members) - removed, position, np.empty((0, 0)))
        return members[members >= 0]

    def _make_room(self, kept: int, size: int, most: int) -> None:
        if size > len(self.R):
            room = min(int(SPARE_ROOM * size), most)
            self.R = self.R[:kept, :kept].copy()  # which frees the rest first
            larger = np.empty((room, room))
            larger[:kept, :kept] = self.R
            self.R = larger

    def _extend(self, Q: Array, members: Index, new: Index, ridge: float) -> bool:
        """Add rows to the factor, and say whether the ridge was large enough."""
        old = len(members)
        size = old + len(new)
        corner = _gathered(Q, new, new)
        scales = np.abs(corner.diagonal())
        ridges = ridge * (scales + LEAST_DIAGONAL * scales.max() + LEAST_SCALE)
        corner.flat[:: len(new) + 1] += ridges
        if old:
            side = self._forward(_gathered(Q, new, members), old)
            self.R[:old, old:size] = side.T
            corner -= side @ side.T
        lower, failed = lapack.dpotrf(corner.T, lower=True, clean=False, overwrite_a=True)
        self.R[old:size, old:size] = lower.T
        return not failed


def _gathered(Q: Array, rows: Index, columns: Index) -> Array:
    out = np.empty((len(rows), len(columns)))
    for start in range(0, len(rows), GATHERED_ROWS):
        part = slice(start, start + GATHERED_ROWS)
        Q[rows[part]].take(columns, axis=1, out=out[part], mode="clip")
    return out


@_jit_in_place
def _climb(
    R: Array,
    size: int,
    sides: Array,
    groups: Array,
    moving: Index,
    v: Array,
    low: Array,
    high: Array,
    most: int,
    step: Array,
) -> int:
    """Take Newton steps, removing up to `most` variables that meet a bound. Return the new size.

    `sides` holds R⁻ᵀ times each balance, and last times the gradient.
    """
    slope = sides[-1]
    for _ in range(most):
        _orthogonalise(sides, size)
        for i in range(size - 1, -1, -1):
            step[i] = (slope[i] - _dot(R[i, i + 1 : size], step[i + 1 :])) / R[i, i]
        _balance(step, groups, size)

        fraction = 1.0
        blocker = size
        for i in range(size):
            k = moving[i]
            space = (high[k] if step[i] > 0 else low[k]) - v[k]
            if abs(space) < fraction * abs(step[i]):
                fraction = space / step[i]
                blocker = i
        for i in range(size):
            k = moving[i]
            v[k] = smaller(larger(v[k] + fraction * step[i], low[k]), high[k])
            slope[i] *= 1 - fraction
        if blocker == size:
            break

        k = moving[blocker]
        v[k] = high[k] if step[blocker] > 0 else low[k]
        _remove(R, size, blocker, sides)
        size -= 1
        for i in range(blocker, size):
            moving[i] = moving[i + 1]
            for group in range(len(groups)):
                groups[group, i] = groups[group, i + 1]
    return size


@register_jitable(**INNER, **REORDERED)
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@register_jitable(**INNER)
def _orthogonalise(sides: Array, size: int) -> None:
    for later in range(len(sides)):
        for turn in range(2 * later):  # Gram–Schmidt is accurate the second time
            own, earlier = sides[later, :size], sides[turn % later, :size]
            share = _dot(own, earlier) / (_dot(earlier, earlier) + TINY)
            for k in range(size):
                own[k] -= share * earlier[k]


@register_jitable(**INNER)
def _balance(step: Array, groups: Array, size: int) -> None:
    """Mend what rounding did to each balance. So a group's last member never moves, or leaves."""
    for group in range(len(groups)):
        members = groups[group, :size]
        excess = _dot(members, step) / _dot(members, members)
        for i in range(size):
            step[i] -= members[i] * excess


@_jit_in_place
def _remove(R: Array, size: int, position: int, sides: Array) -> None:
    """Delete a column of R, and rotate its rows, and `sides` alike, until it is triangular."""
    one, last = np.uint64(1), np.uint64(size - 1)
    for i in range(position + 1):
        row = R[i]
        for k in range(np.uint64(position), last):
            row[k] = row[k + one]
    for i in range(position, size - 1):
        upper, lower = R[i], R[i + 1]
        radius = math.sqrt(upper[i] * upper[i] + lower[i + 1] * lower[i + 1])
        cos, sin = upper[i] / radius, lower[i + 1] / radius
        for k in range(np.uint64(i), last):
            above, below = upper[k], lower[k + one]
            upper[k] = cos * above + sin * below
            lower[k] = cos * below - sin * above
        for side in range(len(sides)):
            above, below = sides[side, i], sides[side, i + 1]
            sides[side, i] = cos * above + sin * below
            sides[side, i + 1] = cos * below - sin * above
