"""One ordinary table of thousands of rows for each seed. They are judged by a duality gap."""

import numpy as np

import qpforms as qp

from .cases import REGRESSIONS, Case, largest_nu

PROGRAMS = ("soft_margin", "soft_margin", "svr", "nu_svc", "nu_svr", "one_class_c", "svdd")


def _categories(rng, n):
    sizes = rng.integers(2, 12, rng.integers(2, 7))
    return np.hstack([np.eye(size)[rng.zipf(1.5, n) % size] for size in sizes])


def _text(rng, n):
    X = rng.poisson(20 / np.arange(5, 305), (n, 300)) * np.log(np.arange(2, 302))
    return X / np.maximum(np.linalg.norm(X, axis=1), 1)[:, None]


def _mixed_units(rng, n):
    year, age = rng.integers(1990, 2025, n), rng.integers(18, 90, n)
    price, share = np.round(rng.lognormal(10, 1.5, n), 2), rng.beta(1, 30, n)
    return np.column_stack([year, age, price, share])


KINDS = {
    "categories": _categories,
    "text": _text,
    "mixed units": _mixed_units,
    "categories and units": lambda rng, n: np.hstack([_categories(rng, n), _mixed_units(rng, n)]),
    "text and a year": lambda rng, n: np.hstack([_text(rng, n), _mixed_units(rng, n)[:, :1]]),
}


def draw(seed):
    rng = np.random.default_rng([seed, 21])
    kind, program = str(rng.choice(list(KINDS))), str(rng.choice(PROGRAMS))
    X = KINDS[kind](rng, int(rng.integers(1000, 4000)))
    storage = str(rng.choice(["float64", "float32", "sparse"]))
    X = X.astype(np.float32).astype(float) if storage == "float32" else X.astype(float)
    signal = X / (X.std(axis=0) + (X.std(axis=0) == 0)) @ rng.normal(size=X.shape[1])
    y = signal + rng.choice([0.1, 1, 10]) * signal.std() * rng.normal(size=len(X))
    rare = rng.choice([0.5, 0.1, 0.005])
    if program not in REGRESSIONS:
        y = np.where(y > np.quantile(y, 1 - rare), 1, -1)

    value = float(rng.choice([0.01, 1, 100]))
    if program in ("nu_svc", "svdd"):
        value = float(rng.choice([0.1, 0.5, 0.9])) * (
            largest_nu(y, None) if program == "nu_svc" else 1
        )
    second = {"svr": 0.1, "nu_svr": 0.5}.get(program)
    notes = f"{kind}, {rare:.1%} positive"
    if len(X) < 2000 and "text" not in kind:
        function = qp.RBF(1 / X.var(axis=0).sum())
        return Case(
            program, X, y, value, None, "rbf", function, storage, notes=notes, second=second
        )
    return Case(program, X, y, value, storage=storage, notes=notes, second=second)
