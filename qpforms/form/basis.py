"""Linear algebra on a set of independent rows that are held exactly on the margin."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from qpforms.form.form import Form
from qpforms.numerics import threads
from qpforms.numerics.arrays import TINY, Array, Index

# A row is a combination of others if each of its entries is one to this accuracy.
DEPENDENT = 1e-13
# Rows are clearly independent if their last pivot is this share of the first, or, once each column
# is scaled to 1, the smaller share.
CLEAR_PIVOT, CLEAR_SCALED_PIVOT = 1e-7, 1e-10
# A row that is hardly preferred still counts for this much, so that it is not taken as dependent.
LEAST_PREFERENCE = 1e-3
# LAPACK's workspace for each row, which lets it work in blocks.
WORKSPACE = 64
# From this many entries a QR factorisation wakes BLAS's threads, which only slow it down.
WAKES_BLAS = 4000


class _Reduced(NamedTuple):
    """Rows with the offsets eliminated, by the first row of each group: its *anchor*.

    That also centres the others.
    """

    anchors: Index  # positions
    rest: Index
    incidence: Array  # of the rest on the anchors' groups
    anchor_rows: Array  # a·z of each anchor
    Z: Array  # z − a·anchor, for the rest
    columns: Index

    @classmethod
    def of(cls, form: Form, index: Index) -> "_Reduced":
        Z, columns = form.rows.block(index)
        Z *= form.sign[index, None]
        positions = np.arange(len(index))
        if not form.has_offset:
            return cls(positions[:0], positions, Z[:, :0], Z[:0], Z, columns)
        incidence = form.incidence(index)
        if form.groups == 1:  # the same in slices, which are quicker
            anchor_rows = incidence[:1] * Z[:1]
            others = Z[1:] - incidence[1:].dot(anchor_rows)
            return cls(positions[:1], positions[1:], incidence[1:], anchor_rows, others, columns)
        incidence = incidence[:, incidence.any(axis=0)]
        anchors = (incidence != 0).argmax(axis=0)
        rest = np.delete(positions, anchors)
        anchor_rows = incidence[anchors].dot(Z[anchors])
        incidence = incidence[rest]
        return cls(
            anchors, rest, incidence, anchor_rows, Z[rest] - incidence.dot(anchor_rows), columns
        )


class Basis:
    """A QR factorisation of the rows `index`.

    Sorting the features by size and pivoting keeps each feature's digits, however mixed their
    units are (Cox and Higham, 1998).
    """

    def __init__(self, form: Form, index: Index) -> None:
        self.form = form
        self.index = index
        self.reduced = _Reduced.of(form, index)
        Z = self.reduced.Z
        self.is_clear = len(Z) <= Z.shape[1]  # clearly independent, that is
        if len(Z) and self.is_clear:
            by_size = (-np.abs(Z).max(axis=0)).argsort()
            space = WORKSPACE * (len(Z) + 1)
            with threads.alone(Z.size > WAKES_BLAS):
                packed, order, reflectors, _, _ = lapack.dgeqp3(Z.take(by_size, 1).T, space, 1)
                Q = lapack.dorgqr(packed, reflectors, space)[0]
            self.order = order - 1
            self.R = np.asfortranarray(packed[: len(Z)])
            self.Q = np.empty(packed.shape)
            self.Q[by_size] = Q
            self.is_clear = abs(self.R[-1, -1]) > CLEAR_PIVOT * abs(self.R[0, 0])

    @classmethod
    def among(cls, form: Form, index: Index, preference: Array) -> "Basis":
        """A large, clearly independent subset of some rows, favouring a high preference."""
        order = (-preference).argsort()
        index = index[order]
        may_be_independent = len(index) <= form.d + (form.groups if form.has_offset else 0)
        if may_be_independent and (basis := cls(form, index)).is_clear:
            return basis
        return cls(form, _independent(form, index, preference[order]))

    @property
    def fixes_offsets(self) -> bool:
        return not self.form.has_offset or len(self.reduced.anchors) == self.form.groups

    def newton(self, r: Array, residual: Array) -> tuple[Array, Array]:
        """The steps in x and in the basis' α that cancel its shortfalls and the stationarity."""
        form = self.form
        d = self.form.d
        anchors, rest, incidence, anchor_rows, _, columns = self.reduced
        dx = -residual
        dw = dx[columns]
        r_rest = r[self.index[rest]]
        a = form.a[self.index[anchors]]
        levels = a * r[self.index[anchors]]  # the changes to t that put the anchors on the margin
        if form.has_offset:
            dw += residual[d:].dot(anchor_rows)
            r_rest -= incidence.dot(levels)

        d_alpha = np.zeros(len(self.index))
        if len(rest):
            along = lapack.dtrtrs(self.R, r_rest[self.order], trans=1)[0] - dw.dot(self.Q)
            d_alpha[rest[self.order]] = lapack.dtrtrs(self.R, along)[0]
            dw += self.Q.dot(along)
        dx[columns] = dw
        if form.has_offset:
            dx[d:] = levels - anchor_rows.dot(dw)
            d_alpha[anchors] = a * (residual[d:] - d_alpha[rest].dot(incidence))
        return dx, d_alpha

    def express(self, row: int) -> Array | None:
        """Coefficients that make (z, a) of a row from the basis, or None if it is independent."""
        own = self.reduced
        longer = _Reduced.of(self.form, np.append(self.index, row))
        if len(longer.columns) > len(own.columns):
            return None
        z = longer.Z[-1]
        rest = np.zeros(len(own.rest))
        if len(rest):
            rest[self.order] = lapack.dtrtrs(self.R, z @ self.Q)[0]
        noise = DEPENDENT * (1 + np.abs(rest).sum()) * np.abs(longer.Z).max(axis=0)
        if len(rest) < len(z) and (np.abs(z - rest @ own.Z) > noise).any():
            return None
        coef = np.empty(len(self.index))
        coef[own.rest] = rest
        a = self.form.a[self.index[own.anchors]]
        coef[own.anchors] = a * (longer.incidence[-1] - rest @ own.incidence)
        return coef


def _independent(form: Form, index: Index, preference: Array) -> Index:
    reduced = _Reduced.of(form, index)
    Z = reduced.Z
    if not Z.any():
        return index[reduced.anchors]
    Z /= np.abs(Z).max(axis=0) + TINY
    Z *= np.maximum(preference[reduced.rest] / preference[0], LEAST_PREFERENCE)[:, None]
    with threads.alone(Z.size > WAKES_BLAS):
        packed, order, _, _, _ = lapack.dgeqp3(Z.T, WORKSPACE * (len(Z) + 1), 1)
    pivots = np.abs(packed.diagonal())
    rank = int((pivots > CLEAR_SCALED_PIVOT * pivots[0]).sum())
    return index[np.append(reduced.anchors, reduced.rest[order[:rank] - 1])]
