"""Data, timing and tables that the benchmarks share."""

import multiprocessing
import os
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse
import sklearn.preprocessing


def public_set(name):
    """X and y of a set in $QPFORMS_DATA/sets."""
    if "QPFORMS_DATA" not in os.environ:
        raise SystemExit("Set QPFORMS_DATA to the folder that holds sets/; see docs/speed.md.")
    archive = np.load(Path(os.environ["QPFORMS_DATA"]) / "sets" / f"{name}.npz")
    if "X" in archive:
        return archive["X"].astype(float), archive["y"].astype(int)
    parts = archive["data"].astype(float), archive["indices"], archive["indptr"]
    return scipy.sparse.csr_array(parts, shape=archive["shape"]), archive["y"].astype(int)


def gaussian(n, d, seed=0):
    """Two overlapping Gaussian classes, with a Bayes error of 16%."""
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((n, d)), rng.choice([-1, 1], n)
    X += y[:, None] / np.sqrt(d)
    return X, y


def best_time(call, budget=0.3):
    """The call's result, and its fastest time among as many runs as fit in the budget."""
    times = []
    while sum(times) < budget and len(times) < 30:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def row(*cells):
    """Print one line of a Markdown table."""
    shown = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(shown) + " |", flush=True)


def header(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def documents(n, d, words=30, seed=0):
    """Sparse rows of unit length with Zipf's word frequencies, and noisy linear labels."""
    rng = np.random.default_rng(seed)
    columns = (d ** rng.random(n * words)).astype(np.int32) - 1
    starts = np.arange(0, n * words + 1, words, dtype=np.int32)
    X = scipy.sparse.csr_array((np.log(2.0 + columns), columns, starts), shape=(n, d))
    X.sum_duplicates()
    X.data /= np.repeat(np.sqrt(X.power(2).sum(axis=1)), np.diff(X.indptr))
    scores = X @ (rng.standard_normal(d) / np.log(2.0 + np.arange(d)))
    noise = 0.3 * scores.std() * rng.standard_normal(n)
    return X, np.where(scores + noise > np.median(scores), 1, -1)


def capped(call, seconds):
    """As `best_time`, in a forked process. An overrun gives None and counts at the cap."""
    with multiprocessing.get_context("fork").Pool(1, _job.append, (call,)) as pool:
        try:
            return pool.apply_async(_run_job).get(seconds + 0.5)
        except multiprocessing.TimeoutError:
            return None, seconds


_job = []


def _run_job():
    warnings.simplefilter("ignore")
    return best_time(_job[0])


def fastest(peers, seconds):
    """The name, result and time of the fastest peer. None is waited for longer than the best."""
    best = None
    for name, call in peers.items():
        result, time_taken = capped(call, min(seconds, best[2]) if best else seconds)
        if best is None or (result is not None and time_taken < best[2]):
            best = name, result, time_taken
    return best


def standardised(X):
    """Columns of unit variance, centred unless that would make sparse data dense."""
    return sklearn.preprocessing.scale(X, with_mean=not scipy.sparse.issparse(X))


def peak_memory(call):
    """The most bytes that NumPy and Python hold at once during a call, beyond those before it."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def verdict(name, ratios):
    row(name, len(ratios), geometric_mean(ratios), min(ratios), sum(r < 1 for r in ratios))
