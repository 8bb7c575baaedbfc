"""The compiled loops of `smoothing`.

`live` lists the rows that are not screened; `caps` and r go with that list, while γ has an entry
for every row. `slope` is the gradient at γ, and is kept up to date. The offsets are the entries of
x from `first_offset` on.
"""

import math

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from qpforms.numerics.arrays import EPS, HUGE, TINY, Array, Index, Mask
from qpforms.numerics.jit import INNER, REORDERED, jit_reordered, larger, smaller
from qpforms.numerics.row_loops import Stored, combine, entry_of, scores

Groups = NDArray[np.uint8]

CHUNK = 256  # rows that stay in the cache between two loops
GOLDEN = (5**0.5 - 1) / 2  # its multiples are spread evenly modulo 1
# A row just outside the zone lends the Hessian this share of a row's curvature, falling as 1/r².
LENT_CURVATURE = 0.3
# A sparse zone draws such rows up to this many times as often as their weight says.
MAX_DRAW_RATE = 8.0
# The line search: the share of the slope that may remain, the longest step in Newton's, the most
# trials, and how near to an end of its bracket a trial may come.
REMAINING_SLOPE, LONGEST_STEP, MAX_TRIALS, BRACKET_MARGIN = 0.2, 4.0, 60, 0.1
# A screened row is taken to move by this many times the live rows' root mean square.
SCREENED_MOVE = 1.5
# The zone's shape is fitted to about this many rows. If this share of them, net, have one sign of
# a, a common level cannot be told from an offset.
SHAPE_ROWS, ONE_SIDED = 10_000, 0.95


@jit_reordered
def draw(a: Array, index: Index, caps: Array, count: int) -> tuple[Index, Array]:
    """About `count` of some rows, with both signs of a equally present, and their new weights."""
    n = len(index)
    positives = positive_weight = weight = 0.0
    for k in range(n):
        is_up = larger(a[np.uint64(index[k])], 0.0)
        positives += is_up
        positive_weight += is_up * caps[k]
        weight += caps[k]
    quota = smaller(positives, larger(count // 2, count - (n - positives)))
    rate_up = quota / positive_weight if quota else 0.0
    rate_down = (count - quota) / larger(weight - positive_weight, EPS / 2 * weight)

    picks = np.empty(count + 4, np.intp)
    weights = np.empty(count + 4)
    taken = 0
    due_up = due_down = jitter_up = jitter_down = 0.0
    for k in range(n):
        # One draw from each stretch of equal weight, so that sorted rows are sampled evenly.
        is_up = larger(a[np.uint64(index[k])], 0.0)
        chance = smaller(caps[k] * (is_up * rate_up + (1 - is_up) * rate_down), 1.0)
        due_up -= chance * is_up
        due_down -= chance * (1 - is_up)
        if smaller(due_up, due_down) < 0 and taken < len(picks):
            picks[taken] = index[k]
            weights[taken] = caps[k] / chance
            taken += 1
            jitter = taken * taken * GOLDEN
            jitter -= math.floor(jitter)
            if is_up:
                due_up = larger(due_up + 1 + jitter - jitter_up, 0.0)
                jitter_up = jitter
            else:
                due_down = larger(due_down + 1 + jitter - jitter_down, 0.0)
                jitter_down = jitter
    return picks[:taken], weights[:taken]


@register_jitable(**INNER, **REORDERED)
def margins(
    X: Stored,
    sign: Array,
    a: Array,
    group: Groups,
    first_offset: int,
    index: Index,
    x: Array,
    out: Array,
) -> None:
    scores(X, index, x, out)
    for k in range(len(index)):
        i = np.uint64(index[k])
        out[k] = sign[i] * out[k] + a[i] * x[np.uint64(first_offset) + entry_of(group, i)]


@jit_reordered
def scan(
    X: Stored,
    sign: Array,
    a: Array,
    group: Groups,
    first_offset: int,
    index: Index,
    caps: Array,
    q: Array,
    x: Array,
    reach: float,
    gamma: Array,
) -> tuple[Array, Index, Array, Array]:
    """Put some rows' γ on the bound that their side calls for.

    Returns their moment, as one row, and the list, caps and r of those within reach.
    """
    n = len(index)
    count = 0
    moment = np.zeros((1, len(x)))
    balance = 0.0  # of a single group, which a register sums faster
    live = np.empty(n, np.intp)
    live_caps = np.empty(n)
    r = np.empty(n)
    reached, coef = np.empty(CHUNK), np.empty(CHUNK)
    for first in range(0, n, CHUNK):
        rows = index[first : first + CHUNK]
        own_caps = caps[first : first + CHUNK]
        margins(X, sign, a, group, first_offset, rows, x, reached)
        for k in range(len(rows)):
            i = np.uint64(rows[k])
            shortfall = entry_of(q, i) - reached[k]
            pull = own_caps[k] * above_zero(shortfall)
            if len(group) > 1:
                moment[0, np.uint64(first_offset) + group[i]] += pull * a[i]
            else:
                balance += pull * a[i]
            gamma[i] = pull
            coef[k] = pull * sign[i]
            if abs(shortfall) < reach:
                live[count] = i
                live_caps[count] = own_caps[k]
                r[count] = shortfall
                count += 1
        combine(X, rows, coef, moment[0])
    moment[0, first_offset + group[0]] += balance
    return moment, live[:count], live_caps[:count], r[:count]


@jit_reordered
def round_off(
    X: Stored,
    sign: Array,
    a: Array,
    group: Groups,
    first_offset: int,
    live: Index,
    caps: Array,
    r: Array,
    h: float,
    gamma: Array,
    slope: Array,
    stale: Index,
    fringe: float,
    enough: float,
) -> tuple[int, Index, Array]:
    """Update γ where it is stale.

    Returns the number of rows within ±h, and a sample of about `enough` of them for the Hessian,
    with its √D. Rows within `fringe` lend it some curvature too, or steps would run into them.
    """
    n = len(stale)
    scale = 0.5 / h
    in_zone = zone_weight = balance = 0.0
    rows = np.empty(n, np.intp)
    coef = np.empty(n)
    for p in range(n):
        k = np.uint64(stale[p])
        i = np.uint64(live[k])
        pull = caps[k] * rounded(r[k], scale)
        if len(group) > 1:
            slope[np.uint64(first_offset) + group[i]] += (gamma[i] - pull) * a[i]
        else:
            balance += (gamma[i] - pull) * a[i]
        rows[p] = i
        coef[p] = (gamma[i] - pull) * sign[i]
        gamma[i] = pull
        in_zone += above_zero(h - abs(r[k]))
        zone_weight += above_zero(h - abs(r[k])) * caps[k]
    combine(X, rows, coef, slope)
    slope[first_offset + group[0]] += balance

    # A row's chance follows its weight, as the heavy ones make most of the curvature.
    rate = smaller(enough / larger(in_zone, 1.0), MAX_DRAW_RATE)
    rate_per_weight = rate * larger(in_zone, 1.0) / larger(zone_weight, TINY)
    taken, due = 0, 0.5
    for p in range(n):
        k = np.uint64(stale[p])
        size = abs(r[k])
        lent = above_zero(fringe - size) * LENT_CURVATURE * h * h / larger(size * size, h * h)
        weight = larger(above_zero(h - size), lent)
        own_rate = larger(rate, rate_per_weight * caps[k])
        due -= smaller(weight * own_rate, 1.0)
        if due < 0:
            due += 1
            rows[taken] = rows[p]
            coef[taken] = math.sqrt(larger(weight, 1 / own_rate) * caps[k] * scale)
            taken += 1
    return int(in_zone), rows[:taken], coef[:taken]


@jit_reordered
def move(
    X: Stored,
    sign: Array,
    a: Array,
    group: Groups,
    first_offset: int,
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
    fringe: float,
    is_stale: Mask,
) -> tuple[float, float, float]:
    """Go along a step until the slope has mostly gone, or the leeway has.

    Marks the rows whose γ that leaves stale. Returns how far Newton's step moves the rows within
    ±h, in h, the length that was taken, and the leeway that is left.
    """
    initial = bend = 0.0
    for j in range(len(x)):
        initial += slope[j] * step[j]
        bend += curvature[j] * step[j] * step[j]
    if not initial < 0:
        return 0.0, 1.0, leeway

    n = len(live)
    dr = np.empty(n)
    margins(X, sign, a, group, first_offset, live, step, dr)
    in_zone = zone_squares = all_squares = 0.0
    for k in range(n):
        in_zone += abs(r[k]) < h
        zone_squares += (abs(r[k]) < h) * dr[k] * dr[k]
        all_squares += dr[k] * dr[k]
    screened_move = SCREENED_MOVE * math.sqrt(all_squares / n)
    longest = smaller(LONGEST_STEP, leeway / screened_move)
    length = _line_search(r, dr, caps, h, initial, bend, longest)

    for j in range(len(x)):
        x[j] += length * step[j]
        slope[j] += length * curvature[j] * step[j]
    for k in range(n):
        before = r[k]
        r[k] = after = before - length * dr[k]
        is_stale[k] = (abs(before) < h) | (abs(after) < fringe) | (before * after < 0)
    zone_move = larger(length, 1.0) * math.sqrt(zone_squares / in_zone) / h
    is_spent = length * screened_move >= leeway * (1 - 4 * EPS)
    return zone_move, length, 0.0 if is_spent else leeway - length * screened_move


@register_jitable(**REORDERED, error_model="numpy")
def _line_search(
    r: Array, dr: Array, caps: Array, h: float, initial: float, bend: float, longest: float
) -> float:
    """Regula falsi on the slope along a step, which starts at `initial`."""
    constant = initial + hinge_slope(r, dr, caps, h, 0.0)
    low = 0.0
    low_slope = initial
    high = np.inf
    high_slope = 0.0
    length = smaller(1.0, longest)
    for _ in range(MAX_TRIALS):
        slope = constant + length * bend - hinge_slope(r, dr, caps, h, length)
        if abs(slope) <= -REMAINING_SLOPE * initial or (slope < 0 and length >= longest):
            break
        if slope < 0:
            low, low_slope = length, slope
        else:
            high, high_slope = length, slope
        if high == np.inf:  # extrapolate, by a factor of at most 4
            length = smaller(length * initial / smaller(initial - slope, initial / 4), longest)
        else:
            share = low_slope / (low_slope - high_slope)
            length = low + (high - low) * smaller(larger(share, BRACKET_MARGIN), 1 - BRACKET_MARGIN)
    return length


@jit_reordered
def zone_shape(a: Array, live: Index, caps: Array, r: Array, h: float) -> tuple[float, ...]:
    """Fit r ≈ u + a·v to the rows within ±h. Return u, v and the root mean square of the rest."""
    mass = TINY
    side = level = kink = square = 0.0
    for k in range(0, len(live), 1 + 2 * (len(live) // (2 * SHAPE_ROWS))):
        weight = caps[k] * above_zero(h - abs(r[k]))
        sign = a[np.uint64(live[k])]
        mass += weight
        side += weight * sign
        level += weight * r[k]
        kink += weight * sign * r[k]
        square += weight * r[k] * r[k]
    side /= mass
    level /= mass
    kink /= mass
    u = (level - side * kink) / (1 - side * side) if abs(side) < ONE_SIDED else 0.0
    v = kink - side * u
    return u, v, math.sqrt(larger(square / mass - u * level - v * kink, 0.0))


@jit_reordered
def hinge_slope(r: Array, dr: Array, caps: Array, h: float, length: float) -> float:
    total = 0.0
    scale = 0.5 / h
    for i in range(len(r)):
        total += caps[i] * dr[i] * rounded(r[i] - length * dr[i], scale)
    return total


@register_jitable
def above_zero(value: float) -> float:
    """1 or 0, without a branch, which would be mispredicted on half of the rows."""
    return smaller(larger(value * HUGE, 0.0), 1.0)


@register_jitable
def rounded(r: float, scale: float) -> float:
    """The slope of the hinge, rounded off within ±h, where `scale` is 1/(2h)."""
    return smaller(larger(r * scale + 0.5, 0.0), 1.0)
