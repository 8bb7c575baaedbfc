"""Newton's equations for the general form, with some rows *free* and the others on a bound:

    P dx + Aᵀ dα = −gradient,    A dx − dα/k = −excess    on the free rows.

A small ridge makes them solvable whatever the rank. So each step is a proximal one: it leaves
alone what the equations do not decide, and runs far along a direction in which they conflict.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from qpforms.general.form import GeneralForm
from qpforms.numerics import cholesky, definite
from qpforms.numerics.arrays import Array, Index, join, where

EQUILIBRATIONS = 4
# From this many rows of a kind for each column, and some, a triangular factor stands in for them.
CONDENSED_ROWS, SPARE_ROWS = 2, 100


class Scaling(NamedTuple):
    """In which the equations are balanced, and the point and its multipliers are about 1."""

    x: Array
    alpha: Array
    objective: float

    @classmethod
    def of(cls, form: GeneralForm, x: Array, alpha: Array) -> "Scaling":
        """By Ruiz's method."""
        P, A = form.P_sizes**2, form.A_sizes**2
        compliance = form.losses.stiffness**-2.0
        columns, rows = np.ones(form.n), np.ones(form.m)
        for _ in range(EQUILIBRATIONS):
            by_column = columns * (P @ columns + rows @ A)
            by_row = rows * (A @ columns + compliance * rows)
            columns /= np.sqrt(np.where(by_column > 0, by_column, 1.0))
            rows /= np.sqrt(np.where(by_row > 0, by_row, 1.0))
        columns, rows = np.sqrt(columns), np.sqrt(rows)
        forces = join(np.abs(form.c[0, :-1]), form.P_sizes @ np.abs(x)) * join(columns, columns)
        primal = float(np.abs(x / columns).max(initial=0.0))
        dual = float(max(np.abs(alpha / rows).max(initial=0.0), forces.max(initial=0.0)))
        primal, dual = primal or dual or 1.0, dual or primal or 1.0
        return cls(columns * primal, rows * dual, primal * dual)

    @property
    def gradient(self) -> Array:
        return self.objective / self.x

    @property
    def excess(self) -> Array:
        return self.objective / self.alpha


class Newton:
    def __init__(self, form: GeneralForm, free: Index, units: Scaling, ridge: float) -> None:
        self.x_units = units.x
        self.alpha_units = units.alpha[free]
        self.objective = units.objective
        P = definite.scaled(form.P, units.x / units.objective, units.x)
        A: Any = definite.scaled(form.A[free], self.alpha_units / units.objective, units.x)
        compliance = self.alpha_units**2 / (units.objective * form.losses.stiffness[free])

        is_curved = compliance > 0
        gives = np.where(is_curved, compliance, ridge)
        is_condensed = np.zeros(len(free), dtype=np.bool_)
        for kind in (is_curved, ~is_curved) if form.is_dense else ():
            is_condensed |= kind & (kind.sum() > CONDENSED_ROWS * form.n + SPARE_ROWS)
        self.condensed, self.kept = where(is_condensed), where(~is_condensed)
        if len(self.condensed):
            self.roots = gives[self.condensed] ** -0.5
            self.springs = A[self.condensed] * self.roots[:, None]
            A = np.vstack([A[self.kept], cholesky.triangular(self.springs)])
            gives = join(gives[self.kept], np.ones(form.n))
        self.size = form.n + len(gives)
        self.solve = _factored(P, A, join(np.full(form.n, ridge), -gives))

    def step(self, gradient: Array, excess: Array) -> tuple[Array, Array]:
        """dx, and dα on the free rows."""
        n, kept, condensed = len(gradient), self.kept, self.condensed
        excess = excess * self.alpha_units / self.objective
        rhs = np.zeros(self.size)
        rhs[:n] = -gradient * self.x_units / self.objective
        rhs[n : n + len(kept)] = -excess[kept]
        if len(condensed):
            rhs[:n] -= (excess[condensed] * self.roots) @ self.springs
        step = self.solve(rhs)
        d_alpha = np.empty(len(excess))
        d_alpha[kept] = step[n : n + len(kept)]
        if len(condensed):
            d_alpha[condensed] = (
                self.springs @ step[:n] + excess[condensed] * self.roots
            ) * self.roots
        return step[:n] * self.x_units, d_alpha * self.alpha_units


def _factored(P: Any, A: Any, diagonal: Array) -> Callable[[Array], Array]:
    """Raises LinAlgError if rounding has made the matrix singular."""
    n, size = P.shape[0], len(diagonal)
    if not size:
        return lambda rhs: rhs
    if isinstance(A, np.ndarray):
        K = np.zeros((size, size), order="F")
        K[:n, :n], K[n:, :n], K[:n, n:] = P, A, A.T
        K[np.diag_indices(size)] += diagonal
        factors, pivots, failed = lapack.dgetrf(K, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError
        return lambda rhs: lapack.dgetrs(factors, pivots, rhs)[0]
    P, A, everything = P.tocoo(), A.tocoo(), np.arange(size)
    rows = np.concatenate([P.row, A.row + n, A.col, everything])
    columns = np.concatenate([P.col, A.col, A.row + n, everything])
    values = np.concatenate([P.data, A.data, A.data, diagonal])
    try:
        return splu(sp.csc_array((values, (rows, columns)), shape=(size, size))).solve
    except RuntimeError as error:
        raise np.linalg.LinAlgError from error
