"""From arrays to a certified Solution, against the same program written by hand in cvxpy."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import cvxpy as cp
import numpy as np
from common import best_time, capped, gaussian, header, row
from threadpoolctl import threadpool_limits

import qpforms as qp

NU, C, CAP = 0.2, 1.0, 40.0
FIRST_SOLVE = """
import numpy as np, qpforms as qp
X = np.random.default_rng(0).normal(size=(200, 2))
assert qp.solve(qp.soft_margin(X, X.sum(axis=1) + np.sin(9 * X[:, 0]) > 0, C=1)).status == "optimal"
"""


def by_hand(name, X, y, solver):
    n, d = X.shape
    w, b, xi = cp.Variable(d), cp.Variable(), cp.Variable(2 * n if "paired" in name else n)
    norm, slack = cp.sum_squares(w) / 2, C * cp.sum(xi)
    if name == "one_class_nu":
        cost, constraints = norm + cp.sum(xi) / (NU * n) - b, [X @ w >= b - xi, xi >= 0]
    elif name == "one_class_c":
        cost, constraints = norm + slack, [X @ w >= 1 - xi, xi >= 0]
    elif name == "soft_margin":
        cost, constraints = norm + slack, [cp.multiply(y, X @ w + b) >= 1 - xi, xi >= 0]
    elif name == "hard_margin":
        cost, constraints = norm, [cp.multiply(y, X @ w + b) >= 1]
    else:
        b = b if name == "paired" else 0
        cost = norm + slack
        constraints = [X @ w + b >= 1 - xi[:n], X @ w - b >= 1 - xi[n:], xi >= 0]
    return cp.Problem(cp.Minimize(cost), constraints).solve(solver=solver)


def ours(name, X, y):
    arguments = {"one_class_nu": [NU], "soft_margin": [y, C], "hard_margin": [y]}.get(name, [C])
    solution = qp.solve(qp.build(name, X, *arguments))
    assert solution.status == "optimal"
    return solution.objective


def data(name, n, d):
    X, y = gaussian(n, d)
    if name == "hard_margin":
        return X, np.where(X.sum(axis=1) > 0, 1, -1)
    # The unlabelled programs get one cloud, far enough from the origin that w is not 0.
    return (X if name == "soft_margin" else X + 3 / np.sqrt(d)), y


def start_up():
    header("import and a first solve", "seconds")
    with tempfile.TemporaryDirectory() as cache:
        for label in ("new install", "later process"):
            start, env = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", FIRST_SOLVE], env=env, check=True)
            row(label, time.perf_counter() - start)


def main():
    start_up()
    header("program", "size", "peer", "qpforms, s", "peer, s", "ratio", "objectives differ by")
    for n, d in [(200, 2), (10_000, 50), (100_000, 50)]:
        for name in list(qp.PROGRAMS)[:6]:  # family.py has the rest
            X, y = data(name, n, d)
            ours(name, X, y)
            objective, seconds = best_time(partial(ours, name, X, y))
            for solver in ["CLARABEL", "PIQP"] if name == "soft_margin" else ["CLARABEL"]:
                cap = CAP if name == "soft_margin" else min(CAP, 1 + 110 * seconds)
                theirs, peer = capped(partial(by_hand, name, X, y, solver), cap)
                apart = "at its cap" if theirs is None else f"{abs(theirs / objective - 1):.0e}"
                row(name, f"{n:,} × {d}", solver, seconds, peer, peer / seconds, apart)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
