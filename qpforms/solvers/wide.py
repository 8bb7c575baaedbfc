"""Data with too many columns for a d × d system, solved through the dual."""

from dataclasses import replace

import numpy as np

from qpforms.core import offsets, precise
from qpforms.core.arrays import EPS, Array, Matrix, dense, join
from qpforms.core.certificate import Dual, Overlap, Proof, prove, repair
from qpforms.core.form import Form, Point
from qpforms.core.kernels.space import KernelRows
from qpforms.core.rows import without_empty_columns
from qpforms.solvers import active_set, decomposition, farkas
from qpforms.solvers.clock import Clock
from qpforms.solvers.decomposition import DualState
from qpforms.solvers.descent import ROUND_COST, Descent

# Sparse data with more columns than this is wide, however many rows it has.
MANY_COLUMNS = 500
# The largest side of a dense system that is worth factorising when iteration falls short.
MAX_SIDE = 6000
MAX_PASSES = 100_000
# The Gram matrix of this many dense rows costs no more than coordinate descent on them.
FEW_ROWS = 400


def applies(form: Form) -> bool:
    d = form.rows.d
    return d > MANY_COLUMNS if form.rows.is_sparse else d > 100 and form.n < d * d / 4


def solve(form: Form, clock: Clock, warm: Point | None) -> Proof | Overlap | None:
    """The proof, or None if the data is ill-conditioned and small enough for Newton's method."""
    if form.q and not form.has_slack and (weights := farkas.contradiction(form)) is not None:
        return Overlap(weights)
    capped, side, is_dense = form.capped(), min(form.n, form.rows.d), not form.rows.is_sparse
    gamma = decomposition.start(capped) if warm is None else repair(capped, warm.gamma[0])
    X, converged = _conditioned(form), False
    if not is_dense or form.n > FEW_ROWS:
        descent, size = Descent(capped, X, gamma), X.size + ROUND_COST
        # Give up once Newton's method would have been as quick. A dense entry costs far less.
        newton = 5 * side**3 + 10 * size if is_dense else side**3 / 2 + 3e7
        effort = min(MAX_PASSES * size / 10, newton) if side <= MAX_SIDE else MAX_PASSES * size
        converged = descent.solve(effort, effort / 10 if side <= MAX_SIDE else np.inf, clock)
        gamma = descent.gamma
    if is_dense and not converged and not clock.expired and side <= MAX_SIDE:
        if form.n > max(form.rows.d, FEW_ROWS):
            return None
        gamma = _through_gram(capped, X, repair(capped, gamma), clock)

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


def _primal(form: Form, dual: Dual) -> Array:
    """w = Zᵀα with its best offset, nudged so that the margin rows need no slack."""
    x = join(form.kappa * dual.moment[0, :-1], 0.0)
    r = form.shortfalls(x)
    if form.has_offset:
        x[-1] = offsets.central(*offsets.best_shifts(form, r))
        r -= form.a * x[-1]
    short = r.max(where=dual.gamma[0] < form.caps, initial=0.0) + EPS * form.margin_size(x)
    return x * (1 + short) if form.q else join(x[:-1], x[-1] + short)


def _conditioned(form: Form) -> Matrix:
    """Rows with the same dual: centred if they are dense, and without too many empty columns."""
    X = form.rows.table
    if not isinstance(X, np.ndarray):
        return without_empty_columns(X)[0] if X.shape[1] > X.nnz / 4 else X
    return X - X[:: 1 + len(X) // 200].mean(axis=0) if form.q and form.offset_absorbs_shifts else X


def _through_gram(form: Form, X: Matrix, gamma: Array, clock: Clock) -> Array:
    rows = KernelRows.of_gram(dense(X @ X.T)).take(np.arange(form.n) % X.shape[0])
    state = DualState(replace(form, rows=rows), gamma)
    decomposition.solve(state, clock)
    return state.estimate().gamma
