"""Mehrotra's interior-point method on a form with finite caps.

Eliminating ξ and γ leaves one square system per iteration, of side min(n, d) and the offsets.
"""

import math
from dataclasses import dataclass

import numpy as np

from qpforms.form.form import Form
from qpforms.form.merging import Copies
from qpforms.numerics import cholesky, precise
from qpforms.numerics.arrays import Array, length
from qpforms.numerics.clock import Clock
from qpforms.numerics.jit import jit_reordered, larger
from qpforms.solvers.primal.newton_system import NewtonSystem, lagrangian_gradient
from qpforms.solvers.primal.thinning import Thinning

MAX_ITERATIONS = 150
TOLERANCE = 1e-8  # of the gap, which is enough to tell most rows' sides
# Looking for repeated rows pays from this many entries.
MERGED_ENTRIES = 2000
# Shifted rows lose digits in inner products, so up to this many columns they are not used.
MAX_SHIFTED = 2000
# The start keeps this share of each box clear; a guess is trusted this much, and starts this much
# nearer to its margins.
LEAST_FILL, TRUST, NEAR_CLEARANCE = 1e-3, 0.95, 0.3
# A step goes this share of the way to the boundary. One that is shorter than STUCK is no step, and
# neither is one to a gap whose square would be subnormal.
TO_BOUNDARY, STUCK, LEAST_GAP = 0.995, 1e-8, 1e-200
# A multiplier is put on a bound only from within this share of its box.
NEAR_BOUND = 0.01
# With a large C, the margin rows' multipliers are about |w|² in all. The gap must resolve this
# multiple of that, but need not shrink by more than FINEST_TARGET.
MARGIN_MASS, FINEST_TARGET = 1e3, 1e-5
# Differences among the shortfalls need not be resolved below this share of the least score.
LEAST_RESOLUTION = 1e-6

# The rows of the state: γ and β = s − γ, and then their partners, the surplus and the slack ξ.
GAMMA, BETA, SURPLUS, SLACK = range(4)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A rough solution. Multipliers that seem to belong on a bound are exactly on it."""

    x: Array
    gamma: Array


def solve(form: Form, start: Array, clock: Clock, guess: Array | None = None) -> Estimate:
    """Solve for the step from `start`, so that shortfalls far below 1 keep their digits.

    `guess` holds multipliers that go with that point.
    """
    is_large = form.n * form.rows.extent.terms >= MERGED_ENTRIES
    if not is_large or (copies := Copies.likely(form)) is None:
        return _solve(form, start, guess, clock)
    merged = copies.merge(form)
    if guess is not None:
        guess = np.minimum(copies.total(guess), merged.caps)
    found = _solve(merged, start, guess, clock)
    return Estimate(found.x, (found.gamma / merged.caps)[copies.sets] * form.caps)


def _solve(form: Form, start: Array, guess: Array | None, clock: Clock) -> Estimate:
    n = form.n
    d = form.d
    extent = form.rows.extent
    is_tall = n >= d or extent.terms < d <= 2 * n
    if not (is_tall or (extent.is_shifted and d <= MAX_SHIFTED)):
        return _solve_in_span(form, start[d:], clock)
    system = NewtonSystem.of(form)
    slope = lagrangian_gradient(form, start, form.constant[0])
    r, _ = form.accurate_shortfalls(precise.widen(start))
    y, gamma = _iterate(
        form, system, start[system.columns], system.gradient(slope), r, guess, clock
    )
    return Estimate(start + system.step(y, slope, form.kappa), gamma)


def _solve_in_span(form: Form, t: Array, clock: Clock) -> Estimate:
    """Few rows in many dimensions: w moves only within their span, so use a factor of ZZᵀ."""
    F = np.ascontiguousarray(form.rows.factor(np.arange(form.n)))
    rank = F.shape[1]
    size = rank + (form.groups if form.has_offset else 0)
    curvature, slope = np.zeros(size), np.zeros(size)
    curvature[:rank] = 1 / form.kappa
    if form.has_offset:
        slope[rank:] = form.needed
    system = NewtonSystem(F, form.halfspaces, np.diag(curvature), np.arange(size), np.zeros(size))
    r = form.shortfalls(form.point(form.kappa * form.constant[0, : form.d], t))
    y, gamma = _iterate(form, system, np.zeros(size), slope, r, None, clock)
    w = form.kappa * form.moment(gamma)[: form.d]
    return Estimate(form.point(w, t + y[rank:] if form.has_offset else 0.0), gamma)


def _iterate(
    form: Form,
    system: NewtonSystem,
    start: Array,
    slope: Array,
    r: Array,
    guess: Array | None,
    clock: Clock,
) -> tuple[Array, Array]:
    """Minimise ½yᵀHy + slope·y + Σ s_i (r_i − A_i y)⁺. Return y and γ. This overwrites r."""
    y = np.zeros(len(slope))
    if not len(y):
        return y, form.caps * (r > 0)
    size = float(np.abs(r).sum()) / form.n or form.unit or form.radius**2 or 1.0
    state = _first_state(form, r, size, guess)
    step = np.empty(state.shape)
    gap = float(state[:SURPLUS].ravel().dot(state[SURPLUS:].ravel()))
    # Newton's equations give the new γ as `pushed` − D·Ay, where √D is `roots`.
    roots = (state[SURPLUS] / state[GAMMA] + state[SLACK] / state[BETA]) ** -0.5
    pushed = state[GAMMA] + roots * roots * r
    A = system.whole()
    transposed = A.T
    thinning = Thinning.of(A)
    in_matrix = np.arange(form.n), roots

    reach = 0.0
    for _ in range(MAX_ITERATIONS):
        if not clock.tick("interior point"):
            break
        factor = cholesky.ridged_factor(system.matrix(*in_matrix))
        gradient = system.H.dot(y) + slope
        old_roots = roots.copy() if thinning else roots

        predictor = cholesky.solve(factor, transposed.dot(pushed) - gradient)
        _advance(A.dot(predictor), True, gap, state, step, r, roots, pushed)
        corrector = cholesky.solve(factor, transposed.dot(pushed) - gradient)
        reach, gap, total = _advance(A.dot(corrector), False, gap, state, step, r, roots, pushed)
        if not reach:
            break
        y += reach * corrector

        if gap <= TOLERANCE * total * size:
            w = (start + system.unsheared(y))[: system.X.shape[1]]
            size = _resolution(form, r, total, w)
            if gap <= TOLERANCE * total * size:
                break
        if thinning:
            in_matrix = thinning.draw(factor, old_roots, roots)
    return y, _on_bounds(form.caps, state, step if reach > 0.5 else None, size)


def _first_state(form: Form, r: Array, size: float, guess: Array | None) -> Array:
    caps = form.caps
    filled = 0.5
    if form.fixes_mass:
        mass = float(form.needed.dot(np.sign(form.delta)))
        filled = min(max(mass / caps.sum(), LEAST_FILL), 1 - LEAST_FILL)
    gamma = caps * filled
    clearance = size
    if guess is not None:
        gamma = (1 - TRUST) * gamma + TRUST * guess
        clearance = NEAR_CLEARANCE * size
    slack = np.maximum(r, 0.0) + clearance
    return np.array([gamma, caps - gamma, slack - r, slack])


def _on_bounds(caps: Array, state: Array, long_step: Array | None, size: float) -> Array:
    """γ, with the multipliers that are heading for a bound put on it.

    Of each complementary couple, the one that is smaller on its own scale is heading for 0. After
    a long step that is the one which fell faster (Tapia's indicator).
    """
    multipliers = state[:SURPLUS]
    if long_step is not None:
        scaled = long_step / state
    else:
        partners = state[SURPLUS:] * np.minimum(caps, state[GAMMA].max()) / size
        scaled = np.concatenate([multipliers, partners])
    at_zero, at_cap = (scaled[:SURPLUS] < scaled[SURPLUS:]) & (multipliers < NEAR_BOUND * caps)
    return np.where(at_zero, 0.0, np.where(at_cap, caps, np.minimum(state[GAMMA], caps)))


def _resolution(form: Form, r: Array, total: float, w: Array) -> float:
    """The size of the differences among shortfalls that decide which rows are on the margin.

    With a tiny C it is far below 1, and the objective settles long before w does.
    """
    scores = form.q - r
    scores -= form.a * (form.a.dot(scores) / form.n)
    spread = min(length(scores) / form.n**0.5, float(np.abs(r).sum()) / form.n)
    mass = form.kappa * total
    least_score = min(form.unit or np.inf, mass * form.finest**2)
    size = max(spread, LEAST_RESOLUTION * least_score, LEAST_GAP**0.5)
    return min(size, max(MARGIN_MASS * length(w) ** 2 / mass, FINEST_TARGET * size))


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

    The corrector's step is taken, in place. Returns its length, which is 0 if the method is stuck,
    the gap and Σγ. The two steps share this function, as each one compiled delays a first solve.
    """
    n = len(r)
    steepest = TO_BOUNDARY
    for i in range(n):
        change = pushed[i] - state[GAMMA, i] - roots[i] * roots[i] * dr[i]
        for k in range(SURPLUS):
            # The predictor left in `step` what it asks of each product.
            aim = 0.0 if is_predictor else step[k + SURPLUS, i]
            own = state[k, i]
            partner = state[k + SURPLUS, i]
            partner_change = (aim - partner * change) / own - partner
            step[k, i] = change
            step[k + SURPLUS, i] = partner_change
            steepest = larger(steepest, larger(-change / own, -partner_change / partner))
            change = -change
    reach = TO_BOUNDARY / steepest

    next_gap = 0.0
    for i in range(n):
        for k in range(SURPLUS):
            own = state[k, i] + reach * step[k, i]
            next_gap += own * (state[k + SURPLUS, i] + reach * step[k + SURPLUS, i])
    if not is_predictor and not (next_gap > LEAST_GAP and reach > STUCK):
        return 0.0, gap, 0.0

    target = next_gap / (2 * n) * (next_gap / gap) * (next_gap / gap)  # Mehrotra's σμ
    total = 0.0
    for i in range(n):
        lift = 0.0
        if is_predictor:
            step[SURPLUS, i] = target - step[GAMMA, i] * step[SURPLUS, i]
            step[SLACK, i] = target - step[BETA, i] * step[SLACK, i]
            lift = step[SURPLUS, i] / state[GAMMA, i] - step[SLACK, i] / state[BETA, i]
        else:
            for k in range(4):
                state[k, i] += reach * step[k, i]
            inverse = state[SURPLUS, i] / state[GAMMA, i] + state[SLACK, i] / state[BETA, i]
            roots[i] = math.sqrt(1 / inverse)
            r[i] -= reach * dr[i]
        pushed[i] = state[GAMMA, i] + roots[i] * roots[i] * (r[i] + lift)
        total += state[GAMMA, i]
    return reach, next_gap, total
