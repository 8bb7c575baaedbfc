"""From an active set to a proven point: solve its piece's equations, and verify every row."""

import numpy as np
from scipy.linalg import lapack

from qpforms.certificate.multipliers import Dual, clip, free_rows, misplaced
from qpforms.certificate.proof import Proof, prove
from qpforms.certificate.restriction import Restriction
from qpforms.form import offsets
from qpforms.form.basis import Basis
from qpforms.form.form import Form, Point
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, Index, largest
from qpforms.numerics.clock import Clock
from qpforms.solvers import active_set, routes
from qpforms.solvers.routes import Request

# A gap, and a relative error of w, that need no second opinion from the solver.
CLOSE_GAP, SHARP_W = 1e-13, 5e-9
# In (1), a w below this share of the rows' length counts as that long.
LEAST_W = 1e-12
# Rows that join the free ones when a point is refined, in case it lies at a breakpoint.
NEIGHBOURS = 8
NOISE_FACTOR = 64  # times the rounding: what solving a piece's equations may leave
NEWTON_STEPS = 2  # on linear equations, the second only refines


def solve(form: Form, clock: Clock, warm: Point | None = None) -> Proof:
    proof = routes.solve(form, clock, Request(warm)).witness
    assert isinstance(proof, Proof)  # only a hard margin can be infeasible
    return proof


def on_elbow(form: Form, gamma: Array, elbow: Index) -> Point:
    """The point where independent rows `elbow` are on the margin and the others keep their γ."""
    if len(elbow):
        point = (_by_rows if form.rows.explicit else _by_gram)(form, gamma, elbow)
        return Point(point.x, clip(form, point.gamma))
    w = form.kappa * form.precise_moment(precise.widen(gamma))[0, : form.d]
    return Point.of(offsets.with_best_offsets(form, precise.widen(form.point(w)))[0], gamma)


def certified(form: Form, point: Point, clock: Clock) -> Proof:
    """The point, refined and proven. If its active set was wrong, a solver mends that."""
    if not (np.isfinite(point.x).all() and np.isfinite(point.gamma).all()):
        return solve(form, clock)
    if not point.x.any():  # every row is on the margin, so there is no active set to refine
        proof = prove(form, point.x, Dual.of(form, point.gamma))
        if proof.relative_gap() <= CLOSE_GAP:
            return proof
    free = free_rows(form, point.gamma[0])
    return (_refined if form.rows.explicit else _verified)(form, point, free, clock)


def _refined(form: Form, point: Point, free: Index, clock: Clock) -> Proof:
    count = min(len(free) + NEIGHBOURS, form.n)
    near = np.argpartition(np.abs(form.shortfalls(point.x[0])), count - 1)[:count]
    part = Restriction.of(form, np.union1d(free, near), point.gamma)
    proof = active_set.finish(part, point, clock)
    if not _is_sharp(proof):  # at a breakpoint, rounding that those rows cannot see
        proof = active_set.solve(form, proof.point, clock).proof
    if not _is_sharp(proof):
        proof = min(proof, solve(form, clock), key=lambda proof: proof.error)
    return proof


def _is_sharp(proof: Proof) -> bool:
    """Ties that hold only to rounding can leave a tiny gap and yet few digits of w."""
    form = proof.form
    size = form.rows.norm(proof.w) + LEAST_W * form.mass * form.rows.extent.radius
    return proof.relative_gap() <= CLOSE_GAP and not SHARP_W * size < proof.error < size


def _verified(form: Form, point: Point, free: Index, clock: Clock) -> Proof:
    gamma = point.gamma[0]
    t = point.x[0, -1]
    rows = form.rows
    w = rows.combine(form.sign * gamma * form.kappa)
    proof = prove(form, precise.widen(form.point(w, t)), Dual.of(form, point.gamma))
    rounding = EPS * (form.q_size + abs(t) + rows.extent.radius * rows.unsigned_norm(w))
    noise = NOISE_FACTOR * (largest(proof.shortfalls.error) + rounding)
    is_on_margin = (np.abs(proof.r[free]) <= noise).all()
    is_balanced = abs(proof.dual.moment[0, -1]) <= NOISE_FACTOR * EPS * gamma.sum()
    if is_on_margin and is_balanced and not len(misplaced(form, point.gamma, proof.r, noise)):
        return proof
    return solve(form, clock, point)


def _by_rows(form: Form, gamma: Array, elbow: Index) -> Point:
    all_gamma = precise.widen(gamma)
    part = Restriction.of(form, elbow, all_gamma).form
    basis = Basis(part, np.arange(part.n))
    x = np.zeros((2, form.d + 1))
    free = precise.widen(gamma[elbow])
    for _ in range(NEWTON_STEPS):
        residual = part.stationarity(x, part.precise_moment(free))
        dx, d_alpha = basis.newton(part.accurate_shortfalls(x)[0], residual)
        x = precise.add(x, dx)
        free = precise.add(free, d_alpha / form.kappa)
    all_gamma[:, elbow] = free
    return Point(x, all_gamma)


def _by_gram(form: Form, gamma: Array, elbow: Index) -> Point:
    m = len(elbow)
    system = np.zeros((m + 1, m + 1))
    form.rows.gram(elbow, form.sign[elbow], system)
    unit = float(system.diagonal().max()) or 1.0  # of the offset's row and column
    system[m, :m] = system[:m, m] = unit * form.a[elbow]
    system[m, m] = 0.0 if form.has_offset else unit
    factors, order, _ = lapack.dgetrf(system, overwrite_a=True)
    x = np.zeros(form.d + 1)
    gamma = gamma.copy()
    for _ in range(NEWTON_STEPS):
        moment = form.precise_moment(precise.widen(gamma))[0]
        x[:-1] = form.kappa * moment[:-1]
        right = np.append(form.shortfalls(x)[elbow], -unit * form.kappa * moment[-1])
        step = lapack.dgetrs(factors, order, right)[0]
        if not np.isfinite(step).all():
            break
        gamma[elbow] += step[:m] / form.kappa
        x[-1] += unit * step[m]
    return Point.of(x, gamma)
