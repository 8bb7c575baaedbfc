"""A convex QP in cvxpy's canonical form, and its KKT residuals:

minimise ½xᵀPx + cᵀx   subject to   Ax = b in the first rows and Ax ≤ b in the rest.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from qpforms.certificate.kkt import Residuals
from qpforms.numerics.arrays import EPS, Array, Mask

# A residual is relative to the terms that make it up, but to at most this many natural units.
# Otherwise terms that cancel, as with timestamps, would hide a wrong answer.
MAX_CANCELLATION = 100.0
# Rounding is forgiven up to this share of the terms, but not beyond this share of a unit.
ROUNDING, MAX_ROUNDING = 8 * EPS, 1e-6
NOISE = 64 * EPS


@dataclass(frozen=True, eq=False)
class Scales:
    """The smallest changes that matter, in each quantity's own units."""

    objective: float
    variables: Array
    rows: Array
    gradient: Array
    multipliers: Array


@dataclass(frozen=True, eq=False)
class CanonicalQP:
    P: Any
    c: Array
    A: Any
    b: Array
    equalities: int

    @cached_property
    def signed(self) -> Mask:
        """The inequalities, whose multipliers z must not be negative."""
        return np.arange(len(self.b)) >= self.equalities

    def is_convex(self) -> bool:
        """Whether P is semidefinite, to within rounding: cvxpy takes `psd_wrap` on trust."""
        diagonal = self.P.diagonal()
        if (diagonal < 0).any() or (abs(self.P) @ (diagonal == 0)).any():
            return False
        if self.P.count_nonzero() == np.count_nonzero(diagonal):
            return True
        scale = sp.diags_array(np.where(diagonal > 0, diagonal, 1.0) ** -0.5)
        shifted: Any = (scale @ self.P @ scale + 1e-9 * sp.eye_array(len(diagonal))).tocsc()
        pivots = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0).U.diagonal()
        return bool((pivots > 0).all())

    def gradient(self, x: Array, z: Array) -> Array:
        return self.P @ x + self.c + z @ self.A

    def residuals(self, x: Array, z: Array) -> Residuals:
        scales = self.scales(x)
        A = abs(self.A)
        slack = self.b - self.A @ x
        gradient = self.gradient(x, z)
        row_terms = A @ np.abs(x) + np.abs(self.b)
        column_terms = abs(self.P) @ np.abs(x) + np.abs(self.c) + np.abs(z) @ A
        violation = np.where(self.signed, -slack, np.abs(slack))
        # The duality gap is zᵀslack + xᵀgradient.
        gap = np.abs(z) @ np.abs(slack) + abs(x @ gradient)
        gap -= min(ROUNDING * (np.abs(x) @ column_terms), MAX_ROUNDING * scales.objective)
        return Residuals(
            stationarity=_relative(np.abs(gradient), column_terms, scales.gradient),
            primal=_relative(violation, row_terms, scales.rows),
            dual=float((-z / scales.multipliers)[self.signed].max(initial=0.0)),
            complementarity=max(float(gap), 0.0) / scales.objective,
        )

    def scales(self, x: Array) -> Scales:
        """Sizes taken from the constants and from the objective at x."""
        energy = float(x @ (self.P @ x)) / 2
        curvature = self.P.diagonal()
        objective = max(abs(energy + float(self.c @ x)), energy, self._least_objective)
        A, b, c = self._sizes
        pull = np.fmin(c, _known(np.sqrt(objective * curvature)))
        reach = np.fmin(objective / c, np.sqrt(objective / _known(curvature)))
        rows, variables = _spread(A, b, reach)
        gradient, multipliers = _spread(A.T, pull, objective / b)
        rows, variables = np.nan_to_num(rows, nan=1.0), np.nan_to_num(variables, nan=1.0)
        gradient = np.where(np.isnan(gradient), objective / variables, gradient)
        multipliers = np.where(np.isnan(multipliers), objective / rows, multipliers)
        return Scales(objective, variables, rows, gradient, multipliers)

    @cached_property
    def _sizes(self) -> tuple[Any, Array, Array]:
        """|A|, |b| and |c|, less the entries that are noise in both their row and their column."""
        blocks = [[self.A, sp.coo_array(self.b[:, None])], [sp.coo_array(self.c[None]), None]]
        table: Any = abs(sp.block_array(blocks, format="coo"))
        rows, columns = table.max(axis=1).toarray(), table.max(axis=0).toarray()
        table.data[table.data < NOISE * np.minimum(rows[table.row], columns[table.col])] = 0.0
        table.eliminate_zeros()
        table = table.tocsr()
        b, c = table[:-1, -1:].toarray().ravel(), table[-1:, :-1].toarray().ravel()
        return table[:-1, :-1].tocoo(), _known(b), _known(c)

    @cached_property
    def _least_objective(self) -> float:
        """The objective's size where the optimum is 0: far below the cheapest variable's cost."""
        (A, b, c) = self._sizes
        curvature = _known(self.P.diagonal())
        unknown_variables = np.full(len(c), np.nan)
        unknown_rows = np.full(len(self.b), np.nan)
        _, variables = _spread(A, b, unknown_variables, np.fmax)
        _, multipliers = _spread(A.T, c, unknown_rows)
        pull = _known(np.abs(self.c) + np.nan_to_num(multipliers) @ abs(self.A))
        costs = [1e-4 * c * variables, 1e-12 * curvature * variables**2, 1e-6 * pull**2 / curvature]
        if np.isnan(costs).all():  # the program has no scale, so take its variables to be 1
            costs = [1e-4 * c, 1e-4 * curvature]
        return 1.0 if np.isnan(costs).all() else float(np.nanmin(costs))

    def rescaled(self, units: Array, objective: float) -> tuple["CanonicalQP", Array]:
        """The QP in x/units with rows and objective of size 1, and the factors that restore z."""
        columns = sp.diags_array(units)
        rows = abs(self.A) @ units + np.abs(self.b)
        rows[rows == 0] = 1.0
        P = columns @ self.P @ columns / objective
        A = sp.diags_array(1 / rows) @ self.A @ columns
        scaled = CanonicalQP(P, self.c * units / objective, A, self.b / rows, self.equalities)
        return scaled, objective / rows


def _relative(errors: Array, terms: Array, units: Array) -> float:
    errors = errors - np.minimum(ROUNDING * terms, MAX_ROUNDING * units)
    return float((errors / np.clip(terms, units, MAX_CANCELLATION * units)).max(initial=0.0))


def _known(sizes: Array) -> Array:
    """A size of 0 tells nothing, which is written NaN."""
    return np.where(sizes > 0, sizes, np.nan)


def _spread(M: Any, outputs: Array, inputs: Array, term: np.ufunc = np.fmin) -> tuple[Array, Array]:
    """Complete the sizes of Mv and of v from those that are known.

    An entry of v gets the least size that a row would feel, and a row that of its chosen `term`.
    """
    row, column, size = M.row, M.col, M.data
    outputs, inputs = outputs.copy(), inputs.copy()
    np.fmin.at(inputs, column, outputs[row] / size)
    for _ in range(8):  # the longest chain of constraints without constants that is followed
        new = np.isnan(outputs)[row]
        term.at(outputs, row[new], inputs[column[new]] * size[new])
        new = np.isnan(inputs)[column]
        np.fmin.at(inputs, column[new], outputs[row[new]] / size[new])
        if not new.any():
            break
    return outputs, inputs
