"""Numbers that float64 cannot hold are never rounded into a false claim."""

import json
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from conftest import blobs, may_fall_short

import qpforms as qp
from qpforms.cli import main
from qpforms.estimators import SoftMarginSVM

START = 1_700_000_000_000_000_000
TIMES, LABELS = START + np.arange(4), [0, 0, 1, 1]
CONTAINERS = {
    "array": lambda t: t,
    "unsigned": lambda t: t.astype(np.uint64),
    "list": lambda t: t.tolist(),
    "mixed lists": lambda t: [[value, 0.5] for value in t.tolist()],
    "pandas": lambda t: pd.DataFrame({"t": t, "f": 0.5}),
    "nullable": lambda t: pd.DataFrame({"t": pd.array(t, dtype="Int64"), "f": 0.5}),
    "series": pd.Series,
    "polars": lambda t: pl.DataFrame({"t": t, "f": [0.5] * len(t)}),
    "arrow": lambda t: pa.table({"t": t, "f": [0.5] * len(t)}),
    "sparse": lambda t: scipy.sparse.csr_array(t[:, None]),
    "decimals": lambda t: pd.DataFrame({"t": [Decimal(value) for value in t.tolist()], "f": 0.5}),
    "beyond 64 bits": lambda t: [value + 10**35 for value in t.tolist()],
}
every_container = pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)


@may_fall_short
@every_container
def test_exact_mode_sees_every_digit(wrap):
    assert qp.solve(qp.hard_margin(wrap(TIMES), LABELS), exact=True).exact.objective == 2


@every_container
@pytest.mark.parametrize("kernel", [None, qp.RBF(1.0), qp.Polynomial(1)])
def test_rounding_is_not_taken_for_infeasibility(wrap, kernel):
    with pytest.warns(qp.AccuracyWarning, match="float64 cannot hold"):
        solution = qp.solve(qp.hard_margin(wrap(TIMES), LABELS, kernel=kernel))
    assert solution.status == "inaccurate"


@pytest.mark.parametrize("kernel", [None, qp.RBF(1.0)])
def test_the_optimum_of_the_rounded_rows_is_not_called_optimal(kernel):
    with pytest.warns(qp.AccuracyWarning, match="float64 cannot hold"):
        assert qp.solve(qp.soft_margin(TIMES, LABELS, 10, kernel=kernel)).status == "inaccurate"


def test_a_true_overlap_of_long_integers_is_still_proven():
    times = START + np.array([1, 10**15 + 3, 2 * 10**15 + 7])
    assert qp.solve(qp.hard_margin(times, [0, 1, 0])).status == "infeasible"


def test_fractions_that_round_alike_are_separable():
    X = [Fraction(1), 1 + Fraction(1, 10**20)]
    with pytest.warns(qp.AccuracyWarning):
        assert qp.solve(qp.hard_margin(X, [0, 1])).status == "inaccurate"


@pytest.mark.parametrize("kernel", [None, qp.RBF(1e-32)])
def test_ordinary_timestamps_are_certified(kernel):
    X, y = blobs(0)
    frame = pd.DataFrame({"t": START + (1e16 * X[:, 0]).astype(np.int64) + 1, "f": X[:, 1]})
    solution = qp.solve(qp.soft_margin(frame, y, 1, kernel=kernel))
    assert solution.status == "optimal"
    if kernel is None:
        exact = qp.solve(qp.soft_margin(frame, y, 1), exact=True).exact
        error = np.linalg.norm(
            [float(a - Fraction(b)) for a, b in zip(exact.w, solution.w, strict=True)]
        )
        assert error <= solution.w_error < 1e-8


def test_the_estimator_does_not_call_separable_classes_overlapping():
    with pytest.raises(qp.InputError, match="float64 cannot hold"):
        SoftMarginSVM(C=np.inf).fit(TIMES[:, None], LABELS)


def test_a_given_kernel_refuses_them():
    with pytest.raises(qp.InputError, match="above 2"):
        qp.hard_margin(TIMES, LABELS, kernel=lambda A, B: A @ B.T)


def test_the_estimator_sees_long_integers_in_lists():
    with pytest.raises(qp.InputError, match="float64 cannot hold"):
        SoftMarginSVM(C=np.inf).fit(CONTAINERS["mixed lists"](TIMES), LABELS)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_files_keep_their_digits(kind, tmp_path, capsys):
    table = pd.DataFrame({"t": TIMES, "f": 0.5, "label": LABELS})
    getattr(table, f"to_{kind}")(tmp_path / "rows", index=False)
    assert main(["solve", "hard_margin", str(tmp_path / "rows"), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["status"] == "inaccurate"
