"""From a solver's estimate to all that can be shown about a QP: an optimum, or that it has none."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from qpforms.certificate.proof import DEFAULT_TOL
from qpforms.errors import InputError
from qpforms.general import locating, measures
from qpforms.general.form import PRECISE, GeneralForm, Pair
from qpforms.general.proof import Bracket, curvature_of, prove
from qpforms.general.reduction import SMALL, Reduction
from qpforms.general.refinement import refine
from qpforms.numerics import precise, threads
from qpforms.numerics.arrays import EPS, Array, Mask
from qpforms.numerics.clock import Clock

if TYPE_CHECKING:
    from qpforms.general.criss_cross import Answer

# The native solver takes this many variables at most. By default it gets a dense form with this
# many rows for each variable, and this many at least.
MAX_NATIVE_COLUMNS, ROWS_PER_COLUMN, LEAST_ROWS = 3000, 1, 100
MAX_NATIVE_ENTRIES = 10**9  # of a dense A
# Canonical variables and constraints together: for exact=True, and where floats prove nothing.
MAX_EXACT_SIZE, SMALL_SIZE = 2000, 130
SMALL_WORK = 4e5  # pivots, times the square of that size: a few tenths of a second
# BLAS gains by a second thread from this many columns.
SHARED_SIDE = 200
MAX_WIDENINGS = 5
ENOUGH = DEFAULT_TOL / 2  # a relative error that needs no second opinion


@dataclass(frozen=True, eq=False)
class Finding:
    pair: Pair | None = None  # in the general form
    doubt: float = np.inf  # as in `Refined`; infinite if it was not refined
    value: float = np.nan  # its objective
    size: float = 0.0  # what the objective's errors are relative to
    proof: Bracket | None = None
    conflict: Array | None = None  # canonical multipliers that prove the QP infeasible
    is_unbounded: bool = False
    exact: "Answer | None" = None

    @property
    def has_no_optimum(self) -> bool:
        return self.conflict is not None or self.is_unbounded

    @property
    def is_settled(self) -> bool:
        """Whether no other method is likely to show more."""
        is_stationary = self.doubt <= ENOUGH * self.size
        return is_stationary or self.proof is not None or self.has_no_optimum


def quietly() -> np.errstate:
    """A search that has no optimum to find may overflow. No NaN passes a test of the proof."""
    return np.errstate(all="ignore")


def is_tall(reduction: Reduction) -> bool:
    m, n = int(np.count_nonzero(~reduction.is_far)), len(reduction.columns)
    return (
        reduction.is_dense and n <= MAX_NATIVE_COLUMNS and m >= max(ROWS_PER_COLUMN * n, LEAST_ROWS)
    )


def by_native(reduction: Reduction, clock: Clock) -> Finding:
    form, is_far = reduction.form, reduction.is_far
    if not form.is_dense:
        form = replace(form, P=form.P.toarray(), A=form.A.toarray())
    with threads.alone(form.n < SHARED_SIDE):
        alpha, is_near = np.zeros(form.m), np.zeros(form.m, dtype=np.bool_)
        if (estimate := locating.locate(form.holding(is_far, alpha), clock)) is None:
            return Finding()
        x, alpha[~is_far], is_near[~is_far] = estimate
        return _finished(form, Pair.of(x, alpha), is_near, clock)


def from_estimate(reduction: Reduction, x: Array, z: Array, clock: Clock) -> Finding:
    """From another solver's canonical values."""
    form = reduction.form
    pair = reduction.reduced(precise.widen(x), precise.widen(z))
    with threads.alone(form.is_dense and form.m + form.n > SMALL and form.n < SHARED_SIDE):
        return _finished(form, pair, np.ones(form.m, dtype=np.bool_), clock)


def _finished(form: GeneralForm, pair: Pair, is_near: Mask, clock: Clock) -> Finding:
    """Refine on the near rows, and take in any other that turns out to be on the wrong side."""
    lower, upper = form.losses.lower, form.losses.upper
    for _ in range(MAX_WIDENINGS):
        alpha = pair.alpha[0]
        refined = refine(form.holding(~is_near, alpha), pair.x[0], alpha[is_near], clock)
        if refined is None:
            break
        pair = Pair(refined.pair.x, pair.alpha.copy())
        pair.alpha[:, is_near] = refined.pair.alpha
        is_doubtful = ~is_near & (lower < upper)
        if is_doubtful.any():
            is_doubtful &= ~form.settled(pair.x[0], pair.alpha[0])[0]
        if not is_doubtful.any():
            return _found(form, pair, refined.doubt, prove(form, pair, clock))
        is_near = is_near | is_doubtful
    return _found(form, pair, np.inf, None)


def _found(form: GeneralForm, pair: Pair, doubt: float, proof: Bracket | None) -> Finding:
    value = proof.value if proof else measures.objective(form, pair.x, form.residuals(pair.x)[0])[0]
    size = measures.objective_size(form, pair, value)
    # A proof that is too weak to show the optimum says no more than the KKT conditions do.
    is_sharp = proof is not None and proof.error <= ENOUGH * size
    return Finding(pair, doubt, value, size, proof if is_sharp else None)


def is_small(reduction: Reduction) -> bool:
    return sum(reduction.qp.A.shape) <= SMALL_SIZE


def by_pivoting(reduction: Reduction, found: Finding, clock: Clock, *, is_asked: bool) -> Finding:
    """In rationals. Unless the caller asked for that, a ray that is only rounding is let pass."""
    from qpforms.general import criss_cross  # only these solves pay for loading FLINT
    from qpforms.numerics import rationals

    qp = reduction.qp.written_out()
    if curvature_of(qp.P) is None and not criss_cross.is_semidefinite(qp.P):
        if is_asked:
            raise InputError(
                "exact=True needs a quadratic form that is exactly semidefinite, but rounding has "
                "left this one indefinite. Write it as sum_squares(F @ x), or add a small ridge."
            )
        return found
    x, z = np.zeros(len(qp.c)), np.zeros(len(qp.b))
    if found.pair is not None:
        x, z, _ = reduction.restored(found.pair.x, found.pair.alpha[0])
    answer = criss_cross.solve(
        qp, x, z, clock, np.inf if is_asked else SMALL_WORK / sum(qp.A.shape) ** 2
    )
    if answer is None or (answer.is_by_rounding and not is_asked):
        return found
    if answer.x is None:
        assert answer.z is not None
        return Finding(
            conflict=rationals.double_double(answer.z / abs(answer.z).max())[0], exact=answer
        )
    if answer.z is None:
        return Finding(is_unbounded=True, exact=answer)

    pair = reduction.reduced(rationals.double_double(answer.x), rationals.double_double(answer.z))
    value = rationals.rounded(answer.objective)
    error = 0.0 if rationals.of_number(value) == answer.objective else EPS * abs(value)
    proof = Bracket(pair, value, error, 0.0, PRECISE * np.abs(pair.x[0]))
    return replace(_found(reduction.form, pair, 0.0, proof), exact=answer)
