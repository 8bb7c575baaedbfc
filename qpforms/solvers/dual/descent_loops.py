"""The compiled loops of `descent`.

`table` has a line for each row, so that one load from memory brings it all. The offsets are the
last entries of x, and `imbalance` has the error in each one's balance.
"""

import numpy as np
from numba.extending import register_jitable

from qpforms.numerics.arrays import HUGE, TINY, Array, Index, Mask
from qpforms.numerics.halfspaces import Halfspaces
from qpforms.numerics.jit import INNER, REORDERED, jit_reordered, larger, prefetch, smaller
from qpforms.numerics.row_loops import AHEAD, Stored, add, combine, dot, fetch, row, scores

# The columns of the table. INVERSE is 1/(|x_i|² + stiffness).
ALPHA, CAP, INVERSE, Q, SIGN, A, GROUP = range(7)
COLUMNS = 8  # with one to spare, so that a line is one of the cache's
ROW_COST = 8  # of visiting a row, in entries
CACHED_ROWS = 4000  # fewer need no prefetching
# Knuth's linear congruential generator.
MULTIPLIER, INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
# A multiplier that is off its bound by under this many times the noise would block every step.
STUCK_AT_BOUND = 15
# After more pins the free set is still wrong, which sweeps mend faster.
MAX_PINS = 3
FLAT = 1e-100  # stands in for a curvature of 0


def table_of(alpha: Array, caps: Array, inverse: Array, halfspaces: Halfspaces) -> Array:
    table = np.empty((len(alpha), COLUMNS))
    for column, values in enumerate((alpha, caps, inverse, *halfspaces)):
        table[:, column] = values
    return table


@jit_reordered
def squared_lengths(X: Stored, out: Array, counts: Array) -> None:
    for i in range(len(out)):
        entries, _ = row(X, i)
        out[i] = dot(entries, None, entries)
        counts[i] = len(entries)


@jit_reordered
def sweep(
    X: Stored,
    table: Array,
    order: Index,
    count: int,
    seed: int,
    stiffness: float,
    imbalance: Array,
    x: Array,
) -> float:
    """Maximise over each α_i in turn, `count` times, and return the work.

    The imbalance is penalised, and after each sweep t moves against it.
    """
    n = len(order)
    visited = 0
    t = x[len(x) - len(imbalance) :]
    state = np.uint64(seed)
    for _ in range(count):
        for k in range(n - 1, 0, -1):  # Fisher and Yates' shuffle
            state = state * MULTIPLIER + INCREMENT
            other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
            order[k], order[other] = order[other], order[k]
        for k in range(n):
            if k + AHEAD < n and n > CACHED_ROWS:
                fetch(*row(X, order[k + AHEAD]))
                prefetch(table, order[k + AHEAD] * COLUMNS)
                prefetch(table, order[k + AHEAD] * COLUMNS + GROUP)
            i = np.uint64(order[k])
            group = np.uint64(table[i, GROUP])
            entries, columns = row(X, order[k])
            r = table[i, Q] - table[i, A] * (t[group] + stiffness * imbalance[group])
            r -= table[i, SIGN] * dot(entries, columns, x)
            moved = smaller(larger(table[i, ALPHA] + r * table[i, INVERSE], 0.0), table[i, CAP])
            step = moved - table[i, ALPHA]
            table[i, ALPHA] = moved
            visited += len(entries) + ROW_COST
            if step != 0:
                imbalance[group] += table[i, A] * step
                add(entries, columns, step * table[i, SIGN], x)
        for group in range(len(t)):
            t[group] += stiffness * imbalance[group]
    return 2.0 * visited


@jit_reordered
def review(
    X: Stored, table: Array, index: Index, d: int, x: Array, pressure: Array
) -> tuple[float, float]:
    """Fill in how hard some rows' shortfalls push their α inward, or anywhere if it is free.

    Return the most of that, and its mean over the free rows.
    """
    worst = -HUGE
    total = 0.0
    free = 0
    scores(X, index, x, pressure)
    for k in range(len(index)):
        i = np.uint64(index[k])
        offset = x[np.uint64(d) + np.uint64(table[i, GROUP])]
        r = table[i, Q] - table[i, SIGN] * pressure[k] - table[i, A] * offset
        can_rise = table[i, ALPHA] < table[i, CAP]
        can_fall = table[i, ALPHA] > 0
        pressure[k] = larger(r if can_rise else -HUGE, -r if can_fall else -HUGE)
        worst = larger(worst, pressure[k])
        total += pressure[k] * (can_rise & can_fall)
        free += can_rise & can_fall
    return worst, total / free if free else worst


@jit_reordered
def update_free(table: Array, index: Index, is_free: Mask) -> int:
    """Update `is_free` on some rows, and return how many changed."""
    changed = 0
    for i in index:
        now = (table[i, ALPHA] > 0) & (table[i, ALPHA] < table[i, CAP])
        changed += now != is_free[i]
        is_free[i] = now
    return changed


@jit_reordered
def conjugate_gradients(
    X: Stored,
    rows: Index,
    table: Array,
    free: Index,
    imbalance: Array,
    reduction: float,
    floor: float,
    count: int,
    x: Array,
) -> int:
    """Bring the free rows towards the margin, pinning each multiplier that meets a bound.

    They are `rows` of X, and `free` in the table. Returns the number of passes over them.
    """
    m = len(free)
    t = x[len(x) - len(imbalance) :]
    own = np.empty((COLUMNS, m))
    for k in range(m):
        for column in range(COLUMNS):
            own[column, k] = table[free[k], column]
    alpha, caps, scale, sign = own[ALPHA], own[CAP], own[INVERSE], own[SIGN]
    work = np.zeros((4, m))
    r, direction, response, coef = work[0], work[1], work[2], work[3]
    image = np.empty(len(x))

    _balance(own, imbalance)
    _commit(X, rows, table, free, own, coef, x)
    scores(X, rows, x, r)
    noise = 0.0
    for k in range(m):
        r[k] = own[Q, k] - sign[k] * r[k] - own[A, k] * t[np.uint64(own[GROUP, k])]
        noise += abs(r[k]) / m
    for k in range(m):
        if smaller(alpha[k], caps[k] - alpha[k]) < STUCK_AT_BOUND * noise * scale[k]:
            scale[k] = 0.0

    previous = np.inf
    goal = -1.0
    taken = pins = 0
    while taken < count and pins <= MAX_PINS:
        energy, total = _absorb_levels(own, r, t)
        if goal < 0:
            goal = larger(energy * reduction**2, total * floor**2)
        if energy <= goal:
            break
        for k in range(m):
            direction[k] = scale[k] * r[k] + energy / previous * direction[k]
            coef[k] = sign[k] * direction[k]
        image[:] = 0.0
        combine(X, rows, coef, image)
        scores(X, rows, image, response)
        curvature = dot(coef, None, response)

        step = energy / larger(curvature, FLAT * energy)
        blocker = -1
        for k in range(m):
            space = caps[k] - alpha[k] if direction[k] > 0 else alpha[k]
            if step * abs(direction[k]) > space:
                step = space / abs(direction[k])
                blocker = k
        for k in range(m):
            alpha[k] = smaller(larger(alpha[k] + step * direction[k], 0.0), caps[k])
            r[k] -= step * sign[k] * response[k]
        previous = energy
        taken += 1
        if blocker >= 0:  # pin it, and restart
            alpha[blocker] = caps[blocker] if direction[blocker] > 0 else 0.0
            scale[blocker] = 0.0
            previous = np.inf
            pins += 1

    _commit(X, rows, table, free, own, coef, x)
    return 2 * taken + 4


@register_jitable(**INNER, **REORDERED)
def _balance(own: Array, imbalance: Array) -> None:
    """Spread each group's imbalance over its free multipliers, as far as their boxes allow."""
    for group in range(len(imbalance)):
        total = TINY
        for k in range(own.shape[1]):
            total += own[INVERSE, k] * (own[GROUP, k] == group)
        excess = imbalance[group] / total
        for k in range(own.shape[1]):
            if own[GROUP, k] == group:
                wanted = own[ALPHA, k] - own[A, k] * own[INVERSE, k] * excess
                moved = smaller(larger(wanted, 0.0), own[CAP, k])
                imbalance[group] += own[A, k] * (moved - own[ALPHA, k])
                own[ALPHA, k] = moved


@register_jitable(**INNER, **REORDERED)
def _absorb_levels(own: Array, r: Array, t: Array) -> tuple[float, float]:
    """Let t absorb the part of r along a, which keeps the steps balanced.

    Returns the preconditioned |r|², and the preconditioner's trace.
    """
    energy = trace = 0.0
    for group in range(len(t)):
        along = total = 0.0
        for k in range(len(r)):
            weight = own[INVERSE, k] * (own[GROUP, k] == group)
            along += weight * own[A, k] * r[k]
            total += weight
        level = along / (total + TINY)
        t[group] += level
        trace += total
        for k in range(len(r)):
            r[k] -= level * own[A, k] * (own[GROUP, k] == group)
    for k in range(len(r)):
        energy += own[INVERSE, k] * r[k] * r[k]
    return energy, trace


@register_jitable(**INNER, **REORDERED)
def _commit(
    X: Stored, rows: Index, table: Array, free: Index, own: Array, coef: Array, x: Array
) -> None:
    """Write the free rows' α back to the table, and move w with them."""
    for k in range(len(free)):
        coef[k] = own[SIGN, k] * (own[ALPHA, k] - table[free[k], ALPHA])
        table[free[k], ALPHA] = own[ALPHA, k]
    combine(X, rows, coef, x)
