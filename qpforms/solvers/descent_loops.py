"""The compiled loops of `descent`, on the rows (sign·X, a).

`table` has a line for each row, so that one load from memory brings it all.
"""

import numpy as np

from qpforms.core.arrays import Array, Index, Mask
from qpforms.core.jit import jit_reordered, larger, prefetch, smaller
from qpforms.core.loops import AHEAD, Stored, add, combine, dot, fetch, row, scores

ALPHA, CAP, INVERSE, SIGN, A = range(5)  # INVERSE is 1/(|x_i|² + stiffness)


@jit_reordered
def squared_lengths(X: Stored, out: Array, counts: Array) -> None:
    for i in range(len(out)):
        entries, _ = row(X, i)
        out[i], counts[i] = dot(entries, None, entries), len(entries)


@jit_reordered
def sweep(
    X: Stored,
    table: Array,
    order: Index,
    count: int,
    seed: int,
    q: float,
    stiffness: float,
    imbalance: float,
    x: Array,
) -> tuple[float, float]:
    """Maximise over each α_i in turn, `count` times. Return the work and the imbalance.

    The imbalance in aᵀα = δ is penalised, and after each sweep t moves against it.
    """
    n, visited, state = len(order), 0, np.uint64(seed)
    for _ in range(count):
        for k in range(n - 1, 0, -1):  # Fisher and Yates' shuffle, with Knuth's generator
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
            order[k], order[other] = order[other], order[k]
        t = x[-1]
        for k in range(n):
            if k + AHEAD < n and n > 4000:
                fetch(*row(X, order[k + AHEAD]))
                prefetch(table, order[k + AHEAD] * table.shape[1] + 2)
            i = np.uint64(order[k])
            entries, columns = row(X, order[k])
            r = q - table[i, A] * (t + stiffness * imbalance)
            r -= table[i, SIGN] * dot(entries, columns, x)
            moved = smaller(larger(table[i, ALPHA] + r * table[i, INVERSE], 0.0), table[i, CAP])
            step, table[i, ALPHA] = moved - table[i, ALPHA], moved
            visited += len(entries) + 8
            if step != 0:
                imbalance += table[i, A] * step
                add(entries, columns, step * table[i, SIGN], x)
        x[-1] = t + stiffness * imbalance
    return 2.0 * visited, imbalance


@jit_reordered
def review(
    X: Stored, table: Array, index: Index, q: float, x: Array, pressure: Array
) -> tuple[float, float]:
    """Fill in how hard some rows' shortfalls push their α inward, or anywhere if it is free.

    Return the most of that, and its mean over the free rows.
    """
    worst, total, free = -1e300, 0.0, 0
    scores(X, index, x, pressure)
    for k in range(len(index)):
        i = np.uint64(index[k])
        r = q - table[i, SIGN] * pressure[k] - table[i, A] * x[-1]
        can_rise, can_fall = table[i, ALPHA] < table[i, CAP], table[i, ALPHA] > 0
        pressure[k] = push = larger(r if can_rise else -1e300, -r if can_fall else -1e300)
        worst = larger(worst, push)
        total, free = total + push * (can_rise & can_fall), free + (can_rise & can_fall)
    return worst, total / free if free else worst


@jit_reordered
def census(table: Array, index: Index, is_free: Mask) -> tuple[int, float, float]:
    """Update `is_free` on some rows. Return how many changed, and their Σα and aᵀα."""
    changed, total, balance = 0, 0.0, 0.0
    for i in index:
        now = (table[i, ALPHA] > 0) & (table[i, ALPHA] < table[i, CAP])
        changed += now != is_free[i]
        is_free[i] = now
        total += table[i, ALPHA]
        balance += table[i, A] * table[i, ALPHA]
    return changed, total, balance


@jit_reordered
def conjugate_gradients(
    X: Stored,
    table: Array,
    free: Index,
    q: float,
    imbalance: float,
    reduction: float,
    floor: float,
    count: int,
    x: Array,
) -> tuple[int, float]:
    """Bring the free rows towards the margin, pinning each multiplier that meets a bound.

    Returns the number of passes over them, and the imbalance.
    """
    m, previous, goal, taken, pins = len(free), np.inf, -1.0, 0, 0
    work, image = np.zeros((9, m)), np.empty(len(x))
    alpha, caps, scale, sign, a = work[ALPHA], work[CAP], work[INVERSE], work[SIGN], work[A]
    r, direction, response, coef = work[5], work[6], work[7], work[8]
    for k in range(m):
        for field in range(5):
            work[field, k] = table[free[k], field]
    excess, left = imbalance / scale.sum(), imbalance
    for k in range(m):
        balanced = smaller(larger(alpha[k] - a[k] * scale[k] * excess, 0.0), caps[k])
        coef[k], alpha[k] = sign[k] * (balanced - alpha[k]), balanced
        table[free[k], ALPHA] = balanced
        left += a[k] * sign[k] * coef[k]
    if imbalance:
        combine(X, free, coef, x)
    scores(X, free, x, r)
    noise = 0.0
    for k in range(m):
        r[k] = q - sign[k] * r[k] - a[k] * x[-1]
        noise += abs(r[k]) / m
    for k in range(m):  # a multiplier that is off its bound only by noise would block every step
        if smaller(alpha[k], caps[k] - alpha[k]) < 15 * noise * scale[k]:
            scale[k] = 0.0

    while taken < count:
        # t absorbs the part of r along a, which keeps the steps on aᵀα = δ.
        along = total = energy = curvature = 0.0
        for k in range(m):
            along += scale[k] * a[k] * r[k]
            total += scale[k]
        level = along / (total + 1e-300)
        x[-1] += level
        for k in range(m):
            r[k] -= level * a[k]
            energy += scale[k] * r[k] * r[k]
        goal = larger(energy * reduction**2, total * floor**2) if goal < 0 else goal
        if energy <= goal:
            break
        for k in range(m):
            direction[k] = scale[k] * r[k] + energy / previous * direction[k]
            coef[k] = sign[k] * direction[k]
        image[:] = 0.0
        combine(X, free, coef, image)
        scores(X, free, image, response)
        for k in range(m):
            curvature += coef[k] * response[k]
        step, blocker = energy / larger(curvature, 1e-100 * energy), -1
        for k in range(m):
            space = caps[k] - alpha[k] if direction[k] > 0 else alpha[k]
            if step * abs(direction[k]) > space:
                step, blocker = space / abs(direction[k]), k
        for k in range(m):
            alpha[k] = smaller(larger(alpha[k] + step * direction[k], 0.0), caps[k])
            r[k] -= step * sign[k] * response[k]
        previous, taken = energy, taken + 1
        if blocker >= 0:
            alpha[blocker] = caps[blocker] if direction[blocker] > 0 else 0.0
            scale[blocker], previous = 0.0, np.inf
            pins += 1
            if pins > 3:  # the free set is still wrong, which sweeps mend faster
                break

    for k in range(m):
        coef[k], table[free[k], ALPHA] = sign[k] * (alpha[k] - table[free[k], ALPHA]), alpha[k]
    combine(X, free, coef, x)
    return 2 * taken + 4, left
