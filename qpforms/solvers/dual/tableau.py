"""Solve many forms that are near one solved form, by pivoting from its active set.

With Q the rows' Gram matrix, the margins over κ are y = Qγ + At/κ. A row on a bound has its γ
given, and a free row its y. The *tableau* says how the other of each couple responds, so a new
active set costs only a solve in the few rows that have changed sides.
"""

import numpy as np

from qpforms.certificate.proof import Proof
from qpforms.form.form import Form
from qpforms.numerics.arrays import Array, Mask, join, where

MAX_ROWS = 6000  # as the tableau has their square of entries
MAX_PIVOTS = 200
# On Q's diagonal, so that repeated rows may be free together. It adds as little to the gap.
RIDGE = 1e-13
# Against the largest γ or y: what is too small to change a row's side.
NOISE = 1e-11


class Tableau:
    """Raises LinAlgError if the free rows do not fix the offsets."""

    def __init__(self, solved: Proof) -> None:
        self.form = form = solved.form
        n = form.n
        gamma = solved.gamma[0]
        A = form.incidence(np.arange(n))[:, : form.groups * form.has_offset]
        K = np.zeros((n + A.shape[1],) * 2)
        form.rows.gram(np.arange(n), form.sign, K)
        K[:n, n:], K[n:, :n] = A, A.T
        K[np.diag_indices(n)] += RIDGE * form.rows.extent.radius**2

        z = join(gamma, solved.t[: A.shape[1]] / form.kappa)
        y = K @ z
        self.is_free = join((gamma > 0) & (gamma < form.caps), np.ones(A.shape[1], dtype=np.bool_))
        self.given = np.where(self.is_free, y, z)
        self.found = np.where(self.is_free, z, y)
        free = where(self.is_free)
        inverse = np.linalg.inv(K[np.ix_(free, free)])
        W = inverse @ K[free]
        K -= K[free].T @ W
        K[free], K[:, free] = W, -W.T
        K[np.ix_(free, free)] = inverse
        self.responses = K  # a row for each given value
        # Put the free rows exactly on the margin, so that they need not move again.
        change = (self._targets(form) - y)[free]
        self.given[free] += change
        self.found += change @ K[free]
        z, y = np.where(self.is_free, (self.found, self.given), (self.given, self.found))
        self.start = z, self._targets(form) - y
        self.slop, self.doubt = NOISE * np.abs(z[:n]).max(), NOISE * np.abs(y[:n]).max()

    def _targets(self, other: Form) -> Array:
        """The y of a row on the margin, and the balances."""
        n = self.form.n
        return join(np.broadcast_to(self.form.q / other.kappa, n), other.needed)[: len(self.given)]

    def solve(self, caps: Array, other: Form) -> tuple[Array, Array, Array] | None:
        """γ, t and the margins, for these caps and another form's κ and demand; or None."""
        n, was_free = self.form.n, self.is_free
        offsets = len(was_free) - n
        targets = self._targets(other)
        caps = join(caps, np.zeros(offsets))
        is_row = np.arange(len(caps)) < n
        is_free = was_free & ((caps > 0) | ~is_row)
        bounds = np.where(~was_free & (self.given > 0), caps, 0.0)
        can_move = caps > 0
        z, r = self.start
        # Follow the straight way from the solved form, and stop at each row that changes sides.
        for _ in range(MAX_PIVOTS):
            try:
                goal_z, goal_y = self._at(is_free, np.where(is_free, targets, bounds))
            except np.linalg.LinAlgError:
                return None
            goal_r = targets - goal_y
            is_out = (goal_z < -self.slop) | (goal_z > caps + self.slop)
            is_wrong = np.where(is_free, is_out, np.where(bounds > 0, -goal_r, goal_r) > self.doubt)
            wrong = where(is_wrong & can_move)
            if not len(wrong):
                t = other.kappa * goal_z[n:] if offsets else np.zeros(1)
                return np.clip(goal_z[:n], 0.0, caps[:n]), t, other.kappa * goal_y[:n]
            ends = np.where(goal_z[wrong] > 0, caps[wrong], 0.0)
            now = np.where(is_free[wrong], z[wrong] - ends, r[wrong])
            later = np.where(is_free[wrong], goal_z[wrong] - ends, goal_r[wrong])
            shares = np.maximum(-now * np.sign(later), 0.0) / (np.abs(now) + np.abs(later))
            first = shares.argmin()
            z, r = z + shares[first] * (goal_z - z), r + shares[first] * (goal_r - r)
            bounds[wrong[first]] = ends[first]
            is_free[wrong[first]] ^= True
        return None

    def _at(self, is_free: Mask, wanted: Array) -> tuple[Array, Array]:
        """(γ, t/κ) and (y, balances), given the first on bound rows and the second on free ones."""
        is_switched = is_free != self.is_free
        change = np.where(is_switched, 0.0, wanted - self.given)
        change[np.abs(change) <= NOISE / 100 * np.abs(wanted)] = 0.0
        moved, switched = where(change != 0), where(is_switched)
        found = self.found + change[moved] @ self.responses[moved]
        if len(switched):
            responses = self.responses[switched]
            change[switched] = np.linalg.solve(responses[:, switched].T, (wanted - found)[switched])
            found += change[switched] @ responses
        given = self.given + change
        z = np.where(is_free, np.where(self.is_free, found, given), wanted)
        return z, np.where(self.is_free, given, found)
