"""A whole path against grids of fits, and the time of exact proofs; see docs/paths.md.

Times are CPU seconds from arrays in hand. A grid's time is scaled up from ten values of C.
"""

import pickle
import time
from functools import partial

import numpy as np
from common import gaussian, geometric_mean, header, peak_memory, public_set, row
from sklearn import datasets
from sklearn.svm import SVC

import qpforms as qp
from qpforms.estimators import SoftMarginSVM

SETS = [
    "esl_mixture",
    "sonar",
    "heart_scale",
    "ionosphere",
    "pima",
    "svmguide1",
    "spambase",
    "phoneme",
    "satellite",
]
LOW, HIGH = 1e-3, 1e3
SAMPLE = np.geomspace(LOW, HIGH, 21)[1::2]
# SVC can take minutes at a large C, so it is stopped once it is this many times slower.
ENOUGH = 30


def timed(call, *args, **kwargs):
    """The call's result and its least time; quick calls are run three times."""
    times = []
    while len(times) < 3 and sum(times) < 0.05:
        start = time.process_time()
        result = call(*args, **kwargs)
        times.append(time.process_time() - start)
    return result, min(times)


def standardised(name):
    X, y = public_set(name)
    chosen = np.random.default_rng(0).permutation(len(y))[:5000]
    X, spread = X[chosen], X[chosen].std(axis=0)
    return (X - X.mean(axis=0)) / np.where(spread > 0, spread, 1), y[chosen]


def race(name, kernel):
    X, y = standardised(name)
    options = {"kernel": kernel, "gamma": 1 / X.shape[1]}
    rbf = qp.RBF(options["gamma"]) if kernel == "rbf" else None
    path, total = timed(lambda: qp.path(qp.soft_margin(X, y, 1, kernel=rbf), low=LOW, high=HIGH))
    svc = own = 0.0
    for C in SAMPLE:
        if svc < ENOUGH * total:
            svc += 10 * timed(SVC(C=C, **options).fit, X, y)[1]
        own += 20 * timed(SoftMarginSVM(C=C, **options).fit, X, y)[1]
    versus = f"> {ENOUGH}" if svc >= ENOUGH * total else svc / total
    size, bends = f"{len(y):,} × {X.shape[1]}", f"{len(path.breakpoints):,}"
    row(name, size, bends, total, versus, own / total)
    return own / total


def memory():
    header("rows", "breakpoints", "peak MB", "stored MB")
    for n in (2000, 16000):
        problem = qp.soft_margin(*gaussian(n, 10), 1.0)
        path, peak = qp.path(problem), peak_memory(partial(qp.path, problem))
        row(f"{n:,}", f"{len(path.breakpoints):,}", peak / 1e6, len(pickle.dumps(path)) / 1e6)


def proofs():
    header("raw data", "size", "seconds")
    for name in ("iris", "wine", "breast_cancer"):
        X = getattr(datasets, f"load_{name}")().data
        report, seconds = timed(qp.check_propositions, X, exact=True)
        assert report
        row(name, f"{len(X)} × {X.shape[1]}", seconds)


if __name__ == "__main__":
    for kernel in (None, qp.RBF(1)):  # compile
        qp.path(qp.soft_margin(*gaussian(50, 2), 1.0, kernel=kernel))
    for kernel in ("linear", "rbf"):
        header(kernel, "size", "breakpoints", "seconds", "SVC ratio", "own ratio")
        ratios = [race(name, kernel) for name in SETS]
        print(f"\n200 solves take {geometric_mean(ratios):.3g} times as long, in geometric mean.")
    memory()
    proofs()
