"""A canonical QP as a general form with fewer variables, and the ways there and back."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qpforms.general.canonical import CanonicalQP, Entries
from qpforms.general.elimination import Eliminator, FullPoint, Step
from qpforms.general.form import PRECISE, GeneralForm, Pair, combination
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array, DoubleDouble, Index, Mask, Matrix, where

# A form is dense up to this many rows and columns together, where SciPy's calls would cost more
# than the arithmetic. It is dense too with few columns, or with this share of its matrices filled.
SMALL, FEW_COLUMNS, WELL_FILLED = 150, 100, 0.2
CHUNK = 4096  # rows that stay in the cache


class Restored(NamedTuple):
    """Canonical values."""

    x: Array
    z: Array
    slack: Array  # b − Ax


@dataclass(frozen=True, eq=False)
class Reduction:
    qp: CanonicalQP
    shrunk: Eliminator
    rows: Index  # the eliminator's number of each of the form's rows
    columns: Index

    @classmethod
    def of(cls, qp: CanonicalQP, is_eligible: Mask) -> "Reduction":
        """Eliminate those of the eligible variables that only carry a loss."""
        is_output = np.zeros(len(qp.c), dtype=np.bool_)
        is_eligible = is_eligible.copy()
        for product in qp.products:
            is_output[product.outputs] = True
            is_eligible[product.outputs] = is_eligible[product.inputs] = False
        shrunk = Eliminator(qp, is_eligible)
        shrunk.run()
        is_column = shrunk.has_column.copy()
        is_column[: len(qp.c)] &= ~is_output
        return cls(qp, shrunk, where(shrunk.has_row), where(is_column))

    @property
    def steps(self) -> list[Step]:
        return self.shrunk.steps

    @property
    def entry_count(self) -> int:
        """About how many entries of the form's A and P are not 0."""
        own = len(self.shrunk.entries.values) + self.qp.P.nnz
        return own + sum(each.X.size for each in self.qp.products)

    @cached_property
    def is_far(self) -> Mask:
        """The form's rows that are far inequalities."""
        is_far = np.zeros(len(self.shrunk.has_row), dtype=np.bool_)
        is_far[: len(self.qp.b)] = self.qp.is_far
        losses = self.shrunk.losses
        return (is_far & losses.is_hard & (losses.lower == 0))[self.rows]

    @property
    def is_dense(self) -> bool:
        m, n = len(self.rows), len(self.columns)
        is_filled = self.entry_count >= WELL_FILLED * (m + n) * n
        return is_filled or m + n <= SMALL or n <= min(m, FEW_COLUMNS)

    @cached_property
    def form(self) -> GeneralForm:
        shrunk = self.shrunk
        n = len(self.columns)
        is_dense = self.is_dense
        P = self.qp.P_entries
        if len(shrunk.squared):
            P = P.take(np.bincount(shrunk.squared, minlength=len(self.qp.c))[P.rows] == 0)
        P = Entries(self._place[P.rows], self._place[P.columns], P.values)
        c, c_error = self._costs()
        return GeneralForm(
            P.dense(n, n) if is_dense else P.sparse(n, n),
            c,
            self._matrix(is_dense),
            shrunk.losses.take(self.rows),
            c_error,
        )

    @cached_property
    def _place(self) -> Index:
        """Each column's place in the form, or −1."""
        place = np.full(len(self.shrunk.has_column), -1)
        place[self.columns] = np.arange(len(self.columns))
        return place

    def _places(self, inputs: slice) -> slice:
        start = self._place[inputs.start]
        return slice(start, start + inputs.stop - inputs.start)

    def _matrix(self, is_dense: bool) -> Matrix:
        rows, columns, values = self.shrunk.entries
        rows = (self.shrunk.has_row.cumsum() - 1)[rows]
        m, n = len(self.rows), len(self.columns)
        own = Entries(rows, self._place[columns], values)
        own = own.take(own.columns >= 0) if self.qp.products else own
        A = own.dense(m, n) if is_dense else own.sparse(m, n)
        for outputs, X, inputs in self.qp.products:
            uses = Entries(rows, columns - outputs.start, values)
            uses = uses.take((columns >= outputs.start) & (columns < outputs.stop))
            if isinstance(A, np.ndarray):
                _add_rows(A[:, self._places(inputs)], uses, X)
            else:
                used, used_columns = X.nonzero()
                at = used_columns + self._place[inputs.start]
                table = Entries(used, at, X[used, used_columns]).sparse(len(X), n)
                A = A + uses.sparse(m, len(X)) @ table
        return A

    def _costs(self) -> tuple[DoubleDouble, Array]:
        shrunk = self.shrunk
        c = np.column_stack([shrunk.c[:, self.columns], shrunk.constant])
        error = np.append(shrunk.c_error[self.columns], shrunk.constant_error)
        for outputs, X, inputs in self.qp.products:
            costs = shrunk.c[:, outputs]
            if costs.any():
                places = self._places(inputs)
                c[:, places] = precise.add(c[:, places], combination(X, costs))
                doubt = shrunk.c_error[outputs] + PRECISE * np.abs(costs[0])
                error[places] += np.sqrt(doubt.dot(doubt) * np.einsum("ij,ij->j", X, X))
        return c, error

    def reduced(self, x: DoubleDouble, z: DoubleDouble) -> Pair:
        """Canonical values in the form. A row that survives a merge keeps its multiplier."""
        shrunk = self.shrunk
        alpha = np.zeros((2, len(shrunk.has_row)))
        alpha[:, : z.shape[1]] = z
        first, second = self.qp.opposites
        if len(first):
            alpha[:, first] = precise.add(z[:, first], -z[:, second])
        if count := len(shrunk.squared):
            pulls = precise.times(x[:, shrunk.squared], precise.widen(shrunk.curvatures))
            alpha[:, z.shape[1] :][:, :count] = pulls
        wide = np.zeros((2, len(shrunk.has_column)))
        wide[:, : x.shape[1]] = x
        return Pair(wide[:, self.columns], alpha[:, self.rows])

    def restored(self, x: DoubleDouble, alpha: Array, r: Array | None = None) -> Restored:
        """From a point of the form and its multipliers. Its accurate r may be given."""
        height, width = len(self.shrunk.has_row), len(self.shrunk.has_column)
        values = FullPoint(np.zeros(width), np.zeros(height), np.zeros(height))
        values.x[self.columns] = x[0]
        values.r[self.rows] = self.form.residuals(x)[0] if r is None else r
        values.alpha[self.rows] = alpha
        self.qp.with_outputs(values.x)
        for step in reversed(self.steps):
            step.undo(values)
        m, n = self.qp.A.shape
        return Restored(values.x[:n], values.alpha[:m] + 0.0, 0.0 - values.r[:m])


def _add_rows(target: Array, uses: Entries, X: Array) -> None:
    """target += uses @ X, a few rows at a time, as a temporary of that size is slow to come by."""
    matrix = uses.sparse(len(target), len(X))
    for at in range(0, len(target), CHUNK):
        part = matrix[at : at + CHUNK]
        first, last = part.indices.min(initial=len(X)), part.indices.max(initial=0)
        if part.nnz:
            target[at : at + CHUNK] += part[:, first : last + 1] @ X[first : last + 1]
