"""What the pictures contain, against geometry worked out from w, b and the data."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import blobs, build, may_fall_short
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose
from pictures import drawn, legend, line, offscreen
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel

import qpforms as qp
from qpforms import plot

X, Y = blobs(0, d=2)

screen = pytest.fixture(offscreen, autouse=True)


def contents(ax):
    return np.concatenate([each.get_xydata() for each in ax.lines])


@pytest.mark.parametrize("units", [(1, 1), (1, 100)])
def test_boundary_in_the_plane(units):
    points = X * units
    solution = qp.solve(qp.soft_margin(points, Y, C=1))
    ax, w, b = plot.boundary(solution), solution.w, solution.b
    margins = Y * (points @ w + b)

    for label, sign, marker, channel in (("label −1", -1, "o", 0), ("label +1", 1, "x", 2)):
        assert_allclose(drawn(ax, label), points[sign == Y])
        assert line(ax, label).get_marker() == marker
        assert np.argmax(to_rgb(line(ax, label).get_color())) == channel
    assert_allclose(drawn(ax, "boundary") @ w + b, 0, atol=1e-9)
    dashed = [each.get_xydata()[:2] @ w + b for each in ax.lines if each.get_linestyle() == "--"]
    assert_allclose(dashed, [[1, 1], [-1, -1]])
    assert_allclose(drawn(ax, "support vector"), points[margins < 1 + 1e-9])
    assert_allclose(drawn(ax, "on the margin"), points[abs(margins - 1) < 1e-9])
    short, strokes = margins < 1 - 1e-9, drawn(ax, "slack")
    assert_allclose(strokes[::2], points[short])
    assert_allclose(strokes[1::2] @ w + b, Y[short])
    shaded = ax.patches[0].get_path().contains_points(points)
    assert (shaded == (points @ w + b > 0)).all()


def test_one_class_and_paired_boundaries():
    solution = qp.solve(qp.one_class_nu(X, nu=0.6))
    ax = plot.boundary(solution)
    assert_allclose(drawn(ax, "boundary") @ solution.w, solution.rho)
    assert "origin" in legend(ax) and "margin" not in legend(ax)
    solution = qp.solve(qp.paired(X, C=0.1))
    ax = plot.boundary(solution)
    assert_allclose(drawn(ax, "−x"), -X)
    assert_allclose(abs(drawn(ax, "slack")[1::2] @ solution.w + solution.b), 1)


def test_boundary_on_a_line():
    ax = plot.boundary(qp.solve(qp.soft_margin([-1, 1, 5, 0.5, 0.5], [-1, 1, 1, -1, 1], C=1)))
    assert_allclose(*drawn(ax, "score").T, atol=1e-12)  # w = 1 and b = 0
    assert_allclose(drawn(ax, "slack"), [[0.5, 0.5], [0.5, -1], [0.5, 0.5], [0.5, 1]])


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_many_columns_are_drawn_across_w(form):
    points, y = blobs(1, n=60, d=5)
    points *= [1, 3, 1, 1, 2]
    solution = qp.solve(qp.soft_margin(form(points), y, C=1))
    shown = drawn(plot.boundary(solution), "label +1")
    unit = solution.w / np.linalg.norm(solution.w)
    direction = PCA(1).fit(points - np.outer(points @ unit, unit)).components_[0]
    assert_allclose(shown[:, 0], points[y > 0] @ direction, atol=1e-4)
    assert_allclose(shown[:, 1], points[y > 0] @ solution.w + solution.b)


@pytest.mark.parametrize("kernel", [None, qp.Precomputed()])
def test_pairing_with_many_columns_puts_each_mark_on_its_disc(kernel):
    points = blobs(1, d=5)[0]
    given = points @ points.T if kernel else scipy.sparse.csr_array(points)
    ax = plot.pairing(qp.check_proposition_1(given, nu=0.6, kernel=kernel))
    truth = qp.solve(qp.one_class_nu(points, nu=0.6))
    assert_allclose(drawn(ax, "x, label +1")[:, 1], points @ truth.w / truth.rho)
    assert_allclose(drawn(ax, "x, label +1"), drawn(ax, "discs")[: len(points)])


def test_an_estimators_solution_takes_x():
    model = qp.estimators.SoftMarginSVM().fit(X, Y)
    ax = plot.boundary(model.solution_, X=X)
    assert_allclose(model.decision_function(drawn(ax, "boundary")), 0, atol=1e-9)
    assert_allclose(drawn(ax, "label −1"), X[Y < 0])


def test_kernel_curves_are_level_sets():
    solution = qp.solve(qp.soft_margin(X, Y, C=3, kernel=qp.RBF(0.5)))
    ax = plot.boundary(solution)
    for label, level in (("boundary", 0), ("margin", 1)):
        scores = rbf_kernel(drawn(ax, label), X, gamma=0.5) @ (solution.alpha * Y) + solution.b
        assert len(scores) > 50
        assert_allclose(scores, level, atol=0.01)


def test_an_infeasible_margin_shows_a_point_in_both_hulls():
    solution = qp.solve(qp.hard_margin([[0, 0], [2, 2], [0, 2], [2, 0], [9, 9]], [1, 1, 0, 0, 1]))
    ax = plot.boundary(solution)
    assert_allclose(drawn(ax, "in both convex hulls"), [[1, 1]])
    assert "infeasible" in ax.get_title()
    with pytest.raises(qp.NotSeparable):
        plot.duals(solution)


def test_no_boundary_is_drawn_for_w_zero():
    ax = plot.boundary(qp.solve(qp.one_class_nu(X - X.mean(axis=0), nu=0.5)))
    assert legend(ax) == ["data", "origin"] and "w = 0" in ax.get_title()


def test_scores_and_duals():
    solution = qp.solve(qp.soft_margin(X, Y, C=2))
    scores = X @ solution.w + solution.b
    lane = drawn(plot.scores(solution), "label −1")
    assert_allclose(lane[:, 0], scores[Y < 0])
    assert (lane[:, 1] < 0).all() and (lane[:, 0].argsort() == lane[:, 1].argsort()).all()

    ax = plot.duals(solution)
    assert_allclose(drawn(ax, "label −1"), np.column_stack([-scores, solution.alpha])[Y < 0])
    assert_allclose(drawn(ax, "on the margin"), [[1, 0], [1, 2]])
    assert_allclose(drawn(ax, f"violating the margin ({(Y * scores < 1 - 1e-9).sum()})")[:, 1], 2)
    assert_allclose(drawn(ax, f"outside the margin ({(Y * scores > 1 + 1e-9).sum()})")[:, 1], 0)
    assert (ax.patches[0].get_y(), ax.patches[0].get_height()) == (0, 2)


def test_weights_scale_the_box_and_zero_drops_a_row():
    weights = np.resize([0, 1, 3], len(X))
    solution = qp.solve(qp.one_class_nu(X, nu=0.6, weights=weights))
    kept = weights > 0
    assert_allclose(drawn(plot.boundary(solution), "data"), X[kept])
    shares = solution.alpha[kept] / weights[kept] * 0.6 * weights.sum()
    assert_allclose(drawn(plot.duals(solution), "data")[:, 1], shares)


@may_fall_short
def test_kkt_draws_each_residual():
    wrong = qp.certify(qp.soft_margin(X, Y, C=1), w=[1, 1], alpha=np.linspace(-1, 2, len(X)))
    x = cp.Variable()
    foreign = qp.solve(cp.Problem(cp.Minimize(x**2), [x >= 1]))
    ax = plot.kkt([wrong, foreign])
    names = [tick.get_text() for tick in ax.get_yticklabels()]
    for place, lane in drawn(ax, "candidate: inaccurate"):
        name = names[round(lane)]
        assert place == max(getattr(wrong if name == "gap" else wrong.kkt, name), 1e-18)
    assert len(drawn(ax, "clarabel: optimal")) == 5 and ax.get_xscale() == "log"


def test_convergence_draws_the_recorded_steps():
    problem = qp.soft_margin(X, Y, C=1)
    solution = qp.solve(problem, "smo", solver_options={"record": True})
    ax = plot.convergence(solution)
    gap, shortfall = drawn(ax, "duality gap")[:, 1], drawn(ax, "optimum")[:, 1]
    alpha = solution.steps.alpha
    dual = alpha.sum(axis=1) - (((alpha * Y) @ X) ** 2).sum(axis=1) / 2
    assert_allclose(shortfall, qp.solve(problem).objective - dual, atol=1e-10)
    assert_allclose(gap, solution.steps.gap, atol=1e-13)
    with pytest.raises(qp.InputError, match="record"):
        plot.convergence(qp.solve(problem))


@pytest.mark.parametrize(
    "make",
    [
        lambda: qp.check_proposition_1(X, nu=0.6),
        lambda: qp.check_proposition_2(X, C=0.002),
        lambda: qp.check_proposition_3(X, C=0.02),
        lambda: qp.check_proposition_3(X, C=0.02, paired_C=0.02),
        lambda: qp.check_separable(X + 3),
    ],
)
def test_pairing_draws_each_side_from_its_own_solution(make):
    check = make()
    ax = plot.pairing(check)
    assert_allclose(drawn(ax, "−x"), -drawn(ax, "x, label +1"))
    labels = [side.title.replace(", nu", ", ν") for side in check.solutions]
    first, second = (drawn(ax, label) for label in labels)
    assert_allclose(first @ check.solutions[0].w / (check.rho or 1), [1, 1, -1, -1][: len(first)])
    assert_allclose(second @ check.solutions[1].w, [1, 1, -1, -1][: len(second)])
    assert np.allclose(first, second) == bool(check) and check.verdict in ax.get_title()


@pytest.mark.parametrize("weights", [None, [2, 0, 1, 1]])
def test_offset_draws_the_objective_of_4(weights):
    x = np.array([1, 3, 5, 8])
    check = qp.check_proposition_2(x, C=0.05, weights=weights)
    b, height = drawn(plot.offset(check), "objective").T
    (w,), s = check.solutions[0].w, weights or np.ones(4)
    slack = np.maximum(1 - w * x - b[:, None], 0) + np.maximum(1 - w * x + b[:, None], 0)
    assert_allclose(height, w**2 / 2 + 0.05 * slack @ s)


def test_offset_shows_the_flat_interval_and_the_cases():
    ax = plot.offset(qp.check_proposition_2([1, 5, 8], C=1 / 8))
    assert_allclose([ax.patches[0].get_x(), ax.patches[0].get_width()], [-0.25, 0.5])
    places = [drawn(ax, f"1 in case {case}:")[0, 0] for case in ("II", "IIIa", "I")]
    assert_allclose(places, [-0.75, 0.25, 1])
    assert_allclose(drawn(ax, "tested"), [[0, 7 / 32], [0.25, 7 / 32]])


@pytest.mark.parametrize("name", qp.PROGRAMS)
@pytest.mark.parametrize("kernel", [None, qp.RBF(0.5)])
@pytest.mark.parametrize("d", [1, 2, 4])
def test_a_solution_without_data_draws_the_same_given_x(name, kernel, d):
    points, y = blobs(2, n=16, d=d, separable=name == "hard_margin")
    solution = qp.solve(build(name, points, y, nu=0.7, kernel=kernel))
    for draw in (plot.boundary, plot.scores, plot.duals):
        given = draw(replace(solution, data=None), X=points)
        assert_allclose(contents(given), contents(draw(solution)))


@pytest.mark.parametrize("d", [1, 2, 4])
@pytest.mark.parametrize("kernel", [None, qp.RBF(0.5)])
def test_axes_are_labelled_and_legends_cover_nothing(d, kernel):
    points, y = blobs(3, d=d)
    solution = qp.solve(qp.soft_margin(points, y, C=1, kernel=kernel))
    check = qp.check_proposition_2(points, C=0.1, kernel=kernel)
    pictures = [plot.boundary(solution), plot.pairing(check)]
    if d == 2:
        pictures += [plot.scores(solution), plot.duals(solution), plot.kkt(solution)]
        pictures += [plot.offset(check)]
    for ax in pictures:
        ax.figure.draw_without_rendering()
        box = ax.get_legend().get_window_extent()
        assert ax.get_xlabel() and ax.get_ylabel() and ax.get_title()
        assert 0 <= box.y0 < box.y1 <= ax.xaxis.label.get_window_extent().y0
        assert 0 <= box.x0 < box.x1 <= ax.figure.bbox.x1


def test_long_titles_and_legends_fit():
    kernel = qp.Polynomial(3, 0.00123, 1.5)
    check = qp.check_proposition_2(blobs(3, d=4)[0], C=0.0123456, kernel=kernel)
    for ax in (plot.pairing(check), plot.offset(check), plot.kkt(check.solutions)):
        ax.figure.draw_without_rendering()
        for part in (ax.get_legend(), ax.title):
            assert (
                0 <= part.get_window_extent().x0 < part.get_window_extent().x1 <= ax.figure.bbox.x1
            )


def test_a_crowd_is_drawn_whole_on_the_given_axes():
    points, y = blobs(0, n=5000, d=2)
    given = pyplot.subplots()[1]
    assert plot.boundary(qp.solve(qp.soft_margin(points, y, C=1)), given) is given
    crosses = np.concatenate(
        [each.get_xydata() for each in given.lines if each.get_marker() == "x"]
    )
    assert_allclose(np.unique(crosses, axis=0), np.unique(points[y > 0], axis=0))
    assert len(drawn(given, "slack")) <= 600 and " of " in line(given, "slack").get_label()
    assert len(pyplot.get_fignums()) == 1


def test_names_are_not_read_as_mathematics():
    frame = pd.DataFrame(X, columns=[r"$\nonsense{$", "<b>"])
    ax = plot.boundary(qp.solve(qp.soft_margin(frame, np.where(Y > 0, "_a", "$^$"), C=1)))
    ax.figure.draw_without_rendering()  # would raise on bad mathtext
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"\$\nonsense{\$", "<b>")
    assert legend(ax)[:2] == [r"label \$^\$ (−1)", "label _a (+1)"]


def test_bad_arguments_are_named():
    problem, x = qp.soft_margin(X, Y, C=1), cp.Variable()
    bare = replace(qp.solve(problem), data=None)
    tied = replace(qp.solve(qp.soft_margin([-1, 0, 0, 1], [0, 0, 1, 1], C=1)), data=None)
    calls = {
        "must be a Solution": lambda: plot.boundary(problem),
        "pass X=": lambda: plot.boundary(bare),
        "X has shape": lambda: plot.boundary(bare, X=X[1:]),
        "foreign": lambda: plot.duals(qp.solve(cp.Problem(cp.Minimize(x**2)))),
        "one check": lambda: plot.pairing(qp.check_propositions(X)),
        "w = 0": lambda: plot.pairing(qp.check_proposition_1([-1, 1], nu=0.5)),
        "check_proposition_2": lambda: plot.offset(qp.check_proposition_3(X, C=1)),
    }
    for phrase, call in calls.items():
        with pytest.raises(qp.InputError, match=phrase):
            call()
    assert not pyplot.get_fignums()
    assert len(drawn(plot.scores(tied), "label 1")) == 2
