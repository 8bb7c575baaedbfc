"""Ordinary tables that are hard on linear solvers, on one thread. They need no data.

    python benchmarks/cliffs.py [peer] [propositions] [programs] [limits] [--seed N]

`peer` times the soft margin against LinearSVC, `programs` all the others, and `limits` how far a
time limit is overrun.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import scipy.sparse
from common import best_time, capped, header, row, verdict
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import qpforms as qp
from qpforms.estimators import SoftMarginSVM

PEER_SECONDS, OWN_SECONDS = 3, 10


def draws(rng, n, count, levels, zipf=True):
    odds = 1 / np.arange(1, levels + 1) if zipf else np.ones(levels)
    return rng.choice(levels, (n, count), p=odds / odds.sum()).astype(np.int32)


def counted(columns, width):
    """For each row, how often each column was drawn."""
    n, count = columns.shape
    starts = count * np.arange(n + 1, dtype=np.int32)
    X = scipy.sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (n, width))
    X.sum_duplicates()
    return X


def one_hot(rng, n, fields, levels, zipf=True):
    firsts = levels * np.arange(fields, dtype=np.int32)
    return counted(draws(rng, n, fields, levels, zipf) + firsts, fields * levels)


def word_counts(rng, n=6000, words=9000):
    return counted(draws(rng, n, 40, words), words)


def labels(rng, X, noise=0.5, positive=0.5):
    score = X @ rng.normal(size=X.shape[1])
    score = score / score.std() + noise * rng.normal(size=len(score))
    return np.where(score > np.quantile(score, 1 - positive), 1.0, -1.0)


def labelled(make, **options):
    def table(rng):
        X = make(rng)
        return X, labels(rng, X, **options), None

    return table


def clicks(n, fields, levels, positive, zipf=True):
    """Categories, a weak signal and a rare class: w is 0 or near it, and most rows tie."""
    return labelled(lambda rng: one_hot(rng, n, fields, levels, zipf), noise=2, positive=positive)


def beside(make, *columns):
    """Sparse rows beside full columns in their raw units."""

    def table(rng):
        X = make(rng)
        raw = [RAW[name](rng, (X.shape[0], 1)) for name in columns]
        return scipy.sparse.hstack([X, *raw], "csr"), labels(rng, X), None

    return table


def text(rng):
    return TfidfTransformer().fit_transform(word_counts(rng))


def uneven_weights(rng):
    X = rng.normal(size=(20_000, 100))
    return X, labels(rng, X), np.exp(4 * rng.normal(size=len(X)))


RAW = {
    "year": lambda rng, shape: rng.integers(2000, 2025, shape),
    "age": lambda rng, shape: rng.integers(18, 90, shape),
    "price": lambda rng, shape: rng.lognormal(10, 1, shape),
}
TABLES = {
    "TF-IDF and a year": beside(text, "year"),
    "TF-IDF and an age": beside(text, "age"),
    "TF-IDF and a price": beside(text, "price"),
    "256 categories": clicks(20_000, 4, 64, 0.2, zipf=False),
    "800 categories": clicks(20_000, 8, 100, 0.2),
    "800 categories, rarer class": clicks(20_000, 8, 100, 0.05),
    "8,000 categories": clicks(50_000, 4, 2000, 0.1),
    "weights exp(4z)": uneven_weights,
    "categories and raw columns": beside(lambda rng: one_hot(rng, 10_000, 6, 150), *RAW),
    "dense dummies": labelled(lambda rng: one_hot(rng, 10_000, 6, 50).toarray(), noise=2),
    "word counts": labelled(word_counts),
    "ratings": labelled(lambda rng: rng.integers(1, 6, (10_000, 30)) * 1.0, noise=2, positive=0.1),
    "spectra": labelled(lambda rng: rng.normal(size=(1000, 1000)).cumsum(axis=1)),
}


def fit(model, X, y, weights):
    return model.fit(X, y, sample_weight=weights)


def peer(seed):
    header("soft margin, C = 1", "shape", "status", "qpforms, s", "LinearSVC, s", "ratio")
    ratios = []
    for name, table in TABLES.items():
        data = table(np.random.default_rng(seed))
        fit(SoftMarginSVM(), *data)
        model, ours = best_time(partial(fit, SoftMarginSVM(), *data))
        _, theirs = capped(partial(fit, LinearSVC(loss="hinge"), *data), PEER_SECONDS)
        ratios.append(theirs / ours)
        shape = "{:,} × {:,}".format(*data[0].shape)
        row(name, shape, model.solution_.status, ours, theirs, ratios[-1])
    header("peer's time over ours", "cases", "geometric mean", "worst", "cases lost")
    verdict("ordinary tables", ratios)


def propositions(seed):
    header("Proposition 2 on one-hot rows", "C", "verdict", "seconds")
    for n, fields, levels in [(1000, 5, 10), (1500, 20, 4), (2000, 8, 30), (2000, 4, 200)]:
        X = one_hot(np.random.default_rng(seed), n, fields, levels, zipf=False)
        for C in (0.01, 1.0, 100.0):
            check, seconds = best_time(partial(qp.check_proposition_2, X, C))
            row(f"{n:,} × {fields * levels}", C, check.verdict, seconds)


def problem(name, X, y, weights):
    """A program at usual settings. A regression predicts the labels with noise."""
    if name == "hard_margin":
        return qp.hard_margin(X, y)
    targets = y + np.random.default_rng(0).normal(size=len(y))
    smaller_class = np.average(y > 0, weights=weights)
    arguments = {
        "soft_margin": (y, 1.0),
        "nu_svc": (y, 0.8 * min(smaller_class, 1 - smaller_class)),
        "svr": (targets, 1.0, 0.1),
        "nu_svr": (targets, 1.0, 0.5),
        "one_class_nu": (0.2,),
        "svdd": (0.2,),
    }
    return qp.build(name, X, *arguments.get(name, (1.0,)), weights=weights)


def timed_solve(name, data, limit):
    start = time.perf_counter()
    solution = qp.solve(problem(name, *data), time_limit=limit)
    return solution.status, time.perf_counter() - start


def programs(seed):
    header("seconds", *qp.PROGRAMS)
    for title, table in TABLES.items():
        data = table(np.random.default_rng(seed))
        results = (timed_solve(name, data, OWN_SECONDS) for name in qp.PROGRAMS)
        cells = (f"{t:.2g}" + f", {status}" * (status != "optimal") for status, t in results)
        row(title, *cells)


def limits(seed):
    rng = np.random.default_rng(seed)
    slow = {
        "TF-IDF and a price, 100,000 rows": beside(
            lambda rng: TfidfTransformer().fit_transform(word_counts(rng, 100_000, 50_000)), "price"
        ),
        "5,000 categories": clicks(200_000, 5, 1000, 0.1),
        "spectra, 4,000 × 3,000": labelled(lambda rng: rng.normal(size=(4000, 3000)).cumsum(1)),
    }
    names = ["soft_margin", "hard_margin", "nu_svc", "nu_svr"]
    header("seconds under time_limit=1", *names)
    for title, table in slow.items():
        data = table(rng)
        row(title, *("{1:.2f}, {0}".format(*timed_solve(name, data, 1.0)) for name in names))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peer, propositions, programs, limits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in options.parts:
            parts[part](options.seed)
