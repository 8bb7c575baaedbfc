"""Regression and ν-SVC against their peers, on one thread.

    python benchmarks/family.py [linear] [rbf]

A regression predicts one column of a public set from the others.
"""

import sys
import warnings

import numpy as np
from common import best_time, fastest, header, public_set, row, standardised, verdict
from rehline import ReHLine
from sklearn.svm import SVR, LinearSVR, NuSVC, NuSVR
from threadpoolctl import threadpool_limits

import qpforms as qp

# The column that is predicted.
LINEAR_SETS = {"spambase": 54, "phoneme": 0, "satellite": 0, "magic": 0, "shuttle": 0, "cover": 0}
RBF_SETS = {"svmguide1": 0, "spambase": 54, "phoneme": 0, "satellite": 0, "banana": 0}
C, EPSILON, NU, PEER_SECONDS = 1.0, 0.1, 0.5, 10


def regressions(sets):
    for name, column in sets.items():
        X, labels = public_set(name)
        for title, table in ((name, X), (f"{name}, standardised", standardised(X))):
            yield title, np.delete(table, column, axis=1), table[:, column].copy(), labels


def objective(X, y, w, b):
    return w @ w / 2 + C * np.maximum(np.abs(y - X @ w - b) - EPSILON, 0).sum()


def linear_svr(X, y):
    model = LinearSVR(C=C, epsilon=EPSILON).fit(X, y)
    return model.coef_, model.intercept_[0]


def rehline(X, y):
    U = C * np.outer([1, -1], np.ones(len(y)))
    model = ReHLine(C=1.0, U=U, V=C * np.array([-y - EPSILON, y - EPSILON]))
    model.fit(np.column_stack([X, np.ones(len(y))]))
    return model.coef_[:-1], model.coef_[-1]


def certified(problem):
    qp.solve(problem())  # which loads the compiled loops
    solution, seconds = best_time(lambda: qp.solve(problem()))
    assert solution.status == "optimal", solution
    return solution, seconds


def linear():
    header("linear svr", "rows", "qpforms, s", "peer", "peer, s", "peer's excess", "ratio")
    ratios = []
    for title, X, y, _ in regressions(LINEAR_SETS):
        ours, seconds = certified(lambda X=X, y=y: qp.svr(X, y, C, EPSILON))
        peers = {
            "ReHLine": lambda X=X, y=y: rehline(X, y),
            "LinearSVR": lambda X=X, y=y: linear_svr(X, y),
        }
        peer, found, theirs = fastest(peers, PEER_SECONDS)
        excess = f"{objective(X, y, *found) / ours.objective - 1:.0e}" if found else "at its cap"
        ratios.append(theirs / seconds)
        row(title, f"{len(y):,}", seconds, peer, theirs, excess, ratios[-1])
    return {"linear svr": ratios}


def rbf_contests(X, y, labels):
    gamma = 1 / (X.shape[1] * X.var())
    kernel, settings = qp.RBF(gamma), {"gamma": gamma, "cache_size": 2000}
    nu = min(NU, 0.9 * 2 * min(np.mean(labels > 0), np.mean(labels < 0)))
    yield (
        "svr",
        lambda: qp.svr(X, y, C, EPSILON, kernel=kernel),
        lambda: SVR(C=C, epsilon=EPSILON, **settings).fit(X, y).n_iter_,
    )
    yield (
        "nu_svr",
        lambda: qp.nu_svr(X, y, C, NU, kernel=kernel),
        lambda: NuSVR(C=C, nu=NU, **settings).fit(X, y).n_iter_,
    )
    yield (
        "nu_svc",
        lambda: qp.nu_svc(X, labels, nu, kernel=kernel),
        lambda: NuSVC(nu=nu, **settings).fit(X, labels).n_iter_,
    )


def rbf():
    header("RBF", "program", "qpforms, s", "scikit-learn, s", "ratio")
    ratios = {}
    for title, X, y, labels in regressions(RBF_SETS):
        for name, problem, peer in rbf_contests(X, y, labels):
            _, seconds = certified(problem)
            _, _, theirs = fastest({"scikit-learn": peer}, PEER_SECONDS)
            ratios.setdefault(f"RBF {name}", []).append(theirs / seconds)
            row(title, name, seconds, theirs, theirs / seconds)
    return ratios


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = {}
    with threadpool_limits(1):
        for name in sys.argv[1:] or ["linear", "rbf"]:
            results |= {"linear": linear, "rbf": rbf}[name]()
    header("peer's time over ours", "cases", "geometric mean", "worst", "cases lost")
    for name, ratios in results.items():
        verdict(name, ratios)
