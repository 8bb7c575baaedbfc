"""From an active set to a proven point: solve its equations, and verify them on every row."""

import numpy as np
from scipy.linalg import lapack

from qpforms.core import offsets, precise
from qpforms.core.arrays import EPS, Array, Index
from qpforms.core.certificate import Dual, Proof, Restriction, clip, misplaced, prove
from qpforms.core.form import Form, Point
from qpforms.engine import Settings
from qpforms.solvers import active_set, dual, native
from qpforms.solvers.basis import Basis
from qpforms.solvers.clock import Clock

TOL = Settings.tol
# A gap, and a relative error of w, that need no second opinion from the solver.
CLOSE, SHARP = 1e-13, 5e-9
# Rows that join the free ones when a point is refined, in case it lies at a breakpoint.
NEIGHBOURS = 8


def solve(form: Form, clock: Clock, warm: Point | None = None) -> Proof:
    if form.rows.explicit:
        proof = native.solve(form, clock)
    else:
        proof, _ = dual.solve(form, clock, 0.0, warm, False)
    assert isinstance(proof, Proof)  # only a hard margin can be infeasible
    return proof


def on_elbow(form: Form, gamma: Array, elbow: Index) -> Point:
    """The point where independent rows `elbow` are on the margin and the others keep their γ."""
    if len(elbow):
        point = (_by_rows if form.rows.explicit else _by_gram)(form, gamma, elbow)
        return Point(point.x, clip(form, point.gamma))
    x = np.append(form.kappa * form.precise_moment(precise.as_pair(gamma))[0, :-1], 0.0)
    if form.has_offset:
        x[-1] = offsets.central(*offsets.best_shifts(form, form.shortfalls(x)))
    return Point.of(x, gamma)


def certified(form: Form, point: Point, clock: Clock) -> Proof:
    """The point, refined and proven. If its active set was wrong, a solver mends that."""
    if not (np.isfinite(point.x).all() and np.isfinite(point.gamma).all()):
        return solve(form, clock)
    if not point.x.any():  # every row is on the margin, so there is no active set to refine
        proof = prove(form, point.x, Dual.of(form, point.gamma))
        if proof.relative_gap(TOL) <= CLOSE:
            return proof
    free = np.flatnonzero((point.gamma[0] > 0) & (point.gamma[0] < form.caps))
    return (_refined if form.rows.explicit else _verified)(form, point, free, clock)


def _refined(form: Form, point: Point, free: Index, clock: Clock) -> Proof:
    count = min(len(free) + NEIGHBOURS, form.n)
    near = np.argpartition(np.abs(form.shortfalls(point.x[0])), count - 1)[:count]
    proof = active_set.finish(Restriction(form, np.union1d(free, near), point.gamma), point, clock)
    if not _is_sharp(proof):  # at a breakpoint, rounding that those rows cannot see
        proof = active_set.solve(form, proof.point, clock)[0]
    if not _is_sharp(proof):
        proof = min(proof, solve(form, clock), key=lambda proof: proof.error)
    return proof


def _is_sharp(proof: Proof) -> bool:
    """Ties that hold only to rounding can leave a tiny gap and yet few digits of w."""
    form = proof.form
    size = form.rows.norm(proof.x[0, :-1]) + form.delta * 1e-12 * form.rows.extent.radius
    return proof.relative_gap(TOL) <= CLOSE and not SHARP * size < proof.error < size


def _verified(form: Form, point: Point, free: Index, clock: Clock) -> Proof:
    gamma, t, rows = point.gamma[0], point.x[0, -1], form.rows
    w = rows.combine(form.sign * gamma * form.kappa)
    proof = prove(form, precise.as_pair(np.append(w, t)), Dual.of(form, point.gamma))
    rounding = EPS * (form.q + abs(t) + rows.extent.radius * rows.unsigned_norm(w))
    noise = 64 * (float(np.max(proof.r_error)) + rounding)
    settled = (np.abs(proof.r[free]) <= noise).all()
    settled &= abs(proof.dual.moment[0, -1]) <= 64 * EPS * gamma.sum()
    if settled and not len(misplaced(form, point.gamma, proof.r, noise)):
        return proof
    return solve(form, clock, point)


def _by_rows(form: Form, gamma: Array, elbow: Index) -> Point:
    pair = precise.as_pair(gamma)
    part, free = Restriction(form, elbow, pair).form, precise.as_pair(gamma[elbow])
    basis, x = Basis(part, np.arange(part.n)), np.zeros((2, form.rows.d + 1))
    for _ in range(2):
        residual = part.stationarity(x, part.precise_moment(free))
        dx, d_alpha = basis.newton(part.accurate_shortfalls(x)[0], residual)
        x, free = precise.add(x, dx), precise.add(free, d_alpha / form.kappa)
    pair[:, elbow] = free
    return Point(x, pair)


def _by_gram(form: Form, gamma: Array, elbow: Index) -> Point:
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
    return Point.of(x, gamma)
