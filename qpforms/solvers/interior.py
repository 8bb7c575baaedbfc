"""Mehrotra's interior-point method on a form with finite caps.

Eliminating ξ and γ leaves one square system per iteration, of side min(n, d) + 1.
"""

from dataclasses import dataclass

import numpy as np

from qpforms.core import precise
from qpforms.core.arrays import Array, Matrix, length
from qpforms.core.form import Form
from qpforms.core.jit import jit_reordered
from qpforms.solvers.clock import Clock
from qpforms.solvers.coordinates import Coordinates, back_substitute, cholesky, gradient
from qpforms.solvers.copies import Merged

MAX_ITERATIONS = 150


@dataclass(frozen=True, eq=False)
class Estimate:
    """A rough solution. Multipliers that seem to belong on a bound are exactly on it."""

    x: Array
    gamma: Array


def solve(form: Form, start: Array, tol: float, clock: Clock) -> Estimate:
    """Solve for the step from `start`, so that shortfalls far below 1 keep their digits."""
    if (merged := Merged.of(form)) is None:
        return _solve(form, start, tol, clock)
    found = _solve(merged.form, start, tol, clock)
    return Estimate(found.x, merged.share(found.gamma))


def _solve(form: Form, start: Array, tol: float, clock: Clock) -> Estimate:
    everything = np.arange(form.n)
    if form.n >= form.rows.d or form.rows.extent.terms < form.rows.d <= 2 * form.n:
        space = Coordinates.of(form, everything)
        slope = gradient(form, start, form.fixed[0])
        r, _ = form.accurate_shortfalls(precise.as_pair(start))
        y, gamma = _iterate(form, space.A, space.H, space.gradient(slope), r, start, tol, clock)
        return Estimate(start + space.step(y, slope, form.kappa), gamma)

    # Few rows in many dimensions: w moves only within their span, so use a factor of ZZᵀ.
    x = np.append(form.kappa * form.fixed[0, :-1], start[-1])
    A = form.rows.factor(everything) * form.sign[:, None]
    curvature, slope = np.full(A.shape[1], 1 / form.kappa), np.zeros(A.shape[1])
    if form.has_offset:
        A = np.column_stack([A, form.a])
        curvature, slope = np.append(curvature, 0.0), np.append(slope, -form.fixed[0, -1])
    y, gamma = _iterate(form, A, np.diag(curvature), slope, form.shortfalls(x), x, tol, clock)
    offset = start[-1] + y[-1] if form.has_offset else 0.0
    return Estimate(np.append(form.kappa * form.moment(gamma)[:-1], offset), gamma)


def _iterate(
    form: Form, A: Matrix, H: Array, slope: Array, r: Array, start: Array, tol: float, clock: Clock
) -> tuple[Array, Array]:
    """Minimise ½yᵀHy + slope·y + Σ s_i (r_i − A_i y)⁺."""
    n, caps = form.n, form.caps
    y = np.zeros(A.shape[1])
    if not len(y):
        return y, caps * (r > 0)
    size = float(np.abs(r).mean()) or form.q or form.rows.extent.radius**2 or 1.0
    filled = min(max(-form.fixed[0, -1] / caps.sum(), 1e-3), 1 - 1e-3) if form.q == 0 else 0.5
    # The rows of `state`: γ, β = s − γ, and their partners, the surplus and the slack ξ.
    state = np.array(
        [caps * filled, caps * (1 - filled), size + np.maximum(-r, 0), size + np.maximum(r, 0)]
    )
    gamma, step, work = state[0], np.zeros((4, n)), np.empty((3, n))
    root_weight, pushed = work[0], work[2]
    gap = float(state[:2].ravel() @ state[2:].ravel())
    resolution = _Resolution(form, start, r)

    transposed = A.T
    for _ in range(MAX_ITERATIONS):
        if not clock.tick("interior point"):
            break
        pull = H @ y + slope
        step[:] = 0.0
        _linearise(state, step, r, 0.0, work)
        factor = cholesky(H, A, root_weight)
        dr = A @ back_substitute(factor, transposed @ pushed - pull)
        _, predicted_gap = _direction(state, step, dr, 0.0, work)

        target = gap / (2 * n) * (predicted_gap / gap) ** 3
        _linearise(state, step, r, target, work)
        dy = back_substitute(factor, transposed @ pushed - pull)
        dr = A @ dy
        reach, next_gap = _direction(state, step, dr, target, work)
        if not (next_gap > 1e-200 and reach > 1e-8):
            break
        state += reach * step
        y += reach * dy
        r = r - reach * dr
        gap = next_gap
        total = float(gamma.sum())
        if gap <= tol * total * size:
            size = resolution.at(r, total)
            if gap <= tol * total * size:
                break

    # Of each complementary couple, the one that is smaller on its own scale is heading for 0.
    unit = np.minimum(caps, gamma.max()) / size
    at_zero, at_cap = state[:2] < state[2:] * unit
    return y, np.where(at_zero, 0.0, np.where(at_cap, caps, np.minimum(gamma, caps)))


class _Resolution:
    """The size of the differences among shortfalls that decide which rows are on the margin.

    With a tiny C it is far below 1, and the objective settles long before w does.
    """

    def __init__(self, form: Form, start: Array, r: Array) -> None:
        self.form = form
        self.offset_part = form.a / form.n
        columns = form.spread[form.spread > 0]
        self.finest = float(columns.min()) ** 2 if len(columns) else 1.0

    def at(self, r: Array, total: float) -> float:
        form = self.form
        scores = form.q - r
        scores -= form.a * (self.offset_part @ scores)
        floor = 1e-6 * min(form.q or np.inf, form.kappa * total * self.finest)
        return max(min(length(scores) / form.n**0.5, float(np.abs(r).mean())), floor, 1e-100)


@jit_reordered
def _linearise(state: Array, step: Array, r: Array, target: float, work: Array) -> None:
    """Fill `work` with √D, h and γ + Dh, where Newton's equations give Δγ = D(h − AΔy)."""
    for i in range(len(r)):
        gamma, beta, mu = state[0, i], state[1, i], target
        weight = 1 / (state[2, i] / gamma + state[3, i] / beta)
        h = r[i] + (mu - step[0, i] * step[2, i]) / gamma - (mu - step[1, i] * step[3, i]) / beta
        work[0, i], work[1, i], work[2, i] = weight**0.5, h, gamma + weight * h


@jit_reordered
def _direction(
    state: Array, step: Array, dr: Array, target: float, work: Array
) -> tuple[float, float]:
    """Overwrite `step`; return how far along it the state stays positive, and the gap there."""
    steepest = 0.995
    for i in range(len(dr)):
        change = work[0, i] ** 2 * (work[1, i] - dr[i])
        for k in range(2):
            dual, primal = state[k, i], state[k + 2, i]
            aim = target - step[k, i] * step[k + 2, i]
            partner = (aim - primal * change) / dual - primal
            step[k, i], step[k + 2, i] = change, partner
            steepest = -change / dual if -change > steepest * dual else steepest
            steepest = -partner / primal if -partner > steepest * primal else steepest
            change = -change
    reach, gap = 0.995 / steepest, 0.0
    for k in range(2):
        for i in range(len(dr)):
            gap += (state[k, i] + reach * step[k, i]) * (state[k + 2, i] + reach * step[k + 2, i])
    return reach, gap
