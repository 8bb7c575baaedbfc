"""A program in rationals, sharing no code with qpforms.

`exact=True` only proposes multipliers. They count once their duality gap here is exactly 0.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import scipy.sparse
from flint import arb, ctx, fmpq, fmpq_mat

import qpforms as qp

from .cases import LABELLED, REGRESSIONS

BITS = 240  # to which irrational numbers are kept
MAX_RANK = 300  # that exact mode takes
MAX_FACTORED = 25  # distinct rows under an RBF kernel. More have no optimum, only a duality gap.


def exact(values):
    return _objects(
        v if isinstance(v, fmpq) else fmpq(*v.as_integer_ratio()) for v in np.ravel(values).tolist()
    ).reshape(np.shape(values))


def _objects(values):
    return np.fromiter(values, dtype=object)


def _times(matrix, vector):
    return _objects((matrix * fmpq_mat(len(vector), 1, vector.tolist())).entries())


def _rational(ball):
    mantissa, exponent = ball.mid().man_exp()
    return mantissa * fmpq(2) ** int(exponent)


@dataclass(frozen=True)
class Vector:
    """A vector of feature space, by its inner products with the points and with itself."""

    scores: np.ndarray
    square: fmpq
    coef: np.ndarray | None = None  # if it is known as Σ coef_i·φ(x_i)

    def __truediv__(self, divisor):
        return Vector(self.scores / divisor, self.square / divisor**2)

    def squared_distance(self, other):
        return self.square - 2 * other.coef @ self.scores + other.square


class Space:
    """The inner products among a case's points."""

    def __init__(self, case):
        self.case, self.n = case, len(case.X)
        self.features = self.gram = self.wide_gram = None
        if case.kernel == "rbf gram" and self.n <= 200:
            self.gram = fmpq_mat(exact(case.stored()).tolist())
        elif case.kernel == "rbf gram":
            self.wide_gram = case.stored().astype(np.longdouble)
        elif case.kernel == "rbf" and len(np.unique(case.X, axis=0)) > MAX_FACTORED:
            X = case.X.astype(np.longdouble)
            distances = np.array([np.square(X - row).sum(axis=1) for row in X])
            self.wide_gram = np.exp(-case.function.gamma * distances)
        else:
            rows = _rbf_factor(case.X, case.function) if case.kernel == "rbf" else exact(case.X)
            self.rows, self.features = rows, fmpq_mat(rows.tolist())
            self._columns = self.features.transpose()

    def vector(self, coef):
        if self.wide_gram is not None:
            high = coef.astype(float)
            scores = self.wide_gram @ (
                high.astype(np.longdouble) + (coef - exact(high)).astype(float)
            )
            scores = exact(scores.astype(float)) + exact(
                (scores - scores.astype(float)).astype(float)
            )
        elif self.gram is not None:
            scores = _times(self.gram, coef)
        elif self.case.kernel == "polynomial":
            used = np.flatnonzero(coef)
            scores = _times(self._polynomial_columns(used), coef[used])
        else:
            scores = _times(self.features, _times(self._columns, coef))
        return Vector(scores, coef @ scores, coef)

    def squares(self):
        """k(x_i, x_i)."""
        if self.features is None:  # an RBF kernel that is not factored
            return exact(np.ones(self.n))
        squares = (self.rows * self.rows).sum(axis=1)
        if self.case.kernel != "polynomial":
            return squares
        kernel = self.case.function
        return (squares * exact(kernel.gamma)[()] + exact(kernel.coef0)[()]) ** kernel.degree

    def reported(self, solution):
        """The w that a Solution predicts with."""
        classifier = solution.classifier
        w = exact(classifier.w)
        if classifier.table is None:
            return Vector(_times(self._features_of(classifier), w), w @ w)
        coef = exact(np.zeros(self.n))
        np.add.at(coef, self._rows_of(classifier.table), w)
        return self.vector(coef)

    def _rows_of(self, table):
        points = table.points.toarray() if scipy.sparse.issparse(table.points) else table.points
        keys = np.arange(self.n)[:, None] if self.case.kernel.endswith("gram") else self.case.X
        place = {tuple(key): i for i, key in enumerate(keys.tolist())}
        return np.array([place[tuple(point)] for point in points.tolist()], dtype=int)

    def _features_of(self, classifier):
        if self.case.kernel == "linear":
            return self.features
        if self.case.kernel == "polynomial":
            return self._monomials
        # A given kernel's features are the Gram–Schmidt basis of some of its points.
        basis, columns = [], []
        for row in self._rows_of(classifier.phi.pivots):
            coef = exact(np.eye(1, self.n, row)[0])
            for earlier in basis:
                coef = coef - earlier.coef * (earlier.scores[row] / earlier.square)
            basis.append(self.vector(coef))
            with ctx.workprec(BITS):
                columns.append(
                    (basis[-1].scores * _rational(arb(basis[-1].square).rsqrt())).tolist()
                )
        return fmpq_mat(columns).transpose()

    def for_exact_mode(self):
        """X and a kernel that `exact=True` takes, with these inner products."""
        if self.case.kernel != "rbf":
            return self.case.X, self.case.function
        return np.vectorize(lambda value: Fraction(int(value.p), int(value.q)))(self.rows), None

    def _polynomial_columns(self, used):
        kernel = self.case.function
        gamma, coef0 = exact([kernel.gamma, kernel.coef0])
        some = fmpq_mat(len(used), self.rows.shape[1], self.rows[used].ravel().tolist())
        products = (self.features * some.transpose()).entries()
        return fmpq_mat(self.n, len(used), [(gamma * p + coef0) ** kernel.degree for p in products])

    @cached_property
    def _monomials(self):
        kernel, (n, d), columns = self.case.function, self.rows.shape, []
        padded = np.column_stack([self.rows, exact(np.ones(n))])
        weights = exact([kernel.gamma] * d + [kernel.coef0] * (kernel.coef0 > 0))
        for factors in map(list, combinations_with_replacement(range(len(weights)), kernel.degree)):
            orders = math.prod(map(math.factorial, Counter(factors).values()))
            with ctx.workprec(BITS):
                scale = arb(weights[factors].prod() * math.factorial(kernel.degree) / orders).sqrt()
            columns.append((padded[:, factors].prod(axis=1) * _rational(scale)).tolist())
        return fmpq_mat(columns).transpose()


def _rbf_factor(X, kernel):
    """Rows whose inner products are the kernel's values to about 2^−BITS."""
    distinct, copies = np.unique(X, axis=0, return_inverse=True)
    rows, gamma, columns = exact(distinct), exact(kernel.gamma), []
    with ctx.workprec(3 * BITS):
        rest = np.array([[arb(-gamma * ((x - y) @ (x - y))).exp() for x in rows] for y in rows])
        while (pivot := max(diagonal := [v.mid() for v in rest.diagonal()])) > 2.0**-BITS:
            column = np.array([v.mid() for v in rest[diagonal.index(pivot)] / pivot.sqrt()])
            rest = rest - np.outer(column, column)
            columns.append(
                [fmpq((v * 2**BITS).mid().floor().unique_fmpz(), 2**BITS) for v in column]
            )
    return np.array(columns, dtype=object).T[copies.ravel()]


class Program:
    """min ½|w|² + δᵀt + Σ u_i ξ_i with sign_i·<w, φ(x_i)> + (At)_i ≥ q_i − ξ_i.

    t holds the program's own variables, in the order of `names`.
    """

    def __init__(self, space, name, value):
        case, is_regression = space.case, name in REGRESSIONS
        self.space, self.name, self.value = space, name, value
        weights = exact(np.ones(space.n) if case.weights is None else case.weights)
        self.kept = np.flatnonzero(
            np.tile(weights, 1 + (name.startswith("paired") or is_regression))
        )
        self.source = self.kept % space.n
        side = case.y[self.source] if name in LABELLED else np.where(self.kept < space.n, 1, -1)
        self.side, ones = exact(side), exact(np.ones(len(side)))
        self.sign = ones if name.startswith("paired") else self.side

        first, second, S = exact(value or 0)[()], exact(case.second or 0)[()], weights.sum()
        self.kappa, self.q, offsets = first, ones, {"b": (self.side, 0)}
        if name in ("one_class_c", "paired_no_offset"):
            offsets = {}
        elif name in ("one_class_nu", "svdd"):
            self.kappa, offsets = first and 1 / (first * S), {"rho": (-ones, -1)}
            self.q = space.squares()[self.source] / 2 if name == "svdd" else 0 * ones
        elif name == "nu_svc":
            self.kappa, self.q, offsets["rho"] = 1 / S, 0 * ones, (-ones, -first)
        elif name == "svr":
            self.q = self.side * exact(case.y)[self.source] - second
        elif name == "nu_svr":
            self.q = self.side * exact(case.y)[self.source]
            offsets["epsilon"] = ones, first * second * S
        self.names = list(offsets)
        self.A = np.array([column for column, _ in offsets.values()] or [0 * ones]).T
        self.delta = _objects([cost for _, cost in offsets.values()] or [0])
        self.u = weights[self.source] * self.kappa if value else None

    def offsets_of(self, answer):
        return exact([getattr(answer, name) for name in self.names] or [0])

    def shortfalls(self, w, t):
        return self.q - self.sign * w.scores[self.source] - self.A @ t

    def objective(self, w, t):
        """With ξ = r⁺. Without slack, the point is first scaled, or ρ lowered, to be feasible."""
        r, value = self.shortfalls(w, t), w.square / 2 + self.delta @ t
        if self.u is not None:
            return value + self.u[r > 0] @ r[r > 0]
        worst = max(r.max(), 0)
        if self.names == ["rho"]:
            return value + worst
        return value / (1 - worst) ** 2 if worst < 1 else None

    def least_objective(self, tol, radius):
        """What the docs put in the place of an objective of 0."""
        if self.name in ("one_class_nu", "nu_svc"):
            return tol * (float(self.delta[-1]) * (radius or self.name == "nu_svc")) ** 2
        if self.name in REGRESSIONS:
            return 2e-20 * float((abs(self.q).max() or 1) * self.u.sum())
        if self.name == "svdd":
            span = np.linalg.norm(np.ptp(self.space.case.X[self.source], axis=0))
            is_linear = self.space.case.kernel == "linear"
            return 1e-5 * ((is_linear and min(span, radius)) or radius or 1) ** 2 / 2
        return 0.0

    def combine(self, alpha):
        coef = exact(np.zeros(self.space.n))
        np.add.at(coef, self.source, self.sign * alpha)
        return self.space.vector(coef)

    def lower_bound(self, alpha):
        """The dual objective and Zᵀα, at the caller's α made feasible, the freest rows first."""
        alpha = np.maximum(exact(alpha)[self.kept], 0)
        alpha = alpha if self.u is None else np.minimum(alpha, self.u)
        balances = [(self.A[:, 0], self.delta[0])]
        if len(self.names) > 1:  # then each side has half of the mass
            balances = [(1 * (self.side == side), abs(self.delta[1]) / 2) for side in (1, -1)]
        for a, wanted in balances:
            self._balance(alpha, exact(a), wanted)
        assert (alpha @ self.A == self.delta).all()
        v = self.combine(alpha)
        return self.q @ alpha - v.square / 2, v

    def costs_to_round(self, optimum):
        """How far above the optimum its own rounding to floats is."""
        space, coef = self.space, optimum.w.coef
        if space.case.kernel == "linear":
            w = exact(_times(space._columns, coef).astype(float))
            rounded = Vector(_times(space.features, w), w @ w)
        else:
            rounded = space.vector(exact(coef.astype(float)))
        value = self.objective(rounded, exact(optimum.t.astype(float)))
        return np.inf if value is None else float(value - optimum.value)

    def _balance(self, alpha, a, wanted):
        excess = a @ alpha - wanted
        freedom = alpha if self.u is None or not excess else np.minimum(alpha, self.u - alpha)
        for i in np.argsort(-freedom) if excess else ():
            if not excess:
                break
            moved = max(alpha[i] - a[i] * excess, 0)
            moved = moved if self.u is None else min(moved, self.u[i])
            alpha[i], excess = moved, excess + a[i] * (moved - alpha[i])

    def verified(self, proposal):
        """An `Optimum`, "infeasible", or None if the proposal of exact mode proves nothing."""
        if proposal.infeasibility is not None:
            ray = exact(proposal.infeasibility)[self.kept]
            balanced = (ray >= 0).all() and ray.any() and self.side @ ray == 0
            proven = balanced and self.u is None and self.combine(ray).square == 0
            return "infeasible" if proven else None
        value, w = self.lower_bound(proposal.alpha)
        t = self.offsets_of(proposal)
        proven = self.objective(w, t) == value == exact(proposal.objective)[()]
        if proposal.w is not None:
            coordinates = exact(proposal.w)
            stated = Vector(_times(self.space.features, coordinates), coordinates @ coordinates)
            proven = proven and stated.squared_distance(w) == 0
        return Optimum(w, t, value, proposal.offset_interval) if proven else None

    def propose(self, seconds):
        """The answer of exact mode, or None if it has none in time or within its limits."""
        case = self.space.case
        if self.space.features is None or min(case.X.shape) > MAX_RANK or seconds == 0:
            return None
        X, kernel = self.space.for_exact_mode()
        arguments = replace(case, program=self.name, value=self.value).arguments()
        problem = qp.build(self.name, X, *arguments, weights=case.weights, kernel=kernel)
        try:
            return qp.solve(problem, exact=True, time_limit=seconds).exact
        except qp.InputError:
            return None


@dataclass(frozen=True)
class Optimum:
    w: Vector
    t: np.ndarray
    value: fmpq
    offset_interval: tuple | None
