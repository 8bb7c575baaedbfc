"""Programs written by hand, Maros and Mészáros's QPs, and the calls that test claims."""

import argparse
import contextlib
import csv
import os
import time
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
import scipy.io
import scipy.sparse
import threadpoolctl
from common import best_time, capped, gaussian, geometric_mean, header, row

import qpforms as qp

TAU, HUBER, L1, FAIRNESS = 0.3, 1.35, 30.0, 0.01


def rows_and_targets(n):
    X, y = gaussian(n, 50)
    rng = np.random.default_rng(1)
    return X, y, X @ rng.standard_normal(50) + rng.standard_t(3, n)


def covariance(X):
    """Of the columns with a group that the first one gives away."""
    group = X[:, 0] > 0
    return (group - group.mean()) @ X / len(X)


def by_hand(name, X, y, targets):
    w, b = cp.Variable(X.shape[1], "w"), cp.Variable(name="b")
    constraints = []
    if name.endswith("SVM"):
        loss = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
        loss = loss + L1 * cp.norm1(w) if name == "elastic-net SVM" else loss
        constraints = [cp.abs(covariance(X) @ w) <= FAIRNESS] if name == "fair SVM" else []
    else:
        r = targets - X @ w - b
        loss = cp.sum(cp.huber(r, HUBER) if name == "Huber" else cp.maximum(TAU * r, (TAU - 1) * r))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), constraints)


def edited(_, X, y, targets):
    problem = qp.soft_margin(X, y, C=1)
    return cp.Problem(problem.objective, [*problem.constraints, problem.var_dict["w"] >= 0])


def by_rehline(name, X, y, targets):
    """w and b, which it penalises too. It has no elastic net."""
    from rehline import plqERM_Ridge

    loss = {"quantile": {"name": "QR", "qt": TAU}, "Huber": {"name": "huber", "tau": HUBER}}
    rows = np.column_stack([X, np.ones(len(X))])
    A = {"fair SVM": np.outer([1, -1], np.append(covariance(X), 0)), "w >= 0": np.eye(50, 51)}
    constraint = []
    if name in A:
        bounds = np.full(len(A[name]), FAIRNESS * (name == "fair SVM"))
        constraint = [{"name": "custom", "A": A[name], "b": bounds}]
    model = plqERM_Ridge(loss.get(name, {"name": "svm"}), constraint, C=1.0 + (name == "Huber"))
    return model.fit(rows, targets if name in loss else y).coef_


def tall(sizes, cap):
    header("program", "rows", "qpforms, s", "gap", "Clarabel, s", "PIQP, s", "ratio", "ReHLine, s")
    ratios = []
    for n in sizes:
        data = rows_and_targets(n)
        for name in ("fair SVM", "elastic-net SVM", "quantile", "Huber", "w >= 0"):
            state = edited if name == "w >= 0" else by_hand

            def build(state=state, name=name, data=data):
                return state(name, *data)

            solution, ours = best_time(lambda build=build: qp.solve(build()), 1.0)
            peers = [
                capped(lambda peer=peer, build=build: build().solve(solver=peer), cap)[1]
                for peer in ("CLARABEL", "PIQP")
            ]
            rehline = ""
            if name != "elastic-net SVM":
                rehline = capped(lambda name=name, data=data: by_rehline(name, *data), cap)[1]
            row(name, f"{n:,}", ours, solution.gap, *peers, min(peers) / ours, rehline)
            ratios += [min(peers) / ours] * (state is by_hand)
    print(
        f"By hand: {geometric_mean(ratios):.3g} in geometric mean, and {min(ratios):.3g} at worst."
    )


def control(start):
    """Ten steps of a damped oscillator, with a bounded force."""
    A, B = np.array([[1, 0.1], [-0.1, 0.98]]), np.array([0, 0.1])
    x, u = cp.Variable((11, 2)), cp.Variable(10)
    steps = [x[t + 1] == A @ x[t] + B * u[t] for t in range(10)]
    objective = cp.Minimize(cp.sum_squares(x) + cp.sum_squares(u) / 10)
    return cp.Problem(objective, [x[0] == start, *steps, u <= 1, u >= -1])


def small():
    rng = np.random.default_rng(0)
    A, F = rng.normal(size=(20, 5)), rng.normal(size=(40, 20))

    def fit():
        x = cp.Variable(5)
        return [cp.Problem(cp.Minimize(cp.sum_squares(A @ x - 1)), [cp.sum(x) == 1, x >= 0])]

    def portfolio():
        x = cp.Variable(20)
        risk = cp.quad_form(x, F.T @ F)
        return [cp.Problem(cp.Minimize(risk - F[0] @ x), [cp.sum(x) == 1, x >= 0])]

    def resolved():
        problem = control(start := cp.Parameter(2))
        for start.value in np.linspace([1, 0], [2, 1], 20):
            yield problem

    header("small QP", "qpforms, ms", "cvxpy with Clarabel, ms", "ours over theirs")
    cases = {"least squares": fit, "portfolio": portfolio, "control": lambda: [control([1, 0])]}
    for name, problems in (cases | {"control, 20 starts": resolved}).items():
        ours, theirs = (
            1e3 * best_time(lambda solve=solve, made=problems: [solve(p) for p in made()])[1]
            for solve in (qp.solve, lambda problem: problem.solve(solver="CLARABEL"))
        )
        row(name, ours, theirs, ours / theirs)


def maros_problem(path, keeps_far):
    stored = scipy.io.loadmat(path)
    P, A = (scipy.sparse.csr_array(stored[key].astype(float)) for key in "PA")
    q, r, low, high = (stored[key].astype(float).ravel() for key in "qrlu")
    x = cp.Variable(len(q))
    is_equal = low == high
    has_low, has_high = (~is_equal & (keeps_far | (abs(end) < 1e19)) for end in (low, high))
    constraints = [A[is_equal] @ x == low[is_equal]] if is_equal.any() else []
    constraints += [A[has_low] @ x >= low[has_low]] if has_low.any() else []
    constraints += [A[has_high] @ x <= high[has_high]] if has_high.any() else []
    return cp.Problem(cp.Minimize(cp.quad_form(x, cp.psd_wrap(P)) / 2 + q @ x + r[0]), constraints)


def maros():
    folder = Path(os.environ["QPFORMS_DATA"]) / "maros"
    with (folder / "published.csv").open() as file:
        published = {line["name"]: float(line["optimum"]) for line in csv.DictReader(file)}
    header("bounds of 1e20", "right", "proven", "wrongly optimal", "qpforms, s", "Clarabel, s")
    for keeps_far in (True, False):
        right = proven = wrong = 0
        seconds = np.zeros(2)
        for name, optimum in published.items():
            ours, theirs = (maros_problem(folder / f"{name}.mat", keeps_far) for _ in range(2))
            start = time.perf_counter()
            try:
                solution = qp.solve(ours)
            except qp.InputError:  # one matrix is indefinite
                continue
            middle = time.perf_counter()
            with contextlib.suppress(cp.SolverError):
                theirs.solve(solver="CLARABEL")
            seconds += middle - start, time.perf_counter() - middle
            agrees = abs(solution.objective - optimum) <= 1e-6 * max(1, abs(optimum))
            right += solution.status == "optimal" and agrees
            wrong += solution.status == "optimal" and not agrees
            proven += solution.gap is not None
        row("kept" if keeps_far else "dropped", right, proven, wrong, *seconds.tolist())


def claims():
    from sklearn.svm import SVC

    def paired(X, *costs):
        w = cp.Variable(X.shape[1], "w")
        loss = sum(C * cp.sum_squares(cp.pos(1 - X @ w)) for C in costs)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss))

    def claim(X):
        return qp.check_equivalent(paired(X, 2), paired(X, 1, 1))

    print(
        f"\n500 trials of a true claim: {best_time(lambda: qp.find_counterexample(claim))[1]:.3g} s"
    )
    header("leave_one_out, 2,000 × 10", "qpforms, s", "2,000 fits of SVC, s", "ratio")
    X, y = gaussian(2000, 10)
    for name, kernel in (("linear", None), ("rbf", qp.RBF(0.1))):
        problem = qp.soft_margin(X, y, 1, kernel=kernel)
        qp.solve(problem)
        ours = best_time(lambda problem=problem: qp.leave_one_out(problem))[1]
        theirs = (
            2000 * best_time(lambda name=name: SVC(kernel=name, gamma=0.1).fit(X[1:], y[1:]))[1]
        )
        row(name, ours, theirs, theirs / ours)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["small", "maros", "claims", "tall"])
    parser.add_argument("--rows", type=int, nargs="+", default=[30_000, 100_000])
    parser.add_argument("--cap", type=float, default=25, help="seconds for each peer")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpoolctl.threadpool_limits(1):
        qp.solve(by_hand("quantile", *rows_and_targets(2000)))  # which compiles
        for part in options.parts:
            tall(options.rows, options.cap) if part == "tall" else globals()[part]()
