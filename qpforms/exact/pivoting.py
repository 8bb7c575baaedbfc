"""A dual active-set method in rationals. From a right active set it takes one linear solve.

The basis holds independent rows whose multipliers are strictly inside their box. So a row that
enters can always move, the dual objective rises at every pivot, and ties cannot make it cycle.
"""

from typing import Any

import flint
import numpy as np

from qpforms.exact.rational_form import Infeasible, Optimum, RationalForm
from qpforms.exact.space import refuse
from qpforms.numerics import integers, rationals
from qpforms.numerics.arrays import Index, Mask
from qpforms.numerics.clock import Clock
from qpforms.numerics.rationals import Rationals, integer_matrix

MAX_BASIS = 300
MAX_BASIS_BITS = 100_000  # its rows times the bits of an inner product: the length of the answer
# In programs this small, multipliers that are not unique go to a vertex, where they are short.
TIDY_ROWS = 40


def solve(
    form: RationalForm, alpha: Rationals, order: Index, clock: Clock
) -> tuple[Optimum | Infeasible | None, int]:
    """The answer, or None if time ran out, and the number of pivots.

    α is any guess in its box, and `order` has first the rows that are likeliest to be free.
    """
    alpha = _balanced(form, alpha, order)
    pivots = 0
    basis = _independent(form, order[_is_free(form, alpha)[order]])
    while clock.tick("exact pivots"):
        if len(basis):
            r = form.q - form.margins(form.combine(alpha))
            _advance(form, alpha, basis, _newton(form, basis, r[basis]), flint.fmpq(1))
            if not (free := _is_free(form, alpha)[basis]).all():
                basis = basis[free]
                pivots = pivots + 1
                continue
            if clock.expired:
                break

        r = form.q - form.margins(form.combine(alpha))
        for group in form.groups:
            is_member = form.group == group
            if not is_member[basis].any():
                basis = np.append(basis, _anchor(form, alpha, r, is_member))
            anchor = basis[is_member[basis]][0]
            r[is_member] -= form.a[is_member] * (form.a[anchor] * r[anchor])
        wrong = np.flatnonzero(((r > 0) & form.below_caps(alpha)) | ((r < 0) & (alpha > 0)))
        pivots += bool(len(wrong))
        if not len(wrong) and form.n <= TIDY_ROWS and _is_free(form, alpha)[basis].all():
            wrong = np.setdiff1d(np.flatnonzero(_is_free(form, alpha)), basis)
        if not len(wrong):
            return Optimum(form, alpha), pivots

        row = wrong[np.argmax(np.abs(r[wrong]))]
        index = np.append(basis, row)
        step, curvature = _edge(form, index)
        step = step if r[row] > 0 else -step
        if not _advance(form, alpha, index, step, abs(r[row]) / curvature if curvature else None):
            return _overlap(form, index, step), pivots
        basis = index[_is_free(form, alpha)[index]]
    return None, pivots


def overlap_on(form: RationalForm, support: Index) -> Infeasible | None:
    """The proof of infeasibility that uses just these rows, if they hold one."""
    basis = _independent(form, support)
    if len(basis) == len(support):
        return None
    index = np.append(basis, np.setdiff1d(support, basis)[0])
    step, curvature = _edge(form, index)
    return _overlap(form, index, step) if curvature == 0 and (step >= 0).all() else None


def _overlap(form: RationalForm, index: Index, ray: Rationals) -> Infeasible:
    weights = rationals.zeros(form.n)
    weights[index] = ray / rationals.total(ray)
    return Infeasible(form, weights)


def _is_free(form: RationalForm, alpha: Rationals) -> Any:
    return (alpha > 0) & form.below_caps(alpha)


def _balanced(form: RationalForm, alpha: Rationals, order: Index) -> Rationals:
    """α moved onto Aᵀα = δ, a row at a time."""
    alpha = alpha.copy()
    for group in form.groups:
        excess = form.imbalance(alpha, group)
        for i in order[form.group[order] == group]:
            if excess == 0:
                break
            moved = max(alpha[i] - form.a[i] * excess, flint.fmpq(0))
            moved = moved if form.caps is None else min(moved, form.caps[i])
            excess += form.a[i] * (moved - alpha[i])
            alpha[i] = moved
    return alpha


def _independent(form: RationalForm, index: Index) -> Index:
    """Independent rows among these, the earliest first. One that is missed can enter later."""
    space = form.space
    index = index[: 2 * min(MAX_BASIS, space.X.shape[1] + 2 if space.linear else MAX_BASIS) + 2]
    if not len(index):
        return index
    return index[integers.independent_columns(integer_matrix(form.gram(index)))]


def _anchor(form: RationalForm, alpha: Rationals, r: Rationals, is_member: Mask) -> int:
    """A row that ends a group's interval, and so can balance any row that violates it."""
    rising = np.where(form.a > 0, form.below_caps(alpha), alpha > 0) & is_member
    if not rising.any():
        return np.flatnonzero(is_member)[np.argmin((form.a * r)[is_member])]
    return np.flatnonzero(rising)[np.argmax((form.a * r)[rising])]


def _newton(form: RationalForm, basis: Index, r: Rationals) -> Rationals:
    """The change of the basis' multipliers that puts its rows on the margin."""
    return _solve(
        form, basis, form.gram(basis), r / form.space.unit, rationals.zeros(len(form.groups))
    )


def _edge(form: RationalForm, index: Index) -> tuple[Rationals, Any]:
    """The step that raises the last multiplier by 1 with the others' rows kept on the margin,
    and the objective's curvature along it."""
    gram = form.gram(index)
    balance = -form.incidence(index[-1:])[0]
    rest = _solve(form, index[:-1], gram[:-1, :-1], -gram[:-1, -1], balance)
    step = rationals.vector([*rest, flint.fmpq(1)])
    return step, rationals.total(step * (gram @ step)) * form.space.unit


def _solve(
    form: RationalForm, basis: Index, gram: Rationals, right: Rationals, balance: Rationals
) -> Rationals:
    """The step with gram·step + At = right for some t, and Aᵀstep = balance."""
    size = len(basis)
    if not size:
        return rationals.zeros(0)
    allowed = min(MAX_BASIS, MAX_BASIS_BITS // max(form.space.bits, 1))
    if size > allowed:
        raise refuse(
            f"takes at most {allowed} independent rows on the margin with numbers this long, "
            f"but this program has {size} or more"
        )
    A = form.incidence(basis)
    is_present = (A != 0).any(axis=0)
    if count := int(is_present.sum()):
        A = A[:, is_present]
        gram = np.block([[gram, A], [A.T, np.zeros((count, count), dtype=object)]])
        right = rationals.vector([*right, *balance[is_present]])
    whole, denominator = rationals.matrix(right[:, None]).numer_denom()
    return rationals.entries(integer_matrix(gram).solve(whole))[:size, 0] / denominator


def _advance(
    form: RationalForm, alpha: Rationals, index: Index, step: Rationals, limit: Any
) -> bool:
    """Move α in place by limit·step, or to its first bound. Return False if nothing stops it."""
    part = alpha[index]
    falling = step < 0
    rising = step > 0
    stops = [*(part[falling] / -step[falling]), *([] if limit is None else [limit])]
    if form.caps is not None:
        stops += [*((form.caps[index] - part)[rising] / step[rising])]
    if stops:
        alpha[index] = part + step * min(stops)
    return bool(stops)
