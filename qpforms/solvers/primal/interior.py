"""The interior-point method on a form with finite caps: where it starts and when it stops.

Eliminating ξ and γ leaves one square system per iteration, of side min(n, d) and the offsets.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from qpforms.form.form import Form
from qpforms.form.merging import Copies
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array, Index, length
from qpforms.numerics.clock import Clock
from qpforms.solvers.primal.mehrotra import GAMMA, LEAST_GAP, MAX_ITERATIONS, SURPLUS, Mehrotra
from qpforms.solvers.primal.newton_system import NewtonSystem, lagrangian_gradient

TOLERANCE = 1e-8  # of the gap, which is enough to tell most rows' sides
PATIENCE = 6  # steps that may fail to halve a gap which is already below that
SMALL_ENTRIES = 20_000  # of A, up to which a step's time goes into calls
# Looking for repeated rows pays from this many entries.
MERGED_ENTRIES = 4000
# Shifted rows lose digits in inner products, so up to this many columns they are not used.
MAX_SHIFTED = 2000
# The start keeps this share of each box clear; a guess is trusted this much, and starts this much
# nearer to its margins.
LEAST_FILL, TRUST, NEAR_CLEARANCE = 1e-3, 0.95, 0.3
# A multiplier is put on a bound only from within this share of its box.
NEAR_BOUND = 0.01
# With a large C, the margin rows' multipliers are about |w|² in all. The gap must resolve this
# multiple of that, but need not shrink by more than FINEST_TARGET.
MARGIN_MASS, FINEST_TARGET = 1e3, 1e-5
# Differences among the shortfalls need not be resolved below this share of the least score.
LEAST_RESOLUTION = 1e-6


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
    system = NewtonSystem(F, form.halfspaces, curvature, np.arange(size), np.zeros(size))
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
    if not len(slope):
        return np.zeros(0), form.caps * (r > 0)
    size = float(np.abs(r).sum()) / form.n or form.unit or form.radius**2 or 1.0
    state = _first_state(form, r, size, guess)
    A = system.whole()
    matrix = system.matrix
    if isinstance(A, np.ndarray) and A.size <= SMALL_ENTRIES:
        matrix = partial(_small_matrix, A.T.copy(), system.H)
    method = Mehrotra(A, system.H, matrix, slope, r, state, np.zeros(form.n))
    rough_size = size
    gaps = []
    for _ in range(MAX_ITERATIONS):
        if not (clock.tick("interior point") and method.advance()):
            break
        if method.gap <= TOLERANCE * method.total * rough_size:
            gaps.append(method.gap)
            if len(gaps) > PATIENCE and method.gap > gaps[-PATIENCE] / 2:
                break
        if method.gap <= TOLERANCE * method.total * size:
            w = (start + system.unsheared(method.y))[: system.X.shape[1]]
            size = _resolution(form, r, method.total, w)
            if method.gap <= TOLERANCE * method.total * size:
                break
    return method.y, _on_bounds(form.caps, method, size)


def _small_matrix(transposed: Array, H: Array, _: Index, roots: Array) -> Array:
    """H + AᵀDA on all rows, in the fewest calls."""
    scaled = transposed * roots
    return H + scaled.dot(scaled.T)


def _first_state(form: Form, r: Array, size: float, guess: Array | None) -> Array:
    caps = form.caps
    total = caps.sum()
    filled = 0.5
    if form.fixes_mass:
        mass = float(form.needed.dot(np.sign(form.delta)))
        filled = min(max(mass / total, LEAST_FILL), 1 - LEAST_FILL)
    gamma = caps * filled
    clearance = size
    if guess is not None:
        gamma = (1 - TRUST) * gamma + TRUST * guess
        clearance = NEAR_CLEARANCE * size
    # A light row starts further off, or the method could not raise its products to the others'.
    slack = np.maximum(clearance * total / form.n / caps, clearance)
    slack += np.maximum(r, 0.0)
    return np.array([gamma, caps - gamma, slack - r, slack])


def _on_bounds(caps: Array, method: Mehrotra, size: float) -> Array:
    """γ, with the multipliers that are heading for a bound put on it."""
    is_near = method.state[:SURPLUS] < NEAR_BOUND * caps
    at_zero, at_cap = method.heading_for_zero(caps, size) & is_near
    return np.where(at_zero, 0.0, np.where(at_cap, caps, np.minimum(method.state[GAMMA], caps)))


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
