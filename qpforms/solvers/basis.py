"""Linear algebra on a set of independent rows that are held exactly on the margin."""

import numpy as np
from scipy.linalg import lapack

from qpforms.core import threads
from qpforms.core.arrays import Array, Index
from qpforms.core.form import Form

# A row is a combination of others if each of its entries is one to this accuracy.
DEPENDENT = 1e-13


class Basis:
    """A QR factorisation of the rows `index`.

    An offset is eliminated with the first row, which also centres the others. Sorting the
    features by size and pivoting keeps each feature's digits, however mixed their units are
    (Cox and Higham, 1998).
    """

    def __init__(self, form: Form, index: Index) -> None:
        self.form, self.index = form, index
        self.rest = index[1:] if form.has_offset else index
        self.Z, self.anchor, self.columns = _reduced_rows(form, index)
        self.is_clear = len(self.rest) <= len(self.columns)  # clearly independent, that is
        if len(self.rest) and self.is_clear:
            by_size, space = (-np.abs(self.Z).max(axis=0)).argsort(), 64 * len(self.rest) + 64
            with threads.alone(self.Z.size > 4000):
                packed, order, reflectors, _, _ = lapack.dgeqp3(self.Z.take(by_size, 1).T, space, 1)
                Q = lapack.dorgqr(packed, reflectors, space)[0]
            self.order, self.R = order - 1, np.asfortranarray(packed[: len(self.rest)])
            self.Q = np.empty(packed.shape)
            self.Q[by_size] = Q
            self.is_clear = abs(self.R[-1, -1]) > 1e-7 * abs(self.R[0, 0])

    @classmethod
    def among(cls, form: Form, index: Index, preference: Array) -> "Basis":
        """A large, clearly independent subset of some rows, favouring a high preference."""
        order = (-preference).argsort()
        index, preference = index[order], preference[order]
        if len(index) <= form.rows.d + form.has_offset and (basis := cls(form, index)).is_clear:
            return basis
        return cls(form, _independent(form, index, preference))

    def newton(self, r: Array, residual: Array) -> tuple[Array, Array]:
        """The steps in x and in the basis' α that cancel its shortfalls and the stationarity."""
        form, columns = self.form, self.columns
        dx, d_alpha, r = -residual, np.zeros(len(self.rest)), r[self.index]
        a, imbalance, anchor_r = form.a[self.index], residual[-1], r[0] if len(r) else 0.0
        if form.has_offset:
            dx[columns] += imbalance * self.anchor
            r = r[1:] - a[1:] * (a[0] * anchor_r)
        if len(self.rest):
            along = lapack.dtrtrs(self.R, r[self.order], trans=1)[0] - dx[columns].dot(self.Q)
            d_alpha[self.order] = lapack.dtrtrs(self.R, along)[0]
            dx[columns] += self.Q.dot(along)
        if form.has_offset:
            dx[-1] = a[0] * anchor_r - self.anchor.dot(dx[columns])
            d_alpha = np.concatenate([[a[0] * (imbalance - a[1:].dot(d_alpha))], d_alpha])
        return dx, d_alpha

    def express(self, row: int) -> Array | None:
        """Coefficients that make (z, a) of a row from the basis, or None if it is independent."""
        form = self.form
        Z, _, columns = _reduced_rows(form, np.append(self.index, row))
        if len(columns) > len(self.columns):
            return None
        coef = np.zeros(len(self.rest))
        if len(self.rest):
            coef[self.order] = lapack.dtrtrs(self.R, Z[-1] @ self.Q)[0]
        noise = DEPENDENT * (1 + np.abs(coef).sum()) * np.abs(Z).max(axis=0)
        if len(self.rest) < len(columns) and (np.abs(Z[-1] - coef @ self.Z) > noise).any():
            return None
        if form.has_offset:
            a = form.a[self.index]
            coef = np.append(a[0] * (form.a[row] - a[1:] @ coef), coef)
        return coef


def _independent(form: Form, index: Index, preference: Array) -> Index:
    anchors = int(form.has_offset)
    Z, _, _ = _reduced_rows(form, index)
    if not Z.any():
        return index[:anchors]
    Z /= np.abs(Z).max(axis=0) + 1e-300
    Z *= np.maximum(preference[anchors:] / preference[0], 1e-3)[:, None]
    with threads.alone(Z.size > 4000):
        packed, order, _, _, _ = lapack.dgeqp3(Z.T, 64 * len(Z) + 64, 1)
    pivots = np.abs(packed.diagonal())
    rank = int((pivots > 1e-10 * pivots[0]).sum())
    return np.append(index[:anchors], index[anchors:][order[:rank] - 1])


def _reduced_rows(form: Form, index: Index) -> tuple[Array, Array, Index]:
    """Rows z_i − a_i·anchor, where the anchor a_0·z_0 is the first row, if there is an offset."""
    Z, columns = form.rows.block(index)
    Z *= form.sign[index, None]
    if not form.has_offset:
        return Z, np.zeros(len(columns)), columns
    anchor = form.a[index[0]] * Z[0]
    return Z[1:] - form.a[index[1:], None] * anchor, anchor, columns
