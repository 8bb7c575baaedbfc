"""The RBF solver, through the estimators, against scikit-learn and scikit-learn-intelex."""

import argparse
import os
import resource
import signal
import threading
import time
from collections import defaultdict
from functools import partial

import numpy as np
import scipy.sparse
from common import best_time, documents, gaussian, header, public_set, row, standardised, verdict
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
    threading.Timer(3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        model.fit(X, y)
    except KeyboardInterrupt:
        row("seconds from Ctrl-C to the stop", time.perf_counter() - start - 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--large", action="store_true", help="only the run on 100,000 rows")
    arguments, ratios = parser.parse_args(), defaultdict(list)
    for X, y in gaussian(500, 3), documents(500, 5000):  # compile before timing
        SoftMarginSVM(kernel="rbf").fit(X, y)
    if arguments.large:
        return large()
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
