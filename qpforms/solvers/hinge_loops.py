"""The compiled loops of `smoothing`.

The rows are (sign·X, a). `live` lists those at work; `caps` and r go with that list, while γ has
an entry for every row. `slope` is the gradient at γ, and is kept up to date.
"""

import math

import numpy as np
from numba.extending import register_jitable

from qpforms.core.arrays import Array, Index, Mask
from qpforms.core.jit import INNER, REORDERED, jit_reordered, larger, smaller
from qpforms.core.loops import Stored, combine, scores

CHUNK = 256  # rows that stay in the cache between two loops


@jit_reordered
def draw(a: Array, index: Index, caps: Array, count: int) -> tuple[Index, Array]:
    """About `count` of some rows, with both classes equally present, and their new weights."""
    n, positives, positive_weight, weight = len(index), 0.0, 0.0, 0.0
    for k in range(n):
        is_up = larger(a[np.uint64(index[k])], 0.0)
        positives, positive_weight = positives + is_up, positive_weight + is_up * caps[k]
        weight += caps[k]
    quota = smaller(positives, larger(count // 2, count - (n - positives)))
    up = quota / positive_weight if quota else 0.0
    down = (count - quota) / larger(weight - positive_weight, 1e-16 * weight)
    picks, weights = np.empty(count + 4, np.intp), np.empty(count + 4)
    taken, due_up, due_down, jitter_up, jitter_down = 0, 0.0, 0.0, 0.0, 0.0
    for k in range(n):
        # One draw from each stretch of equal weight, so that sorted rows are sampled evenly.
        is_up = larger(a[np.uint64(index[k])], 0.0)
        chance = smaller(caps[k] * (is_up * up + (1 - is_up) * down), 1.0)
        due_up, due_down = due_up - chance * is_up, due_down - chance * (1 - is_up)
        if smaller(due_up, due_down) < 0 and taken < len(picks):
            picks[taken], weights[taken] = index[k], caps[k] / chance
            taken += 1
            jitter = taken * taken * 0.6180339887498949
            jitter -= math.floor(jitter)
            if is_up:
                due_up, jitter_up = larger(due_up + 1 + jitter - jitter_up, 0.0), jitter
            else:
                due_down, jitter_down = larger(due_down + 1 + jitter - jitter_down, 0.0), jitter
    return picks[:taken], weights[:taken]


@register_jitable(**INNER, **REORDERED)
def margins(X: Stored, sign: Array, a: Array, index: Index, x: Array, out: Array) -> None:
    scores(X, index, x, out)
    for k in range(len(index)):
        i = np.uint64(index[k])
        out[k] = sign[i] * out[k] + a[i] * x[-1]


@jit_reordered
def scan(
    X: Stored,
    sign: Array,
    a: Array,
    index: Index,
    caps: Array,
    q: float,
    x: Array,
    reach: float,
    gamma: Array,
) -> tuple[Array, Index, Array, Array]:
    """Put some rows' γ on the bound that their side calls for.

    Returns their moment, as one row, and the list, caps and r of those within reach.
    """
    n, count, balance, moment = len(index), 0, 0.0, np.zeros((1, len(x)))
    live, live_caps, r = np.empty(n, np.intp), np.empty(n), np.empty(n)
    reached, coef = np.empty(CHUNK), np.empty(CHUNK)
    for first in range(0, n, CHUNK):
        rows, own = index[first : first + CHUNK], caps[first : first + CHUNK]
        margins(X, sign, a, rows, x, reached)
        for k in range(len(rows)):
            i, pull = np.uint64(rows[k]), own[k] * above_zero(q - reached[k])
            balance += pull * a[i]
            gamma[i], coef[k] = pull, pull * sign[i]
            if abs(q - reached[k]) < reach:
                live[count], live_caps[count], r[count] = i, own[k], q - reached[k]
                count += 1
        combine(X, rows, coef, moment[0])
    moment[0, -1] += balance
    return moment, live[:count], live_caps[:count], r[:count]


@jit_reordered
def round_off(
    X: Stored,
    sign: Array,
    a: Array,
    live: Index,
    caps: Array,
    r: Array,
    h: float,
    gamma: Array,
    slope: Array,
    stirred: Index,
    halo: float,
    enough: float,
) -> tuple[int, Index, Array]:
    """Update γ where it may have changed. Return the number of rows within ±h, and a sample of
    about `enough` of them for the Hessian, with its √D.

    Rows within `halo` lend the Hessian some curvature too. Without it, steps run into them.
    """
    n, held, scale, balance = len(stirred), 0.0, 0.5 / h, 0.0
    rows, coef = np.empty(n, np.intp), np.empty(n)
    for p in range(n):
        k = np.uint64(stirred[p])
        i, pull = np.uint64(live[k]), caps[k] * rounded(r[k], scale)
        balance += (pull - gamma[i]) * a[i]
        rows[p], coef[p], gamma[i] = i, (gamma[i] - pull) * sign[i], pull
        held += above_zero(h - abs(r[k]))
    combine(X, rows, coef, slope)
    slope[-1] -= balance

    rate, taken, due = smaller(enough / larger(held, 1.0), 8.0), 0, 0.5
    for p in range(n):
        k = np.uint64(stirred[p])
        size = abs(r[k])
        lent = above_zero(halo - size) * 0.3 * h * h / larger(size * size, h * h)
        weight = larger(above_zero(h - size), lent)
        due -= smaller(weight * rate, 1.0)
        if due < 0:
            due += 1
            rows[taken], coef[taken] = (
                rows[p],
                math.sqrt(larger(weight, 1 / rate) * caps[k] * scale),
            )
            taken += 1
    return int(held), rows[:taken], coef[:taken]


@jit_reordered
def move(
    X: Stored,
    sign: Array,
    a: Array,
    live: Index,
    caps: Array,
    r: Array,
    h: float,
    gamma: Array,
    slope: Array,
    curvature: Array,
    step: Array,
    x: Array,
    leeway: float,
    halo: float,
    stirred: Mask,
) -> tuple[float, float, float]:
    """Go along a step until the slope has mostly gone, or the leeway has.

    Marks in `stirred` the rows that `round_off` must see next. Returns how far Newton's step moves
    the rows within ±h, in h, the length that was taken, and the leeway that is left.
    """
    n, dr = len(live), np.empty(len(live))
    initial = bend = pushed = held = in_zone = everywhere = 0.0
    for j in range(len(x)):
        initial += slope[j] * step[j]
        bend += curvature[j] * step[j] * step[j]
    if not initial < 0:
        return 0.0, 1.0, leeway
    margins(X, sign, a, live, step, dr)
    for k in range(n):
        held += abs(r[k]) < h
        in_zone += (abs(r[k]) < h) * dr[k] * dr[k]
        everywhere += dr[k] * dr[k]
    pushed = hinge_slope(r, dr, caps, h, 0.0)
    cost = 1.5 * math.sqrt(everywhere / n)
    limit = smaller(4.0, leeway / cost)

    low, high, low_slope, high_slope, length = 0.0, np.inf, initial, 0.0, smaller(1.0, limit)
    for _ in range(60):
        rise = initial + pushed + length * bend - hinge_slope(r, dr, caps, h, length)
        if abs(rise) <= -0.2 * initial or (rise < 0 and length >= limit):
            break
        if rise < 0:
            low, low_slope = length, rise
        else:
            high, high_slope = length, rise
        if high == np.inf:
            length = smaller(length * initial / smaller(initial - rise, initial / 4), limit)
        else:
            share = low_slope / (low_slope - high_slope)
            length = low + (high - low) * smaller(larger(share, 0.1), 0.9)

    for j in range(len(x)):
        x[j] += length * step[j]
        slope[j] += length * curvature[j] * step[j]
    for k in range(n):
        before, after = r[k], r[k] - length * dr[k]
        r[k] = after
        stirred[k] = (abs(before) < h) | (abs(after) < halo) | (before * after < 0)
    return (
        larger(length, 1.0) * math.sqrt(in_zone / held) / h,
        length,
        leeway - 1.001 * length * cost,
    )


@jit_reordered
def zone_shape(a: Array, live: Index, caps: Array, r: Array, h: float) -> tuple[float, ...]:
    """Fit r ≈ u + a·v to the rows within ±h. Return u, v and the root mean square of the rest."""
    mass, side, level, kink, square = 1e-300, 0.0, 0.0, 0.0, 0.0
    for k in range(0, len(live), 1 + 2 * (len(live) // 20_000)):
        weight, sign = caps[k] * above_zero(h - abs(r[k])), a[np.uint64(live[k])]
        mass, side, level = mass + weight, side + weight * sign, level + weight * r[k]
        kink, square = kink + weight * sign * r[k], square + weight * r[k] * r[k]
    side, level, kink = side / mass, level / mass, kink / mass
    u = (level - side * kink) / (1 - side * side) if abs(side) < 0.95 else 0.0
    v = kink - side * u
    return u, v, math.sqrt(larger(square / mass - u * level - v * kink, 0.0))


@jit_reordered
def hinge_slope(r: Array, dr: Array, caps: Array, h: float, length: float) -> float:
    total, scale = 0.0, 0.5 / h
    for i in range(len(r)):
        total += caps[i] * dr[i] * rounded(r[i] - length * dr[i], scale)
    return total


@register_jitable
def above_zero(value: float) -> float:
    """1 or 0, without a branch, which would be mispredicted on half of the rows."""
    return smaller(larger(value * 1e300, 0.0), 1.0)


@register_jitable
def rounded(r: float, scale: float) -> float:
    """The slope of the hinge, rounded off within ±h, where `scale` is 1/(2h)."""
    return smaller(larger(r * scale + 0.5, 0.0), 1.0)
