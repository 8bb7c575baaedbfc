"""Memmaps and Dask collections give the answers that the same rows give in memory."""

import os
import pickle
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from conftest import IN_THE_NOTE, awkward, blobs, build
from distributed import Client, LocalCluster

import qpforms as qp
from qpforms.blocks import outcome, solver, survey
from qpforms.blocks.locating import Zone
from qpforms.blocks.parts import AllMultipliers
from qpforms.blocks.survey import Survey
from qpforms.data import sources
from qpforms.data.sources import mapped
from qpforms.engine import Settings
from qpforms.estimators import OneClassSVM, SoftMarginSVM
from qpforms.form.programs import TABLE

N = 4000
UNEVEN = (0, 1, 1500, 0, 7, 2492, 0)
WITH_SLACK = [name for name in IN_THE_NOTE if name != "hard_margin"]


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """With these, a few thousand rows are many more than the driver takes."""
    monkeypatch.setattr(survey, "WORKING_ROWS", 0)
    monkeypatch.setattr(sources, "LARGE_BYTES", 1000)
    monkeypatch.setattr(mapped, "BLOCK_ROWS", 350)


def chunked(array, chunks=UNEVEN):
    return da.from_array(array, chunks=(chunks, *array.shape[1:]))


def on_disk(array, folder):
    np.save(folder / "rows.npy", array)
    return np.load(folder / "rows.npy", mmap_mode="r")


def linear_one_class(nu=0.3, **keywords):
    return OneClassSVM(nu, kernel="linear", **keywords)


def in_blocks(name, X, y, C=1.0, nu=0.3, weights=None):
    """Any program's solution, and the passes that it took."""
    program = TABLE[name]
    source = sources.open_source(X, y if program.labelled else None, weights)
    value = {"C": C, "nu": nu, None: np.inf}[program.parameter]
    rows = Survey.of(source, labelled=program.labelled)
    return outcome.run(rows, program, value, Settings()).solution(1e-8), source.passes


def assert_same(found, expected):
    assert found.status == expected.status == "optimal"
    assert found.degenerate == expected.degenerate
    apart = np.linalg.norm(found.w - expected.w)
    assert apart <= found.w_error + expected.w_error
    assert apart <= 1e-8 * np.linalg.norm(expected.w) + 2 * expected.w_error
    if expected.offset_interval:
        assert found.offset_interval == pytest.approx(expected.offset_interval, 1e-7, 1e-9)


def mixed(seed=0, **keywords):
    """Rows sorted by class, with weights that are zero on two whole blocks and more."""
    X, y = blobs(seed, N, **keywords)
    order, weights = np.argsort(y), np.random.default_rng(seed).integers(4, size=N) / 3
    weights[[0, *range(1501, 1508)]] = 0
    return X[order], y[order], weights


@pytest.mark.parametrize("name", IN_THE_NOTE)
@pytest.mark.parametrize("storage", ["dask", "memmap"])
def test_every_result_is_that_of_memory(name, storage, tmp_path):
    X, y, weights = mixed(separable=name == "hard_margin")
    given = chunked(X) if storage == "dask" else on_disk(X, tmp_path)
    found, passes = in_blocks(name, given, y, C=0.05, weights=weights)
    expected = qp.solve(build(name, X, y, C=0.05, weights=weights))
    assert_same(found, expected)
    assert passes <= 30 and found.kkt.worst < 1e-12 and found.w_error < 1e-9
    assert found.objective == pytest.approx(expected.objective, rel=1e-12)
    assert isinstance(found.alpha, da.Array if storage == "dask" else np.ndarray)
    for rows in ("on_margin", "violators"):
        np.testing.assert_array_equal(getattr(found, rows), getattr(expected, rows))

    frame, wanted = dask.compute(found.to_frame())[0], expected.to_frame()
    wanted.loc[np.resize(weights == 0, len(wanted)), "case"] = "zero weight"
    unique = [c for c in wanted if not (TABLE[name].paired and c in ("alpha", "beta"))]
    pd.testing.assert_frame_equal(frame[unique], wanted[unique], atol=1e-8)
    Z = X * y[:, None] if TABLE[name].labelled else X
    alpha = sum(np.asarray(found.dual[label]) for label in TABLE[name].margin_labels)
    np.testing.assert_allclose(alpha @ Z, found.w, atol=1e-9)
    np.testing.assert_array_equal(found.support, np.flatnonzero(np.asarray(found.alpha)))


@pytest.mark.parametrize("seed", [*range(36), 65, 70, 95, 154, 176])
def test_ties_shifts_and_extreme_settings(seed):
    arguments, name = awkward(seed, 20_000 if seed % 5 == 0 else 3000), IN_THE_NOTE[seed % 6]
    expected = qp.solve(build(name, **arguments))
    X = arguments.pop("X")
    with dask.config.set(scheduler="sync"):
        found, _ = in_blocks(name, chunked(X, len(X) // 3), **arguments)
    if expected.status == "infeasible":
        assert found.status == "infeasible"
    else:
        assert_same(found, expected)


def test_a_poor_solve_of_the_working_rows_is_not_the_last():
    arguments = awkward(196, 20_000)
    expected = qp.solve(build("one_class_c", **arguments))
    X = chunked(arguments.pop("X"), 20_000)
    assert_same(in_blocks("one_class_c", X, **arguments)[0], expected)


@pytest.mark.parametrize("nu", [0, 1e-9, 0.001, 0.25, 0.9999, 1])
@pytest.mark.parametrize("centred", [False, True])
def test_the_range_of_nu(nu, centred):
    X = blobs(1, N)[0]
    X = X - X.mean(axis=0) if centred else X + 4
    found, passes = in_blocks("one_class_nu", chunked(X), None, nu=nu)
    assert_same(found, qp.solve(qp.one_class_nu(X, nu)))
    assert found.degenerate == centred and passes <= 30


@pytest.mark.parametrize("positives", [1, 30, N // 2])
@pytest.mark.parametrize("C", [1e-7, 1.0])
def test_rare_classes_and_wide_offset_intervals(positives, C):
    X, y = blobs(2, N)[0], np.arange(N) < positives
    found, _ = in_blocks("soft_margin", chunked(X), y, C=C)
    assert_same(found, qp.solve(qp.soft_margin(X, y, C)))


def test_the_gap_covers_rows_outside_the_working_set(monkeypatch):
    X, y, _ = mixed()
    expected = qp.solve(qp.soft_margin(X, y, 1.0))
    off = np.append(expected.w * 1.5, expected.b * 1.5)
    zone = Zone(AllMultipliers(np.array([off, 0 * off]), 0.1), 0.1, 1.0)
    monkeypatch.setattr(solver, "zones", lambda *_: [zone])
    monkeypatch.setattr(solver, "MAX_GROWTHS", 1)
    found, _ = in_blocks("soft_margin", chunked(X), y)
    hinge = np.maximum(1 - y * (X @ found.w + found.b), 0).sum()
    assert found.status == "inaccurate"
    assert found.objective == pytest.approx(found.w @ found.w / 2 + hinge)
    assert found.dual_objective <= expected.objective < found.objective
    assert np.linalg.norm(found.w - expected.w) <= found.w_error


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"fit_intercept": False}])
def test_the_classifier_on_parquet_files(options, tmp_path):
    X, y, weights = mixed()
    table = pd.DataFrame(X, columns=list("abc")).assign(y=np.where(y > 0, "yes", "no"), s=weights)
    for k, rows in enumerate(np.split(np.arange(N), [900, 900, 2000])):
        table.iloc[rows].to_parquet(tmp_path / f"{k}.parquet")
    frame, names = dd.read_parquet(tmp_path), list("abc")
    found = SoftMarginSVM(**options).fit(frame[names], frame["y"], frame["s"])
    expected = SoftMarginSVM(**options).fit(table[names], table["y"], table["s"])
    assert_same(found.solution_, expected.solution_)
    for name in ("classes_", "support_", "n_support_", "feature_names_in_"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    np.testing.assert_allclose(found.dual_coef_, expected.dual_coef_, atol=1e-8)

    for model in (pickle.loads(pickle.dumps(found)), expected, expected.solution_):
        labels = model.predict(frame[names])
        assert isinstance(labels, da.Array)
        np.testing.assert_array_equal(labels.compute(), expected.predict(table[names]))
        with pytest.raises(qp.InputError, match=r"names|columns"):
            model.predict(frame[["b", "a", "c"]])


def test_labels_and_weights_may_be_cut_elsewhere():
    X, y, weights = mixed()
    keep = X[:, 1] > 0
    rows = da.from_array(X, chunks=(700, 2))[chunked(keep, 700)]  # of unknown lengths
    labels = dd.from_pandas(pd.Series(y[keep]), npartitions=7)
    found = SoftMarginSVM().fit(rows, labels, chunked(weights[keep], 333))
    assert_same(found.solution_, SoftMarginSVM().fit(X[keep], y[keep], weights[keep]).solution_)


@pytest.mark.parametrize("storage", ["dask", "memmap"])
def test_the_one_class_estimator(storage, tmp_path):
    X = np.asfortranarray(blobs(3, N)[0] + 3, dtype=np.float32)
    given = chunked(X) if storage == "dask" else on_disk(X, tmp_path)
    found, expected = linear_one_class(warm_start=True).fit(given), linear_one_class().fit(X)
    for name in ("coef_", "offset_", "support_", "dual_coef_"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-7)
    np.testing.assert_array_equal(found.predict(given), expected.predict(X))
    np.testing.assert_allclose(found.score_samples(given), expected.score_samples(X))
    np.testing.assert_allclose(found.fit(X).coef_, expected.coef_)


def test_the_checks():
    X, _, weights = mixed()
    X += 4
    report = qp.check_propositions(chunked(X), nu=0.2, C=0.01, weights=weights)
    expected = qp.check_propositions(X, nu=0.2, C=0.01, weights=weights)
    assert report and report[0].rho == pytest.approx(expected[0].rho)
    for found, wanted in zip(report, expected, strict=True):
        np.testing.assert_allclose(found.objectives, wanted.objectives, rtol=1e-10)
    assert qp.check_propositions(dd.from_pandas(pd.Series(X[:, 0]), 3))
    assert qp.check_proposition_3(chunked(X), 0.01, paired_C=0.01).verdict == "fails"
    assert qp.check_proposition_1(chunked(X), 0.2, C=1e-7).verdict == "fails"
    assert qp.check_proposition_1(chunked(X - X.mean(0)), 0.2).verdict == "not_applicable"

    found, wanted = (qp.check_proposition_2(rows, 1e-7) for rows in (chunked(X), X))
    assert found and found.b == pytest.approx(wanted.b) and found.b > 0
    np.testing.assert_array_equal(found.cases, wanted.cases)


def test_the_separable_case_and_its_refutation():
    X, y, weights = mixed()
    found, wanted = (qp.check_separable(rows, weights=weights) for rows in (chunked(X + 6), X + 6))
    assert found
    np.testing.assert_array_equal(found.solutions[1].on_margin, wanted.solutions[1].on_margin)
    check = qp.check_separable(chunked(X), weights=weights)
    mixture = check.solutions[1].infeasibility.compute()
    assert check.verdict == "not_applicable" and "hulls meet" in repr(check.solutions[1])
    assert mixture.sum() == pytest.approx(1)
    np.testing.assert_allclose(mixture @ np.vstack([X, X]), 0, atol=1e-12)
    with pytest.raises(qp.NotSeparable):
        SoftMarginSVM(C=np.inf).fit(chunked(X), y)


def test_displays_read_no_rows():
    check = qp.check_proposition_2(chunked(blobs(0, N)[0]), 1.0)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("rows were read")):
        for shown in (check, check.solutions[0]):
            assert "optimal" in repr(shown) and "optimal" in shown._repr_html_()


def test_the_time_limit():
    X, y, _ = mixed()
    with pytest.warns(qp.AccuracyWarning):
        assert SoftMarginSVM(time_limit=0).fit(chunked(X), y).solution_.status == "limit"


@pytest.mark.parametrize("storage", ["dask", "memmap"])
@pytest.mark.parametrize(
    ("argument", "value", "message"),
    [
        (0, np.nan, "X has NaN at row 3210, column 0"),
        (0, -np.inf, "X has infinity at row 3210, column 0"),
        (1, np.nan, "label at row 3210"),
        (2, -1, "sample_weight has the negative value -1.0 at row 3210"),
        (2, np.nan, "sample_weight has NaN at row 3210"),
    ],
)
def test_bad_values_have_their_global_row(storage, argument, value, message, tmp_path):
    X, y, weights = arguments = [array.astype(float) for array in mixed()]
    arguments[argument][3210] = value
    if storage == "dask":
        arguments = chunked(X), chunked(y, 999), chunked(weights, 1234)
    else:
        arguments = on_disk(X, tmp_path), y, weights
    with pytest.raises(qp.InputError, match=message):
        SoftMarginSVM().fit(*arguments)


def test_bad_collections():
    X, y, _ = mixed()
    rows, table = chunked(X), pd.DataFrame(X, columns=list("abc"))
    for message, arguments in {
        "y has length 3999": (rows, chunked(y[1:], 500)),
        "y has length 3998": (rows, y[2:]),
        "y is missing": (rows, None),
        "one class, 1": (rows, np.ones(N, int)),
        "more than two classes": (rows, chunked(np.where(np.arange(N) == 3210, 5, y), 999)),
        "all zero": (rows, y, np.zeros(N)),
        "zero on a whole class": (rows, y, y > 0),
        "X is empty": (rows[:0], y[:0]),
        "a table": (rows[:, 0], y),
        "column 'c' holds text": (dd.from_pandas(table.assign(c="x"), 2), y),
        "2,001 columns": (da.zeros((N, 2001)), y),
    }.items():
        with pytest.raises(qp.InputError, match=message):
            SoftMarginSVM().fit(*arguments)
    model = SoftMarginSVM().fit(table, y)
    table.loc[2999, "b"] = np.nan
    with pytest.raises(qp.InputError, match="NaN at row 2999, column 'b'"):
        model.predict(dd.from_pandas(table, 3)).compute()


def test_rows_that_change_between_passes_are_refused():
    X, y, _ = mixed()
    shuffled = chunked(X, 1000).map_blocks(lambda block: np.random.default_rng().permutation(block))
    with pytest.raises(qp.InputError, match="changed between passes"):
        SoftMarginSVM().fit(shuffled, y)


@pytest.mark.parametrize(
    "call",
    [
        lambda X: qp.soft_margin(X, np.arange(N) % 2, 1.0),
        lambda X: qp.paired(X, 1.0),
        lambda X: OneClassSVM().fit(X),
        lambda X: SoftMarginSVM(kernel="poly").fit(X, np.arange(N) % 2),
        lambda X: qp.check_propositions(X, kernel=qp.RBF(1.0)),
        lambda X: qp.check_propositions(X, solver="clarabel"),
        lambda X: qp.check_propositions(X, exact=True),
    ],
)
def test_what_needs_memory_refuses_without_reading(call):
    with (
        dask.config.set(scheduler=lambda *_, **__: pytest.fail("rows were read")),
        pytest.raises(qp.InputError, match=r"Dask collection.*X\.compute\(\)"),
    ):
        call(da.ones((N, 3)))


def test_a_kernel_takes_a_memmap_as_an_array(tmp_path):
    X, y = blobs(0, 400)
    given = on_disk(X, tmp_path)
    found, expected = (SoftMarginSVM(kernel="rbf").fit(rows, y) for rows in (given, X))
    np.testing.assert_allclose(found.decision_function(given), expected.decision_function(X))


class TestOnTwoWorkers:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        # The scheduler serves HTTP even with no dashboard; let that take a free port.
        quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        with (
            LocalCluster(n_workers=2, scheduler_kwargs=quiet, **options) as cluster,
            Client(cluster) as client,
        ):
            yield client

    @pytest.mark.parametrize("name", WITH_SLACK)
    def test_w_is_that_of_memory(self, client, name):
        X, y, _ = mixed()
        expected = qp.solve(build(name, X, y))
        for chunks in (UNEVEN, 450):
            found, _ = in_blocks(name, client.persist(chunked(X, chunks)), y)
            assert_same(found, expected)
        np.testing.assert_allclose(found.xi.compute(), expected.xi, atol=1e-8)

    def test_a_worker_may_end_in_mid_solve(self, client, monkeypatch):
        X, y, _ = mixed()
        rows, solve, ended = client.persist(chunked(X, 500) + 0.0), solver.routes.solve, []

        def end_a_worker_then_solve(*arguments):
            if not ended:  # the rows are gathered, and the proof has yet to be lifted
                holdings = client.has_what()
                address = max(holdings, key=lambda worker: len(holdings[worker]))
                ended.append(client.run(os.getpid, workers=[address])[address])
                os.kill(ended[0], signal.SIGKILL)
            return solve(*arguments)

        expected = SoftMarginSVM().fit(X, y).solution_
        monkeypatch.setattr(solver.routes, "solve", end_a_worker_then_solve)
        found = SoftMarginSVM().fit(rows, y).solution_
        assert_same(found, expected)
        np.testing.assert_allclose(found.alpha.compute(), expected.alpha, atol=1e-8)
        assert ended and ended[0] not in client.run(os.getpid, on_error="ignore").values()


def test_plots_of_rows_in_dask_are_refused():
    X, y = blobs(0)
    solution = SoftMarginSVM().fit(da.from_array(X), y).solution_
    with pytest.raises(qp.InputError, match="Dask"):
        qp.plot.scores(solution)
