"""A convex QP in cvxpy's canonical form:

minimise ½xᵀPx + cᵀx + constant   subject to   Ax = b in the first rows and Ax ≤ b in the rest.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from qpforms.numerics.arrays import Array, Index, Mask, where

# A bound is far if it is this many times the next smaller one, as 1e20 often is.
FAR_BOUND = 1e8


class TallProduct(NamedTuple):
    """x[outputs] stands for X @ x[inputs], which keeps a large X out of A."""

    outputs: slice
    X: Array
    inputs: slice


class Entries(NamedTuple):
    """A sparse matrix as plain vectors, on which small jobs are far quicker than in SciPy."""

    rows: Index
    columns: Index
    values: Array

    @classmethod
    def of(cls, matrix: sp.csc_array) -> "Entries":
        columns = np.repeat(np.arange(matrix.shape[1]), matrix.indptr[1:] - matrix.indptr[:-1])
        entries = cls(matrix.indices.astype(np.intp), columns, matrix.data)
        return entries if matrix.data.all() else entries.take(matrix.data != 0)

    @classmethod
    def joined(cls, *parts: "Entries") -> "Entries":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, index: Index | Mask) -> "Entries":
        return Entries(self.rows[index], self.columns[index], self.values[index])

    def times(self, x: Array, size: int) -> Array:
        """The product with x, which has `size` entries."""
        return np.bincount(self.rows, self.values * x[self.columns], size).astype(float, copy=False)

    @property
    def T(self) -> "Entries":
        return Entries(self.columns, self.rows, self.values)

    @property
    def sizes(self) -> "Entries":
        return Entries(self.rows, self.columns, np.abs(self.values))

    def dense(self, height: int, width: int) -> Array:
        matrix = np.zeros((height, width))
        matrix[self.rows, self.columns] = self.values
        return matrix

    def sparse(self, height: int, width: int) -> sp.csr_array:
        return sp.csr_array((self.values, (self.rows, self.columns)), shape=(height, width))


@dataclass(frozen=True, eq=False)
class CanonicalQP:
    P: sp.csc_array
    c: Array
    A: sp.csc_array
    b: Array
    equalities: int
    constant: float = 0.0
    products: tuple[TallProduct, ...] = ()

    @cached_property
    def signed(self) -> Mask:
        """The inequalities, whose multipliers z must not be negative."""
        return np.arange(len(self.b)) >= self.equalities

    @cached_property
    def A_entries(self) -> Entries:
        return Entries.of(self.A)

    @cached_property
    def P_entries(self) -> Entries:
        return Entries.of(self.P)

    @cached_property
    def is_far(self) -> Mask:
        """The inequalities whose bounds stand for "no bound". Solvers are first tried without."""
        A = self.A_entries
        if self.b.max(initial=0.0) < FAR_BOUND * np.abs(A.values).min(initial=1.0):
            return np.zeros(len(self.b), dtype=np.bool_)
        lengths = np.bincount(A.rows, np.abs(A.values), len(self.b))
        reach = np.abs(self.b) / np.where(lengths > 0, lengths, 1.0)
        is_loose = self.signed & (self.b > 0)
        needed = reach[~is_loose].max(initial=1.0)
        levels = np.sort(np.append(reach[reach > needed], needed))
        jumps = where(levels[1:] / FAR_BOUND > levels[:-1])
        return reach > (levels[jumps[0]] if len(jumps) else np.inf)

    @cached_property
    def opposites(self) -> tuple[Index, Index]:
        """Couples of inequalities that together make an equality, as in l ≤ Ax ≤ u with l = u."""
        m, n = self.A.shape
        A = self.A_entries
        is_one_sided = np.abs(np.bincount(A.columns, np.sign(A.values), n)) == np.diff(
            self.A.indptr
        )
        rows = where(self.signed & (np.bincount(A.rows, is_one_sided[A.columns], m) == 0))
        keys = (A.times(np.cos(np.arange(n)), m) + self.b)[rows]
        if len(set(np.abs(keys).tolist())) == len(keys):
            return rows[:0], rows[:0]
        _, first, second = np.intersect1d(keys[keys > 0], -keys[keys < 0], return_indices=True)
        first, second = rows[keys > 0][first], rows[keys < 0][second]
        if len(first):
            by_row = sp.csr_array(self.A)
            is_opposite = abs(by_row[first] + by_row[second]).sum(axis=1) == 0
            is_opposite &= self.b[first] == -self.b[second]
            first, second = first[is_opposite], second[is_opposite]
        return first, second

    def take(self, rows: Index, equalities: int | None = None) -> "CanonicalQP":
        """The QP with only some rows. Unless the first so many are equalities, they rise."""
        if equalities is None:
            equalities = int(np.count_nonzero(rows < self.equalities))
        if len(rows) == len(self.b) and equalities == self.equalities:
            return self
        return replace(self, A=sp.csc_array(self.A[rows]), b=self.b[rows], equalities=equalities)

    def written_out(self) -> "CanonicalQP":
        """The same QP with each X in A. The outputs' columns stay, empty."""
        if not self.products:
            return self
        n = len(self.c)
        is_output = np.zeros(n, dtype=np.bool_)
        parts = []
        for outputs, X, inputs in self.products:
            is_output[outputs] = True
            rows, columns = X.nonzero()
            parts.append(Entries(rows + outputs.start, columns + inputs.start, X[rows, columns]))
        own = where(~is_output)
        lift = Entries.joined(Entries(own, own, np.ones(len(own))), *parts).sparse(n, n)
        return replace(self, c=self.c @ lift, A=sp.csc_array(self.A @ lift), products=())

    def with_outputs(self, x: Array) -> Array:
        """x, with the outputs filled in from the inputs. This overwrites them."""
        for outputs, X, inputs in self.products:
            x[outputs] = X @ x[inputs]
        return x
