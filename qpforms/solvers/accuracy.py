"""When a proof is sharp enough for a solver to stop."""

import numpy as np

from qpforms.certificate.proof import Proof
from qpforms.form import offsets
from qpforms.form.form import Form
from qpforms.numerics.arrays import EPS, Array, length

# The relative accuracy of w: that of the primal routes, and one that is good enough where ties
# hold only to rounding.
FINAL_ACCURACY, GOOD_ACCURACY = 1e-10, 1e-6
# The share of its terms to which Zᵀα must cancel for the primal routes to say that w is 0. Where
# q = 0 every route must reach it, as the program is then reported as degenerate.
FINAL_ZERO = 1e-13


def is_sharp(proof: Proof, accuracy: float, row_accuracy: float = np.inf) -> bool:
    """Whether w, and the side of each row, are known to these relative accuracies."""
    form = proof.form
    if proof.error > accuracy * length(proof.w):
        return False
    if row_accuracy == np.inf:
        return True
    scores = min(form.score_unit(proof.x[0]), float(form.spread @ np.abs(proof.w)))
    return proof.uncertainty <= row_accuracy * scores


def is_zero(proof: Proof, accuracy: float) -> bool:
    """Whether w is 0, which no accuracy relative to itself can say."""
    if proof.w.any():
        return False
    form = proof.form
    total = proof.sums.total
    is_near = proof.error <= _negligible_length(form, total, accuracy)
    return is_near and is_negligible(form, proof.residual[: form.d], total, accuracy)


def is_sharp_or_zero(proof: Proof, accuracy: float) -> bool:
    return is_sharp(proof, accuracy) or is_zero(proof, accuracy)


def is_negligible(form: Form, v: Array, total: float, accuracy: float) -> bool:
    """Whether v = Zᵀα is as good as 0, in each column's own unit. `total` is Σγ."""
    if not length(v) <= _negligible_length(form, total, accuracy):
        return False
    magnitude = form.rows.extent.magnitude
    sizes = form.spread + EPS * magnitude if form.is_shift_invariant else magnitude
    share = _zero_share(form, accuracy)
    return bool((np.abs(v) <= share * form.kappa * total * sizes).all())


def _negligible_length(form: Form, total: float, accuracy: float) -> float:
    """A share of Zᵀα's terms, or of a w that the scores would feel."""
    terms = form.kappa * total * form.radius
    felt = form.unit / form.radius if form.unit and form.radius else np.inf
    return _zero_share(form, accuracy) * min(terms, felt)


def _zero_share(form: Form, accuracy: float) -> float:
    return FINAL_ZERO if form.is_homogeneous or accuracy <= FINAL_ACCURACY else accuracy


def or_at_zero(proof: Proof) -> Proof:
    """The proof, or that at w = 0 if it is sharper.

    Rows that tie at w = 0 then do so exactly, and the gap is of second order in the multipliers.
    """
    if not 0 < length(proof.w) <= proof.error:
        return proof
    zero = proof.moved_to(offsets.with_best_offsets(proof.form, np.zeros(proof.x.shape)))
    return zero if zero.error < proof.error else proof
