"""One awkward program for each seed."""

from dataclasses import dataclass
from fractions import Fraction

import cvxpy as cp
import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

import qpforms as qp

# Each table gives the relative frequency of its choices.
KERNELS = {"linear": 78, "rbf": 9, "polynomial": 7, "gram": 3, "callable": 2, "rbf gram": 1}
SHAPES = {"small": 971, "tall": 20, "wide": 5, "sparse wide": 3, "few supports": 1}
ENTRIES = dict.fromkeys(["normal", "whole", "tenths", "binary", "repeated", "low rank"], 1)
SHIFTS = {"none": 2, "small": 4, "large": 2, "timestamps": 2}
UNITS = {"none": 2, "common": 1, "mixed": 1}
STORAGE = {"float64": 14, "sparse": 3, "float32": 2, "integer": 1}
WEIGHTS = {"none": 2, "counts": 1, "spread": 1}
RIVALS = {None: 700, "smo": 190, "clarabel": 60, "osqp": 20, "highs": 10, "piqp": 10, "scs": 10}
TARGETS = {"plain": 3, "whole": 2, "exact fit": 1, "shifted": 2, "raw units": 2}
LABELLED, REGRESSIONS = ("soft_margin", "hard_margin", "nu_svc"), ("svr", "nu_svr")
UNLABELLED_IN_NOTE = ("one_class_nu", "one_class_c", "paired", "paired_no_offset")
INSTALLED = cp.installed_solvers()
COSTS = [1e-12, 1e-6, 1e-3, 0.1, 1, 1, 10, 1e3, 1e6, 1e8]
NUS = [0, 1e-9, 0.05, 0.2, 0.5, 0.5, 0.9, 0.99, 1]


@dataclass(frozen=True)
class Case:
    program: str
    X: np.ndarray  # in float64, which holds each entry of `stored` exactly
    y: np.ndarray
    value: float | None  # of C, or else of ν
    weights: np.ndarray | None = None
    kernel: str = "linear"
    function: qp.RBF | qp.Polynomial | None = None
    storage: str = "float64"
    rival: str | None = None  # a solver to try after the default one
    check: str | None = None  # the solver of a proposition check
    skew: float | None = None  # the factor by which that check's second C is wrong
    notes: str = ""
    second: float | None = None  # a regression's ε or ν

    def __str__(self):
        return (
            f"{self.program} at {self.value}, {self.second}, {self.X.shape} {self.storage}, "
            f"{self.function or self.kernel}, {self.notes}"
        )

    @property
    def is_rewritten(self):
        """Whether to solve it as a plain Problem too. cvxpy rounds no constant of these."""
        is_exact = self.program in ("one_class_c", "soft_margin", "hard_margin", "paired")
        return is_exact and self.kernel == "linear" and self.weights is None and self.X.size < 3000

    def stored(self):
        if self.kernel == "gram":
            return self.X @ self.X.T
        if self.kernel == "rbf gram":
            return np.exp(-self.function.gamma * cdist(self.X, self.X, "sqeuclidean"))
        if self.storage == "sparse":
            return scipy.sparse.csr_array(self.X)
        return self.X.astype({"float32": np.float32, "integer": np.int64}.get(self.storage, float))

    def keywords(self):
        given = {"gram": qp.Precomputed(), "rbf gram": qp.Precomputed(), "callable": _inner}
        return {"weights": self.weights, "kernel": given.get(self.kernel, self.function)}

    def problem(self):
        return qp.build(self.program, self.stored(), *self.arguments(), **self.keywords())

    def arguments(self):
        labels = [self.y] if self.program in LABELLED + REGRESSIONS else []
        return labels + [value for value in (self.value, self.second) if value is not None]


def _inner(A, B):
    return A @ B.T


def draw(seed, programs=tuple(qp.PROGRAMS)):
    rng, notes = np.random.default_rng(seed), []

    def pick(table, note=None):
        choice = rng.choice(list(table), p=np.divide(list(table.values()), sum(table.values())))
        notes.extend([f"{note}={choice}"] if note else [])
        return choice and str(choice)

    program = programs[seed % len(programs)]
    labelled, shape, kernel = program in LABELLED, pick(SHAPES), pick(KERNELS)
    kernel = kernel if shape in ("small", "tall") else "linear"
    n, d = _size(rng, shape, kernel)
    X, storage = _entries(rng, pick(ENTRIES, "entries"), max(n, 1 + labelled), d), pick(STORAGE)
    if shape == "sparse wide":
        X, storage = X * (rng.random(X.shape) < rng.choice([0.01, 0.05])), "sparse"
    y = _labels(rng, X, rng.choice([0, 0, 0, 0.3] if program == "hard_margin" else [0, 0, 0.3, 3]))
    X = _shifted(rng, X, pick(SHIFTS, "shift"), keep_zeros=shape == "sparse wide")
    X = _rounded(X * _unit(rng, pick(UNITS, "units"), d), storage, kernel)

    weights = _weights(rng, pick(WEIGHTS, "weights"), y)
    value = float(rng.choice(NUS if program in ("one_class_nu", "svdd") else COSTS))
    second = None
    if program == "nu_svc":
        value = largest_nu(y, weights) * float(rng.choice(NUS[1:]))
    if program in REGRESSIONS:
        y = _targets(rng, X, pick(TARGETS, "targets"))
        second = float(rng.choice(NUS[1:]))
        if program == "svr":
            second = float(rng.choice([0, 0.1, 0.1 * y.std(), 0.5 * y.std(), np.ptp(y)]))
    rival = pick(RIVALS)
    if rival in ("highs", "piqp", "scs") and rival.upper() not in INSTALLED:
        rival = None
    if rival != "smo" and (shape != "small" or X.size > 2500):  # cvxpy's solvers would take long
        rival = None
    check = None
    if program in UNLABELLED_IN_NOTE and shape == "small" and rng.random() < 0.15:
        check = rival or "auto"
    return Case(
        program,
        X,
        y,
        None if program == "hard_margin" else value,
        weights,
        kernel,
        _function(rng, kernel, X),
        storage,
        rival,
        check,
        rng.choice([None, None, 1 + 1e-7, 1 + 1e-4, 0.5, 2]),
        " ".join(notes),
        second,
    )


def _size(rng, shape, kernel):
    rows, columns = {
        "small": ([1, 2, 3, 5, 10, 25, 60, 200], [1, 2, 3, 5, 12, 30]),
        "tall": ([700, 2000, 7000] if kernel == "linear" else [400, 700], [1, 2, 3, 5, 12]),
        "wide": ([5, 30, 90], [110, 300]),
        "sparse wide": ([20, 150, 700], [520, 700]),
        "few supports": ([800], [260]),
    }[shape]
    return int(rng.choice(rows)), int(rng.choice(columns))


def _entries(rng, kind, n, d):
    X, rank = rng.normal(size=(n, d)), max(1, min(d // 2, 15))
    return {
        "normal": X,
        "whole": np.round(2 * X),
        "tenths": np.round(3 * X) / 10,
        "binary": 1.0 * (X > 0.8),
        "repeated": X[rng.integers(max(1, n // 4), size=n)],
        "low rank": X[:, :rank] @ rng.normal(size=(rank, d)),
    }[kind]


def _labels(rng, X, noise):
    scores = X @ rng.normal(size=X.shape[1])
    scores += noise * scores.std() * rng.normal(size=len(X))
    y = np.where(scores > np.quantile(scores, rng.choice([0.5, 0.5, 0.9])), 1, -1)
    y[0] = y[0] if (y != y[0]).any() else -y[0]
    return y


def _targets(rng, X, kind):
    """Repeated rows get different ones, except in an exact fit."""
    signal = (X - X[0]) / (X.std(axis=0) + (np.ptp(X, axis=0) == 0)) @ rng.normal(size=X.shape[1])
    y = signal + rng.choice([0.1, 1, 10]) * rng.normal(size=len(X))
    return {
        "plain": y,
        "whole": np.round(y),
        "exact fit": signal,
        "shifted": y + 10.0 ** rng.integers(2, 8),
        "raw units": (y + 5) * 10.0 ** rng.integers(-6, 9),
    }[kind]


def largest_nu(y, weights):
    """Rounded down, so that the program is bounded in exact arithmetic too."""
    weights = [1] * len(y) if weights is None else list(map(Fraction, weights))
    positive = sum(weight for weight, label in zip(weights, y, strict=True) if label > 0)
    largest = Fraction(2 * min(positive, sum(weights) - positive)) / sum(weights)
    return float(largest) if float(largest) <= largest else float(np.nextafter(float(largest), 0))


def _shifted(rng, X, kind, keep_zeros):
    shift = {
        "none": 0.0,
        "small": rng.choice([0.2, 1, 3]),
        "large": 10.0 ** rng.integers(3, 8),
        "timestamps": 1.7e9 * np.eye(1, X.shape[1]),
    }[kind]
    return X + shift * (X != 0 if keep_zeros else 1)


def _unit(rng, kind, d):
    return 10.0 ** {"none": 0, "common": rng.integers(-8, 9), "mixed": rng.integers(-8, 9, d)}[kind]


def _rounded(X, storage, kernel):
    if kernel in ("gram", "callable"):  # to 22 bits, so that their products are exact
        step = 2.0 ** (np.frexp(np.abs(X).max())[1] - 22)
        X = np.round(X / step) * step
    if storage == "integer":
        return np.round(X)
    return X.astype(np.float32).astype(float) if storage == "float32" else X


def _weights(rng, kind, y):
    if kind == "none":
        return None
    if kind == "spread":
        return 10 ** rng.uniform(-3, 3, len(y))
    counts = rng.integers(4, size=len(y)).astype(float)
    counts[[y.argmin(), y.argmax()]] = 1
    return counts


def _function(rng, kernel, X):
    """Gamma is within a factor of 100 of the scale that suits the data."""
    factor = 10.0 ** rng.integers(-2, 3)
    if kernel.startswith("rbf"):
        return qp.RBF(factor / ((X - X[0]).var(axis=0).sum() or 1.0))
    if kernel == "polynomial":
        gamma = factor / (np.square(X).sum(axis=1).mean() or 1.0)
        return qp.Polynomial(int(rng.integers(1, 4)), gamma, float(rng.integers(2)))
    return None
