"""A canonical QP in rationals, by the least-index criss-cross method (Fukuda and Terlaky, 1997).

With v = (x, z), the KKT conditions say that w = Mv + q is 0 where v is free, and that the
inequalities' z and slacks w are not negative and never both positive, where

    M = [[P, Aᵀ], [−A, 0]],    q = (c, b).

A *basis* is a set of entries of v that are solved for, with their w at 0. The method starts from
any basis, and ends for every semidefinite P.
"""

from dataclasses import dataclass, replace
from typing import Any

import flint
import numpy as np
import scipy.sparse as sp

from qpforms.general.canonical import CanonicalQP, Entries
from qpforms.general.proof import curvature_of
from qpforms.general.rays import ROUNDING
from qpforms.numerics import integers, rationals
from qpforms.numerics.arrays import Array, Index, join, where
from qpforms.numerics.clock import Clock
from qpforms.numerics.rationals import Rationals


@dataclass(frozen=True, eq=False)
class Answer:
    """An optimum; or z alone, which proves the QP infeasible; or x alone, a ray of descent."""

    x: Rationals | None
    z: Rationals | None
    objective: Any = None
    pivots: int = 0
    is_by_rounding: bool = False  # whether slightly different constants would undo a ray


def is_semidefinite(P: sp.csc_array) -> bool:
    """Exactly: whether the characteristic polynomial's signs alternate."""
    used = where(np.diff(P.indptr) > 0)
    block = -P[used][:, used].toarray()
    polynomial = rationals.matrix(rationals.of_array(block).reshape(block.shape)).charpoly()
    return all(coefficient >= 0 for coefficient in polynomial.coeffs())


def solve(qp: CanonicalQP, x: Array, z: Array, clock: Clock, most_pivots: float) -> Answer | None:
    """From approximate values. None if the time or the pivots run out."""
    n = len(qp.c)
    system = _System(qp, x)
    slack = qp.b - qp.A @ x
    tight = where(qp.signed & (z > 0))
    tight = tight[np.argsort(np.abs(slack[tight]) / z[tight] - z[tight], kind="stable")]
    basis = system.regular(join(np.arange(n + qp.equalities), n + tight))

    pivots = 0
    while pivots <= most_pivots and clock.tick("exact pivoting"):
        v, w = system.solved(basis, system.start)
        values = np.where(np.isin(np.arange(len(v)), basis), v, w)
        is_wrong = np.where(system.is_signed, values < 0, w != 0)
        if not is_wrong.any():
            return system.optimum(v, pivots)
        k = int(is_wrong.argmax())
        dv, dw = system.edge(basis, k, 1 if values[k] < 0 else -1)
        changes = np.where(np.isin(np.arange(len(v)), basis), dv, dw)
        # If the edge leaves k's own value alone, a partner that it would push out goes with k.
        is_partner = np.where(system.is_signed, changes < 0, dw != 0)
        if changes[k] == 0 and not is_partner.any():
            return _without_optimum(qp, dv, clock, most_pivots)
        basis = np.setxor1d(basis, [k] if changes[k] else [k, is_partner.argmax()])
        pivots += 1
    return None


def is_pinned(qp: CanonicalQP, answer: Answer, columns: Index) -> bool:
    """Whether all optima are seen to agree in some columns.

    They share Px, and hold the equalities and every row with a positive multiplier.
    """
    curvature = curvature_of(qp.P)
    if curvature is not None and curvature[columns].all():
        return True
    assert answer.z is not None
    shared = sp.vstack([qp.P, qp.A[where(~qp.signed | (answer.z != 0))]]).toarray()
    more = np.vstack([shared, np.eye(len(qp.c))[columns]])
    ranks = [flint.fmpz_mat(integers.whole(M, 1).tolist()).rank() for M in (shared, more)]
    return ranks[0] == ranks[1]


def _without_optimum(qp: CanonicalQP, ray: Rationals, clock: Clock, most: float) -> Answer | None:
    """An endless edge shows that the constraints conflict, or that the objective falls along it."""
    d, z = ray[: len(qp.c)], ray[len(qp.c) :]
    shortfall = rationals.of_array(qp.b) * z
    if rationals.total(shortfall) < 0:
        return Answer(None, z, is_by_rounding=_is_rounding(shortfall))
    n, m = len(qp.c), len(qp.b)
    constraints = replace(qp, P=sp.csc_array((n, n)), c=np.zeros(n))
    found = solve(constraints, np.zeros(n), np.zeros(m), clock, most)
    if found is None or found.x is None:
        return found
    return Answer(d, None, is_by_rounding=_is_rounding(rationals.of_array(qp.c) * d))


def _is_rounding(terms: Rationals) -> bool:
    return -rationals.total(terms) <= rationals.of_number(ROUNDING) * rationals.total(abs(terms))


class _System:
    def __init__(self, qp: CanonicalQP, x: Array) -> None:
        self.qp = qp
        n, m = len(qp.c), len(qp.b)
        rows, columns, values = qp.A_entries
        self.M = Entries.joined(
            qp.P_entries, Entries(columns, n + rows, values), Entries(n + rows, columns, -values)
        )
        self.values = rationals.of_array(self.M.values)
        self.q = rationals.of_array(join(qp.c, qp.b))
        self.is_signed = join(np.zeros(n, dtype=np.bool_), qp.signed)
        # A variable outside the basis stays where it was found, which spares pivots.
        self.start = rationals.of_array(join(x, np.zeros(m)))

    def times(self, v: Rationals) -> Rationals:
        product = rationals.zeros(len(v))
        used = where((v != 0)[self.M.columns])
        np.add.at(product, self.M.rows[used], self.values[used] * v[self.M.columns[used]])
        return product

    def block(self, basis: Index) -> Any:
        place = np.full(len(self.q), -1)
        place[basis] = np.arange(len(basis))
        rows, columns = place[self.M.rows], place[self.M.columns]
        block = flint.fmpq_mat(len(basis), len(basis))
        is_in = (rows >= 0) & (columns >= 0)
        places = zip(rows[is_in].tolist(), columns[is_in].tolist(), strict=True)
        for place, value in zip(places, self.values[is_in], strict=True):
            block[place] = value
        return block

    def regular(self, wanted: Index) -> Index:
        """A basis among some entries. M is semidefinite, so independent columns make one."""
        whole, _ = self.block(wanted).numer_denom()
        return np.sort(wanted[integers.independent_columns(whole)])

    def solved(
        self, basis: Index, rest: Rationals, goal: Rationals | None = None
    ) -> tuple[Any, Any]:
        """v and w, where v is `rest` outside the basis. With a `goal` for w inside it, q is 0."""
        q = self.q if goal is None else rationals.zeros(len(rest))
        v = rest.copy()
        v[basis] = flint.fmpq(0)
        rhs = (-self.times(v) - q + (0 if goal is None else goal))[basis]
        if len(basis):
            v[basis] = self.block(basis).solve(rationals.matrix(rhs[:, None])).entries()
        return v, self.times(v) + q

    def edge(self, basis: Index, k: int, sign: int) -> tuple[Rationals, Rationals]:
        """The changes in v and w as the one of k's two that is now fixed moves."""
        unit, none = rationals.zeros(len(self.q)), rationals.zeros(len(self.q))
        unit[k] = flint.fmpq(sign)
        return self.solved(basis, none, unit) if k in basis else self.solved(basis, unit, none)

    def optimum(self, v: Rationals, pivots: int) -> Answer:
        n = len(self.qp.c)
        # At a KKT point xᵀPx is −qᵀv.
        objective = rationals.total(self.q[:n] * v[:n]) - rationals.total(self.q[n:] * v[n:])
        return Answer(v[:n], v[n:], objective / 2 + rationals.of_number(self.qp.constant), pivots)
