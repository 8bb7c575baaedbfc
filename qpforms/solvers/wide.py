"""Data with too many columns for a d × d system, solved through the dual."""

from dataclasses import replace

import numpy as np

from qpforms.core import offsets, precise
from qpforms.core.arrays import EPS, Array, join, where
from qpforms.core.certificate import Dual, Overlap, Proof, prove, repair
from qpforms.core.form import Form, Point
from qpforms.core.kernels.space import KernelRows
from qpforms.solvers import active_set, decomposition
from qpforms.solvers.clock import Clock
from qpforms.solvers.decomposition import DualState
from qpforms.solvers.descent import ROUND_COST, Descent

# Sparse data with more columns than this is wide, however many rows it has.
MANY_COLUMNS = 500
# The largest side of a dense system that is worth factorising when iteration falls short.
MAX_SIDE = 6000
MAX_PASSES = 100_000  # over sparse data


def applies(form: Form) -> bool:
    return form.rows.d > MANY_COLUMNS if form.rows.is_sparse else form.rows.d > max(form.n, 100)


def solve(form: Form, clock: Clock, warm: Point | None) -> Proof | Overlap | None:
    """The proof, or None if the data is ill-conditioned and small enough for Newton's method."""
    if form.q and not form.has_slack and (overlap := _contradiction(form, clock)) is not None:
        return overlap
    capped, side = form.capped(), min(form.n, form.rows.d)
    gamma = decomposition.start(capped) if warm is None else repair(capped, warm.gamma[0])
    if form.rows.is_sparse:
        descent = Descent(capped, gamma)
        # Give up once Newton's method would have been as quick.
        effort = MAX_PASSES * (descent.matrix.nnz + ROUND_COST)
        descent.solve(min(effort / 10, side**3 / 2 + 3e7) if side <= MAX_SIDE else effort, clock)
        gamma = descent.gamma
    else:
        gamma = _through_gram(capped, gamma, clock)

    dual = Dual.of(form, precise.as_pair(gamma))
    proof = prove(form, precise.as_pair(_primal(form, dual)), dual)
    free = int(np.count_nonzero((gamma > 0) & (gamma < form.caps)))
    exact_cost = free**2 * min(form.rows.d, free * form.rows.extent.terms)
    sharp = active_set.is_sharp(proof, 2e-6, 1e-4 if exact_cost < 1e8 else np.inf)
    vanishes = form.q == 0 and form.rows.vanishes(proof.x[0, :-1])
    if clock.expired or vanishes or (sharp and exact_cost > 1e6):
        return proof
    if proof.relative_gap(1e-8) > 1e-6:
        return None if side <= MAX_SIDE else proof
    if exact_cost > 5e10:
        return proof
    return active_set.solve(form, proof.point, clock)[0]


def _contradiction(form: Form, clock: Clock) -> Overlap | None:
    """A row with both labels, which is how wide data usually fails to be separable."""
    keys = form.rows.scores(np.cos(np.arange(form.rows.d) ** 1.5 + 1))
    twins = where(np.isin(keys, np.intersect1d(keys[form.a > 0], keys[form.a < 0])[:1]))
    if not len(twins):
        return None
    from qpforms.solvers import farkas  # slow to import, and seldom needed

    weights = farkas.overlap(form.take(twins), clock)
    return None if weights is None else Overlap(precise.scatter(weights, twins, form.n)[0])


def _primal(form: Form, dual: Dual) -> Array:
    """w = Zᵀα with its best offset, nudged so that the margin rows need no slack."""
    x = join(form.kappa * dual.moment[0, :-1], 0.0)
    r = form.shortfalls(x)
    if form.has_offset:
        x[-1] = offsets.central(*offsets.best_shifts(form, r))
        r -= form.a * x[-1]
    short = r.max(where=dual.gamma[0] < form.caps, initial=0.0) + EPS * form.margin_size(x)
    return x * (1 + short) if form.q else join(x[:-1], x[-1] + short)


def _through_gram(form: Form, gamma: Array, clock: Clock) -> Array:
    X, _ = form.rows.block(np.arange(form.n))
    if form.q and form.offset_absorbs_shifts:
        X -= form.rows.extent.centre
    state = DualState(replace(form, rows=KernelRows.of_gram(X @ X.T)), gamma)
    decomposition.solve(state, clock)
    return state.estimate().gamma
