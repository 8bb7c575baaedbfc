"""Exact proofs that a hard margin is infeasible: weights λ ≥ 0 with Σλ = 1, aᵀλ = 0 and Zᵀλ = 0.

No tolerance tells touching hulls from a thin gap, so floats only suggest where to look.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qpforms.data.kernels.features import FeatureRows
from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.data.repeats import first_copies
from qpforms.data.unrounded import UnroundedRows
from qpforms.form.form import Form
from qpforms.form.task import Task
from qpforms.numerics import nonnegative
from qpforms.numerics.arrays import Array, centre_of, where
from qpforms.numerics.clock import Clock

# The largest dense system in which an overlap is looked for.
MAX_ENTRIES = 50_000_000
# The first sample has about this many rows of each class for a column, and grows by this factor.
ROWS_PER_COLUMN, SAMPLE_GROWTH = 2, 8
# An exact solve of k equations takes as long as this many times k³ float operations for each bit.
OPERATIONS_PER_BIT, FLOAT_BITS = 14, 53


def contradiction(form: Form) -> Array | None:
    """Weights on one point with both labels: how wide data usually overlap, and RBF always."""
    rows = form.rows
    if isinstance(rows, KernelRows):
        point = rows.flip * (rows.index + 1)
    elif isinstance(rows, FeatureRows):  # distinct points may have features that round alike
        point = rows.flip * (first_copies(rows.sources) + 1)
    else:
        point = first_copies(rows.compact(np.arange(form.n))[0])
    plus, minus = where(form.a > 0), where(form.a < 0)
    shared, i, j = np.intersect1d(point[plus], point[minus], return_indices=True)
    if not len(shared):
        return None
    return np.isin(np.arange(form.n), [plus[i[0]], minus[j[0]]]) / 2


def find(form: Form, clock: Clock) -> Array | None:
    """The weights, or None if none were proven to exist.

    Classes that overlap much do so in a sample too, which is far quicker to search.
    """
    count = ROWS_PER_COLUMN * (form.d + 1)
    while form.rows.explicit and SAMPLE_GROWTH * count <= 2 * form.n and not clock.expired:
        classes = where(form.a > 0), where(form.a <= 0)
        sample = np.concatenate([rows[:: 1 + len(rows) // count] for rows in classes])
        if (weights := _find_in(form.take(sample), clock)) is not None:
            return np.bincount(sample, weights, form.n).astype(np.float64, copy=False)
        count *= SAMPLE_GROWTH
    return _find_in(form, clock)


def _find_in(form: Form, clock: Clock) -> Array | None:
    rows = form.rows
    if clock.expired:
        return None
    everything = np.arange(form.n)
    if isinstance(rows, KernelRows):
        gram = rows.matrix.given
        if gram is None or form.n * rows.d > MAX_ENTRIES:
            return None
        X = rows.factor(everything)
        exact = gram[rows.index] * rows.flip[:, None]  # Kv = 0 exactly when v is 0 in feature space
    elif rows.is_sparse and form.n * rows.compact(everything)[0].shape[1] > MAX_ENTRIES:
        return None
    else:
        X = exact = rows.block(everything)[0]

    if not clock.reserve(X.size * min(X.shape) if len(X) < X.shape[1] else X.size):
        return None
    if form.is_shift_invariant:
        X = X - centre_of(X)
    size = np.abs(X).max(axis=0)
    scaled = X[:, size > 0] / size[size > 0]
    guess = nonnegative.guess_solution(*_equations(scaled, form.sign, form.a), clock)
    if guess is None or not clock.reserve(_exact_cost(exact[guess > 0])):
        return None
    if isinstance(rows, FeatureRows):  # its floats are rounded, so go back to their sources
        exact = rows.phi.whole(rows.sources) * rows.flip.astype(int)[:, None]
    return nonnegative.exact_solution(*_equations(exact, form.sign, form.a), guess, clock)


def _exact_cost(X: Array) -> float:
    """Of solving for the weights of some rows in rationals, in float operations."""
    is_whole = bool((np.round(X) == X).all())
    bits = math.log2(2 + np.abs(X).max(initial=0.0)) if is_whole else FLOAT_BITS
    return OPERATIONS_PER_BIT * bits * len(X) ** 3


def survives_rounding(task: Task, weights: Array) -> bool:
    """Whether an overlap of the rows in float64 is one of the caller's own numbers too."""
    points = task.data.points
    form = task.form
    if not isinstance(points, UnroundedRows):
        return True
    support = where(weights > 0)
    callers = where(task.expand(weights) > 0)
    X = points.take(callers % points.n).fractions()
    if task.data.kernel is not None:  # only a point with both labels is sure to overlap
        return len(support) == 2 and callers.max() < points.n and bool((X[0] == X[1]).all())
    denominator = math.lcm(*(value.denominator for value in X.flat))
    whole = np.vectorize(int, otypes=[object])(X * denominator)
    equations = _equations(whole, form.sign[support], form.a[support])
    return nonnegative.exact_solution(*equations, weights[support], Clock()) is not None


def _equations(X: NDArray, sign: Array, a: Array) -> tuple[NDArray, NDArray]:
    """Both sides of Zᵀλ = 0, aᵀλ = 0 and Σλ = 1, in the arithmetic that X has."""
    whole_sign = sign.astype(int)
    left = np.vstack([(X * whole_sign[:, None]).T, a.astype(int), np.abs(whole_sign)])
    return left, np.append(np.zeros(len(left) - 1, dtype=int), 1)
