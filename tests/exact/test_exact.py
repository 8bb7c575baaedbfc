"""exact=True, against known fractions and a KKT check written from the printed programs."""

import pickle
from decimal import Decimal
from fractions import Fraction as F

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import EXACT_CASES, HARD_INPUTS, IN_THE_NOTE, blobs, build, case_name, may_fall_short
from sklearn import datasets

import qpforms as qp
from qpforms.data.data import Data
from qpforms.exact import pivoting
from qpforms.exact.rational_form import Infeasible, Optimum, RationalForm
from qpforms.exact.space import Space
from qpforms.form.programs import TABLE
from qpforms.form.task import Task
from qpforms.numerics import rationals
from qpforms.numerics.clock import Clock


def fractions(values):
    if isinstance(values, list):
        return tuple(fractions(value) for value in values)
    return np.inf if values == "inf" else F(values)


def assert_kkt(name, X, y, value, weights, exact, kernel=None):
    """The KKT system of a program, or its Farkas conditions, in Python's own fractions."""
    X, s = np.vectorize(F, otypes="O")(X), np.vectorize(F, otypes="O")(weights)
    K = X @ X.T
    if kernel:
        K = (F(kernel.gamma) * K + F(kernel.coef0)) ** kernel.degree
    sign = np.array(y, dtype=object) if "margin" in name else np.ones(len(X), dtype=object)
    a, Q = sign * (name != "one_class_c"), K * np.outer(sign, sign)
    if "paired" in name:
        a, Q, s = np.append(a, -a) * (name == "paired"), np.tile(Q, (2, 2)), np.tile(s, 2)
    if exact.infeasibility:
        mix = np.array(exact.infeasibility)
        assert min(mix) >= 0 and sum(mix) == 1 and a @ mix == 0 and mix @ Q @ mix == 0
        assert not any(mix[s == 0])
        return
    alpha, q = np.array(exact.alpha), int(name != "one_class_nu")
    assert min(alpha) >= 0 and a @ alpha == 1 - q and not any(alpha[s == 0])
    assert exact.gap == 0 and exact.objective == q * sum(alpha) - alpha @ Q @ alpha / 2
    if not kernel:
        assert list(exact.w) == list((sign * alpha.reshape(-1, len(X)).sum(axis=0)) @ X)
    caps = np.where(s > 0, np.inf, 0)
    if name != "hard_margin" and value:
        caps = s * (F(value) if q else 1 / (F(value) * sum(s)))
    assert all(alpha <= caps)
    for offset in set(exact.offset_interval or [0]) - {np.inf}:
        r = q - Q @ alpha - a * (offset if q else -offset)
        assert all((alpha == caps)[r > 0]) and not any(alpha[r < 0])


def tied(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([3, 8, 20, 50]), rng.choice([1, 2, 4])
    X = rng.integers(-2, 4, (n, d)) * [1, 0.1, F(1, 3)][seed % 3]
    y, weights = np.resize([1, -1], n), np.append([1, 2], rng.integers(0, 3, n - 2))
    return X, y, weights.tolist(), [F(1, 7), 0.1, 1, 0.5][seed % 4]


@pytest.mark.parametrize("case", EXACT_CASES, ids=case_name)
def test_cases_come_out_equal(case):
    given = {key: fractions(case[key]) for key in ("X", "C", "nu", "weights") if key in case}
    labels = {"y": case["y"]} if "y" in case else {}
    solution = qp.solve(qp.build(case["program"], **given, **labels), exact=True)
    exact, expect = solution.exact, case["expect"]
    assert solution.status == expect["status"]
    names = {"farkas": "infeasibility", "b_interval": "offset_interval"}
    names["rho_interval"] = "offset_interval"
    for key in expect.keys() - {"status"}:
        assert getattr(exact, names.get(key, key)) == fractions(expect[key])
    assert all(type(value) is F for value in exact.alpha or exact.infeasibility)


@pytest.mark.parametrize("case", HARD_INPUTS, ids=case_name)
def test_hard_inputs(case):
    given = {key: case[key] for key in ("X", "y", "C", "nu", "weights") if key in case}
    if kernel := case.get("kernel"):
        given["kernel"] = qp.Polynomial(kernel["degree"], kernel["gamma"], kernel["coef0"])
    solution = qp.solve(qp.build(case["program"], **given), exact=True)
    assert solution.status == case["right"]["status"]
    value, weights = case.get("C", case.get("nu")), case.get("weights", [1] * len(case["X"]))
    arguments = case["X"], case.get("y"), value, weights, solution.exact, given.get("kernel")
    assert_kkt(case["program"], *arguments)


@pytest.mark.parametrize("kernel", [None, qp.Polynomial(2, 0.3, 1.0)], ids=["linear", "square"])
@pytest.mark.parametrize("name", IN_THE_NOTE)
def test_ties_and_weights(name, kernel):
    for seed in range(12):
        X, y, weights, value = tied(seed)
        problem = build(name, X, y, value, value, weights=weights, kernel=kernel)
        exact = qp.solve(problem, exact=True).exact
        assert_kkt(name, X.tolist(), y.tolist(), value, weights, exact, kernel)


@pytest.mark.parametrize("name", IN_THE_NOTE)
def test_pivots_reach_the_optimum_from_nothing(name):
    for seed in range(12):
        X, y, weights, value = tied(seed)
        problem = build(name, X, y, value, value, weights=weights)
        task = problem.statement.task()
        form = RationalForm.of(
            task, Space(task.data), {key: rationals.of_number(value) for key in task.parameters}
        )
        answer, _ = pivoting.solve(form, rationals.zeros(form.n), np.arange(form.n), Clock())
        expected = qp.solve(problem, exact=True).exact.objective
        assert answer.is_proven()
        assert expected == (rationals.fraction(answer.objective) if expected is not None else None)
        assert isinstance(answer, Infeasible) == (expected is None)


def test_verification_has_no_tolerance():
    task = Task(TABLE["one_class_c"], Data.read([[2, 0], [0, 1], [2, 2]], labelled=False), 0.5)
    form = RationalForm.of(
        task, Space(task.data), dict.fromkeys(task.parameters, rationals.of_number(0.5))
    )
    right = [F(1, 4), F(1, 2), F(0)]
    assert Optimum(form, rationals.of_array(right)).is_proven()
    for nudge in np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)]).tolist():
        alpha = [value + F(sign, 10**80) for value, sign in zip(right, nudge, strict=True)]
        assert not Optimum(form, rationals.of_array(alpha)).is_proven()


def test_a_float_is_not_the_fraction_that_it_is_near():
    X = np.arange(1, 101)
    as_float = qp.solve(qp.one_class_nu(X, 0.07), exact=True).exact
    as_fraction = qp.solve(qp.one_class_nu(X, F(7, 100)), exact=True).exact
    assert as_float.offset_interval[0] == as_float.offset_interval[1] == 8 * as_float.w[0]
    assert as_fraction.offset_interval == (28, 32) and as_fraction.w == (4,)


@may_fall_short
def test_fractions_decide_separability_where_floats_cannot():
    tiny = F(1, 10**30)
    apart = qp.solve(qp.hard_margin([0, 1, 1 + tiny, 2], [0, 0, 1, 1]), exact=True)
    assert apart.exact.w == (2 / tiny,) and apart.status != "infeasible"
    line = [[0, 0], [3, 1], [1, F(1, 3)], [0, -1]]
    touching = qp.solve(qp.hard_margin(line, [0, 0, 1, 0]), exact=True)
    assert touching.status == "infeasible"
    assert touching.exact.infeasibility == (F(1, 3), F(1, 6), F(1, 2), 0)


@pytest.mark.parametrize(
    ("X", "first"),
    [
        ([Decimal("0.1"), 5], F(1, 10)),
        (np.array([2**60 + 1, 2**61]), 2**60 + 1),
        (pd.DataFrame({"x": [F(1, 3), F(5)]}), F(1, 3)),
        (np.array([0.1, 5], dtype=np.float32), F(float(np.float32(0.1)))),
        (scipy.sparse.csr_array([[0.1], [5]]), F(0.1)),
    ],
)
def test_numbers_are_taken_as_they_are(X, first):
    assert qp.solve(qp.one_class_nu(X, 0), exact=True).exact.w == (first,)


def test_parameter_named_solver_and_pickle():
    C = cp.Parameter(nonneg=True, value=1.0)
    problem = qp.one_class_c([[2, 0], [0, 1], [2, 2]], C)
    C.value = 0.5
    solution = qp.solve(problem, "clarabel", exact=True)
    assert solution.solver == "clarabel" and solution.exact.w == (F(1, 2), F(1, 2))
    assert pickle.loads(pickle.dumps(solution)).exact == solution.exact
    assert "objective 1/2, gap 0" in repr(solution) and "[1/4, 1/2, 0]" in repr(solution.exact)
    assert qp.solve(problem).exact is None


def test_a_time_limit_leaves_no_exact_answer():
    with pytest.warns(qp.AccuracyWarning):
        solution = qp.solve(qp.soft_margin(*blobs(0), 1), exact=True, time_limit=0)
    assert solution.status == "limit" and solution.exact is None


@pytest.mark.parametrize(
    "load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer]
)
def test_propositions_are_proved_on_raw_data(load):
    X = load().data
    for check in [*qp.check_propositions(X, exact=True), qp.check_separable(X, exact=True)]:
        assert check.verdict == "holds" and check.distance == 0 and check.bound == 0
        assert all(side.exact.gap == 0 for side in check.solutions)
        assert check.name in repr(check)


def test_checks_with_a_kernel_and_weights():
    X, _ = blobs(1, n=25)
    keywords = {"kernel": qp.Polynomial(3, 0.5, 1), "weights": np.arange(25) % 3, "exact": True}
    assert qp.check_propositions(X, nu=F(1, 3), C=F(1, 50), **keywords)
    assert qp.check_separable(X, **keywords)


def test_the_least_error_in_C_fails():
    X, off = [[2, 0], [0, 1], [2, 2]], F(1, 10**40)
    assert qp.check_proposition_1(X, F(1, 2), C=F(1, 2), exact=True)
    for check in (
        qp.check_proposition_1(X, F(1, 2), C=F(1, 2) + off, exact=True),
        qp.check_proposition_3(X, F(1, 2), paired_C=F(1, 4) + off / 2, exact=True),
    ):
        assert check.verdict == "fails" and check.distance == pytest.approx(1e-40, abs=0)


def test_proposition_1_holds_on_the_whole_interval_of_C():
    verdicts = [
        qp.check_proposition_1([1, 2, 3, 4], F(1, 2), C=C, exact=True).verdict
        for C in (F(1, 20), F(1, 9), F(2, 15), F(1, 6), 1)
    ]
    assert verdicts == ["fails", "holds", "holds", "holds", "fails"]


def test_proposition_2_reports_its_cases():
    check = qp.check_proposition_2([1, 5, 8, 4], F(1, 8), weights=[1, 1, 1, 0], exact=True)
    assert check and check.cases.tolist() == ["II", "IIIa", "I", "IIIb"]
    assert check.b == check.solutions[0].b == check.solutions[0].exact.b == 0.25


def test_not_applicable():
    X = [-1, 1, 2]
    assert qp.check_proposition_1(X, F(2, 3), exact=True).verdict == "not_applicable"
    assert qp.check_proposition_1(X, F(2, 3) + F(1, 10**25), exact=True).verdict == "holds"
    assert qp.check_proposition_1(X, 0, exact=True).verdict == "not_applicable"
    assert qp.check_separable(X, exact=True).verdict == "not_applicable"


@pytest.mark.parametrize(
    ("X", "kernel", "reason"),
    [
        (np.eye(3), qp.RBF(), "irrational"),
        (np.eye(3), qp.Precomputed(), "Polynomial"),
        (np.ones((100_001, 10)), None, "1,000,000 entries"),
        (np.ones((2001, 1)), qp.Polynomial(2), "2,000 rows"),
        ([F(1, k) for k in range(1, 3000)], None, "4,000 bits"),
        (np.eye(301), None, "at most 300 independent rows"),
    ],
)
def test_refusals_give_the_reason(X, kernel, reason):
    with pytest.raises(qp.InputError, match=reason):
        qp.check_proposition_3(X, 2, kernel=kernel, exact=True)


def test_an_edited_problem_has_an_exact_answer():
    problem = qp.one_class_c([3, 7], 1)
    exact = qp.solve(cp.Problem(problem.objective, problem.constraints), exact=True).exact
    assert (exact.w, exact.alpha) == ((F(1, 3),), (F(1, 9), 0))


def test_a_fraction_just_above_one_is_no_nu():
    with pytest.raises(qp.InputError, match="nu must be"):
        qp.solve(qp.one_class_nu([1, 2], 1 + F(1, 10**30)), exact=True)


def test_numbers_beyond_float64_are_refused():
    with pytest.raises(qp.InputError, match="weights must be"):
        qp.solve(qp.one_class_c([1, 2], 1, weights=[F(1, 10**400), 1]), exact=True)
    with pytest.raises(qp.InputError, match="beyond the range"):
        qp.solve(qp.hard_margin([1, 1 + F(1, 10**200)], [0, 1]), exact=True)
