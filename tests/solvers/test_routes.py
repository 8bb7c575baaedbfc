"""Each kind of form goes to the solver that is meant for it, and the Solution says which ran."""

import numpy as np
import pytest
import scipy.sparse
from conftest import blobs
from journeys import RBF, sparse_rows

import qpforms as qp
from qpforms.certificate.restriction import Restriction
from qpforms.numerics.clock import Clock
from qpforms.solvers import routes
from qpforms.solvers.dual import by_descent
from qpforms.solvers.primal import lagrangian
from qpforms.solvers.routes import Route


def beside_a_price(X, y):
    return scipy.sparse.hstack([X, np.arange(100.0, 100 + len(y))[:, None]]), y


TALL = blobs(0, 3000)
CASES = {
    "interior point": lambda: qp.soft_margin(*blobs(0), 1),
    "smoothing": lambda: qp.soft_margin(*TALL, 1),
    "worst violators": lambda: qp.hard_margin(*blobs(0, 3000, separable=True)),
    "coordinate descent": lambda: qp.soft_margin(*sparse_rows(0), 1),
    "augmented Lagrangian": lambda: qp.soft_margin(*beside_a_price(*sparse_rows(0)), 1),
    "SMO": lambda: qp.soft_margin(*blobs(0), 1, kernel=RBF),
    "all capped": lambda: qp.one_class_nu(TALL[0], 1),
    "one class capped, smoothing": lambda: qp.nu_svc(TALL[0], np.arange(3000) % 4 == 0, 0.5),
    "rescaled, smoothing": lambda: qp.soft_margin(*TALL, 1e-18),
}


@pytest.mark.parametrize("route", list(CASES))
def test_the_route_that_ran(route):
    solution = qp.solve(CASES[route]())
    assert (", ".join(solution.route), solution.status) == (route, "optimal")


def test_a_fallback_is_on_record(monkeypatch):
    monkeypatch.setattr(by_descent, "MAX_PASSES", 0)
    problem = CASES["coordinate descent"]
    assert qp.solve(problem()).route == ("coordinate descent", "augmented Lagrangian")
    monkeypatch.setattr(lagrangian, "MAX_ROUNDS", 0)
    solution = qp.solve(problem())
    assert solution.route == ("coordinate descent", "augmented Lagrangian", "interior point")
    assert solution.status == "optimal"


def test_a_wide_form_with_held_rows_stays_away_from_the_dual_solvers():
    problem = CASES["coordinate descent"]()
    form = problem.statement.task().form
    best = routes.solve(form, Clock()).witness
    part = Restriction.of(form, np.arange(100, form.n), best.gamma)
    found = routes.solve(part.form, Clock())
    assert found.routes == (Route.ALL_ROWS,)
    np.testing.assert_allclose(found.witness.w, best.w, atol=1e-5)
