"""Small seeded QPs of any kind, judged against Lemke's method in rationals."""

from dataclasses import dataclass
from fractions import Fraction
from unittest import mock

import cvxpy as cp
import numpy as np

import qpforms as qp
from qpforms.general import search

from .judge import guarded
from .oracle import exact, lemke

KINDS = ("plain", "degenerate", "infeasible", "unbounded", "scaled", "shifted", "losses")
LOSSES = ("hinge", "squared hinge", "absolute", "insensitive", "quantile", "huber", "square")
FACTORS = (1.0, 1 + 2.0**-50, 1 + 2.0**-30, 1 + 2.0**-12, 2.0)  # between two sides of a claim


@dataclass
class Stated:
    """A Problem, and beside it min ½xᵀPx + cᵀx with Ax ≤ b, whose first variables are its own."""

    problem: cp.Problem
    P: np.ndarray
    c: np.ndarray
    A: np.ndarray
    b: np.ndarray
    places: dict

    def optimum(self):
        """The status, x and the value."""
        P, c, A, b = self.P, self.c, self.A, self.b
        n, zeros = len(c), np.zeros((len(b), len(b)), object)
        M = np.block([[P, -P, A.T], [-P, P, -A.T], [-A, A, zeros]])
        if (z := lemke(M, np.concatenate([c, -c, b]))) is not None:
            x = z[:n] - z[n : 2 * n]
            return "optimal", x, x @ P @ x / 2 + c @ x
        M[: 2 * n, : 2 * n] = 0
        is_feasible = lemke(M, np.concatenate([0 * c, 0 * c, b])) is not None
        return "unbounded" if is_feasible else "infeasible", None, None


def draw(seed, factor=1.0):
    """`factor` multiplies the linear term, or the cost of the losses."""
    rng = np.random.default_rng([seed, 16])
    kind = KINDS[seed % len(KINDS)]
    return _with_loss(rng, factor) if kind == "losses" else _of_matrices(rng, kind, factor)


def _numbers(rng, *shape):
    if rng.random() < 0.6:
        return rng.integers(-3, 4, shape).astype(float)
    return rng.normal(size=shape) * (rng.random(shape) < 0.8)


def _of_matrices(rng, kind, factor):
    n, m, k = rng.integers(1, 6), rng.integers(0, 7), rng.integers(0, 3)
    F = rng.integers(-3, 4, (rng.integers(0, n + 2), n)).astype(float)
    P = F.T @ F if rng.random() < 0.6 else np.diag(rng.integers(0, 3, n) * 1.0)
    c, A, E = _numbers(rng, n), _numbers(rng, m, n), _numbers(rng, k, n)
    centre = rng.integers(-2, 3, n) + (kind == "shifted") * 2.0 ** rng.integers(10, 31)
    if kind in ("degenerate", "shifted"):
        A, E = np.round(2 * A), np.round(2 * E)
        A = np.vstack([A, A[:1], -A[1:2], A[:2].sum(axis=0, keepdims=True), np.zeros((1, n))])
        E = np.vstack([E, 2 * E[:1]])
        c = -P @ centre - rng.integers(0, 2, len(A)) @ A
    room = rng.integers(0, 2, len(A)) if kind == "degenerate" else rng.random(len(A))
    b, e = A @ centre + room, E @ centre
    if kind == "infeasible" and m:
        weights = rng.integers(0, 3, m)
        A, b = np.round(A), np.round(b)
        excess = 2.0 ** -rng.integers(0, 30)
        A, b = np.vstack([A, -weights @ A]), np.append(b, -weights @ b - excess)
    if kind == "unbounded":
        P[0], P[:, 0], E[:, 0], A[:, 0] = 0, 0, 0, -np.abs(A[:, 0])
        c[0] = -(10.0 ** -rng.integers(0, 12))
    if kind == "scaled":
        columns, rows = (2.0 ** rng.integers(-25, 26, size) for size in (n, len(A)))
        boost = 2.0 ** rng.integers(-30, 31)
        P, c = boost * P * np.outer(columns, columns), boost * c * columns
        A, b, E = A * np.outer(rows, columns), b * rows, E * columns
        if rng.random() < 0.3:
            A, b = np.vstack([A, np.eye(n)]), np.append(b, np.full(n, 1e20))

    c = factor * c
    is_nonneg = rng.random() < 0.2
    x = cp.Variable(n, "x", nonneg=bool(is_nonneg))
    objective = cp.quad_form(x, cp.psd_wrap(P)) / 2 + c @ x
    constraints = [A @ x <= b][: len(A)] + [E @ x == e][: len(E)]
    A = np.vstack([A, E, -E, -np.eye(n)[: n * is_nonneg]])
    b = np.concatenate([b, e, -e, np.zeros(n * is_nonneg)])
    problem = cp.Problem(cp.Minimize(objective), constraints)
    return Stated(problem, *map(exact, (P, c, A, b)), {"x": slice(n)})


def _with_loss(rng, factor):
    """Each row has two more variables: s, which is charged by its size, and t, by its square."""
    n, d = rng.integers(2, 6), rng.integers(1, 3)
    X = _numbers(rng, n, d) * 2.0 ** rng.integers(-6, 12, d) + rng.choice([0, 0, 1000])
    y, C = _numbers(rng, n), factor * 2.0 ** rng.integers(-4, 8)
    loss, ridge = rng.choice(LOSSES), rng.choice([0.0, 1.0, 1.0])
    w, offset = cp.Variable(d, "w"), cp.Variable(name="b")
    r = y - X @ w - offset
    # The term, then s ≥ slope·r − band for each slope, and the costs of s and of t².
    term, slopes, band, cost, square = {
        "hinge": (cp.pos(r), (1, 0), 0, 1, None),
        "squared hinge": (cp.square(cp.pos(r)), (1, 0), 0, None, 1),
        "absolute": (cp.abs(r), (1, -1), 0, 1, None),
        "insensitive": (cp.pos(cp.abs(r) - 0.3), (1, -1, 0), 0.3, 1, None),
        "quantile": (cp.maximum(r / 4, -r / 2), (0.25, -0.5), 0, 1, None),
        "huber": (cp.huber(r, 0.5), (1, -1), 0, 1, 1),
        "square": (cp.square(r), (1, -1), 0, None, 1),
    }[loss]
    eye, none = np.eye(n), np.zeros((n, n))
    rows = np.column_stack([X, np.ones(n)])
    A, b = [], []
    for slope in slopes:  # slope·(r − t) − band ≤ s, where t or s is absent if it has no cost
        of_t = -slope * eye if cost and square else -eye if square else none
        A.append(np.hstack([-slope * rows, -eye if cost else none, of_t]))
        b.append(exact(-slope * y) + Fraction(band) * bool(slope))
    constraints = [w >= 0] if rng.random() < 0.3 else []
    if constraints:
        A.append(-np.eye(d, d + 1 + 2 * n))
        b.append(exact(np.zeros(d)))
    P = np.diag(np.repeat([ridge, 0, 0, 2 * C * (square or 0)], [d, 1, n, n]))
    c = np.repeat([0, C * (cost or 0), 0], [d + 1, n, n])
    problem = cp.Problem(cp.Minimize(ridge * cp.sum_squares(w) / 2 + C * cp.sum(term)), constraints)
    places = {"w": slice(d), "b": slice(d, d + 1)}
    return Stated(problem, exact(P), exact(c), exact(np.vstack(A)), np.concatenate(b), places)


def examine(seed):
    """By default; in floats alone, as for a large QP, by both solvers; exactly; and in a claim."""
    return guarded(lambda found: _examine(seed, found))


def _examine(seed, found):
    stated = draw(seed)
    truth = stated.optimum()
    solution = qp.solve(stated.problem)
    _judge(found, "auto", solution, stated, *truth)
    if solution.status in ("inaccurate", "limit"):
        found.misses.append(("uncertified", f"any QP: {truth[0]}"))
    elif qp.inspect(stated.problem).status != solution.status:
        found.misses.append(("uncertified", "any QP: inspect disagrees"))
    with mock.patch.object(search, "SMALL_SIZE", 0):
        for solver in ("clarabel", "native"):
            _judge(found, solver, qp.solve(stated.problem, solver), stated, *truth)
    exactly = qp.solve(stated.problem, exact=True)
    is_right = (exactly.status, exactly.exact.objective) == (truth[0], truth[2])
    found.expect(is_right, "wrong exact answer", f"any QP: {exactly.exact}, not {truth}")
    if solution.error_bounds:
        _judge_claim(found, stated, draw(seed, FACTORS[seed % len(FACTORS)]), truth[1])


def _judge_claim(found, first, second, x):
    name, place = next(iter(first.places.items()))
    check = qp.check_equivalent(first.problem, second.problem, on=name)
    found.counts["checks", "any QP", str(check.verdict)] += 1
    if check.verdict in ("holds", "fails"):
        one, two = x[place], second.optimum()[1][place]
        apart, size = (one - two) @ (one - two), two @ two
        if check.verdict == "fails":
            found.expect(apart * 10**24 > size, "false fails", check.reason)
        else:
            is_zero = "both 0" in check.reason and max(apart, size) < 1e-18
            found.expect(is_zero or apart * 10**10 <= size, "false holds", check.reason)


def _judge(found, solver, solution, stated, status, x, value):
    shown = f"{solution.status}{', not proven' * (solution.gap is None and bool(solution.primal))}"
    found.counts["any QP", solver, shown] += 1
    detail = f"any QP by {solver}: {shown}, {solution.objective}; truly {status}, {value}"
    if solution.status in ("infeasible", "unbounded"):
        found.expect(solution.status == status, "false infeasible", detail)
    if solution.gap is not None:
        is_below = value is not None and Fraction(solution.dual_objective) <= value
        found.expect(is_below, "false optimal", f"{detail}, above {solution.dual_objective}")
    if solution.status == "optimal":
        found.expect(_is_near(solution, stated, x, value), "false optimal", detail)
    for name, bound in solution.error_bounds.items() if x is not None else ():
        error = exact(np.ravel(solution.primal[name])) - x[stated.places[name]]
        found.expect(
            error @ error <= Fraction(bound) ** 2, "w_error too small", f"{detail}: {name}"
        )


def _is_near(solution, stated, x, value):
    """To 1e-8, or to what rounding the variables can do. Without an optimum, to rounding."""
    if value is None:
        loosened = Stated(**vars(stated) | {"b": stated.b + abs(stated.b) / 2**48})
        return solution.gap is None and loosened.optimum()[0] == "optimal"
    size = abs(x)
    rounding = (abs(stated.P) @ size + abs(stated.c)) @ size + abs(stated.c).sum() * size.max()
    return (
        abs(Fraction(solution.objective) - value) <= abs(value) / 10**8 + rounding / 2**48 + 1e-24
    )
