"""Multipliers γ in their box, and their balance."""

from dataclasses import dataclass

import numpy as np

from qpforms.form.form import Form
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array, DoubleDouble, Index, where


@dataclass(frozen=True, eq=False)
class Dual:
    """Multipliers inside their box, and the moment (Zᵀγ, Aᵀγ − δ/κ) computed from them."""

    gamma: DoubleDouble
    moment: DoubleDouble
    rounded: float = 0.0  # the size of the partial sums that were rounded to 32 digits on the way

    @classmethod
    def of(cls, form: Form, gamma: Array) -> "Dual":
        """From any γ, plain or double-double."""
        gamma = clip(form, gamma)
        return cls(gamma, form.precise_moment(gamma))

    def primal(self, form: Form, t: DoubleDouble) -> DoubleDouble:
        """x = (Zᵀα, t)."""
        x = precise.scaled(self.moment, form.cost)
        x[:, form.d :] = t
        return x


def room(form: Form, gamma: DoubleDouble) -> Array:
    """s − γ."""
    return (form.caps - gamma[0]) - gamma[1]


def free_rows(form: Form, gamma: Array) -> Index:
    """The rows whose plain multipliers are strictly inside their box."""
    return where((gamma > 0) & (gamma < form.caps))


def clip(form: Form, gamma: Array) -> DoubleDouble:
    """γ, plain or double-double, moved into its box."""
    clipped = np.zeros((2, form.n))
    high = np.fmax(gamma if gamma.ndim == 1 else gamma[0], 0.0, out=clipped[0])
    np.minimum(high, form.caps, out=high)
    if gamma.ndim == 2:
        np.copyto(clipped[1], gamma[1], where=(high > 0) & (form.caps - gamma[0] > gamma[1]))
    return clipped


def balanced(form: Form, gamma: Array, movable: Index | None = None) -> Array:
    """Plain multipliers moved into their box and, up to rounding, onto Aᵀα = δ.

    Only the `movable` ones change, if they suffice.
    """
    if movable is not None:
        gamma = gamma.copy()
        if not form.has_offset or _balance_among(form, gamma, movable):
            return gamma
    gamma = np.clip(gamma, 0.0, form.caps)
    for group, excess in enumerate(form.group_sums(gamma) - form.needed):
        if excess:
            rows = form.members(group)
            gamma[rows] -= _correction(form.a[rows], gamma[rows], form.caps[rows], excess)
    return gamma


def misplaced(form: Form, gamma: DoubleDouble, r: Array, tolerance: float) -> Index:
    """The rows whose multipliers contradict the sign of their shortfall."""
    has_room = (gamma[0] < form.caps) | (gamma[1] < 0)
    return where(((r > tolerance) & has_room) | ((r < -tolerance) & (gamma[0] > 0)))


def _correction(a: Array, gamma: Array, caps: Array, excess: float) -> Array:
    """What to take from one group's γ: from its heavier side alone, if that has enough."""
    is_heavy = a * excess > 0
    shares = np.where(is_heavy, gamma, 0.0)
    if shares.sum() < abs(excess):
        spare = caps - gamma if caps[0] < np.inf else gamma + (not gamma.any())
        shares = np.where(is_heavy, gamma, spare)
    return a * excess * shares / (shares.sum() or 1.0)


def _balance_among(form: Form, gamma: Array, movable: Index) -> bool:
    """Balance γ in place on some rows, and say whether they had enough room."""
    excesses = form.group_sums(gamma) - form.needed
    for a, excess in zip(form.incidence(movable).T, excesses, strict=True):
        own = gamma[movable]
        shares = np.abs(a) * np.where(a * excess > 0, own, form.caps[movable] - own)
        if shares.sum() <= abs(excess):
            return False
        gamma[movable] -= a * excess * shares / shares.sum()
    return True
