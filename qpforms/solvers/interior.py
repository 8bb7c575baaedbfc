"""Mehrotra's interior-point method on a form with finite caps.

Eliminating ξ and γ leaves one square system per iteration, of side min(n, d) + 1.
"""

import math
from dataclasses import dataclass

import numpy as np

from qpforms.core import precise
from qpforms.core.arrays import Array, join, length
from qpforms.core.form import Form
from qpforms.core.jit import jit_reordered, larger
from qpforms.solvers.clock import Clock
from qpforms.solvers.coordinates import Coordinates, back_substitute, cholesky, gradient
from qpforms.solvers.copies import Merged
from qpforms.solvers.thinning import Thinning

MAX_ITERATIONS = 150
TOLERANCE = 1e-8
MAX_SHIFTED = 2000  # columns


@dataclass(frozen=True, eq=False)
class Estimate:
    """A rough solution. Multipliers that seem to belong on a bound are exactly on it."""

    x: Array
    gamma: Array


def solve(form: Form, start: Array, clock: Clock, guess: Array | None = None) -> Estimate:
    """Solve for the step from `start`, so that shortfalls far below 1 keep their digits.

    `guess` holds multipliers that go with that point.
    """
    if form.n * form.rows.extent.terms < 2000 or (merged := Merged.of(form)) is None:
        return _solve(form, start, guess, clock)
    found = _solve(merged.form, start, guess if guess is None else merged.gather(guess), clock)
    return Estimate(found.x, merged.share(found.gamma))


def _solve(form: Form, start: Array, guess: Array | None, clock: Clock) -> Estimate:
    n, d, extent = form.n, form.rows.d, form.rows.extent
    # Inner products would lose the digits of rows with a large common shift.
    if n >= d or extent.terms < d <= 2 * n or (extent.is_shifted and d <= MAX_SHIFTED):
        space, slope = Coordinates.of(form), gradient(form, start, form.fixed[0])
        r, _ = form.accurate_shortfalls(precise.as_pair(start))
        y, gamma = _iterate(
            form, space, start[space.columns], space.gradient(slope), r, guess, clock
        )
        return Estimate(start + space.step(y, slope, form.kappa), gamma)

    # Few rows in many dimensions: w moves only within their span, so use a factor of ZZᵀ.
    x = join(form.kappa * form.fixed[0, :-1], start[-1])
    F = np.ascontiguousarray(form.rows.factor(np.arange(form.n)))
    size = F.shape[1] + form.has_offset
    curvature, slope = np.full(size, 1 / form.kappa), np.zeros(size)
    if form.has_offset:
        curvature[-1], slope[-1] = 0.0, -form.fixed[0, -1]
    space = Coordinates(F, form.sign, form.a, np.diag(curvature), np.arange(size), np.zeros(size))
    y, gamma = _iterate(form, space, np.zeros(size), slope, form.shortfalls(x), None, clock)
    offset = start[-1] + y[-1] if form.has_offset else 0.0
    return Estimate(join(form.kappa * form.moment(gamma)[:-1], offset), gamma)


def _iterate(
    form: Form,
    space: Coordinates,
    start: Array,
    slope: Array,
    r: Array,
    guess: Array | None,
    clock: Clock,
) -> tuple[Array, Array]:
    """Minimise ½yᵀHy + slope·y + Σ s_i (r_i − A_i y)⁺. This overwrites r."""
    n, caps = form.n, form.caps
    y = np.zeros(len(slope))
    if not len(y):
        return y, caps * (r > 0)
    size = float(np.abs(r).sum()) / n or form.q or form.rows.extent.radius**2 or 1.0
    filled = min(max(-form.fixed[0, -1] / caps.sum(), 1e-3), 1 - 1e-3) if form.q == 0 else 0.5
    # The rows of `state`: γ, β = s − γ, and their partners, the surplus and the slack ξ.
    gamma, clearance = caps * filled, size
    if guess is not None:
        gamma, clearance = 0.05 * gamma + 0.95 * guess, 0.3 * size
    slack = np.maximum(r, 0.0) + clearance
    state = np.array([gamma, caps - gamma, slack - r, slack])
    roots = (state[2] / state[0] + state[3] / state[1]) ** -0.5
    gap, everything = float(state[:2].ravel().dot(state[2:].ravel())), np.arange(n)
    A, step = space.whole(), np.empty((4, n))
    transposed, pushed = A.T, state[0] + roots * roots * r
    thinning, chosen = Thinning.of(A), (everything, roots)

    reach = 0.0
    for _ in range(MAX_ITERATIONS):
        if not clock.tick("interior point"):
            break
        factor, pull = cholesky(space.matrix(*chosen)), space.H.dot(y) + slope
        old_roots = roots.copy() if thinning else roots
        for is_predictor in (True, False):
            dy = back_substitute(factor, transposed.dot(pushed) - pull)
            reach, gap, total = _advance(
                A.dot(dy), is_predictor, gap, state, step, r, roots, pushed
            )
        if not reach:
            break
        y += reach * dy
        if gap <= TOLERANCE * total * size:
            size = _resolution(form, r, total)
            # With a large C, the rows on the margin have multipliers far below the others'.
            square = length((start + space.unsheared(y))[: len(y) - form.has_offset]) ** 2
            size = min(size, max(1e3 * square / (form.kappa * total), 1e-5 * size))
            if gap <= TOLERANCE * total * size:
                break
        if thinning:
            chosen = thinning.draw(factor, old_roots, roots)

    # Of each complementary couple, the one that is smaller on its own scale is heading for 0.
    # After a long step that is the one which fell faster (Tapia's indicator).
    if reach > 0.5:
        scaled = step / state
    else:
        scaled = np.concatenate([state[:2], state[2:] * np.minimum(caps, state[0].max()) / size])
    at_zero, at_cap = (scaled[:2] < scaled[2:]) & (state[:2] < 0.01 * caps)
    return y, np.where(at_zero, 0.0, np.where(at_cap, caps, np.minimum(state[0], caps)))


def _resolution(form: Form, r: Array, total: float) -> float:
    """The size of the differences among shortfalls that decide which rows are on the margin.

    With a tiny C it is far below 1, and the objective settles long before w does.
    """
    scores = form.q - r
    scores -= form.a * (form.a.dot(scores) / form.n)
    floor = 1e-6 * min(form.q or np.inf, form.kappa * total * form.finest**2)
    return max(min(length(scores) / form.n**0.5, float(np.abs(r).sum()) / form.n), floor, 1e-100)


@jit_reordered
def _advance(
    dr: Array,
    is_predictor: bool,
    gap: float,
    state: Array,
    step: Array,
    r: Array,
    roots: Array,
    pushed: Array,
) -> tuple[float, float, float]:
    """Finish a Newton step that changes the margins by dr, and set up the next one's equations.

    Those give the new γ as `pushed` − D·dr, where √D is `roots`. The corrector's step is taken,
    in place. Returns its length, which is 0 if the method is stuck, the gap and Σγ.
    """
    n, steepest, ahead, total = len(r), 0.995, 0.0, 0.0
    for i in range(n):
        change = pushed[i] - state[0, i] - roots[i] * roots[i] * dr[i]
        for k in range(2):
            # The predictor left in `step` what it asks of each product.
            aim = 0.0 if is_predictor else step[k + 2, i]
            partner = (aim - state[k + 2, i] * change) / state[k, i] - state[k + 2, i]
            step[k, i], step[k + 2, i] = change, partner
            steepest = larger(steepest, larger(-change / state[k, i], -partner / state[k + 2, i]))
            change = -change
    reach = 0.995 / steepest
    for i in range(n):
        for k in range(2):
            ahead += (state[k, i] + reach * step[k, i]) * (state[k + 2, i] + reach * step[k + 2, i])
    if not is_predictor and not (ahead > 1e-200 and reach > 1e-8):
        return 0.0, gap, total

    target = ahead / (2 * n) * (ahead / gap) * (ahead / gap)
    for i in range(n):
        lift = 0.0
        if is_predictor:
            low, high = target - step[0, i] * step[2, i], target - step[1, i] * step[3, i]
            step[2, i], step[3, i], lift = low, high, low / state[0, i] - high / state[1, i]
        else:
            for k in range(4):
                state[k, i] += reach * step[k, i]
            roots[i] = math.sqrt(1 / (state[2, i] / state[0, i] + state[3, i] / state[1, i]))
            r[i] -= reach * dr[i]
        pushed[i] = state[0, i] + roots[i] * roots[i] * (r[i] + lift)
        total += state[0, i]
    return reach, gap if is_predictor else ahead, total
