"""A program on some of its rows, and the way from its proof to one for all."""

from dataclasses import dataclass

import numpy as np

from qpforms.certificate.multipliers import Dual, clip
from qpforms.certificate.proof import Proof, prove
from qpforms.form.form import Form
from qpforms.numerics.arrays import Array, DoubleDouble, Index, length


@dataclass(frozen=True, eq=False)
class Restriction:
    """`form` has the rows `index` of `whole`. The others are held at their multipliers."""

    whole: Form
    index: Index
    form: Form
    held: DoubleDouble | None = None  # γ on all rows, with zeros on `index`

    @classmethod
    def of(cls, whole: Form, index: Index, gamma: Array) -> "Restriction":
        """γ covers all rows, and may be plain or double-double."""
        if len(index) == whole.n:
            return cls(whole, index, whole)
        held = clip(whole, gamma)
        held[:, index] = 0.0
        moment = whole.precise_moment(held[: gamma.ndim])
        return cls(whole, index, whole.take(index, moment), held)

    def lift(self, proof: Proof) -> Proof:
        """The proof over all rows at a point of the restricted program."""
        if self.held is None:
            return proof
        gamma = self.held.copy()
        gamma[:, self.index] = proof.gamma
        # The held rows' moment was rounded to 32 digits before the others' was added to it.
        moment = self.form.constant[0]
        d = self.form.d
        rounded = length(moment[:d]) / (self.whole.rows.extent.radius or 1.0)
        rounded += float(np.abs(moment[d:]).sum())
        dual = Dual(gamma, proof.dual.moment, proof.dual.rounded + rounded)
        return prove(self.whole, proof.x, dual)
