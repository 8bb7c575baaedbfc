"""The kernel solver, through the estimators, against scikit-learn and scikit-learn-intelex."""

import argparse
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from functools import partial

import numpy as np
import scipy.sparse
from common import (
    best_time,
    documents,
    gaussian,
    header,
    peak_memory,
    public_set,
    row,
    standardised,
    verdict,
)
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearnex.svm import SVC as IntelSVC
from threadpoolctl import threadpool_limits

from qpforms.estimators import OneClassSVM, SoftMarginSVM

SETS = ["pima", "svmguide1", "spambase", "banana", "phoneme", "satellite", "mammography"]
SETS += ["mnist5k", "sms_spam", "magic"]
SETTINGS = [("C", 1.0), ("C", 100.0), ("nu", 0.05), ("nu", 0.5)]
CACHE = 2000


def prepared(name):
    X, y = public_set(name)
    if scipy.sparse.issparse(X):
        X = scipy.sparse.csr_matrix(X)
        return X, y, 1 / (X.shape[1] * (X.power(2).mean() - X.mean() ** 2))
    X = X / 255 if name == "mnist5k" else standardised(X)
    return X, y, 1 / (X.shape[1] * X.var())


def reached_gap(peer, scores, y, parameter, value):
    """The peer's own relative duality gap, from its multipliers and its scores."""
    coef = peer.dual_coef_
    coef = (coef.toarray() if scipy.sparse.issparse(coef) else coef)[0]
    square = coef @ (scores[peer.support_] - peer.intercept_[0])
    if parameter == "C":
        primal = square / 2 + value * np.maximum(1 - y * scores, 0).sum()
        return 1 - (np.abs(coef).sum() - square / 2) / primal
    primal = square / 2 + np.maximum(-scores, 0).sum() + peer.intercept_[0] * coef.sum()
    return (primal + square / 2) / abs(primal)


def compare(name, parameter, value, ratios):
    X, y, gamma = prepared(name)
    options = {parameter: value, "kernel": "rbf", "gamma": gamma, "cache_size": CACHE}
    if parameter == "nu":
        ours, peers = OneClassSVM, {"scikit-learn": svm.OneClassSVM(**options)}
    else:
        ours = SoftMarginSVM
        peers = {"scikit-learn": svm.SVC(**options), "intelex": IntelSVC(**options, n_jobs=1)}
    times = {key: best_time(partial(peer.fit, X, y), 0.1)[1] for key, peer in peers.items()}
    winner = min(times, key=times.get)
    gap = max(reached_gap(peers[winner], peer_scores(peers[winner], X), y, parameter, value), 1e-8)

    model, loose = ours(**options), ours(**options, tol=gap)
    exact_time, loose_time = (best_time(partial(m.fit, X, y))[1] for m in (model, loose))
    assert model.solution_.status == loose.solution_.status == "optimal"
    with threadpool_limits(2):
        on_two = best_time(partial(model.fit, X, y))[1]
    some = X[:2000]
    predicting = min(best_time(partial(p.decision_function, some), 0.05)[1] for p in peers.values())
    predicting /= best_time(partial(model.decision_function, some), 0.1)[1]

    found = times[winner] / exact_time, times[winner] / loose_time, predicting
    for group, ratio in zip(["certified", "at the peer's gap", "prediction"], found, strict=True):
        ratios[group].append(ratio)
    if parameter == "C":
        ratios["prediction, two classes"].append(predicting)
    if X.shape[0] >= 2000:
        ratios["certified, from 2,000 rows up"].append(found[0])
    setting = f"{parameter} = {value:g}"
    row(name, setting, exact_time, on_two, winner, times[winner], f"{gap:.0e}", *found)


def peer_scores(peer, X):
    """The peer's decision function in float64, which is also far quicker than its own."""
    coef = peer.dual_coef_
    coef = (coef.toarray() if scipy.sparse.issparse(coef) else coef)[0]
    support = X[peer.support_]
    blocks = (X[start : start + 500] for start in range(0, X.shape[0], 500))
    values = [rbf_kernel(block, support, gamma=peer.gamma) @ coef for block in blocks]
    return np.concatenate(values) + peer.intercept_[0]


def large():
    X, y = gaussian(100_000, 10)
    model = SoftMarginSVM(kernel="rbf", cache_size=500)
    header("100,000 × 10, cache 500 MB", "measured")
    row("seconds", best_time(partial(model.fit, X, y))[1])
    row("status", model.solution_.status)
    row(
        "peak memory of the process, MB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    )
    start = time.perf_counter()
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        model.fit(X, y)
    except KeyboardInterrupt:
        row("seconds from Ctrl-C to the stop", time.perf_counter() - start - 1)


def noisy_labels(rng, X):
    scores = standardised(X) @ rng.normal(size=X.shape[1])
    return np.sign(scores / scores.std() + 0.5 * rng.normal(size=len(X)))


def categories(rng, fields, levels):
    return np.eye(levels)[rng.integers(0, levels, (5000, fields))].reshape(5000, -1)


def hard_cases(rng):
    """Ordinary tables on which thousands of rows tie, or the Gram matrix loses digits."""
    X = categories(rng, 5, 5)
    yield "5 categories of 5, nu = 0.1", X, None, {"nu": 0.1}
    yield "6 categories of 4, nu = 0.5", categories(rng, 6, 4), None, {"nu": 0.5}
    X = categories(rng, 8, 3)
    yield "8 categories of 3, C = 10", X, noisy_labels(rng, X), {"C": 10}
    X = rng.normal(size=(5000, 1))
    y = np.sign(np.sin(3 * X[:, 0]) + 0.5 * rng.normal(size=5000))
    yield "one column, gamma = 1e3", X, y, {"gamma": 1e3}
    yield "one column, gamma = 1e5", X, y, {"gamma": 1e5}
    yield "one column, gamma = 1e3, nu = 0.1", X, None, {"gamma": 1e3, "nu": 0.1}
    X = rng.normal(size=(650, 45)) * rng.lognormal(1, 1, 45) + rng.lognormal(2, 1, 45)
    yield "cubic, 650 × 45 raw", X, noisy_labels(rng, X), {"kernel": "poly", "gamma": "auto"}


def cliffs():
    header("data", "seed", "status", "qpforms, s", "scikit-learn, s", "ratio")
    for seed in (1, 2):
        for name, X, y, own in hard_cases(np.random.default_rng(seed)):
            options = {"kernel": "rbf", "cache_size": CACHE} | own
            models = (OneClassSVM, svm.OneClassSVM) if y is None else (SoftMarginSVM, svm.SVC)
            ours, peer = (model(**options) for model in models)
            seconds, theirs = (best_time(partial(model.fit, X, y))[1] for model in (ours, peer))
            row(name, seed, ours.solution_.status, seconds, theirs, theirs / seconds)


def on_threads(fit):
    """A fit's median seconds on one thread and on two, taken in turns."""
    seconds = {1: [], 2: []}
    while sum(seconds[1]) < 2:
        for count, times in seconds.items():
            with threadpool_limits(count):
                times.append(best_time(fit, 1e-9)[1])
    return [float(np.median(times)) for times in seconds.values()]


def threads():
    header("data", "one thread, s", "gain from two, idle", "beside a busy process")
    tables = {f"{n:,} × {d}": gaussian(n, d) for n, d in ((500, 10), (5000, 10), (50_000, 10))}
    tables |= {"12,000 × 300": gaussian(12_000, 300), "text, 15,000": documents(15_000, 20_000)}
    for name, (X, y) in tables.items():
        fit = partial(SoftMarginSVM(kernel="rbf").fit, X, y)
        fit()
        one, two = on_threads(fit)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                crowded_one, crowded_two = on_threads(fit)
            finally:
                busy.kill()
        row(name, one, one / two, crowded_one / crowded_two)


def memory():
    header("cache_size = 10, C = 100", "X, MB", "peak beside it, MB", "status")
    for name in ("magic", "mnist5k", "sms_spam"):
        X, y, gamma = prepared(name)
        model = SoftMarginSVM(C=100, kernel="rbf", gamma=gamma, cache_size=10)
        peak = peak_memory(partial(model.fit, X, y))
        row(name, 8 * X.size / 2**20, peak // 2**20, model.solution_.status)


OTHER_RUNS = {"large": large, "cliffs": cliffs, "threads": threads, "memory": memory}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    for name in OTHER_RUNS:
        parser.add_argument(f"--{name}", dest="runs", action="append_const", const=name)
    arguments, ratios = parser.parse_args(), defaultdict(list)
    for X, y in (
        gaussian(2500, 20),
        gaussian(500, 100),
        documents(500, 5000),
    ):  # compile before timing
        SoftMarginSVM(kernel="rbf").fit(X, y)
    for name in arguments.runs or []:
        OTHER_RUNS[name]()
    if arguments.runs:
        return
    times = "qpforms, s", "two threads", "peer", "peer, s", "peer's gap"
    header("data", "setting", *times, "ratio", "at that gap", "prediction")
    for name in arguments.sets:
        for parameter, value in SETTINGS:
            compare(name, parameter, value, ratios)
    header("peer's time over ours", "cases", "geometric mean", "worst", "cases lost")
    for group, found in ratios.items():
        verdict(group, found)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
