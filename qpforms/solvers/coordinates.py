"""A few rows as a dense, well-conditioned matrix for Newton's method."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from qpforms.core.arrays import Array, Index
from qpforms.core.form import Form


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Coordinates y for steps in x = (w, t), in which the rows' common shift is taken out.

    The column with the largest mean for its span is subtracted from all the others. Where an
    offset absorbs shifts that column is the offset's, and this is plain centring. Scaling is
    not needed, as Cholesky's method is indifferent to it.
    """

    A: Array  # a step y changes the margins by A @ y
    H: Array  # and the curvature of |w|²/(2κ) is H
    columns: Index  # the entries of x that the rows touch
    pivot: int
    shear: Array

    @classmethod
    def of(cls, form: Form, index: Index) -> "Coordinates":
        block, columns = form.rows.block(index)
        sign, extent = form.sign[index], form.rows.extent
        curvature = np.full(len(columns), 1 / form.kappa)
        centre, span = extent.centre[columns], extent.span[columns]
        if form.has_offset:
            block = np.column_stack([block, form.a[index] * sign])
            columns, curvature = np.append(columns, form.rows.d), np.append(curvature, 0.0)
        if form.offset_absorbs_shifts:
            pivot, shear = len(columns) - 1, np.append(centre, 0.0)
        else:
            pivot, shear = 0, np.zeros(len(columns))
            if (np.abs(centre) > 10 * span).any():
                pivot = int(np.argmax(np.abs(centre) / (span + 1e-16 * np.abs(centre) + 1e-300)))
                shear[: len(centre)] = centre / centre[pivot]
                shear[pivot] = 0.0
        H = np.diag(curvature)
        if shear.any():
            block -= block[:, pivot, None] * shear
            row = -shear
            row[pivot] = 1.0
            H[pivot, pivot] = 0.0
            H += curvature[pivot] * row[:, None] * row
        block *= sign[:, None]
        return cls(block, H, columns, pivot, shear)

    def gradient(self, in_x: Array) -> Array:
        """A gradient with respect to x, as one with respect to y."""
        part = in_x[self.columns]
        return part - self.shear * part[self.pivot] if len(part) else part

    def step(self, y: Array, gradient: Array, kappa: float) -> Array:
        """The step in x. Entries that no row touches go straight to their minimum."""
        step = -kappa * gradient
        step[self.columns] = y
        if len(y):
            step[self.columns[self.pivot]] -= self.shear @ y
        return step


def cholesky(H: Array, scaled_rows: Array) -> Array:
    """The factor of H + BᵀB, with its diagonal raised as far as rounding requires."""
    matrix = blas.dsyrk(1.0, scaled_rows.T, 1.0, H.T, lower=True)
    factor, failed = lapack.dpotrf(matrix, lower=True, clean=False)
    for boost in (1e-14, 1e-11, 1e-8, 1e-4):
        if not failed:
            break
        raised = matrix + np.diag(boost * matrix.diagonal() + 1e-300)
        factor, failed = lapack.dpotrf(raised, lower=True, clean=False)
    return factor


def back_substitute(factor: Array, rhs: Array) -> Array:
    return lapack.dpotrs(factor, rhs, lower=True)[0]


def gradient(form: Form, x: Array, moment: Array) -> Array:
    """The gradient in x of the Lagrangian over κ, given the multipliers' moment."""
    pull = x / form.kappa
    pull[-1] = 0.0
    return pull - moment
