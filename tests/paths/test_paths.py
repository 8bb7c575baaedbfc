"""Paths against independent solves, exact arithmetic and breakpoints worked out by hand."""

import pickle
import tracemalloc
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import (
    EXACT_CASES,
    HARD_INPUTS,
    IN_THE_NOTE,
    awkward,
    blobs,
    build,
    build_case,
    case_name,
    floats,
    public_set,
)
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn import datasets

import qpforms as qp
from qpforms import plot
from qpforms.paths import pieces, tracing

NAMES = [name for name in IN_THE_NOTE if name != "hard_margin"]
CASES = [case for case in EXACT_CASES if case["program"] in NAMES]
HARD = [case for case in HARD_INPUTS if case["program"] in NAMES and "kernel" not in case]


def tied(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([4, 12, 40]), rng.choice([1, 2, 3, 6])
    X = rng.integers(*[(0, 2), (-2, 4), (-1, 2)][seed % 3], (n, d))
    y = np.append([1, -1], rng.choice([1, -1], n - 2, p=[[0.5, 0.5], [0.85, 0.15]][seed % 2]))
    return X, y, np.append([1, 1], rng.integers(0, 4, n - 2)) if seed % 4 < 2 else None


def vector(solution):
    """w or, with a kernel, the rows' scores without the offset."""
    if solution.w is not None:
        return solution.w
    return solution.scores - solution.scores[0] if solution.offset_interval else solution.scores


def assert_path(name, X, y, samples=2, limits=None, **keywords):
    """`at` is right on both sides of breakpoints, and the path is straight between them."""
    path = qp.path(build(name, X, y, **keywords), **(limits or {}))
    rng, over_nu = np.random.default_rng(0), name == "one_class_nu"
    ends = np.union1d(path.breakpoints, path.grid(4)[[0, -1]])

    def solved(value):
        found, truth = path.at(value), qp.solve(build(name, X, y, value, value, **keywords))
        size = np.linalg.norm(vector(truth)) + 1e-6 / np.abs(X).max()
        assert found.status == "optimal" and found.degenerate == truth.degenerate
        assert np.linalg.norm(vector(found) - vector(truth)) <= 1e-8 * size
        return vector(truth) * (value if over_nu else 1)

    for piece in rng.permutation(len(ends) - 1)[:samples]:
        shares = np.array([1e-4, rng.uniform(0.2, 0.8), 1 - 1e-4])
        first, middle, last = map(solved, ends[piece] + shares * np.diff(ends)[piece])
        line = first + (shares[1] - shares[0]) / (shares[2] - shares[0]) * (last - first)
        assert np.linalg.norm(middle - line) <= 1e-8 * np.linalg.norm(middle) + 1e-13
        solved(ends[piece + 1])
    assert path.drift <= 1e-7
    return path


def test_breakpoints_and_events_by_hand():
    path = qp.path(qp.one_class_c([1, 9, 2, 2], 1, weights=[1, 0, 1, 1]))
    assert_allclose(path.breakpoints, [1 / 10, 1 / 2, 1])
    assert [event[1:] for event in path.events] == [
        (2, "violator", "on margin"),
        (3, "violator", "on margin"),
        (2, "on margin", "outside"),
        (3, "on margin", "outside"),
        (0, "violator", "on margin"),
    ]
    assert_allclose([event.value for event in path.events], [0.1, 0.1, 0.5, 0.5, 1])
    assert (path.low, path.high) == (0, np.inf) and "0.1, 0.5, 1" in repr(path)


def test_an_empty_elbow_leaves_the_offset_an_interval():
    path = qp.path(qp.soft_margin([4, 6], [-1, 1], 1))
    assert_allclose(path.breakpoints, [0.5])
    assert_allclose(path.at(0.25).offset_interval, [-3, -2])
    assert_allclose([path.at(1e9).w[0], path.at(1e9).b], [1, -5])


def test_the_path_in_nu_bends_at_its_threshold_and_reaches_both_ends():
    path = qp.path(qp.one_class_nu([-1, 1, 2], 0.5))
    assert_allclose(path.breakpoints, [2 / 3])
    assert path.at(0).degenerate and path.at(0.6).degenerate
    assert_allclose([path.at(0.75).w, path.at(1).w], [[2 / 9], [2 / 3]])
    separable = qp.path(qp.one_class_nu([1, 2, 3, 4], 0))
    assert_allclose(separable.breakpoints, [0.25, 0.5, 0.75])
    assert_allclose(separable.at(0.5).offset_interval, [3, 4.5])
    assert_allclose(separable.at(0).w, [1])


@pytest.mark.parametrize("name", ["one_class_nu", "one_class_c", "paired", "paired_no_offset"])
def test_centred_data_have_no_breakpoints(name):
    X, y = blobs(0)
    path = qp.path(build(name, X - X.mean(axis=0), y))
    assert len(path.breakpoints) == 0 and path.at(0.7).degenerate


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_exact_cases(case):
    solution = qp.path(build_case(case)).at(floats(case.get("C") or case["nu"]))
    expect = case["expect"]
    assert_allclose(solution.w, floats(expect["w"]), atol=1e-12)
    if ends := expect.get("b_interval") or expect.get("rho_interval"):
        assert_allclose(solution.offset_interval, floats(ends), atol=1e-12)
    if "alpha" in expect:
        assert_allclose(solution.alpha, floats(expect["alpha"]), atol=1e-12)


@pytest.mark.parametrize("case", HARD, ids=case_name)
def test_hard_inputs(case):
    solution, right = qp.path(build_case(case)).at(case.get("C") or case["nu"]), case["right"]
    assert np.linalg.norm(solution.w - right["w"]) <= 1e-9 * np.linalg.norm(right["w"])
    assert solution.on_margin.tolist() == right["on_margin"]


@pytest.mark.parametrize("name", NAMES)
def test_integer_data_full_of_ties(name):
    for seed in range(12):
        X, y, weights = tied(seed)
        assert_path(name, X, y, weights=weights)


@pytest.mark.parametrize("name", ["one_class_c", "soft_margin", "paired"])
def test_no_bend_is_missed_in_exact_arithmetic(name):
    for seed in range(4):
        X, y, weights = tied(seed)
        bends = qp.path(build(name, X, y, weights=weights)).breakpoints
        for low, high in zip([1e-9, *bends], [*bends, 1e9], strict=True):
            values = Fraction(low * (1 + 1e-9)), Fraction(high * (1 - 1e-9))
            first, last, middle = (
                np.array(qp.solve(build(name, X, y, C, weights=weights), exact=True).exact.w)
                for C in (*values, sum(values) / 2)
            )
            assert (first + last == 2 * middle).all()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "kernel",
    [qp.RBF(0.5), qp.Polynomial(2, 0.5, 1), lambda A, B: A @ B.T],
    ids=["rbf", "poly", "flat"],
)
def test_kernels(name, kernel):
    limits = {"low": 0.05} if name == "one_class_nu" else {"high": 100}
    for X, y, weights in (tied(1), (*blobs(2), None)):
        assert_path(name, X, y, limits=limits, weights=weights, kernel=kernel)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * [1e-5, 1, 1e5],
        lambda X: X + np.array([1.7e9, 0, 0]),
        lambda X: X * 1e-12,
        lambda X: scipy.sparse.csr_array(np.maximum(X - 1, 0)),
        lambda X: np.column_stack([X, np.cos(X @ np.arange(900).reshape(3, 300))]),
    ],
    ids=["mixed units", "timestamps", "tiny", "sparse", "wide"],
)
def test_awkward_data(name, change):
    X, y = blobs(3, n=41)
    assert_path(name, change(X), y)


def test_ties_that_hold_only_to_rounding():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(200, 12)) > 0.8) + 1.7e9 * np.eye(12)[0]
    X *= 10.0 ** np.array([-6, -6, 6, 3, -2, 0, 5, 1, -4, 2, 4, -1])
    path = qp.path(qp.one_class_c(X, 1))
    for C in path.grid(20):
        w = np.array(qp.solve(qp.one_class_c(X, C), exact=True).exact.w, dtype=float)
        assert np.linalg.norm(path.at(C).w - w) <= 1e-8 * np.linalg.norm(w)


@pytest.mark.parametrize("name", NAMES)
def test_raw_breast_cancer(name):
    assert_path(name, *datasets.load_breast_cancer(return_X_y=True), samples=3)


@pytest.mark.parametrize("data", ["sonar", "ionosphere", "pima", "svmguide1", "spambase"])
def test_public_sets(data):
    X, y, _ = public_set(data)
    assert_path("soft_margin", X, y, limits={"low": 1e-3, "high": 1e3})
    assert_path("one_class_nu", X, y)


@pytest.mark.parametrize("kernel", [None, qp.RBF(0.5)], ids=["linear", "rbf"])
@pytest.mark.parametrize("name", NAMES)
def test_events_give_the_cases_and_at_needs_no_solver(name, kernel, monkeypatch):
    path = qp.path(build(name, *blobs(4, n=30), kernel=kernel))
    monkeypatch.delattr(pieces, "solve")
    bends = path.breakpoints
    between = dict(enumerate(path.solutions((bends[1:] + bends[:-1]) / 2)))
    assert max(solution.iterations for solution in between.values()) <= 4
    for value, row, *cases in path.events:
        after = int(np.searchsorted(bends, value))
        for piece, case in zip((after - 1, after), cases, strict=True):
            if solution := between.get(piece):
                share = solution.alpha[row] / (solution.alpha[row] + solution.beta[row])
                assert case == {0: "outside", 1: "violator"}.get(share, "on margin")


@pytest.mark.parametrize(
    ("name", "seed", "n"),
    [("one_class_nu", 270, 60), ("one_class_c", 516, 150), ("soft_margin", 97, 150)],
)
def test_at_is_sharp_at_breakpoints_without_the_solver(name, seed, n, monkeypatch):
    path = qp.path(build(name, **awkward(seed, n)))
    monkeypatch.delattr(pieces, "solve")
    for solution in path.solutions(path.grid(8)):
        assert solution.degenerate or solution.w_error <= 1e-8 * np.linalg.norm(solution.w)


def test_rounding_does_not_hide_the_end_of_a_path():
    path = qp.path(build("soft_margin", **awkward(897, 150)))
    assert path.high == np.inf
    assert_allclose(path.at(1e12).w, [-0.5, 3])


@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_sweep_agrees_with_solves(name):
    X, y = blobs(0, n=100)
    limits = {"low": 0.05} if name == "one_class_nu" else {"high": 100}
    swept = list(qp.path(build(name, X, y, kernel=qp.RBF(0.5)), **limits).sweep())
    for each in swept[::25]:
        truth = qp.solve(build(name, X, y, each.parameter, each.parameter, kernel=qp.RBF(0.5)))
        assert_allclose(vector(each), vector(truth), atol=1e-9)


@pytest.mark.parametrize("name", ["paired", "paired_no_offset"])
def test_paired_paths_are_that_of_2_at_half_the_C(name):
    X, y = blobs(5)
    single, paired = qp.path(qp.one_class_c(X, 1)), qp.path(build(name, X, y))
    assert_allclose(paired.breakpoints, single.breakpoints / 2, rtol=1e-9)


def test_a_range_is_part_of_the_whole():
    problem = qp.soft_margin(*blobs(6), cp.Parameter(nonneg=True))
    whole, part = qp.path(problem).breakpoints, qp.path(problem, low=0.05, high=2)
    assert_allclose(part.breakpoints, whole[(whole > 0.05) & (whole < 2)], rtol=1e-9)
    with pytest.raises(qp.InputError, match="outside the path"):
        part.at(3)
    assert_allclose(pickle.loads(pickle.dumps(part)).at(2).w, part.at(2).w)


def test_a_faulty_walk_is_noticed_and_at_stays_right(monkeypatch):
    def skip(elbow, walk, stop):
        walk.now[0] = stop

    monkeypatch.setattr(tracing, "advance", skip)
    problem = qp.soft_margin(*blobs(6), 0.3)
    with pytest.warns(qp.AccuracyWarning, match="breakpoints are inexact"):
        path = qp.path(problem, low=0.1, high=1)
    assert_allclose(path.at(0.3).w, qp.solve(problem).w, rtol=1e-10)


def test_a_kernel_path_stops_where_proofs_give_out():
    x = np.linspace(0, 1, 30)
    with pytest.warns(qp.AccuracyWarning, match="The path stops"):
        path = qp.path(qp.soft_margin(x, np.arange(30) % 2, 1, kernel=qp.RBF(1)), high=1e30)
    assert 1e3 < path.high < 1e30 and path.at(path.high / 10).status == "optimal"


def test_a_separable_kernel_path_ends_in_the_hard_margin():
    X, y = blobs(1, n=12, d=15)
    K, keywords = 100 * X @ X.T, {"kernel": qp.Precomputed()}
    path = qp.path(qp.soft_margin(K, y, 1, **keywords))
    assert path.high == np.inf
    assert_allclose(
        path.at(1e6).alpha, qp.solve(qp.hard_margin(K, y, **keywords)).alpha, atol=1e-12
    )


def test_memory_is_far_below_one_alpha_for_each_breakpoint():
    problem = qp.one_class_c(blobs(7, n=3000)[0], 1)
    qp.path(qp.one_class_c([1, 2], 1))
    tracemalloc.start()
    path = qp.path(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(path.breakpoints) > 3000 and peak < 1000 * (3000 + len(path.breakpoints))


def test_held_out_scores():
    (X, y), (new, truth) = blobs(8), blobs(9)
    names, values = np.array(["", "yes", "no"]), [0.01, 0.1, 10]
    path = qp.path(qp.soft_margin(X, names[y], 1))
    fits = [qp.solve(qp.soft_margin(X, y, C)) for C in values]
    assert_allclose(path.decision_function(new, values), [f.decision_function(new) for f in fits])
    scores = path.score(new, names[truth], values)
    assert scores.to_dict() == {f.parameter: np.mean(f.predict(new) == truth) for f in fits}
    assert path.score(new, names[truth]).index.tolist() == path.grid().tolist()
    for labels, reason in ((None, "missing"), (truth, "classes are"), (["no"], "length 1")):
        with pytest.raises(qp.InputError, match=reason):
            path.score(new, labels)
    kept = qp.path(qp.one_class_nu([-1, 1, 2], 0.5)).score([0, 5], values=[0.5, 0.75])
    assert_allclose(kept, [np.nan, 0.5])


@pytest.mark.parametrize(
    ("problem", "limits", "reason"),
    [
        (qp.hard_margin([0, 1], [0, 1]), {}, "no C or nu"),
        (cp.Problem(cp.Minimize(0)), {}, "factory"),
        (qp.one_class_c([1], 1), {"low": 2, "high": 1}, "low < high"),
        (qp.one_class_c([1], 1), {"low": "a"}, "low must be a number"),
        (qp.one_class_nu([1], 1), {"high": 2}, "high ≤ 1"),
        (qp.one_class_c(np.ones(100_001), 1), {}, "100,000 rows"),
    ],
)
def test_bad_requests(problem, limits, reason):
    with pytest.raises(qp.InputError, match=reason):
        qp.path(problem, **limits)


def test_nu_to_c_gives_the_whole_interval():
    assert_allclose(qp.nu_to_c([1, 2, 3, 4], 0.5), [1 / 9, 1 / 6])
    assert_allclose(qp.nu_to_c([1, 2, 3, 4], 1), [0, 1 / 40])
    assert_allclose(qp.nu_to_c([[2, 0], [0, 1], [2, 2]], 0.5), [0.5, 0.5])
    assert_allclose([qp.c_to_nu([1, 2, 3, 4], C) for C in (0.01, 2 / 15, 4)], [1, 0.5, 1 / 16])
    for nu in (0, 0.5, 2 / 3):
        with pytest.raises(qp.InputError, match="No C corresponds"):
            qp.nu_to_c([-1, 1, 2], nu)


@pytest.mark.parametrize("kernel", [None, qp.RBF(0.3)], ids=["linear", "rbf"])
def test_nu_and_c_round_trip(kernel):
    X, keywords = blobs(10)[0], {"weights": np.arange(40) % 3, "kernel": kernel}
    for nu in (0.31, 0.7, 30 / 39):
        for C in qp.nu_to_c(X, nu, **keywords):
            assert qp.c_to_nu(X, C, **keywords) == pytest.approx(nu, rel=1e-9)


@pytest.fixture
def ax():
    pyplot.switch_backend("agg")
    yield pyplot.subplots()[1]
    pyplot.close("all")


@pytest.mark.parametrize("kernel", [None, qp.Polynomial(1)], ids=["linear", "kernel"])
def test_plot_draws_w_and_the_breakpoints(ax, kernel):
    path = qp.path(qp.one_class_c(pd.DataFrame({"$x$": [1, 2]}), 1, kernel=kernel))
    curve, rug = plot.path(path, ax).lines
    C, w = curve.get_data()
    assert_allclose(w, np.minimum(3 * C, 0.5) + np.clip(C - 0.5, 0, 0.5))
    assert_allclose(rug.get_xdata(), [1 / 6, 1 / 2, 1])
    assert curve.get_label() == ("‖w‖" if kernel else r"w[\$x\$]")


def test_plot_draws_alpha(ax):
    lines = plot.path(qp.path(qp.soft_margin([4, 6], [0, 1], 1)), ax, show="alpha").lines
    for line in lines[:2]:
        assert_allclose(line.get_ydata(), np.minimum(1, 0.5 / line.get_xdata()))


@pytest.mark.parametrize("factory", [qp.one_class_c, qp.one_class_nu])
def test_plot_draws_nu_against_C(ax, factory):
    C, nu = plot.path(qp.path(factory([1, 2], 1)), ax, show="nu").lines[0].get_data()
    assert_allclose(nu, (np.minimum(1, 1 / C) + np.clip(0.25 / C - 0.5, 0, 1)) / 2)
    with pytest.raises(qp.InputError, match="show must be"):
        plot.path(qp.path(factory([1, 2], 1)), show="b")
