"""From an active set to a proven point: solve its equations, and verify them on every row."""

import numpy as np
from scipy.linalg import lapack

from qpforms.core import offsets, precise
from qpforms.core.arrays import EPS, Array, Index
from qpforms.core.certificate import Dual, Proof, misplaced, prove
from qpforms.core.form import Form, Point
from qpforms.solvers import dual, native
from qpforms.solvers.basis import Basis
from qpforms.solvers.clock import Clock
from qpforms.solvers.interior import Estimate

TOL = 1e-8
CLOSE = 1e-13  # a gap that a solve from scratch would not better
# Rows that join the free ones when a point is refined, in case it lies at a breakpoint.
NEIGHBOURS = 8


def solve(form: Form, clock: Clock, warm: Point | None = None) -> Proof:
    if form.rows.explicit:
        proof = native.solve(form, clock)
    else:
        proof, _ = dual.solve(form, clock, 0.0, warm, False)
    assert isinstance(proof, Proof)  # only a hard margin can be infeasible
    return proof


def on_elbow(form: Form, gamma: Array, elbow: Index) -> Estimate:
    """The point where independent rows `elbow` are on the margin and the others keep their γ."""
    if not len(elbow):
        x = np.append(form.kappa * form.precise_moment(precise.as_pair(gamma))[0, :-1], 0.0)
        if form.has_offset:
            x[-1] = offsets.central(*offsets.best_shifts(form, form.shortfalls(x)))
        return Estimate(x, gamma)
    x, gamma = (_by_rows if form.rows.explicit else _by_gram)(form, gamma, elbow)
    return Estimate(x, np.clip(gamma, 0.0, form.caps))


def certified(form: Form, estimate: Estimate, clock: Clock) -> Proof:
    """The estimate, refined and proven. If its active set was wrong, a solver mends that."""
    x, gamma = estimate.x, estimate.gamma
    if not (np.isfinite(x).all() and np.isfinite(gamma).all()):
        return solve(form, clock)
    if not x.any():  # every row is on the margin, so there is no active set to refine
        proof = prove(form, precise.as_pair(x), Dual.of(form, precise.as_pair(gamma)))
        if proof.relative_gap(TOL) <= CLOSE:
            return proof
    free = np.flatnonzero((gamma > 0) & (gamma < form.caps))
    if form.rows.explicit:
        count = min(len(free) + NEIGHBOURS, form.n)
        near = np.argpartition(np.abs(form.shortfalls(x)), count - 1)[:count]
        proof = native.finish(form, estimate, np.union1d(free, near), clock)
        if proof.relative_gap(TOL) <= CLOSE:
            return proof
        return min(proof, solve(form, clock), key=lambda proof: proof.error)

    w = form.rows.combine(form.sign * gamma * form.kappa)
    point = Point.of(np.append(w, x[-1]), gamma)
    proof = prove(form, point.x, Dual.of(form, point.gamma))
    scale = form.q or abs(x[-1])
    noise = 64 * (
        proof.r_error + EPS * (scale + form.rows.extent.radius * form.rows.unsigned_norm(w))
    )
    settled = (np.abs(proof.r[free]) <= noise).all()
    settled &= abs(proof.dual.moment[0, -1]) <= 64 * EPS * gamma.sum()
    if settled and not len(misplaced(form, point.gamma, proof.r, noise)):
        return proof
    return solve(form, clock, point)


def _by_rows(form: Form, gamma: Array, elbow: Index) -> tuple[Array, Array]:
    part = form.restrict(elbow, precise.as_pair(gamma))
    basis, gamma = Basis(part, np.arange(part.n)), gamma.copy()
    x, free = np.zeros((2, form.rows.d + 1)), precise.as_pair(gamma[elbow])
    for _ in range(2):
        residual = part.stationarity(x, part.precise_moment(free))
        dx, d_alpha = basis.newton(part.accurate_shortfalls(x)[0], residual)
        x, free = precise.add(x, dx), precise.add(free, d_alpha / form.kappa)
    gamma[elbow] = free[0]
    return x[0], gamma


def _by_gram(form: Form, gamma: Array, elbow: Index) -> tuple[Array, Array]:
    m, gamma = len(elbow), gamma.copy()
    system = np.zeros((m + 1, m + 1))
    form.rows.gram(elbow, form.sign[elbow], system)
    unit = float(system.diagonal().max()) or 1.0
    system[m, :m] = system[:m, m] = unit * form.a[elbow]
    system[m, m] = unit * (not form.has_offset)
    factors, order, _ = lapack.dgetrf(system, overwrite_a=True)
    x = np.zeros(form.rows.d + 1)
    for _ in range(2):
        moment = form.precise_moment(precise.as_pair(gamma))[0]
        x[:-1] = form.kappa * moment[:-1]
        right = np.append(form.shortfalls(x)[elbow], -unit * form.kappa * moment[-1])
        step = lapack.dgetrs(factors, order, right)[0]
        if not np.isfinite(step).all():
            break
        gamma[elbow] += step[:m] / form.kappa
        x[-1] += unit * step[m]
    return x, gamma
