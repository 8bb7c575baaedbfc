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
# After a first guess at an offset, the best one is within this share of it.
OFFSET_WINDOW = 1e-10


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

    @classmethod
    def rounding(cls, task: Task, witness: Proof) -> "Candidate":
        """The floats that stand for a witness. With a kernel they are α and the offset."""
        form = task.form
        alpha = None
        if form.rows.explicit:
            x = rounding.rounded_point(witness)
            if task.data.kernel is not None:
                alpha, _ = rounding.rounded_multipliers(witness, x[form.d :])
        else:
            alpha, t = rounding.rounded_multipliers(witness)
            x = rounding.spanned(form, alpha, t)[0]
        return cls(precise.widen(x), alpha, is_own_dual=False, rounds_witness=True)

    @classmethod
    def completed(
        cls, form: Form, w: Array | None, t: Array | None, alpha: Array | None
    ) -> "Candidate":
        """A missing w is Zᵀα, and a missing offset is the best one."""
        if w is None:
            assert alpha is not None
            w = rounding.spanned(form, alpha, np.zeros(form.groups))[0, : form.d]
        x = form.point(w, 0.0 if t is None else t)
        window = np.inf
        # The second pass mends the rounding of large shortfalls.
        for _ in range(2 if t is None and form.has_offset else 0):
            r, _ = form.accurate_shortfalls(precise.widen(x))
            x[form.d :] += offsets.best_shifts(form, r, window).central()
            window = OFFSET_WINDOW * float(np.abs(x[form.d :]).max())
        return cls(precise.widen(x), alpha)

    def proof(self, witness: Proof) -> Proof:
        form = witness.form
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
