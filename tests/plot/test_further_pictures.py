"""The pictures of regression, SVDD and ν-SVC, against geometry worked out from w and the data."""

import numpy as np
import pytest
from conftest import REGRESSIONS, blobs
from numpy.testing import assert_allclose
from pictures import drawn, legend, offscreen

import qpforms as qp
from qpforms import plot

X, Y = blobs(0, d=2)
TINY = 1e-9  # tells a row on the edge from those beside it

screen = pytest.fixture(offscreen, autouse=True)


@pytest.mark.parametrize("name", REGRESSIONS)
@pytest.mark.parametrize("d", [1, 3])
def test_a_tube(name, d):
    table = blobs(1, d=d + 1)[0]
    points = table[:, :d]
    targets = table.sum(axis=1)
    solution = qp.solve(qp.build(name, points, targets, 2.0, 0.5))
    epsilon = solution.epsilon
    fitted = points @ solution.w + solution.b
    residuals = targets - fitted
    is_outside = abs(residuals) > epsilon + TINY
    edges = np.sign(residuals[is_outside]) * epsilon

    ax = plot.boundary(solution)
    rows = np.column_stack([points[:, 0] if d == 1 else fitted, targets])
    assert_allclose(drawn(ax, "data"), rows)
    along, middle = drawn(ax, "prediction").T
    assert_allclose(middle, solution.w[0] * along + solution.b if d == 1 else along)
    assert_allclose(drawn(ax, "tube")[:, 1], middle + epsilon)
    assert_allclose(drawn(ax, "on the tube's edge"), rows[abs(abs(residuals) - epsilon) < TINY])
    assert_allclose(drawn(ax, "slack")[1::2, 1], fitted[is_outside] + edges)

    ax = plot.scores(solution)
    assert_allclose(drawn(ax, "data")[:, 0], residuals)
    assert_allclose(drawn(ax, "slack")[1::2, 0], edges)

    ax = plot.duals(solution)
    along, pull = drawn(ax, "data").T
    assert_allclose(along, residuals)
    assert_allclose(pull @ points, solution.w)
    along, pull = drawn(ax, f"outside the tube ({is_outside.sum()})").T
    assert_allclose(pull, 2 * np.sign(along))


def test_a_ball_in_the_plane():
    solution = qp.solve(qp.svdd(X, nu=0.3))
    ax = plot.boundary(solution)
    distances = np.linalg.norm(X - solution.w, axis=1)
    assert_allclose(drawn(ax, "centre"), [solution.w])
    for on_circle in (drawn(ax, "boundary"), drawn(ax, "slack")[1::2]):
        assert_allclose(np.linalg.norm(on_circle - solution.w, axis=1), solution.radius, rtol=1e-3)
    assert_allclose(drawn(ax, "slack")[::2], X[distances > solution.radius + TINY])
    inside = (distances < solution.radius - TINY).sum()
    assert f"inside the ball ({inside}): α = 0" in legend(plot.duals(solution))


def test_a_ball_of_many_columns_keeps_distances_from_its_centre():
    points = blobs(1, d=5)[0]
    solution = qp.solve(qp.svdd(points, nu=0.3))
    ax = plot.boundary(solution)
    assert_allclose(np.hypot(*drawn(ax, "data").T), np.linalg.norm(points - solution.w, axis=1))
    assert_allclose(np.hypot(*drawn(ax, "boundary").T), solution.radius)


def test_the_margins_of_nu_svc_are_at_rho():
    solution = qp.solve(qp.nu_svc(X, Y, nu=0.8))
    ax = plot.boundary(solution)
    assert_allclose(drawn(ax, "margin") @ solution.w + solution.b, solution.rho)
    assert_allclose(abs(drawn(ax, "slack")[1::2] @ solution.w + solution.b), solution.rho)
    edge = [[solution.rho, 0], [solution.rho, 1 / len(X)]]
    assert_allclose(drawn(plot.duals(solution), "on the margin"), edge)
