"""The route for data with too many columns for a d × d system: iterate on the dual."""

from dataclasses import replace

import numpy as np

from qpforms.certificate import rounding
from qpforms.certificate.multipliers import Dual, balanced, free_rows
from qpforms.certificate.proof import Overlap, Proof, prove
from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.form import offsets
from qpforms.form.form import Form, Point
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, Matrix, centre_of, dense
from qpforms.numerics.clock import Clock
from qpforms.solvers import active_set, overlap
from qpforms.solvers.dual import decomposition
from qpforms.solvers.dual.descent import ROUND_COST, Descent
from qpforms.solvers.dual.state import DualState

# Sparse data is wide from this many columns. Dense data is from fewer, if n < d²/4.
MANY_SPARSE_COLUMNS, MANY_DENSE_COLUMNS = 500, 100
# The largest side of a dense system that is worth factorising when iteration falls short.
MAX_SIDE = 6000
# The most passes over the data: with no other route to fall back on, and with one.
MAX_PASSES, MAX_TRIAL_PASSES = 100_000, 10_000
# Descent must look promising once it has spent this share of its budget.
TRIAL_SHARE = 0.1
# The Gram matrix of this many dense rows costs no more than coordinate descent on them.
FEW_ROWS = 400
# The accuracies of w and of the rows' sides that iteration must reach to go without the exact step,
# and the gap beyond which it has failed.
SHARP_W, SHARP_ROWS, FAILED_GAP = 2e-6, 1e-4, 1e-6
# In operations: an exact step that is always taken, one that is worth sharp rows, and the most.
CHEAP_EXACT_STEP, MODEST_EXACT_STEP, MAX_EXACT_STEP = 1e6, 1e8, 5e10
# The fixed cost of the primal routes on sparse data, in entries that descent could visit instead.
SPARSE_NEWTON_OVERHEAD = 3e7


def is_wide(form: Form) -> bool:
    if form.rows.is_sparse:
        return form.d > MANY_SPARSE_COLUMNS
    return form.d > MANY_DENSE_COLUMNS and form.n < form.d**2 / 4


def solve(form: Form, clock: Clock, warm: Point | None) -> Proof | Overlap | None:
    """The proof, or None if the data is ill-conditioned and small enough for Newton's method."""
    may_overlap = form.has_unit_margin and not form.has_slack
    if may_overlap and (weights := overlap.contradiction(form)) is not None:
        return Overlap(weights)
    if (gamma := _multipliers(form.capped(), clock, warm)) is None:
        return None
    dual = Dual.of(form, precise.widen(gamma))
    proof = prove(form, precise.widen(_primal(form, dual)), dual)

    free = len(free_rows(form, gamma))
    exact_cost = free**2 * min(form.d, free * form.rows.extent.terms)
    row_accuracy = SHARP_ROWS if exact_cost < MODEST_EXACT_STEP else np.inf
    is_enough = exact_cost > CHEAP_EXACT_STEP and active_set.is_sharp(proof, SHARP_W, row_accuracy)
    vanishes = form.is_homogeneous and form.vanishes(proof.w)
    if is_enough or vanishes or clock.expired:
        return proof
    if proof.relative_gap() > FAILED_GAP:
        return None if _newton_applies(form) else proof
    if exact_cost > MAX_EXACT_STEP:
        return proof
    return active_set.solve(form, proof.point, clock).proof


def _multipliers(form: Form, clock: Clock, warm: Point | None) -> Array | None:
    """γ, or None if descent failed on dense rows that are too many for their Gram matrix."""
    is_dense = not form.rows.is_sparse
    gamma = decomposition.start(form) if warm is None else balanced(form, warm.gamma[0])
    X = _conditioned(form)
    if not is_dense or form.n > FEW_ROWS:
        descent = Descent(form, X, gamma)
        budget = _budget(form, X)
        trial = TRIAL_SHARE * budget if _newton_applies(form) else np.inf
        has_converged = descent.solve(budget, trial, clock)
        gamma = descent.gamma
        if has_converged or not is_dense:
            return gamma
    if clock.expired or not _newton_applies(form):
        return gamma
    if form.n > max(form.d, FEW_ROWS):
        return None
    return _through_gram(form, X, balanced(form, gamma), clock)


def _newton_applies(form: Form) -> bool:
    return min(form.n, form.d) <= MAX_SIDE


def _budget(form: Form, X: Matrix) -> float:
    """In entries visited. Descent gives up once Newton's method would have been as quick."""
    one_pass = X.size + ROUND_COST
    if not _newton_applies(form):
        return MAX_PASSES * one_pass
    factorisation = min(form.n, form.d) ** 3
    if form.rows.is_sparse:
        newton = factorisation / 2 + SPARSE_NEWTON_OVERHEAD
    else:  # a dense entry costs about a tenth of a sparse one
        newton = 10 * (factorisation / 2 + one_pass)
    return min(MAX_TRIAL_PASSES * one_pass, newton)


def _primal(form: Form, dual: Dual) -> Array:
    """w = Zᵀα with its best offset, pushed so that the margin rows need no slack."""
    x = form.point(form.kappa * dual.moment[0, : form.d])
    r = form.shortfalls(x)
    x[form.d :] = offsets.best_shifts(form, r).central()
    r -= form.offset_terms(x[form.d :])
    short = r.max(where=dual.gamma[0] < form.caps, initial=0.0) + EPS * form.margin_size(x)
    return rounding.pushed(form, precise.widen(x), short)[0]


def _conditioned(form: Form) -> Matrix:
    """Rows with the same dual: centred if they are dense."""
    X = form.rows.table
    return X - centre_of(X) if isinstance(X, np.ndarray) and form.is_shift_invariant else X


def _through_gram(form: Form, X: Matrix, gamma: Array, clock: Clock) -> Array:
    rows = KernelRows.of_gram(dense(X @ X.T)).take(np.arange(form.n) % X.shape[0])
    state = DualState(replace(form, rows=rows), gamma)
    decomposition.solve(state, clock)
    return state.estimate().gamma
