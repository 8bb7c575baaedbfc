"""The route for data with too many columns for a d × d system: iterate on the dual."""

from dataclasses import replace

import numpy as np

from qpforms.certificate import rounding
from qpforms.certificate.multipliers import Dual, balanced
from qpforms.certificate.proof import Proof, prove
from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.form import offsets
from qpforms.form.form import Form, Point
from qpforms.numerics import precise
from qpforms.numerics.arrays import DENSE_PER_VISIT, EPS, Array, Matrix, centre_of, dense
from qpforms.numerics.clock import Clock
from qpforms.solvers import accuracy
from qpforms.solvers.dual import decomposition
from qpforms.solvers.dual.descent import ROUND_COST, Descent
from qpforms.solvers.dual.descent_loops import ROW_COST
from qpforms.solvers.dual.state import DualState

# Sparse data is wide from this many columns. Dense data is from fewer, if n < d²/4.
MANY_SPARSE_COLUMNS, MANY_DENSE_COLUMNS = 500, 100
# Descent takes this many passes over the data at most. The augmented Lagrangian needs a few times
# more in all, and hardly slows down where descent does.
MAX_PASSES = 500
# On dense rows, descent must look promising once it has spent this share of its budget.
TRIAL_SHARE = 0.1
# The Gram matrix of this many dense rows costs no more than coordinate descent on them.
FEW_ROWS = 400
MAX_GRAM_ROWS = 6000  # the most whose Gram matrix is tried, where descent fails
# Descent crawls if this few columns, in a raw unit, hold this share of the rows' squares. That is
# judged on so many entries.
RAW_COLUMNS, RAW_SHARE, SAMPLED_ENTRIES = 16, 0.9, 2000


def is_wide(form: Form) -> bool:
    if form.rows.is_sparse:
        return form.d > MANY_SPARSE_COLUMNS
    return form.d > MANY_DENSE_COLUMNS and form.n < form.d**2 / 4


def has_raw_columns(form: Form) -> bool:
    """Whether a few columns of sparse rows dwarf the others, as a price does beside text."""
    X = form.rows.table
    if isinstance(X, np.ndarray):
        return False
    squares = np.bincount(X.indices[:SAMPLED_ENTRIES], X.data[:SAMPLED_ENTRIES] ** 2)
    squares = np.sort(squares[squares > 0])
    return bool(squares[-RAW_COLUMNS:].sum() > RAW_SHARE * squares.sum())


def solve(form: Form, clock: Clock, warm: Point | None, budget: float) -> Proof:
    """The proof at the best point that a `budget` of visits to a sparse entry buys."""
    gamma = _multipliers(form.capped(), clock, warm, budget)
    dual = Dual.of(form, precise.widen(gamma))
    return accuracy.or_at_zero(prove(form, precise.widen(_primal(form, dual)), dual))


def _multipliers(form: Form, clock: Clock, warm: Point | None, budget: float) -> Array:
    is_dense = not form.rows.is_sparse
    gamma = decomposition.start(form) if warm is None else balanced(form, warm.gamma[0])
    X = _conditioned(form)
    if not is_dense or form.n > FEW_ROWS:
        descent = Descent(form, X, gamma)
        one_pass = X.size + ROW_COST * form.n + ROUND_COST
        budget = min(budget * (DENSE_PER_VISIT if is_dense else 1), MAX_PASSES * one_pass)
        trial = TRIAL_SHARE * budget if is_dense else np.inf
        has_converged = descent.solve(budget, trial, clock)
        gamma = descent.gamma
        if has_converged or not is_dense:
            return gamma
    is_short = form.n <= max(min(form.d, MAX_GRAM_ROWS), FEW_ROWS)
    if is_short and not clock.expired and clock.allows(form.n**2 * form.d):
        return _through_gram(form, X, balanced(form, gamma), clock)
    return gamma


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
