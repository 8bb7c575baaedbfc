"""What a given Gram matrix that may be slightly indefinite adds to a proof's gap.

Weak duality needs |w − Zᵀα′|² ≥ 0 for all feasible α′. With a defect λ that square is only at
least −Σ λ_j Δ_j², where Δ = w − Zᵀα′. But moving α′_i off its bound costs |r_i| a unit, which
outweighs that on rows far from the margin. What is not outweighed is charged.
"""

from dataclasses import dataclass, replace

import numpy as np

from qpforms.certificate.proof import DEFAULT_TOL, Proof
from qpforms.data.kernels.defect import is_defect
from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.numerics.arrays import Array

# A charge below this share of the objective leaves w proven to the accuracy of any check.
NEGLIGIBLE = 1e-13
# A defect may be at most this share of the mean K_ii, which leaves lengths all but unchanged.
LARGEST_DEFECT = 1e-2
# Multipliers of a positive dual value add up to at most this many objectives, provided that the
# defect times the objective, and any shortfall without slack, are this small. The docs show why.
MASS_PER_OBJECTIVE, SMALL_DEFECT, SMALL_SHORTFALL = 8, 1 / 128, 1e-3


def charged(proof: Proof) -> Proof:
    """The proof, with bounds that hold even if its Gram matrix is not semidefinite."""
    rows = proof.form.rows.distinct
    if not isinstance(rows, KernelRows) or rows.matrix.defect is None or proof.gap == np.inf:
        return proof
    K, defect = rows.matrix.given, rows.matrix.defect
    assert K is not None
    freedom = _Freedom.of(proof, rows, defect)
    charge = freedom.charge(defect)
    if proof.form.is_homogeneous:  # the optimum is at most 0, the value at w = 0
        charge = min(charge, max(-proof.objective, 0.0))
    if charge > NEGLIGIBLE * proof.objective_size(DEFAULT_TOL):
        # Often K is definite on the few rows near the margin, and the others can bear the defect.
        moved = np.minimum(freedom.affordable(), LARGEST_DEFECT * K.diagonal().mean())
        if is_defect(K, moved):
            charge = min(charge, freedom.charge(moved))
    square = float(proof.w @ rows.matrix.precise_times(proof.w).values[0])
    charge += max(-square, 0.0) / 2  # the objective counts a negative |w|² as 0
    error = (1 + LARGEST_DEFECT) * (proof.error**2 + 2 * charge) ** 0.5
    return replace(proof, gap=proof.gap + charge, error=error, charge=charge)


@dataclass(frozen=True, eq=False)
class _Freedom:
    """For each coordinate j: |Δ_j| ≤ start + e, for an e up to `reach` that costs `price`·e."""

    start: Array
    reach: Array
    price: Array

    @classmethod
    def of(cls, proof: Proof, rows: KernelRows, defect: Array) -> "_Freedom":
        form = proof.form
        r = proof.r
        r_error = proof.shortfalls.error
        caps = form.kappa * form.caps
        mass = _largest_mass(proof, defect)
        is_capped = (r > r_error) & (caps <= mass) & form.has_slack
        prices = np.maximum(np.where(is_capped, r, -r) - r_error, 0.0)

        coordinates = np.resize(rows.index, form.n)
        price = np.full(rows.d, np.inf)
        np.minimum.at(price, coordinates, prices)
        reach = np.bincount(coordinates, np.minimum(caps, mass), rows.d).astype(np.float64)
        start = np.abs(proof.w - form.rows.combine(form.sign * np.where(is_capped, caps, 0.0)))
        return cls(start, reach, price)

    def charge(self, defect: Array) -> float:
        """The most that λ·Δ² exceeds the price. That is twice the need, to cover rounding."""
        used = self.reach > 0
        start = self.start[used]
        reach = self.reach[used]
        defect = defect[used]
        if not np.isfinite(reach).all():
            return np.inf
        # The excess is convex in e, so it is greatest at an end.
        at_far_end = defect * (start + reach) ** 2 - self.price[used] * reach
        return float(np.maximum(defect * start**2, at_far_end).sum())

    def affordable(self) -> Array:
        """A defect that the price outweighs. A coordinate that no row moves can have any."""
        defect = np.full(len(self.reach), np.inf)
        used = self.reach > 0
        defect[used] = 0.99 * self.price[used] / (self.reach[used] + 3 * self.start[used])
        return defect


def _largest_mass(proof: Proof, defect: Array) -> float:
    """A bound on Σα′ for multipliers whose dual value is as good as the proof's."""
    form = proof.form
    if form.fixes_mass:
        return form.mass
    size = proof.objective + float(defect @ proof.w**2) / 2
    is_feasible = form.has_slack or proof.sums.highest < SMALL_SHORTFALL
    if form.has_unit_margin and is_feasible and defect.max() * size <= SMALL_DEFECT:
        return MASS_PER_OBJECTIVE * size
    return np.inf
