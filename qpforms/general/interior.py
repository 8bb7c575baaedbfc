"""The interior-point method on a few rows of a general form: its coordinates, start and end."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from qpforms.general.form import CHUNK, GeneralForm, Losses
from qpforms.numerics import cholesky, definite
from qpforms.numerics.arrays import TINY, Array, Index, Mask, length, squared_lengths, where
from qpforms.numerics.clock import Clock
from qpforms.solvers.primal.mehrotra import GAMMA, MAX_ITERATIONS, SLACK, SURPLUS, Mehrotra

# A method that is stuck this near has found enough for refining.
STUCK_NEAR = 1e-5
# With columns of unit length, a singular value below this is that of a dependence.
DEPENDENT = 1e-13
# This share of the usual curvature keeps steps out of directions that nothing resists.
RIDGE = 1e-14
PROBES = 16  # random steps, which give a row's length to within a fifth
# A coarse solve's equations need no more than float32.
FLOAT32_TOLERANCE = 1e-5
# A box with no upper end gets one this many times its first multiplier.
ENDLESS = 1e30
FAR = 10.0  # times the usual r
# A multiplier is put on a bound only from within this share of its box.
NEAR_BOUND = 0.01
# Refining also takes this many of the nearest rows on a bound, for each variable.
NEAR_ROWS = 2


class RoughOptimum(NamedTuple):
    x: Array
    alpha: Array
    is_near: Mask  # the other rows' α are on a bound, and likely to stay


class Limits(NamedTuple):
    least_size: float  # of r, which ties could otherwise make seem 0
    longest: float  # step
    tolerance: float  # of the gap and of the equations' residuals


class Part(NamedTuple):
    """Minimise ½yᵀ·curvature·y + slope·dx + Σ ψ_i(r_i + A_i dx), where dx has coordinates y."""

    curvature: Array
    slope: Array
    A: Array
    r: Array
    losses: Losses


@dataclass(frozen=True, eq=False)
class Coordinates:
    """x = origin + basis·y meets the equalities, and makes A's columns orthonormal."""

    origin: Array
    basis: Array

    @classmethod
    def of(cls, form: GeneralForm) -> "Coordinates":
        losses = form.losses
        is_equality = losses.is_hard & losses.is_two_sided
        used = where(form.magnitudes > 0)
        R = cholesky.triangular(form.A if len(used) == form.n else form.A[:, used])
        R, units = definite.with_unit_columns(R)
        _, spreads, directions = np.linalg.svd(np.asarray(R))
        spreads[spreads < DEPENDENT] = 1.0
        basis = np.eye(form.n)
        basis[np.ix_(used, used)] = units[:, None] * ((directions.T / spreads) @ directions)
        if not is_equality.any():
            return cls(np.zeros(form.n), basis)
        E = form.A[is_equality] @ basis
        factors = definite.unit_factors(squared_lengths(E))
        E *= factors[:, None]
        y = np.linalg.lstsq(E, losses.b[is_equality] * factors, DEPENDENT)[0]
        return cls(basis @ y, basis @ scipy.linalg.null_space(E, DEPENDENT))

    def lengths(self, A: Array) -> Array:
        """About how far each row's r moves in a unit step."""
        steps = self.basis
        if steps.shape[1] > PROBES:
            steps = steps @ np.random.default_rng(0).normal(
                0, PROBES**-0.5, (steps.shape[1], PROBES)
            )
        return np.sqrt(squared_lengths(A @ steps))

    def curvature(self, P: Array, A: Array, rows: Index, stiffness: Array) -> Array:
        """That of P and of some rows' squares."""
        curvature = self.basis.T @ P @ self.basis
        for at in range(0, len(rows), CHUNK):
            springs = A[rows[at : at + CHUNK]] @ self.basis
            springs *= np.sqrt(stiffness[at : at + CHUNK, None])
            curvature += springs.T @ springs
        return curvature


def solve(
    part: Part, coordinates: Coordinates, limits: Limits, clock: Clock
) -> RoughOptimum | None:
    """The step to the optimum."""
    H, losses, basis = part.curvature, part.losses, coordinates.basis
    slope = part.slope @ basis
    if not len(part.r) or not len(slope):
        y = np.linalg.lstsq(H, -slope)[0]
        alpha = np.clip(0.0, losses.lower, losses.upper)
        return RoughOptimum(basis @ y, alpha, np.ones(len(part.r), dtype=np.bool_))

    # Mehrotra's rows have α = start + turn·γ, with γ from 0 to a cap.
    A = part.A @ basis
    turn = np.where(np.isinf(losses.lower), -1.0, 1.0)
    start = np.where(turn < 0, losses.upper, losses.lower)
    slope += start @ A
    is_hard = losses.is_hard
    if is_hard.any():  # a constraint's scale is arbitrary, so give it that of the others
        lengths = np.sqrt(squared_lengths(A))
        usual = float(np.median(lengths[~is_hard] if not is_hard.all() else lengths)) or 1.0
        turn[is_hard & (lengths > 0)] *= usual / lengths[is_hard & (lengths > 0)]
    A *= -turn[:, None]
    r = turn * (part.r - start / losses.stiffness)
    compliance = 1 / losses.stiffness
    caps = losses.upper - losses.lower
    state, size = _first_state(Part(H, slope, A, r, losses), limits.least_size)

    rough = A.astype(np.float32) if limits.tolerance >= FLOAT32_TOLERANCE else A

    def matrix(rows: Index, roots: Array) -> Array:
        largest = roots.max()
        factors = (roots / largest).astype(rough.dtype)
        scaled = (rough if len(rows) == len(A) else rough[rows]) * factors[:, None]
        matrix = (scaled.T @ scaled) * largest**2
        matrix.ravel()[:: len(H) + 1] += RIDGE * matrix.trace() / len(H)
        return matrix + H

    method = Mehrotra(A, H, matrix, slope, r, state, compliance)
    if not _converges(method, size, limits, clock):
        return None
    at_zero, at_cap = method.heading_for_zero(caps, size) & (state[:SURPLUS] < NEAR_BOUND * caps)
    at_zero &= state[GAMMA] < NEAR_BOUND * state[GAMMA].max()
    alpha = np.where(at_zero, start, start + turn * state[GAMMA])
    alpha[at_cap & (caps < np.inf)] = losses.upper[at_cap & (caps < np.inf)]

    distance = np.where(at_zero | at_cap, np.abs(r), 0.0)
    nearest = min(np.count_nonzero(distance == 0) + NEAR_ROWS * len(slope), len(r) - 1)
    is_near = (distance <= np.partition(distance, nearest)[nearest]) | is_hard
    return RoughOptimum(basis @ method.y, alpha, is_near)


def _first_state(part: Part, least_size: float) -> tuple[Array, float]:
    """And the usual size of r."""
    H, slope, A, r, losses = part
    caps = losses.upper - losses.lower
    is_endless = caps == np.inf
    size = float(np.abs(r if losses.is_hard.all() else r[~losses.is_hard]).mean())
    size = max(size, least_size) or 1.0
    gamma = caps / 2
    if is_endless.any():
        reach = length(A.ravel()) / len(A) ** 0.5 + TINY
        force = length(slope) + length(H.diagonal()) * size / reach
        usual = max(force / reach / len(A) ** 0.5, float(gamma[~is_endless].max(initial=0.0)))
        gamma[is_endless] = losses.stiffness[is_endless] * size
        gamma[losses.is_hard] = usual or 1.0
    caps = np.where(is_endless, ENDLESS * gamma, 2 * gamma)
    excess = r - gamma / losses.stiffness
    state = np.array([gamma, caps - gamma, np.maximum(-excess, 0), np.maximum(excess, 0)])
    state[SURPLUS:] += size
    # A far bound must not swamp the gap, and an endless box has no second side.
    state[GAMMA, is_endless] *= np.minimum(FAR * size / state[SURPLUS, is_endless], 1.0)
    state[SLACK, is_endless] = (state[GAMMA] * state[SURPLUS] / caps)[is_endless]
    return state, size


def _converges(method: Mehrotra, size: float, limits: Limits, clock: Clock) -> bool:
    """Whether the gap falls far below the multipliers times the usual size of r."""
    residual = 1.0
    first_gap = method.gap
    for _ in range(MAX_ITERATIONS):
        if not (clock.tick("interior point") and method.advance()):
            break
        residual *= 1 - method.reach
        if not method.gap < ENDLESS**0.5 * first_gap or length(method.y) > limits.longest:
            return False
        scale = max(min(first_gap, method.total * size), STUCK_NEAR * first_gap)
        if residual <= limits.tolerance and method.gap <= limits.tolerance * scale:
            return True
    return residual <= STUCK_NEAR and method.gap <= STUCK_NEAR * first_gap and not clock.expired
