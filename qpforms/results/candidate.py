"""A point that is to be judged, from qpforms' own solvers or from anywhere."""

from dataclasses import dataclass

import numpy as np

from qpforms.certificate import indefinite, rounding
from qpforms.certificate.kkt import RowValues
from qpforms.certificate.multipliers import Dual, balanced
from qpforms.certificate.proof import Proof, prove
from qpforms.form import offsets
from qpforms.form.form import Form
from qpforms.form.task import Task
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array, DoubleDouble, Mask, where

# Multipliers are moved onto the bound that their row's side calls for, if that changes their sum
# by less than this share. At a tie, rounding leaves such traces.
TRACE = 1e-12


@dataclass(frozen=True, eq=False)
class Candidate:
    """x = (w, t), and any raw values that came with it, on the form's rows."""

    x: DoubleDouble
    alpha: Array | None = None
    xi: Array | None = None
    beta: Array | None = None
    is_own_dual: bool = True  # whether the gap is proven with this α, and not with the witness'
    rounds_witness: bool = False
    is_held: bool = False  # by a Problem, whose objective counts ξ as it is
    known: Proof | None = None  # with the witness' multipliers, which serves if it is at x

    @classmethod
    def rounding(cls, task: Task, witness: Proof) -> "Candidate":
        """The floats that stand for a witness. With a kernel they are α and the offsets."""
        form = task.form
        alpha = known = None
        if form.rows.explicit:
            x = rounding.rounded_point(witness)
            if task.data.kernel is not None:
                alpha = rounding.rounded_multipliers(witness, x[:, form.d :]).alpha
        else:
            known, alpha = rounding.rounded_multipliers(witness)
            x = known.x.copy()
            x[1, : form.d] = 0.0
        return cls(x, alpha, is_own_dual=False, rounds_witness=True, known=known)

    @classmethod
    def completed(
        cls, form: Form, w: Array | None, shown: Array, alpha: Array | None
    ) -> "Candidate":
        """A missing w is Zᵀα, and a shown offset that is NaN is the best one."""
        if w is None:
            assert alpha is not None
            w = rounding.spanned(form, alpha, np.zeros((2, form.groups)))[0, : form.d]
        t = offsets.from_shown(offsets.completed(form, w, shown))
        return cls(np.hstack([precise.widen(w), t]), alpha)

    def proof(self, witness: Proof) -> Proof:
        form = witness.form
        if self.known is not None and np.array_equal(self.known.x, self.x):
            return indefinite.charged(self.known)
        if self.alpha is None or not self.is_own_dual:
            return indefinite.charged(witness.moved_to(self.x))
        dual = Dual.of(form, precise.widen(balanced(form, self.alpha / form.kappa)))
        return indefinite.charged(prove(form, self.x, dual))

    def row_values(self, form: Form, r: Array, alpha: Array) -> RowValues:
        """Its own ξ and β, or else the ones that go with the shortfalls r and with α."""
        if not form.has_slack:
            return RowValues(np.zeros(form.n), alpha, np.zeros(form.n))
        xi = np.maximum(r, 0.0) if self.xi is None else self.xi
        if (beta := self.beta) is None:
            beta = form.kappa * form.caps
            beta -= alpha
        return RowValues(xi, alpha, beta)


def without_traces(form: Form, gamma: Array, inside: Mask, outside: Mask) -> tuple[Array, bool]:
    """α from a witness' γ, and whether any had to be moved onto its bound."""
    alpha = form.kappa * gamma
    off = where((outside & (alpha > 0)) | (inside & (gamma < form.caps)))
    if not len(off):
        return alpha, False
    bounds = np.where(inside[off] & form.has_slack, form.kappa * form.caps[off], 0.0)
    is_trace = bool(np.abs(alpha[off] - bounds).sum() <= TRACE * alpha.sum())
    if is_trace:
        alpha[off] = bounds
    return alpha, is_trace
