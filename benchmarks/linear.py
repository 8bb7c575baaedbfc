"""The linear solver, through the estimators, against LIBLINEAR and ReHLine."""

import argparse
from collections import defaultdict
from functools import partial

import numpy as np
import scipy.sparse
from common import (
    best_time,
    capped,
    documents,
    fastest,
    gaussian,
    header,
    peak_memory,
    public_set,
    row,
    standardised,
    verdict,
)
from liblinear import liblinearutil
from matplotlib.figure import Figure
from rehline import plqERM_Ridge
from sklearn import svm
from sklearn.preprocessing import minmax_scale, normalize
from threadpoolctl import threadpool_limits

import qpforms as qp
from qpforms.estimators import OneClassSVM, SoftMarginSVM

QUICK = ["heart_scale", "sonar", "golub_leukemia", "banana", "spambase", "magic", "sms_spam"]
OTHERS = ["esl_mixture", "ionosphere", "pima", "svmguide1", "phoneme", "mammography", "satellite"]
OTHERS += ["shuttle", "skin", "cover", "mnist5k", "news_pcmac", "a9a", "w8a"]
COSTS = (0.01, 1.0, 100.0)
DENSE, SMALL = "dense, 2,000 rows and up", "dense, under 2,000 rows"
SPARSE, MATCHED = "sparse, peers at default settings", "sparse, at matched accuracy"
ONE_CLASS = "program (1), min-max scaled"


def cases(quick):
    for name in QUICK if quick else QUICK + OTHERS:
        X, y = public_set(name)
        yield name, X, y, COSTS
        yield f"{name}, standardised", standardised(X), y, COSTS
    sizes = [(10_000, 50)] + ([] if quick else [(100_000, 50), (1_000_000, 50), (20_000, 500)])
    for n, d in sizes:
        yield f"Gaussian {n:,} × {d}", *gaussian(n, d), [1.0]
    n, d = (20_000, 10_000) if quick else (500_000, 100_000)
    yield f"documents {n:,} × {d:,}", *documents(n, d), [1.0]


def objective(X, y, C, w, b):
    return w @ w / 2 + C * np.maximum(1 - y * (X @ w + b), 0).sum()


def liblinear(X, y, C, **options):
    model = svm.LinearSVC(C=C, loss="hinge", random_state=0, **options).fit(X, y)
    return model.coef_[0], np.sum(model.intercept_)


def rehline(padded, y, C):
    coef = plqERM_Ridge(loss={"name": "svm"}, C=C).fit(padded, y).coef_
    return coef[:-1], coef[-1]


def certified(model, *data):
    """The Solution and its time on one thread, and the time on two."""
    model.fit(*data)
    _, seconds = best_time(partial(model.fit, *data), budget=0.15)
    with threadpool_limits(2):
        _, on_two = best_time(partial(model.fit, *data), budget=0.05)
    assert model.solution_.status == "optimal"
    return model.solution_, seconds, on_two


def matched(X, y, C, optimum, cap):
    """LIBLINEAR's time at the loosest tolerance that brings it within 1e-6 of the optimum."""
    for tol in 10.0 ** -np.arange(1, 11):
        call = partial(liblinear, X, y, C, fit_intercept=False, tol=tol, max_iter=10**8)
        found, seconds = capped(call, cap)
        if found is None or objective(X, y, C, *found) <= optimum * (1 + 1e-6):
            return "LIBLINEAR", found, seconds
    return "LIBLINEAR", None, cap


def soft_margins(quick, results):
    for name, X, y, costs in cases(quick):
        is_sparse = scipy.sparse.issparse(X)
        group = SPARSE if is_sparse else DENSE if len(X) >= 2000 else SMALL
        # ReHLine takes no sparse rows, and needs its offset as a column.
        padded = None if is_sparse else np.column_stack([X, np.ones(len(X))])
        for C in costs:
            for offset in (True, False) if is_sparse else (True,):
                solution, *times = certified(SoftMarginSVM(C, fit_intercept=offset), X, y)
                cap = 2.0 if quick else min(2 + 25 * times[0], 20.0)
                peers = {} if is_sparse else {"ReHLine": partial(rehline, padded, y * 1.0, C)}
                peers["LIBLINEAR"] = partial(liblinear, X, y, C)
                peer = fastest(peers, cap) if offset else matched(X, y, C, solution.objective, cap)
                excess = peer[1] and objective(X, y, C, *peer[1]) / solution.objective - 1
                label = name if offset else f"{name}, no offset, matched"
                report(results[group if offset else MATCHED], label, f"{C:g}", times, peer, excess)


def one_class(quick, results):
    def through_liblinear(problem):
        model = liblinearutil.train(problem, liblinearutil.parameter("-s 21 -n 0.2 -q"))
        return np.array(model.get_decfun()[0])

    def through_scikit_learn(X):
        return svm.OneClassSVM(kernel="linear", nu=0.2).fit(X).coef_[0]

    for name in (
        ["magic"] if quick else ["pima", "spambase", "satellite", "magic", "shuttle", "cover"]
    ):
        X = minmax_scale(public_set(name)[0])
        solution, *times = certified(OneClassSVM(0.2, kernel="linear"), X)
        problem = liblinearutil.problem(np.ones(len(X)), scipy.sparse.csr_matrix(X))
        peers = {
            "LIBLINEAR": partial(through_liblinear, problem),
            "scikit-learn": partial(through_scikit_learn, X),
        }
        peer = fastest(peers, 2 + 25 * times[0])
        excess = None
        if peer[1] is not None:  # both peers' w is νn times the paper's
            found = qp.certify(qp.one_class_nu(X, 0.2), w=peer[1] / (0.2 * len(X)), tol=1.0)
            excess = 1 - found.objective / solution.objective
        report(results[ONE_CLASS], f"{name}, program (1)", "ν = 0.2", times, peer, excess)


def other_shapes(quick):
    """Inputs that are in none of the targets' means."""
    rng, (X, y) = np.random.default_rng(1), gaussian(20_000 if quick else 100_000, 50, seed=1)
    order, (words, topics) = np.argsort(y), documents(10_000, 20_000, seed=1)
    hashed = words.data, words.indices * 50, words.indptr
    decaying = gaussian(5_000, 768, seed=2)[0] / np.arange(1, 769) ** 0.4
    shapes = {
        "float32": (X.astype(np.float32), y),
        "int16": ((100 * X).astype(np.int16), y),
        "Fortran order": (np.asfortranarray(X), y),
        "sorted by class": (X[order], y[order]),
        "log-normal": (np.exp(1.5 * X), y),
        "one row in 500 positive": (X, np.where(X[:, :5].sum(axis=1) > 6.5, 1, -1)),
        "768 columns, unit rows": (normalize(decaying), np.sign(decaying @ rng.normal(size=768))),
        "1,000,000 hashed columns": (scipy.sparse.csr_array(hashed, (10_000, 10**6)), topics),
    }
    header("other inputs, C = 1", "rows", "qpforms, s", "LIBLINEAR, s", "ratio", "warm over cold")
    for name, data in shapes.items():
        seconds = certified(SoftMarginSVM(), *data)[1]
        peer = capped(partial(liblinear, *data, 1.0), 2.0 if quick else 10.0)[1]
        warm = SoftMarginSVM(0.5, warm_start=True).fit(*data).set_params(C=1.0)
        again = best_time(partial(warm.fit, *data), budget=1e-9)[1]
        row(name, f"{len(data[1]):,}", seconds, peer, peer / seconds, again / seconds)


def report(group, name, setting, times, peer, excess):
    group.append((peer[2], times[0]))
    above = "at its cap" if excess is None else f"{excess:.0e}"
    row(name, setting, *times, peer[0], peer[2], above, peer[2] / times[0])


def scaling(quick):
    def fit(X, y, C=1.0):
        return partial(SoftMarginSVM(C).fit, X, y)

    n = 100_000 if quick else 1_000_000
    (X, y), tenth = gaussian(n, 50), gaussian(n // 10, 50)
    seconds, memory = best_time(fit(X, y), 2)[1], peak_memory(fit(X, y))
    header(f"at {n:,} × 50", "measured")
    row("time, in passes X @ w", seconds / best_time(lambda: X @ X[0])[1])
    row("extra memory, as a share of X", memory / X.nbytes)
    row("time, over that for a tenth of the rows", seconds / best_time(fit(*tenth))[1])
    row("memory, over that for a tenth of the rows", memory / peak_memory(fit(*tenth)))
    slowest = max(best_time(fit(*tenth, 10.0**k), 0.1)[1] for k in range(-4, 7))
    row("slowest C from 1e-4 to 1e6 over C = 1, on the tenth", slowest / best_time(fit(*tenth))[1])
    X += 2 / np.sqrt(50)
    single = best_time(lambda: qp.solve(qp.one_class_c(X, 1.0)), 1)[1]
    row(
        "check_propositions, in solves of (2)",
        best_time(lambda: qp.check_propositions(X))[1] / single,
    )


def draw(results, path):
    figure = Figure(figsize=(6.5, 5), layout="constrained")
    axes = figure.subplots()
    colours = ["#0072b2", "#56b4e9", "#d55e00", "#e69f00", "#009e73"]
    for (group, times), marker, colour in zip(results.items(), "osD^v", colours, strict=True):
        axes.loglog(*np.transpose(times), marker, color=colour, markersize=4, label=group)
    for ratio, label in [(1, "equal"), (10, "10× faster"), (100, "100× faster")]:
        axes.axline((1, 1 / ratio), (10, 10 / ratio), color="0.7", linewidth=0.8, zorder=0)
        axes.annotate(label, (1.8e-3 * ratio, 1.25e-3), color="0.4", fontsize=8)
    axes.set(xlabel="fastest peer, seconds", ylabel="qpforms, certified, seconds")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few sets, in under two minutes")
    parser.add_argument("--plot", help="write the plot to this file")
    arguments, results = parser.parse_args(), defaultdict(list)
    header("data", "C", "qpforms, s", "two threads", "peer", "peer, s", "peer's excess", "ratio")
    soft_margins(arguments.quick, results)
    one_class(arguments.quick, results)
    header("peer's time over ours", "cases", "geometric mean", "worst", "cases lost")
    for group, times in results.items():
        verdict(group, [peer / ours for peer, ours in times])
    other_shapes(arguments.quick)
    scaling(arguments.quick)
    if arguments.plot:
        draw(results, arguments.plot)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
