"""Pictures stay true and legible for sharp kernels, missing boundaries and large fonts."""

from itertools import combinations, pairwise

import cvxpy as cp
import numpy as np
import pytest
from conftest import blobs, build
from matplotlib import pyplot
from matplotlib.path import Path
from pictures import drawn, legend, offscreen
from sklearn.datasets import load_breast_cancer, make_moons

import qpforms as qp
from qpforms import plot
from qpforms.solvers.dual import steps

MOONS, LABELS = make_moons(80, noise=0.18, random_state=0)
SHARP = qp.RBF(5)

screen = pytest.fixture(offscreen, autouse=True)


def recorded(problem):
    return qp.solve(problem, "smo", solver_options={"record": True})


def test_every_point_is_on_its_own_side():
    X, y = load_breast_cancer(return_X_y=True)
    X = X[:, :2]
    solution = qp.solve(qp.soft_margin(X, y, C=1, kernel=qp.RBF(10)))
    tint = plot.boundary(solution).patches[0].get_path()
    rings = np.split(tint.vertices, np.flatnonzero(tint.codes == Path.MOVETO)[1:])
    rings_around = sum(Path(ring).contains_points(X).astype(int) for ring in rings)
    assert (rings_around % 2 == solution.predict(X)).all()


def test_a_lone_optimal_offset_is_the_point_of_a_v():
    check = qp.check_proposition_2(MOONS, C=1, kernel=SHARP)
    solution = check.solutions[0]
    b, objective = drawn(plot.offset(check), "objective").T
    assert b.min() == -b.max() < -0.01
    shortfalls = 1 - solution.scores[: len(MOONS), None]
    penalty = (np.maximum(shortfalls - b, 0) + np.maximum(shortfalls + b, 0)).sum(axis=0)
    np.testing.assert_allclose(objective - solution.objective, penalty - penalty.min(), atol=1e-9)
    assert objective[0] > 1.1 * solution.objective


@pytest.mark.parametrize("name", qp.PROGRAMS)
def test_the_last_gap_of_an_optimal_solve_is_small(name):
    solution = recorded(build(name, MOONS, LABELS, kernel=SHARP))
    ax = plot.convergence(solution)
    assert drawn(ax, "duality gap")[-1, 1] < 1e-7 * abs(solution.objective)
    assert "record ends" not in ax.get_title()


def test_a_cut_record_says_so(monkeypatch):
    monkeypatch.setattr(steps, "MAX_STEPS", 5)
    ax = plot.convergence(recorded(qp.hard_margin(MOONS, LABELS, kernel=SHARP)))
    assert "record ends at step 5" in ax.get_title()
    assert "gap ∞: w does not separate yet" in legend(ax)


@pytest.mark.parametrize("name", ["one_class_nu", "one_class_c"])
@pytest.mark.parametrize("show", ["w", "alpha", "nu"])
def test_a_path_of_centred_data_says_that_w_is_zero(name, show):
    centred = MOONS[:10] - MOONS[:10].mean(axis=0)
    ax = plot.path(qp.path(qp.build(name, centred, 0.5)), show=show)
    ax.figure.draw_without_rendering()
    assert "w = 0" in ax.get_title()


@pytest.mark.parametrize(("C", "is_in_view"), [(1e-3, False), (1, True)])
def test_a_missing_boundary_is_noted(C, is_in_view):
    check = qp.check_proposition_3(MOONS, C=C, kernel=SHARP)
    for ax in (plot.boundary(check.solutions[0]), plot.pairing(check)):
        assert ("No boundary" not in ax.get_title()) == is_in_view


@pytest.mark.parametrize("layout", ["constrained", None])
def test_panels_are_legible_in_a_projectors_font(layout):
    solution = qp.solve(qp.soft_margin(*blobs(0, d=2), C=1))
    with pyplot.rc_context({"font.size": 16}):
        figure, panels = pyplot.subplots(2, 2, figsize=(12, 10), layout=layout)
        pictures = plot.boundary, plot.kkt, plot.scores, plot.duals
        for draw, ax in zip(pictures, panels.flat, strict=True):
            draw(solution, ax)
        figure.draw_without_rendering()
        for ax in panels.flat:
            assert min(ax.get_position().size) > 0.2
        for first, second in combinations(panels.flat, 2):
            assert not first.get_tightbbox().overlaps(second.get_tightbbox())


def test_long_tick_labels_do_not_run_together():
    ax = pyplot.subplots(figsize=(5, 4), layout="constrained")[1]
    plot.duals(qp.solve(qp.nu_svc(MOONS, LABELS, nu=0.2, kernel=qp.RBF(2))), ax)
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_a_series_names_its_axis():
    dose = load_breast_cancer(as_frame=True).data["mean radius"]
    solution = qp.solve(qp.soft_margin(dose, dose > 15, C=1))
    assert plot.boundary(solution).get_xlabel() == "mean radius"
    assert solution.predict(dose.rename("radius")).tolist() == solution.predict(dose).tolist()


def test_an_optimum_without_a_proof_is_marked():
    x = cp.Variable(3)
    thirds = cp.Problem(cp.Minimize(cp.sum_squares(x)), [x <= 1 / 3, cp.sum(x) == 1])
    assert "clarabel: optimal, not proven" in legend(plot.kkt(qp.solve(thirds)))


def test_pairing_refuses_programs_that_have_no_mirror_image():
    check = qp.check_equivalent(*(qp.soft_margin(MOONS, LABELS, C) for C in (1, 2)))
    with pytest.raises(qp.InputError, match="one-class or paired"):
        plot.pairing(check)
