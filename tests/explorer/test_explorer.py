"""The explorer's Python half. `set_state` is how the browser's changes arrive."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import REGRESSIONS, blobs, build
from matplotlib.path import Path
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer

import qpforms as qp
from qpforms.explorer import claims, widget
from qpforms.explorer.axis import axis


def scene(explorer):
    """What is sent to the browser, which must be strict JSON."""
    state = json.loads(json.dumps(explorer.get_state(), allow_nan=False))
    return json.loads(state["_scene"], parse_constant=pytest.fail)


@pytest.mark.parametrize("name", [name for name in qp.PROGRAMS if name not in REGRESSIONS])
@pytest.mark.parametrize("kernel", [None, qp.RBF(0.5)])
@pytest.mark.parametrize("d", [1, 2])
def test_the_scene_is_that_of_the_chosen_program(name, kernel, d):
    X, y = blobs(0, n=20, d=d, separable=name == "hard_margin")
    explorer = qp.explore(X, y, kernel=kernel)
    explorer.set_state({"program": name, "C": 0.4, "nu": 0.73})
    truth = qp.solve(build(name, X, y, C=0.4, nu=0.73, kernel=kernel))
    assert_allclose(explorer.solution.objective, truth.objective)

    drawn = scene(explorer)
    assert_allclose(np.array(drawn["duals"]["rows"])[:, 1], truth.alpha)
    assert drawn["ringed"] == truth.on_margin.tolist()
    assert drawn["boundary"] or drawn["margins"]
    margin = truth.rho if name == "nu_svc" else 1
    for key, level in (("boundary", 0), ("margins", margin)):
        for curve in drawn[key]:
            scores = truth.decision_function(np.array(curve)[:, :d])
            assert_allclose(
                abs(scores), level, atol=0.01 * margin if kernel or truth.radius else 1e-9
            )


@pytest.mark.parametrize("name", REGRESSIONS)
@pytest.mark.parametrize("kernel", [None, qp.RBF(0.5)])
def test_a_regression_is_drawn_as_its_tube(name, kernel):
    x, y = blobs(0, n=20, d=2)[0].T
    explorer = qp.explore(x, pd.Series(y, name="height"), program="svr", kernel=kernel)
    explorer.set_state({"program": name, "C": 0.4, "nu": 0.5, "epsilon": 0.5})
    truth = qp.solve(qp.build(name, x, y, 0.4, 0.5, kernel=kernel))
    assert explorer.y.tolist() == y.tolist() and explorer.X.ravel().tolist() == x.tolist()

    drawn = scene(explorer)
    assert drawn["axes"][1]["name"] == "height"
    heights = [0, truth.epsilon, -truth.epsilon]
    for curve, height in zip(drawn["boundary"] + drawn["margins"], heights, strict=True):
        along, up = np.transpose(curve)
        assert_allclose(up - truth.predict(along), height, atol=1e-5)
    starts, feet = np.swapaxes(drawn["slacks"], 0, 1)
    assert_allclose(abs(feet[:, 1] - truth.predict(feet[:, 0])), truth.epsilon, atol=1e-5)
    outside = np.flatnonzero(abs(y - truth.predict(x)) > truth.epsilon + 1e-5)
    assert_allclose(starts, np.column_stack([x, y])[outside])
    assert drawn["duals"]["cases"][0]["members"] == outside.tolist()


@pytest.mark.parametrize(("first", "then"), [("svr", "soft_margin"), ("soft_margin", "nu_svr")])
def test_labels_and_targets_do_not_mix(first, then):
    explorer = qp.explore([1, 2, 3], [0, 1, 1], program=first)
    assert then not in explorer.get_state()["_setup"]["programs"]
    with pytest.raises(qp.InputError, match="Open another"):
        explorer.program = then


@pytest.mark.parametrize(
    ("name", "propositions"),
    [
        ("soft_margin", []),
        ("one_class_nu", [1]),
        ("one_class_c", [3]),
        ("paired", [2]),
        ("paired_no_offset", [2, 3]),
    ],
)
def test_the_verdicts_are_about_the_chosen_program(name, propositions):
    explorer = qp.explore(*blobs(0, n=20, d=2), program=name, C=0.4, nu=0.73)
    checks = claims.checks_of(explorer.solution)
    assert [check.name for check in checks] == [f"Proposition {k}" for k in propositions]
    for check in checks:
        assert explorer.solution.title in [side.title for side in check.solutions]
    verdicts = explorer.get_state()["_verdicts"]
    assert verdicts == [[check.name, "holds", check.reason] for check in checks]


@pytest.mark.parametrize(("columns", "gamma"), [([0, 1], 10), ([0, 1], 3000), ([3], 1)])
def test_every_point_is_on_its_own_side(columns, gamma):
    cancer = load_breast_cancer()
    X = cancer.data[:, columns]
    explorer = qp.explore(X, cancer.target, kernel=qp.RBF(gamma))
    drawn = scene(explorer)
    at = X if len(columns) == 2 else np.column_stack([X, np.full(len(X), drawn["lane"])])
    rings_around = sum(Path(ring).contains_points(at).astype(int) for ring in drawn["region"])
    assert (rings_around % 2 == explorer.solution.predict(X)).all()


def test_an_uncertified_point_makes_no_claims_about_rows(monkeypatch):
    monkeypatch.setattr(widget, "SETTINGS", replace(widget.SETTINGS, time_limit=1e-9))
    explorer = qp.explore(*blobs(0, d=2), program="hard_margin", kernel=qp.RBF(0.5))
    drawn = scene(explorer)
    assert explorer.solution.status == "limit" and "without proof" in drawn["note"]
    assert not drawn.keys() & {"ringed", "support", "duals"}
    assert "support vectors" not in " ".join(drawn["values"])


def test_a_missing_boundary_is_explained():
    drawn = scene(qp.explore([1, 2, 3, 4], [0, 1, 1, 1], C=1e-6))
    assert not drawn["boundary"] and "all of it is predicted +1" in drawn["note"]


def test_a_series_names_its_axis_and_each_class_has_a_lane():
    drawn = scene(qp.explore(pd.Series([1, 2, 3, 4], name="dose"), [0, 1, 0, 1]))
    assert drawn["axes"][0]["name"] == "dose" and drawn["lane"] > 0
    assert {start[1] for start, _ in drawn["slacks"]} == {drawn["lane"], -drawn["lane"]}


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_the_axes_and_sliders_follow_rescaled_points(factor):
    X, y = blobs(0, d=2)
    explorer = qp.explore(X, y)
    explorer.points = np.column_stack([factor * X, y])
    drawn, fresh = scene(explorer), scene(qp.explore(factor * X, y))
    for part in ("axes", "decades", "kernels"):
        assert drawn[part] == fresh[part]


@pytest.mark.parametrize("centre", [0, 3, -1e4, 1.7e9])
@pytest.mark.parametrize("span", [1e-4, 0.03, 7, 4e5, 1e30])
def test_tick_labels_are_short_and_true(centre, span):
    drawn = axis(centre - span, centre + span, "x")
    formula = compile(drawn["name"].replace("−", "-"), "name", "eval")
    assert len(drawn["ticks"]) >= 2
    places, labels = zip(*drawn["ticks"], strict=True)
    written = [float(label.replace("−", "-")) for label in labels]
    assert max(len(label.lstrip("−")) for label in labels) <= 5
    # Floats near 1.7e9 are themselves a two-hundredth of the finest step apart.
    assert_allclose(eval(formula, {"x": np.array(places)}), written, atol=np.diff(written)[0] / 50)


def test_edits_are_read_back_and_leave_the_callers_data_alone():
    X = pd.DataFrame({"a": [-1.0, 1.0], "b": [0.0, 0.0]})
    explorer = qp.explore(X, ["no", "yes"], C=100)
    window = scene(explorer)["axes"]
    explorer.set_state({"points": [[-1, 0, -1], [1, 0, 1], [0, 0, 1]]})
    assert explorer.X.tolist() == [[-1, 0], [1, 0], [0, 0]]
    assert explorer.y.tolist() == ["no", "yes", "yes"]
    assert_allclose([*explorer.solution.w, explorer.solution.b], [2, 0, 1])
    assert explorer.solution.predict(X).tolist() == ["no", "yes"]
    assert scene(explorer)["axes"] == window and X["a"].tolist() == [-1, 1]
    explorer.points = [*explorer.points, [50, 0, 1]]
    assert scene(explorer)["axes"][0]["high"] > 50


def test_the_report_follows_every_change():
    explorer = qp.explore([1, 5, 8])
    changes = {"C": 1 / 8, "nu": 0, "points": [[2, 1], [3, 1]], "kernel": qp.RBF(1)}
    for name, value in changes.items():
        setattr(explorer, name, value)
        truth = qp.check_propositions(
            explorer.X, nu=explorer.nu, C=explorer.C, kernel=explorer.kernel
        )
        assert repr(explorer.report) == repr(truth)


def test_the_verdicts_wait_for_the_mouse_to_let_go():
    explorer = qp.explore([1, 5, 8])
    before = explorer.get_state()["_verdicts"]
    explorer.set_state({"_held": True})
    explorer.set_state({"nu": 0})
    assert explorer.solution.parameter == 0 and explorer.get_state()["_verdicts"] == before
    assert explorer.get_state()["_judged"] < scene(explorer)["number"]
    assert explorer.report[0].verdict == "not_applicable"
    explorer.set_state({"_held": False})
    assert explorer.get_state()["_verdicts"][0][1] == "not_applicable" != before[0][1]


def test_the_offset_is_shown_as_an_interval_only_if_it_is_one():
    assert "b ∈ [-0.25, 0.25]" in scene(qp.explore([1, 5, 8], program="paired", C=1 / 8))["values"]
    assert "b = 0" in scene(qp.explore(blobs(0, d=2)[0], program="paired", C=1))["values"]


def test_the_kernel_keeps_its_other_settings():
    explorer = qp.explore(*blobs(0, d=2), kernel=qp.Polynomial(2, 1, 3))
    explorer.set_state({"kernel": {"name": "linear"}})
    assert explorer.solution.w is not None
    explorer.set_state({"kernel": {"name": "polynomial", "gamma": 0.25}})
    assert explorer.kernel == explorer.solution.data.kernel == qp.Polynomial(2, 0.25, 3)
    explorer.kernel = lambda A, B: A @ B.T
    assert explorer.get_state()["kernel"] == {"name": "custom", "gamma": None}


@pytest.mark.parametrize(
    ("program", "points", "note"),
    [
        ("hard_margin", [[0, 0, 1], [2, 2, 1], [0, 2, -1], [2, 0, -1]], "No boundary separates"),
        ("one_class_nu", [[1, 1, 1], [-1, -1, 1]], "w = 0"),
        ("paired", [[0, 0, 1]], "w = 0"),
        ("soft_margin", [[1, 1, 1], [2, 1, 1]], "both labels"),
        ("nu_svc", [[0, 0, 1], [2, 2, 1], [0, 2, -1], [2, 0, -1]], "w = 0"),
        ("nu_svc", [[0, 0, -1], *[[2, k, 1] for k in range(4)]], "at most 0.4"),
        ("one_class_c", [], "needs a point"),
    ],
)
def test_states_without_a_classifier_are_explained_and_left_again(program, points, note):
    explorer = qp.explore([[1, 1], [3, 3]], [0, 1], program=program)
    before = explorer.points
    explorer.set_state({"points": points})
    assert note in scene(explorer)["note"] and "boundary" not in scene(explorer)
    explorer.set_state({"points": before})
    assert scene(explorer)["note"] is None and explorer.solution.status == "optimal"


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"X": np.ones((4, 3))}, "3 columns"),
        ({"X": np.ones(2001)}, "at most 2,000"),
        ({"y": [1, 2, 3]}, "3 classes"),
        ({"program": "ridge"}, "Unknown program"),
        ({"program": "svr"}, "y is missing"),
        ({"program": "svr", "X": np.eye(2), "y": [1, 2]}, "draws one against"),
        ({"epsilon": -1}, "epsilon must be"),
        ({"C": 0}, "C must be positive"),
        ({"C": None}, "C must be a number"),
        ({"nu": 2}, "nu must be between"),
        ({"kernel": qp.Precomputed()}, "new points"),
        ({"kernel": "rbf"}, "kernel must be"),
    ],
)
def test_bad_arguments_are_named(arguments, phrase):
    with pytest.raises(qp.InputError, match=phrase):
        qp.explore(**{"X": [1, 2, 3]} | arguments)


def test_a_refused_change_leaves_the_state():
    explorer = qp.explore([1, 2, 3])
    for points in ([[np.nan, 1]], [[1, 0]], [1, 1]):
        with pytest.raises(qp.InputError):
            explorer.points = points
    assert explorer.X.ravel().tolist() == [1, 2, 3]


@pytest.mark.parametrize("edit", [{"C": -1}, {"nu": 2}, {"kernel": {"name": "RBF", "gamma": -1}}])
def test_a_refused_edit_from_the_browser_is_answered(edit, monkeypatch):
    explorer = qp.explore([1, 2, 3])
    before = scene(explorer)["state"]
    sent = []
    monkeypatch.setattr(explorer, "_send", lambda message, buffers=None: sent.append(message))
    explorer.set_state(edit)
    (name,) = edit
    assert sent[0]["state"] == {name: before[name]} and "must be" in sent[1]["content"]["refused"]
    assert scene(explorer)["state"] == before
