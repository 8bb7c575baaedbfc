"""The general form, of which a canonical QP is the case with only hard rows:

    minimise ½xᵀPx + cᵀx + constant + Σ ψ_i(r_i),    r = Ax − b,
    ψ_i(r) = max of αr − α²/(2k_i) over l_i ≤ α ≤ u_i.

The *box* [l, u] and the *stiffness* k say what a row is:

| row | box | k |
|---|---|---|
| an inequality; an equality | [0, ∞); (−∞, ∞) | ∞ |
| a hinge of cost C | [0, C] | ∞ |
| C times a squared hinge; a square | [0, ∞); (−∞, ∞) | 2C |
| C times Huber's loss | [−2CM, 2CM] | 2C |

A row is *curved* if k is finite, and *hard* if it is not and its box is unbounded. At the optimum
Px + c + Aᵀα = 0, and each row's *excess* r − α/k is 0, or points out of the box.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, DoubleDouble, Index, Mask, Matrix, join, where

# The relative error of a row's numbers, where reducing the program had to round them.
ROUNDED = 4 * EPS
# The relative error of a double-double sum of up to a million terms, against their sizes.
PRECISE = 8 * EPS**2
# Dense rows are transposed this many at a time, so that they stay in the cache.
CHUNK = 1024
LANES = 32  # short rows side by side, which NumPy reduces far faster
# A row this far from where its multiplier would leave its bound, against its terms, is *settled*.
SETTLED = 1e-9


class Losses(NamedTuple):
    """All of each ψ_i(A_i x − b_i) but A."""

    b: Array
    lower: Array
    upper: Array
    stiffness: Array
    is_rounded: Mask

    def take(self, index: Index | Mask) -> "Losses":
        return Losses._make(values[index] for values in self)

    def joined(self, others: "Losses") -> "Losses":
        return Losses._make(map(np.append, self, others))

    @property
    def is_curved(self) -> Mask:
        return self.stiffness < np.inf

    @property
    def is_hard(self) -> Mask:
        return (self.upper - self.lower == np.inf) & (self.stiffness == np.inf)

    @property
    def is_two_sided(self) -> Mask:
        """Equalities and squares, whose multipliers have no bound."""
        return (self.lower == -np.inf) & (self.upper == np.inf)

    def multipliers(self, r: Array, otherwise: Array) -> Array:
        """The α that go with r on curved rows, and `otherwise` on the rest."""
        is_curved = self.is_curved
        pull = np.where(is_curved, self.stiffness, 0.0) * r
        return np.where(is_curved, np.clip(pull, self.lower, self.upper), otherwise)

    def room(self, alpha: DoubleDouble) -> Array:
        """How far each α is above its lower bound, and below its upper one."""
        return np.array([(alpha[0] - self.lower) + alpha[1], (self.upper - alpha[0]) - alpha[1]])


@dataclass(frozen=True, eq=False)
class Pair:
    """A point and its multipliers, to about 32 digits."""

    x: DoubleDouble
    alpha: DoubleDouble

    @classmethod
    def of(cls, x: Array, alpha: Array) -> "Pair":
        return cls(precise.widen(x), precise.widen(alpha))


@dataclass(frozen=True, eq=False)
class GeneralForm:
    """P and A are both dense or both sparse."""

    P: Any
    c: DoubleDouble  # with the constant as one more entry
    A: Any
    losses: Losses
    c_error: Array

    @property
    def n(self) -> int:
        return self.A.shape[1]

    @property
    def m(self) -> int:
        return self.A.shape[0]

    @property
    def is_dense(self) -> bool:
        return isinstance(self.A, np.ndarray)

    @cached_property
    def A_sizes(self) -> Any:
        return abs(self.A)

    @cached_property
    def P_sizes(self) -> Any:
        return abs(self.P)

    @cached_property
    def magnitudes(self) -> Array:
        """The largest size in each column of A."""
        if self.is_dense:
            cut = self.m % LANES
            wide = self.A[cut:].reshape(self.m // LANES, LANES * self.n)
            ends = np.maximum(wide.max(axis=0, initial=0.0), -wide.min(axis=0, initial=0.0))
            return np.vstack([ends.reshape(LANES, self.n), np.abs(self.A[:cut])]).max(axis=0)
        largest = np.zeros(self.n)
        np.maximum.at(largest, self.A.indices, np.abs(self.A.data))
        return largest

    @cached_property
    def _columns(self) -> list[Matrix]:
        """Aᵀ with b below it, in pieces."""
        A, b = self.A, self.losses.b
        if not self.is_dense:
            return [sp.vstack([sp.csr_array(A.T), sp.csr_array(b[None])], format="csr")]
        pieces = []
        for at in range(0, self.m or 1, CHUNK):
            piece = np.empty((self.n + 1, len(b[at : at + CHUNK])))
            piece[:-1], piece[-1] = A[at : at + CHUNK].T, b[at : at + CHUNK]
            pieces.append(piece)
        return pieces

    def residuals(self, x: DoubleDouble) -> DoubleDouble:
        """r = Ax − b."""
        coef = np.concatenate([x, [[-1.0], [0.0]]], axis=1)
        return np.concatenate([combination(piece, coef) for piece in self._columns], axis=1)

    def row_terms(self, x: Array) -> Array:
        """The absolute sum of the terms of each r_i."""
        return self.A_sizes @ np.abs(x) + np.abs(self.losses.b)

    def excess(self, r: DoubleDouble, alpha: DoubleDouble) -> Array:
        """r − α/k, rounded once or twice."""
        excess = r[0].copy()
        curved = where(self.losses.is_curved)
        if len(curved):
            k = self.losses.stiffness[curved]
            pull = precise.times(r[:, curved], precise.widen(k))
            excess[curved] = precise.add(pull, -alpha[:, curved])[0] / k
        return excess

    def gradient(self, pair: Pair) -> Array:
        """Px + c + Aᵀα, rounded once."""
        parts = combination(self.P, pair.x), self.c[:, :-1], combination(self.A, pair.alpha)
        return precise.add(*parts)[0]

    def column_terms(self, x: Array, alpha: Array) -> Array:
        """The absolute sum of the terms of each entry of the gradient."""
        return self.P_sizes @ np.abs(x) + np.abs(self.c[0, :-1]) + np.abs(alpha) @ self.A_sizes

    def smooth_part(self, x: DoubleDouble) -> Array:
        """½xᵀPx + cᵀx + constant, high and low."""
        factors = self.c.copy()
        factors[:, :-1] = precise.add(combination(self.P, x) / 2, self.c[:, :-1])
        terms = precise.times(factors[:, :-1], x)
        return precise.total(join(terms.ravel(), factors[:, -1]))

    def settled(self, x: Array, alpha: Array) -> tuple[Mask, float]:
        """The rows that stay on their bound if x moves a little, and how far their r may move."""
        b, lower, upper, stiffness, _ = self.losses
        room = SETTLED * float(self.magnitudes @ np.abs(x))
        excess = self.A @ x - b - alpha / stiffness
        margin = 2 * room + SETTLED * np.abs(b)
        return (alpha == lower) & (excess < -margin) | (alpha == upper) & (excess > margin), room

    def holding(self, is_held: Mask, alpha: Array) -> "GeneralForm":
        """The form on the other rows, with these held at α. It is nowhere above the whole."""
        if not is_held.any():
            return self
        pulling = where(is_held & (alpha != 0))
        pull = alpha[pulling]
        b, _, _, stiffness, is_rounded = self.losses.take(pulling)
        held = np.empty(self.c.shape)
        held[:, :-1] = precise.weighted_sum(self.A, pull, pulling)
        bends = pull * pull / (2 * stiffness)
        held[:, -1:] = -precise.weighted_sum(join(b, bends)[:, None], join(pull, np.ones(len(b))))

        doubt = np.abs(pull) * np.where(is_rounded, 2 * ROUNDED, PRECISE)
        error = np.append(self.magnitudes * doubt.sum(), doubt @ np.abs(b) + ROUNDED * bends.sum())
        unpulled = where(held[0, :-1] == 0)  # such a column may have no error at all
        error[unpulled] = doubt @ abs(self.A[:, unpulled][pulling])
        rows = where(~is_held)
        return replace(
            self,
            c=precise.add(self.c, held),
            A=self.A[rows],
            losses=self.losses.take(rows),
            c_error=self.c_error + error + PRECISE * np.abs(self.c[0]),
        )


def combination(M: Matrix, coef: DoubleDouble) -> DoubleDouble:
    """Σ coef_i·M_i."""
    flat = coef.ravel()
    used = where(flat != 0)
    return precise.weighted_sum(M, flat[used], used % (M.shape[0] or 1))
