"""Results outlive changes to the caller's arrays, and a Problem outlives its earlier solves."""

import pickle

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas
import pytest
import scipy.sparse
from conftest import IN_THE_NOTE, blobs, build, may_fall_short
from journeys import RBF, edited
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

import qpforms as qp
from qpforms.data import sources
from qpforms.estimators import OneClassSVM, SoftMarginSVM

KERNELS = {
    "linear": None,
    "RBF": RBF,
    "polynomial": qp.Polynomial(2, 1, 1),
    "callable": lambda A, B: A @ B.T,
    "precomputed": qp.Precomputed(),
}
CONTAINERS = {
    "array": lambda X: X,
    "sparse": lambda X: scipy.sparse.csr_array(
        (X.ravel(), np.tile(range(X.shape[1]), len(X)), range(0, X.size + 1, X.shape[1]))
    ),
    "frame": lambda X: pandas.DataFrame(X, copy=False),
}


def results(X, y, s, kernel):
    """Functions of new rows, from all that outlives a call."""
    keywords = {"weights": s, "kernel": kernel}
    problem = qp.soft_margin(X, y, 1.0, **keywords)
    solution, path = qp.solve(problem), qp.path(problem)
    checked = qp.check_proposition_3(X, 0.1, **keywords).solutions[0]
    model = SoftMarginSVM(kernel=kernel).fit(X, y, s)
    one_class = OneClassSVM(kernel=kernel).fit(X, sample_weight=s)
    return [
        *(solution.decision_function, solution.predict, checked.decision_function),
        *(model.decision_function, model.predict, one_class.decision_function),
        lambda _: solution.to_frame().to_numpy(),
        lambda _: checked.to_frame().to_numpy(),
        lambda _: scipy.sparse.csr_array(model.support_vectors_).toarray(),
        lambda _: qp.solve(problem).alpha,
        lambda _: problem.solve(solver="CLARABEL", warm_start=False),
        lambda new: path.at(0.3).decision_function(new),
    ]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_callers_arrays_are_neither_changed_nor_kept(kernel, container):
    X, y = blobs(0, 24)
    X = (X + 2) @ (X + 2).T if kernel == "precomputed" else X + 2
    given = X.copy(), y.copy(), np.resize([1.0, 2.0, 0.5], 24)
    before = pickle.dumps(given)
    found = results(CONTAINERS[container](given[0]), *given[1:], KERNELS[kernel])
    expected = [np.copy(result(X)) for result in found]
    assert pickle.dumps(given) == before
    for array in given:
        array[:] = 0
    for result, values in zip(found, expected, strict=True):
        assert_array_equal(result(X), values)


@pytest.mark.parametrize("storage", ["dask", "memmap"])
def test_results_in_blocks_outlive_the_callers_arrays(storage, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LARGE_BYTES", 0)
    (X, y), weights = blobs(0), np.ones(40)
    expected = SoftMarginSVM().fit(X, y).solution_
    np.save(tmp_path / "X.npy", X)
    X = da.from_array(X, (20, 3)) if storage == "dask" else np.load(tmp_path / "X.npy", "r+")
    found = SoftMarginSVM().fit(X, y, weights).solution_
    X[:], y[:], weights[:] = 0, -y, 2
    for name in ("alpha", "beta", "xi", "scores"):
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-8)


def test_candidates_settings_and_a_problems_values_are_not_kept():
    X, y = blobs(0)
    C, options = np.array(1.0), {"max_iter": 99}
    problem = qp.soft_margin(X, y, C)
    solved = qp.solve(problem, "clarabel", solver_options=options)
    w, alpha, model = solved.w.copy(), solved.alpha.copy(), SVC(kernel="linear").fit(X, y)
    found = [solved, qp.inspect(problem), qp.certify(problem, w=w, alpha=alpha)]
    found += [qp.audit(model, X, y, tol=1), qp.solve(edited(problem))]
    before = pickle.dumps(found)
    held = [problem.var_dict["w"].value, problem.constraints[0].dual_value]
    for array in (X, y, C, w, alpha, model.dual_coef_, *held):
        array[...] = 0
    assert pickle.dumps(found) == before and options == {"max_iter": 99}
    assert qp.solve(problem, exact=True).exact.parameter == 1


def test_writing_to_a_models_attributes_cannot_reach_its_solution():
    X, y = blobs(0)
    model = SoftMarginSVM().fit(X, y)
    before = pickle.dumps(model.solution_)
    for name in ("coef_", "intercept_", "dual_coef_", "support_", "support_vectors_"):
        getattr(model, name)[...] = 0
    assert pickle.dumps(model.solution_) == before


def assert_fresh(problem, expected, **options):
    found = qp.solve(problem, **options)
    assert found.status == problem.status == "optimal"
    assert found.objective == pytest.approx(expected.objective, rel=1e-7)
    assert problem.value == pytest.approx(expected.objective, rel=1e-6)
    assert_allclose(found.scores - found.scores[0], expected.scores - expected.scores[0], atol=1e-3)


@pytest.mark.parametrize("name", [name for name in IN_THE_NOTE if name != "hard_margin"])
@pytest.mark.parametrize(
    ("n", "d", "kernel", "options"),
    [
        (900, 3, None, {}),
        (30, 150, None, {}),
        (40, 3, None, {"solver": "smo"}),
        (40, 3, RBF, {}),
        (20, 3, None, {"solver": "clarabel"}),
        (20, 3, None, {"exact": True}),
    ],
)
def test_a_parameter_change_gives_a_new_problems_answer(name, n, d, kernel, options):
    X, y = blobs(1, n, d)
    parameter, keywords = cp.Parameter(nonneg=True), {"weights": np.arange(n) % 3, "kernel": kernel}
    problem = build(name, X + 2, y, parameter, parameter, **keywords)
    for value in (0.3, 1, 1e-4, 0.31) if name == "one_class_nu" else (1, 1e3, 1e-5, 1.1):
        parameter.value = value
        expected = qp.solve(build(name, X + 2, y, value, value, **keywords))
        assert_fresh(problem, expected, **options)


def bad_value(problem):
    problem.parameters()[0].value = 0
    with pytest.raises(qp.InputError):
        qp.solve(problem)


def bad_option(problem):
    with pytest.raises(qp.InputError):
        qp.solve(problem, "osqp", solver_options={"speed": 1})


FAILURES = [
    bad_value,
    bad_option,
    lambda problem: qp.solve(problem, time_limit=0),
    lambda problem: qp.solve(problem, "clarabel", solver_options={"max_iter": 1}),
    lambda problem: qp.solve(problem, "osqp", time_limit=0),
    lambda problem: problem.solve(solver="OSQP", max_iter=1),
    lambda problem: qp.solve(cp.Problem(problem.objective, [problem.var_dict["xi"] <= -1])),
    lambda problem: qp.solve(edited(edited(problem)), time_limit=0),
]


@may_fall_short
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("fail", FAILURES)
@pytest.mark.parametrize(("kernel", "solver"), [(None, "auto"), (RBF, "auto"), (None, "osqp")])
def test_a_failed_solve_leaves_nothing_behind(fail, kernel, solver):
    X, y = blobs(2)
    C = cp.Parameter(nonneg=True, value=5.0)
    problem = qp.soft_margin(X, y, C, kernel=kernel)
    qp.solve(problem)
    fail(problem)
    C.value = 1.0
    assert_fresh(problem, qp.solve(qp.soft_margin(X, y, 1.0, kernel=kernel)), solver=solver)


@may_fall_short
def test_values_from_before_a_parameter_change_are_not_optimal():
    C = cp.Parameter(nonneg=True, value=5.0)
    primal = qp.soft_margin(*blobs(2), C)
    for problem in (primal, edited(primal), qp.dual(primal)):
        C.value = 5.0
        qp.solve(problem)
        C.value = 0.01
        assert qp.inspect(problem).status == "inaccurate"


def test_a_parameter_may_make_a_problem_infeasible_and_feasible_again():
    primal, most = qp.soft_margin(*blobs(2), 1.0), cp.Parameter()
    problem = cp.Problem(primal.objective, [*primal.constraints, primal.var_dict["xi"] <= most])
    for most.value, status in [(99, "optimal"), (0, "infeasible"), (99, "optimal")]:
        assert qp.solve(problem).status == problem.status == status
        assert (primal.var_dict["w"].value is None) == (status == "infeasible")
    assert problem.value == pytest.approx(qp.solve(primal).objective)
