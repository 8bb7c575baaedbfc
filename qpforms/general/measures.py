"""How good a point is: its objective, the scale of that, its error bounds and its KKT residuals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from qpforms.general.canonical import CanonicalQP, Entries
from qpforms.general.form import GeneralForm, Pair
from qpforms.general.proof import curvature_of
from qpforms.general.reduction import Restored
from qpforms.numerics import definite, precise
from qpforms.numerics.arrays import (
    EPS,
    HUGE,
    TINY,
    Array,
    DoubleDouble,
    Mask,
    join,
    length,
    squared_lengths,
    where,
)

# Where the optimum is 0 to rounding, it is the terms that are linear in x, plus
# this share of those that change with its square. A gap of 1e-8 then gives x 7 digits.
SQUARES_SHARE = 1e-6
ZERO = 4 * EPS  # of the objective's terms
# Of a row's terms: more than rounding x can move it.
CLEARANCE = 2 * EPS
# A value counts as at least this share of the largest, whose rounding may spill over into it.
LEAST_SHARE = 1e-6


def objective(form: GeneralForm, x: DoubleDouble, r: Array) -> tuple[float, float]:
    """The objective at x, given its accurate r, and a bound on its error. Hard rows count 0."""
    _, lower, upper, stiffness, _ = form.losses
    slope = np.where(r > 0, upper, lower)
    is_broken = np.isinf(slope)
    slope[is_broken] = np.clip(0.0, lower[is_broken], upper[is_broken])
    slope = form.losses.multipliers(r, slope)
    losses = slope * (r - slope / (2 * stiffness))
    value = float(precise.total(join(form.smooth_part(x), losses))[0])
    return value, 4 * EPS * (float(np.abs(losses).sum()) + abs(value))


def objective_size(form: GeneralForm, pair: Pair, value: float) -> float:
    """What a gap is relative to: the optimal value, unless that is 0 to rounding."""
    x, alpha = np.abs(pair.x[0]), pair.alpha[0]
    reach = _least_reach(form)
    if abs(value) <= (ZERO * reach) ** 2 * form.P.diagonal().sum():  # x is 0, and gives no scale
        x = np.maximum(x, reach)
    return _size(form, x, alpha, value)


def _size(form: GeneralForm, x: Array, alpha: Array, value: float) -> float:
    losses = form.losses
    rows = where((alpha > losses.lower) & (alpha < losses.upper))
    A = form.A[rows]
    stiffness = np.where(losses.is_curved, losses.stiffness, 0.0)[rows]
    linear = float(np.abs((alpha[rows] * (stiffness == 0)) @ A) @ x)
    in_P = float(x @ (form.P_sizes @ x))
    squares = in_P + float(stiffness @ (abs(A) @ x) ** 2)

    # The constants' own rounding can leave an optimum that was meant to be 0.
    in_c = float(np.abs(form.c[0]) @ np.append(x, 1.0))
    if abs(value) > ZERO * (linear + (in_c or in_P) + EPS * squares):
        return abs(value)
    widths = losses.upper - losses.lower
    widths = widths[(widths > 0) & (widths < np.inf) & ~losses.is_curved]
    if len(widths):
        linear += float(widths.min() * (form.magnitudes @ x))
    return max(abs(value), linear + SQUARES_SHARE * (min(squares, in_c) if in_c else squares))


def safely_rounded(form: GeneralForm, pair: Pair) -> Array:
    """x, moved so that rounding leaves each row that is on a kink on its cheaper side."""
    x, alpha = pair.x[0], pair.alpha
    above, below = form.losses.room(alpha)
    rows = where((np.minimum(above, below) > 0) | ~form.settled(x, alpha[0])[0])
    rows = rows[~form.losses.is_curved[rows]]
    A = form.A[rows]
    terms = abs(A) @ np.abs(x) + np.abs(form.losses.b[rows])
    sides = np.sign(np.minimum(above, HUGE) - np.minimum(below, HUGE))[rows]
    M = definite.scaled(A, 1 / (terms + TINY), np.abs(x))
    return (
        x
        + np.abs(x) * lsqr(M, CLEARANCE * sides, atol=0, btol=0, conlim=0, iter_lim=10 * form.n)[0]
    )


def _least_reach(form: GeneralForm) -> float:
    """A size for an x of 0: the distance to the nearest row that does not pass through it."""
    reach = np.abs(form.losses.b) / (form.A_sizes @ np.ones(form.n) + TINY)
    reach = reach[(reach > 0) & (reach < TINY**-0.5)]
    return float(reach.min()) if len(reach) else 0.0


def curvatures(form: GeneralForm, is_wanted: Mask) -> Array:
    """Proven h such that a feasible point at v from the optimum costs Σ h_j v_j²/2 more at least.

    Squares add to P's curvature, and so do equalities, along which no feasible point moves. Those
    are consulted only if P leaves a wanted column flat.
    """
    own = curvature_of(form.P)
    own = np.zeros(form.n) if own is None else own
    losses = form.losses
    squares = where(losses.is_two_sided & losses.is_curved)
    if own[is_wanted].all() or not (len(squares) or own.any()):
        return own
    springs: Any = definite.scaled(form.A[squares], np.sqrt(losses.stiffness[squares]), None)
    is_lone = (springs != 0).sum(axis=1) == 1
    own = own + squared_lengths(springs[is_lone].T) / 2
    if own[is_wanted].all():
        return own

    stack: Callable[..., Any] = np.vstack if form.is_dense else sp.vstack
    roots = np.diag(np.sqrt(own)) if form.is_dense else sp.diags_array(np.sqrt(own), format="csr")
    curving: Any = stack([roots[own > 0], springs[~is_lone]])
    equalities = form.A[where(losses.is_two_sided & losses.is_hard)]
    weight = (squared_lengths(curving).max() / (squared_lengths(equalities) + TINY)) ** 0.5
    tries = [stack([curving, definite.scaled(equalities, weight, None)])] if len(weight) else []
    for M in tries + ([] if is_lone.all() else [curving]):
        used = where(squared_lengths(M.T) > 0)
        if is_wanted[used].sum() > (own[is_wanted] > 0).sum():
            columns, factors = definite.with_unit_columns(M[:, used])
            # Forming M has rounded each entry a few times.
            least = definite.least_singular_value(columns) - 8 * EPS * len(used) ** 0.5
            if least > 0:
                joint = np.zeros(form.n)
                joint[used] = (least / factors) ** 2
                return (own + joint) / 2
    return own


class Residual(NamedTuple):
    """Relative residuals: of each column, and three of each row."""

    stationarity: Array
    primal: Array
    dual: Array
    complementarity: Array


def gradient(qp: CanonicalQP, x: Array, z: Array) -> tuple[Array, Array]:
    """Px + c + Aᵀz, and the size of its terms."""
    n = len(x)
    A, P = qp.A_entries.T, qp.P_entries
    total = P.times(x, n) + qp.c + A.times(z, n)
    terms = P.sizes.times(np.abs(x), n) + np.abs(qp.c) + A.sizes.times(np.abs(z), n)
    for outputs, X, inputs in qp.products:
        total[inputs] += total[outputs] @ X
        terms[inputs] += length(terms[outputs]) * np.sqrt(np.einsum("ij,ij->j", X, X))
        total[outputs] = 0.0
    return total, terms


def residuals(qp: CanonicalQP, at: Restored, objective_size: float) -> Residual:
    """Each against its terms. A value of 0 has none, so it counts as large as its neighbours."""
    x, z, slack = at
    A = qp.A_entries.sizes
    m, n = qp.A.shape
    total, terms = gradient(qp, x, z)
    x_sizes = _spread(A, np.abs(x), np.abs(qp.b) * (np.abs(slack) <= np.abs(qp.b) / 2), m)
    z_sizes = _spread(A.T, np.abs(z), terms, n)
    row_terms = A.times(x_sizes, m) + np.abs(qp.b)
    # With no multipliers at all, a gradient matters by what it does to the objective.
    terms += A.T.times(z_sizes, n) + objective_size / np.where(x_sizes > 0, x_sizes, np.inf)
    z_sizes += objective_size / np.where(row_terms > 0, row_terms, np.inf)
    violation = np.where(qp.signed, np.maximum(-slack, 0.0), np.abs(slack))
    return Residual(
        np.abs(total) / (terms + TINY),
        violation / (row_terms + TINY),
        np.maximum(-z, 0.0) * qp.signed / (z_sizes + TINY),
        np.abs(z * slack) * qp.signed / (max(objective_size, float(np.abs(z) @ row_terms)) + TINY),
    )


def _spread(A: Entries, sizes: Array, constants: Array, height: int) -> Array:
    """Each size, or what it would take to match the other terms in its rows."""
    terms = A.times(sizes, height) + constants
    squares = np.bincount(A.columns, A.values**2, len(sizes))
    matching = A.T.times(terms, len(sizes)) / (squares + TINY)
    return np.maximum(np.maximum(sizes, matching), LEAST_SHARE * sizes.max(initial=0.0))
