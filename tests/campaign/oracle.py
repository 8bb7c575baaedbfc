"""The six programs in exact rationals, for a dozen rows. It shares no code with qpforms."""

from fractions import Fraction

import numpy as np

exact = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])


class Oracle:
    """min ½|w|² + δt + Σ u_i ξ_i with <w, z_i> + a_i t ≥ q − ξ_i. `w` is None if infeasible."""

    def __init__(self, name, X, y, C, nu, weights):
        Z, s, y, ones = exact(X), exact(weights), exact(y), exact(np.ones(len(X)))
        self.q, self.delta, self.a, self.u = 1, 0, 0 * ones, Fraction(C) * s
        if name == "one_class_nu":
            self.q, self.delta, self.a = 0, 1, ones
            self.u = s / (Fraction(nu) * s.sum()) if nu else None
        elif name in ("soft_margin", "hard_margin"):
            Z, self.a, self.u = Z * y[:, None], y, self.u if name == "soft_margin" else None
        elif name.startswith("paired"):
            Z, s, self.u = np.vstack([Z, Z]), np.tile(s, 2), np.tile(self.u, 2)
            self.a = np.append(ones, -ones) * (name == "paired")
        self.rows = np.flatnonzero(s)
        self.Z, self.a = Z[self.rows], self.a[self.rows]
        self.u = None if self.u is None else self.u[self.rows]
        self.w = self.value = None
        if (found := self._solve()) is not None:
            alpha, self.t = found
            self.w = alpha @ self.Z
            self.value = self.objective(self.w, self.t)
            assert self.value == self.q * alpha.sum() - self.w @ self.w / 2

    def shortfalls(self, w, t):
        return self.q - self.Z @ w - self.a * t

    def objective(self, w, t):
        slack = 0 if self.u is None else self.u @ np.maximum(self.shortfalls(w, t), 0)
        return w @ w / 2 + self.delta * t + slack

    def interval(self):
        """The least and the greatest optimal t, or −∞."""
        if self.u is None:
            return self.t, self.t
        kinks = sorted(self.a * self.shortfalls(self.w, 0))
        best = [t for t in kinks if self.objective(self.w, t) == self.value]
        endless = best[0] == kinks[0] and self.objective(self.w, best[0] - 1) == self.value
        return -np.inf if endless else best[0], best[-1]

    def _solve(self):
        """α and t from the KKT system, a complementarity problem in (α, t⁺, t⁻, ξ)."""
        n, columns, rhs = len(self.a), [self.a, -self.a], [self.delta, -self.delta]
        if self.u is not None:
            columns, rhs = [*columns, *np.eye(n, dtype=int).astype(object)], [*rhs, *self.u]
        B = np.array(columns)
        M = np.block([[self.Z @ self.Z.T, B.T], [-B, np.zeros((len(B), len(B)), object)]])
        z = lemke(M, np.array([-self.q] * n + rhs, dtype=object))
        return None if z is None else (z[:n], z[n] - z[n + 1])


def lemke(M, q):
    """z ≥ 0 with Mz + q ≥ 0 and z·(Mz + q) = 0 for a semidefinite M, or None if there is none."""
    n = len(q)
    if (q >= 0).all():
        return 0 * q
    table = np.column_stack([q, np.eye(n, dtype=object), -M, np.full(n, -1, object)]) + Fraction(0)
    basis, artificial = list(range(1, n + 1)), 2 * n + 1
    row, entering = min(range(n), key=lambda i: list(table[i, : n + 1])), artificial
    while True:
        table[row] /= table[row, entering]
        used = np.flatnonzero(table[row])
        for i in set(np.flatnonzero(table[:, entering])) - {row}:
            table[i, used] -= table[i, entering] * table[row, used]
        leaving, basis[row] = basis[row], entering
        if leaving == artificial:
            values = dict(zip(basis, table[:, 0], strict=True))
            return np.array([values.get(n + 1 + j, Fraction(0)) for j in range(n)])
        entering = leaving + n if leaving <= n else leaving - n
        rows = np.flatnonzero(table[:, entering] > 0)
        if not len(rows):
            return None
        for column in range(n + 1):  # the lexicographic ratio test, which cannot cycle
            ratios = table[rows, column] / table[rows, entering]
            rows = rows[ratios == min(ratios)]
        row = rows[0]
