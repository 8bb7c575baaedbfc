import json
import os
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import sklearn.datasets
from sklearn.preprocessing import minmax_scale

import qpforms as qp

CASES = Path(__file__).parent / "cases"
EXACT_CASES = json.loads((CASES / "exact_cases.json").read_text())
HARD_INPUTS = json.loads((CASES / "hard_inputs.json").read_text())
LABELLED = ("soft_margin", "hard_margin", "nu_svc")
REGRESSIONS = ("svr", "nu_svr")
IN_THE_NOTE = list(qp.PROGRAMS)[:6]
every_program = pytest.mark.parametrize("name", list(qp.PROGRAMS))

# For tests in which a solver is allowed, or meant, to fall short.
may_fall_short = pytest.mark.filterwarnings("ignore::qpforms.errors.AccuracyWarning")


def case_name(case):
    return case["name"]


def floats(values):
    """Numbers, rational strings or nested lists of them, as floats."""
    if isinstance(values, list):
        return np.array([floats(value) for value in values])
    return np.inf if values in ("inf", None) else float(Fraction(values))


def build_case(case):
    arguments = {key: floats(case[key]) for key in ("X", "y", "C", "nu", "weights") if key in case}
    return qp.build(case["program"], **arguments)


def build(name, X, y, C=1.0, nu=0.3, **keywords):
    """Any program, taking what it needs of y, C and nu. A regression takes y as targets."""
    parameters = {"hard_margin": [], "svr": [C, 0.1], "nu_svr": [C, nu]}
    values = [nu] if name in ("one_class_nu", "nu_svc", "svdd") else parameters.get(name, [C])
    return qp.build(name, X, *([y] if name in LABELLED + REGRESSIONS else []), *values, **keywords)


def blobs(seed, n=40, d=3, separable=False):
    """Two overlapping or separable classes, away from the origin."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n, d)), np.resize([1, -1], n)
    X[:, 0] = y * (np.abs(X[:, 0]) + 0.2) if separable else X[:, 0] + 0.7 * y
    return X + 1.0, y


def public_set(name):
    """X, y and the whole archive of a set in $QPFORMS_DATA/sets."""
    if "QPFORMS_DATA" not in os.environ:
        pytest.skip("QPFORMS_DATA is not set")
    archive = np.load(Path(os.environ["QPFORMS_DATA"]) / "sets" / f"{name}.npz")
    if "X" in archive:
        return archive["X"].astype(float), archive["y"], archive
    parts = archive["data"].astype(float), archive["indices"], archive["indptr"]
    return scipy.sparse.csr_array(parts, shape=archive["shape"]), archive["y"], archive


def bundled_set(name, scaled):
    """The rows of one of scikit-learn's sets, raw or min-max scaled."""
    X = getattr(sklearn.datasets, f"load_{name}")().data
    return minmax_scale(X) if scaled else X


def awkward(seed, n):
    """The arguments of `build`, with ties, repeats, shifts, odd units and extreme settings."""
    rng = np.random.default_rng(seed)
    d = rng.choice([1, 2, 3, 5])
    X = rng.normal(size=(n, d))
    X = rng.choice([X, np.round(2 * X), np.round(3 * X) / 10, X > 0.5, X[rng.integers(3, size=n)]])
    scores = X @ rng.normal(size=d) + rng.choice([0, 0, 1]) * rng.normal(size=n)
    y = np.where(scores > np.median(scores), 1, -1)
    y[0] = y[0] if (y != y[0]).any() else -y[0]
    X = X + [0, 0.2, 3, 10.0 ** rng.integers(3, 8), 1.7e9 * np.eye(d)[0]][rng.integers(5)]
    X = X * 10.0 ** [0, 0, rng.integers(-6, 7), rng.integers(-6, 7, d)][rng.integers(4)]
    weights = rng.choice([np.ones(n), rng.integers(4, size=n), 10 ** rng.uniform(-3, 3, n)])
    weights[[y.argmin(), y.argmax()]] = 1
    C = 10.0 ** rng.choice([-12, -6, -3, -1, 0, 0, 1, 3, 6, 8])
    nu = rng.choice([0, 1e-9, 1 / 16, 1 / 4, 1 / 2, 1 / 2, 7 / 8, 0.9937, 1])
    return {"X": X, "y": y, "C": C, "nu": nu, "weights": weights}
