"""The compiled walk from breakpoint to breakpoint, as λ = 1/C falls.

γ = α/C and the scaled shortfalls λr are affine in λ on each piece. The elbow holds independent
rows only, and every other multiplier is at a bound. A row that depends on the elbow has a constant
r, so it never needs to enter. Ties are steps of length zero, taken lowest row first (Murty's rule).
With an offset the elbow keeps one row to fix t, even if that row's multiplier is at a bound.
"""

from typing import NamedTuple

import numpy as np

from qpforms.numerics.arrays import Array
from qpforms.numerics.jit import jit, jit_helper
from qpforms.paths.elbow import Elbow, append, direction, remove

# A row's side says where its multiplier is: 0, strictly inside its box, or at its cap.
ZERO, FREE, CAPPED = -1.0, 0.0, 1.0
# The columns of the log, which has a line for each change of side.
LAMBDA, MASS, ROW, BEFORE, AFTER = range(5)
LOG_COLUMNS = 5
LOGGED = 2  # where `now` has the length of the log, after λ and Σγ
# If the next breakpoint is at a λ this many times the present one, floats cannot see it.
OUT_OF_SIGHT = 1e-8
# A stretch ends after this many pieces, or multiplications: compiled code is deaf to Ctrl-C.
STEPS, WORK = 20_000, 2e9
# A stretch pauses only within a piece that is longer than this share of λ.
CLEAR_PIECE = 1e-6
# A row whose shortfall changes faster than this must enter, even if it depends on the elbow.
CLEAR_RATE = 1e-7
# As shares of the largest: a rate that moves a multiplier off its bound, and one above noise.
MOVING, NOT_NOISE = 1e-11, 1e-14


class Walk(NamedTuple):
    caps: Array
    gamma: Array
    shortfall: Array  # λr
    side: Array  # FREE for the elbow's rows
    logged: Array  # the sides according to the log
    log: Array
    now: Array  # λ, Σγ and the length of the log


def empty_walk(caps: Array) -> Walk:
    gamma, shortfall, side, logged = np.zeros((4, len(caps)))
    log = np.empty((2 * STEPS + 8 * len(caps), LOG_COLUMNS))
    return Walk(np.array(caps), gamma, shortfall, side, logged, log, np.zeros(3))


@jit
def seat(elbow: Elbow, walk: Walk) -> None:
    """Build the elbow from optimal multipliers, moving those of dependent rows to a bound."""
    elbow.size[0] = 0
    coef = np.empty(len(elbow.rows))
    for row in range(len(walk.side)):
        if walk.side[row] == FREE:
            _admit(elbow, walk, row, ZERO, coef)
    for row in range(len(walk.side)):
        if walk.side[row] != FREE:
            _note(walk, row, walk.side[row])


@jit
def advance(elbow: Elbow, walk: Walk, stop: float) -> bool:
    """Lower λ to `stop`, or as far as a stretch goes. Return whether the path's end is in sight."""
    n = len(walk.side)
    index = elbow.rows
    shortfall = walk.shortfall
    side = walk.side
    d = np.empty(len(index))
    coef = np.empty(len(index))
    rates = np.empty(n)
    watched = side.copy()
    start = walk.now[LAMBDA]
    ignoring = False
    work = 0
    for taken in range(STEPS + 20 * n):
        if walk.now[LOGGED] + 2 * len(index) > len(walk.log):
            break
        noise = direction(elbow, d, rates)
        m = elbow.size[0]
        lam = walk.now[LAMBDA]
        step, position = _first_bound(elbow, walk, d, 1.0)
        row = index[position] if position >= 0 else n
        for i in range(n):
            gap, rate = watched[i] * shortfall[i], watched[i] * rates[i]
            # A gap that would close only as λ reaches 0, to within rounding, never does.
            if (gap <= step * rate) & (lam * (rate - noise) > max(gap, 0.0)):
                reach = max(gap, 0.0) / rate
                if reach < step or i < row:
                    step = reach
                    row = i
                    position = -1

        ended = lam - step <= OUT_OF_SIGHT * start
        work += n * (4 + (len(elbow.table) if elbow.explicit else m))
        pause = step >= lam - stop or (
            (taken >= STEPS or work >= WORK) and step > CLEAR_PIECE * lam
        )
        if pause:  # within a piece, where the active set is beyond doubt
            step = lam - stop if step >= lam - stop else step / 2
        if step > 0:
            _move(elbow, walk, d, rates, step)
        if pause:
            walk.now[LAMBDA] = stop if step == lam - stop else walk.now[LAMBDA]
            return ended

        shortfall[row] = 0.0
        if position >= 0:
            _release(elbow, walk, position, ZERO if d[position] > 0 else CAPPED)
        elif abs(rates[row]) > CLEAR_RATE:
            _admit(elbow, walk, row, -side[row], coef)
        elif append(elbow, row, coef):
            side[row] = FREE
        else:  # a dependent row, whose rate is only rounding
            watched[row] = 0.0
            ignoring = True
            continue
        watched[row] = side[row]
        if (position >= 0 and ignoring) or (position < 0 and elbow.size[0] <= m):
            watched = side.copy()
            ignoring = False
    return False


@jit_helper
def _move(elbow: Elbow, walk: Walk, d: Array, rates: Array, step: float) -> None:
    m = elbow.size[0]
    gamma = walk.gamma
    shortfall = walk.shortfall
    largest = 0.0
    for k in range(m):
        largest = max(largest, abs(d[k]))
    for k in range(m):  # only now is it clear which rows of a tie really leave their bounds
        row = elbow.rows[k]
        share = gamma[row] / walk.caps[row]
        free = abs(d[k]) > MOVING * largest or MOVING < share < 1 - MOVING
        _note(walk, row, FREE if free else CAPPED if share > 0.5 else ZERO)
    for k in range(m):
        gamma[elbow.rows[k]] -= step * d[k]
        rates[elbow.rows[k]] = 0.0
        walk.now[MASS] -= step * d[k]
    for i in range(len(rates)):
        shortfall[i] -= step * rates[i]
    walk.now[LAMBDA] -= step


@jit_helper
def _first_bound(elbow: Elbow, walk: Walk, d: Array, sign: float) -> tuple[float, int]:
    """How far the elbow's γ can go along −sign·d, and the position that stops it, or −1."""
    m = elbow.size[0]
    index = elbow.rows
    largest = 0.0
    for k in range(m):
        largest = max(largest, abs(d[k]))
    step = np.inf
    position = -1
    for k in range(m):
        if abs(d[k]) > NOT_NOISE * largest:
            gamma = walk.gamma[index[k]]
            reach = max(gamma if sign * d[k] > 0 else walk.caps[index[k]] - gamma, 0.0) / abs(d[k])
            if reach < step or (reach == step and index[k] < index[position]):
                step, position = reach, k
    return step, position


@jit_helper
def _admit(elbow: Elbow, walk: Walk, row: int, towards: float, coef: Array) -> None:
    """Add a row. While it is dependent, trade its multiplier against the elbow's, keeping w."""
    gamma = walk.gamma
    walk.side[row] = FREE
    while not append(elbow, row, coef):
        step, position = _first_bound(elbow, walk, coef, towards)
        room = walk.caps[row] - gamma[row] if towards == CAPPED else gamma[row]
        for k in range(elbow.size[0]):
            gamma[elbow.rows[k]] -= towards * min(step, room) * coef[k]
        if not step < room:
            _fix(walk, row, towards)
            return
        gamma[row] += towards * step
        _release(elbow, walk, position, ZERO if towards * coef[position] > 0 else CAPPED)


@jit_helper
def _release(elbow: Elbow, walk: Walk, position: int, side: float) -> None:
    _fix(walk, elbow.rows[position], side)
    remove(elbow, position)


@jit_helper
def _fix(walk: Walk, row: int, side: float) -> None:
    walk.side[row] = side
    walk.gamma[row] = walk.caps[row] if side == CAPPED else 0.0
    _note(walk, row, side)


@jit_helper
def _note(walk: Walk, row: int, side: float) -> None:
    if walk.logged[row] != side:
        line = walk.log[int(walk.now[LOGGED])]
        line[LAMBDA] = walk.now[LAMBDA]
        line[MASS] = walk.now[MASS]
        line[ROW] = row
        line[BEFORE] = walk.logged[row]
        line[AFTER] = side
        walk.logged[row] = side
        walk.now[LOGGED] += 1
