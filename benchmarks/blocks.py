"""Time, passes and memory on rows in blocks: the tables of docs/dask.md.

python benchmarks/blocks.py memory    2,000,000 × 50 in the memory of two workers
python benchmarks/blocks.py disk      4.2 GB of rows in a temporary folder
"""

import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from common import gaussian, header, row
from distributed import Client, LocalCluster

from qpforms.blocks import outcome
from qpforms.estimators import SoftMarginSVM

D, FILE_ROWS, FILES = 50, 125_000, 84
NAMES = [f"x{j}" for j in range(D)]


@contextmanager
def two_workers():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@contextmanager
def peak_memory():
    """The most private memory, in MB, that this process and that any child had. Linux only."""
    me, peaks, done = psutil.Process(), {"driver": 0.0, "worker": 0.0}, threading.Event()
    watched = [("driver", me), *(("worker", child) for child in me.children(recursive=True))]

    def watch():
        while not done.wait(0.01):
            for name, process in watched:
                memory = process.memory_info()
                peaks[name] = max(peaks[name], (memory.rss - memory.shared) / 1e6)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def fit(X, y):
    """The fitted model, the passes that it took, and the rows that its driver solved."""
    run, outcomes = outcome.run, []
    outcome.run = lambda *arguments: outcomes.append(run(*arguments)) or outcomes[-1]
    try:
        model = SoftMarginSVM().fit(X, y)
    finally:
        outcome.run = run
    return model, outcomes[0].rows.survey.source.passes, len(outcomes[0].multipliers.ids)


def cpu_seconds():
    me = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (me, *me.children(recursive=True)))


def timed(call, runs):
    """The call's result, and its least wall time and CPU time, over all processes."""
    times = []
    for _ in range(runs):
        before = time.perf_counter(), cpu_seconds()
        result = call()
        times.append(np.subtract((time.perf_counter(), cpu_seconds()), before))
    return result, *np.min(times, axis=0)


def in_memory():
    header("fit", "seconds", "CPU seconds", "passes", "working rows", "w apart", "accuracy")
    X, y = gaussian(2_000_000, D)
    plain, *times = timed(lambda: SoftMarginSVM().fit(X, y), 5)
    row("in memory", *times, "", "", "", plain.score(X, y))
    with dask.config.set(scheduler="sync"):
        local = da.from_array(X, chunks=(250_000, D), name=False).persist()
        (_, *counts), *times = timed(lambda: fit(local, y), 3)
        row("blocks in one process", *times, *counts, "", "")
    with two_workers() as client:
        tiny = da.from_array(X[:2000], chunks=(10, D)).persist()
        (_, *counts), *times = timed(lambda: fit(tiny, y[:2000]), 2)
        row("two workers, 200 blocks of 10 rows", *times, *counts, "", "")
        sent, labels = placed(client, X, copied=False), placed(client, y, copied=True)
        rows = placed(client, X, copied=True)
        for name, given in (("two workers", rows), ("two workers, scattered", sent)):
            (model, *counts), *times = timed(lambda given=given: fit(given, labels), 5)
            apart = np.linalg.norm(model.coef_ - plain.coef_)
            row(name, *times, *counts, apart, model.score(X, y))
        try:
            from dask_ml.linear_model import LogisticRegression
        except ImportError as error:
            print(f"Dask-ML was left out: {error}")
            return
        rival, *times = timed(lambda: LogisticRegression(solver="lbfgs").fit(rows, labels > 0), 2)
        accuracy = float((rival.predict(rows) == (labels > 0)).mean())
        row("Dask-ML logistic regression", *times, "", "", "", accuracy)


def placed(client, array, *, copied):
    """Eight blocks, four on each worker. A copy is aligned, as if the worker had read a file."""
    workers, parts = list(client.nthreads()), []
    for k, part in enumerate(np.array_split(array, 8)):
        future = client.scatter(part, workers=workers[k % 2], hash=False)
        future = client.submit(np.array, future, workers=workers[k % 2]) if copied else future
        parts.append(da.from_delayed(dask.delayed(future), part.shape, part.dtype))
    return da.concatenate(parts).persist()


def write(folder):
    n = FILES * FILE_ROWS
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", float, (n, D))
    y = np.lib.format.open_memmap(folder / "y.npy", "w+", np.int8, (n,))
    for k in range(FILES):
        rows = slice(k * FILE_ROWS, (k + 1) * FILE_ROWS)
        X[rows], y[rows] = gaussian(FILE_ROWS, D, seed=k)
        table = pd.DataFrame(X[rows], columns=NAMES).assign(y=y[rows])
        table.to_parquet(folder / f"{k:03}.parquet", compression=None, use_dictionary=False)


def on_disk():
    header(
        "source", "seconds", "passes", "working rows", "driver MB", "worker MB", "gap", "norm of w"
    )
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        for source in ("memmap", "parquet"):  # each in a new process, to see its own peak
            subprocess.run([sys.executable, __file__, source, folder], check=True)


def measure(name, X, y):
    with peak_memory() as peaks:
        start = time.perf_counter()
        model, *counts = fit(X, y)
        seconds = time.perf_counter() - start
    assert model.solution_.status == "optimal"
    size = f"{np.linalg.norm(model.coef_):.12f}"
    row(name, seconds, *counts, *map(round, peaks.values()), model.solution_.gap, size)


def from_memmap(folder):
    measure("memmap", *(np.load(f"{folder}/{name}.npy", mmap_mode="r") for name in "Xy"))


def from_parquet(folder):
    with two_workers():
        frame = dd.read_parquet(f"{folder}/*.parquet")
        measure("Parquet, two workers", frame[NAMES], frame["y"])


if __name__ == "__main__":
    modes = {"memory": in_memory, "disk": on_disk, "memmap": from_memmap, "parquet": from_parquet}
    if len(sys.argv) < 2 or sys.argv[1] not in modes:
        raise SystemExit(__doc__)
    modes[sys.argv[1]](*sys.argv[2:])
