"""Kernels in every program, against Clarabel on a Gram matrix that the test forms itself."""

import pickle

import cvxpy as cp
import flint
import numpy as np
import pytest
import scipy.sparse
from campaign.truth import exact
from conftest import HARD_INPUTS, IN_THE_NOTE, LABELLED, blobs, build, public_set
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.preprocessing import scale

import qpforms as qp
from qpforms.data.kernels.values import PolynomialValues, RBFValues
from qpforms.estimators import SoftMarginSVM


def gaussian(A, B, gamma=0.7):
    return np.exp(-gamma * cdist(A, B, "sqeuclidean"))


def laplacian(A, B):
    return np.exp(-cdist(A, B, "cityblock") / 3)


# Each kernel with its formula and the number of columns to try it on.
KERNELS = {
    "rbf": (qp.RBF(0.7), gaussian, 3),
    "monomials": (qp.Polynomial(3, 0.5, 1.0), lambda A, B: (A @ B.T / 2 + 1) ** 3, 3),
    "polynomial": (qp.Polynomial(3, 0.05, 0.5), lambda A, B: (A @ B.T / 20 + 0.5) ** 3, 12),
    "callable": (laplacian, laplacian, 3),
    "precomputed": (qp.Precomputed(), laplacian, 3),
}


def explicit_features(formula, X):
    values, vectors = np.linalg.eigh(formula(X, X))
    return vectors * np.sqrt(values.clip(0))


@pytest.mark.parametrize("solver", ["auto", "smo", "clarabel"])
@pytest.mark.parametrize("kind", KERNELS)
@pytest.mark.parametrize("name", qp.PROGRAMS)
def test_agrees_with_the_linear_program_on_explicit_features(name, kind, solver):
    kernel, formula, d = KERNELS[kind]
    X, y = blobs(1, n=30, d=d, separable=name == "hard_margin")
    weights = np.resize([1, 2, 0, 0.5, 1], len(X))
    F, given = explicit_features(formula, X), formula(X, X) if kind == "precomputed" else X
    truth = qp.solve(build(name, F, y, weights=weights), "clarabel")

    problem = build(name, given, y, weights=weights, kernel=kernel)
    solution = pickle.loads(pickle.dumps(qp.solve(problem, solver)))
    assert solution.status == "optimal" and solution.w is None
    assert solution.objective == pytest.approx(truth.objective, rel=1e-7)
    assert problem.value == pytest.approx(truth.objective, rel=1e-7)
    assert max(np.max(constraint.violation()) for constraint in problem.constraints) < 1e-6
    assert solution.kkt.worst < 1e-8
    if solver != "clarabel":
        linear = qp.solve(build(name, F, y, weights=weights))
        assert_allclose(solution.decision_function(given), linear.decision_function(F), atol=1e-6)
        assert_allclose(solution.scores, linear.scores, atol=1e-6)
        assert solution.violators.tolist() == linear.violators.tolist()
        assert qp.certify(problem, alpha=solution.alpha).gap < 1e-7


@pytest.mark.parametrize("name", qp.PROGRAMS)
def test_dual_and_osqp(name):
    X, y = blobs(2, n=20, separable=True)
    problem = build(name, X, y, kernel=qp.RBF(0.7))
    objective = qp.solve(problem).objective
    assert qp.dual(problem).solve(
        solver=cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11
    ) == pytest.approx(objective, rel=1e-6)
    assert qp.solve(problem, "osqp").objective == pytest.approx(objective, rel=1e-7)
    assert qp.inspect(problem).status == "optimal"


@pytest.mark.parametrize("density", [0.02, 0.6])
@pytest.mark.parametrize("kernel", [qp.RBF(0.3), qp.RBF(200.0), qp.Polynomial(2, 0.1, 1.0)])
def test_sparse_rows_give_the_dense_answer(kernel, density):
    X = scipy.sparse.random_array((60, 80), density=density, rng=0, format="csr")
    y = np.resize([0, 1, 1], 60)
    sparse, dense = (qp.solve(qp.soft_margin(A, y, 3.0, kernel=kernel)) for A in (X, X.toarray()))
    assert sparse.objective == pytest.approx(dense.objective, rel=1e-10)
    assert_allclose(sparse.decision_function(X.toarray()), dense.decision_function(X), atol=1e-7)


@pytest.mark.parametrize("unit", [1e-3, 1, 30, 1e6])
def test_rbf_values_are_within_their_stated_error(unit):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(40, 5)) * unit, 3, axis=0) + rng.normal(size=(120, 5)) + 1e6
    table, size = RBFValues(qp.RBF(0.5), X), rng.random(120)
    wide = X.astype(np.longdouble)
    truth = np.exp(-0.5 * ((wide[:, None] - wide) ** 2).sum(axis=2))
    bound = table.error(X, size, table.values(X) @ size, 2.0**-53)
    assert (np.abs(table.values(X) - truth) @ size <= bound).all()
    assert (bound <= 1e-12 * (truth @ size)).all()


def test_huge_polynomial_gram_entries():
    case = next(case for case in HARD_INPUTS if "kernel" in case)
    kernel = qp.Polynomial(*(case["kernel"][key] for key in ("degree", "gamma", "coef0")))
    solution = qp.solve(qp.soft_margin(case["X"], case["y"], case["C"], kernel=kernel))
    right = case["right"]
    assert solution.status == "optimal" and solution.on_margin.tolist() == right["on_margin"]
    assert_allclose([solution.objective, solution.b], [right["objective"], right["b"]], rtol=1e-9)
    assert_allclose(solution.decision_function(case["X"]), right["decision"], rtol=1e-9)


@pytest.mark.parametrize("name", qp.PROGRAMS)
def test_rbf_ignores_a_shift_and_merges_repeated_rows(name):
    X, y = blobs(3)
    X = np.round(X * 64) / 64  # so that adding 1e6 is exact
    plain = qp.solve(build(name, X, y, weights=np.full(len(X), 3), kernel=qp.RBF(2.0)))
    moved = qp.solve(build(name, np.tile(X, (3, 1)) + 1e6, np.tile(y, 3), kernel=qp.RBF(2.0)))
    assert moved.status == "optimal"
    assert_allclose(moved.decision_function(X + 1e6), plain.decision_function(X), atol=1e-8)


@pytest.mark.parametrize("gamma", [1e-12, 1e-7, 1e-3, 1e4, 1e12])
@pytest.mark.parametrize("name", [name for name in IN_THE_NOTE if name != "hard_margin"])
def test_gram_matrix_nearly_identity_or_all_ones(name, gamma):
    X, y = blobs(4, n=150)
    y[:20] = 1
    solution = qp.solve(build(name, X, y, kernel=qp.RBF(gamma)))
    assert solution.status == "optimal"
    signed = (solution.alpha * y if name in LABELLED else solution.alpha).reshape(-1, 150).sum(0)
    square = signed @ gaussian(X, X, gamma) @ signed
    dual = (name != "one_class_nu") * solution.alpha.sum() - square / 2
    assert solution.objective == pytest.approx(dual, rel=1e-8)


@pytest.mark.parametrize("gamma", [1e-6, 0.3, 30])
@pytest.mark.parametrize("nu", [1e-5, 0.01, 0.2])
def test_nu_bounds_the_share_of_flagged_rows(nu, gamma):
    X, _ = blobs(5, n=300)
    solution = qp.solve(qp.one_class_nu(X, nu, kernel=qp.RBF(gamma)))
    assert (solution.predict(X) < 0).mean() <= nu <= len(solution.support) / len(X)


@pytest.mark.parametrize("kind", KERNELS)
def test_propositions_hold_in_feature_space(kind):
    kernel, formula, d = KERNELS[kind]
    X, _ = blobs(6, n=80, d=d)
    X = formula(X, X) if kind == "precomputed" else X
    assert qp.check_propositions(X, nu=0.3, C=0.1, kernel=kernel)
    assert qp.check_separable(X, kernel=kernel)
    assert qp.check_proposition_3(X, 1e-4, paired_C=1e-4, kernel=kernel).verdict == "fails"


def test_pairing_is_in_feature_space():
    # Pairing φ(−x) under an even kernel would give w = 0.
    X, _ = blobs(7)
    assert qp.check_propositions(X, kernel=qp.Polynomial(2, 1.0, 0.0), solver="clarabel")
    assert not qp.solve(qp.paired(X, 1.0, kernel=qp.Polynomial(2, 1.0, 0.0))).degenerate


def test_centred_gram_matrix_is_degenerate():
    X, _ = blobs(8)
    centring = np.eye(len(X)) - 1 / len(X)
    K = centring @ gaussian(X, X) @ centring
    assert qp.solve(qp.one_class_c(K, 1.0, kernel=qp.Precomputed())).degenerate
    assert qp.check_proposition_1(K, 0.5, kernel=qp.Precomputed()).verdict == "not_applicable"
    assert qp.nu_threshold(K, kernel=qp.Precomputed()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("X", "y", "kernel", "weights"),
    [
        ([0, 1, 2, 1], [0, 0, 1, 1], qp.RBF(), [0, 1 / 2, 0, 1 / 2]),
        ([0, 1, 2, 3], [0, 1, 0, 1], qp.Polynomial(2, 0.3, 0.7), [1 / 8, 3 / 8, 3 / 8, 1 / 8]),
        (np.outer([1, 2, 3], [1, 2, 3]), [0, 1, 0], qp.Precomputed(), [1 / 4, 1 / 2, 1 / 4]),
    ],
)
def test_inseparable_in_feature_space(X, y, kernel, weights):
    solution = qp.solve(qp.hard_margin(X, y, kernel=kernel))
    assert solution.status == "infeasible"
    assert_allclose(solution.infeasibility, weights)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize(
    ("K", "cause"),
    [
        ([[1, 0.5], [0.4, 1]], "not symmetric"),
        ([[1, 1.001], [1.001, 1]], "not positive semidefinite"),
        ([[1, 0], [0, -0.01]], "not positive semidefinite"),
        ([[1, 0, 0], [0, 1, 0]], "square"),
    ],
)
def test_bad_gram_matrix_is_refused(K, cause, unit):
    with pytest.raises(qp.InputError, match=cause):
        qp.one_class_c(np.array(K) * unit, 1.0, kernel=qp.Precomputed())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounded_low_rank_gram_matrix_is_accepted(dtype):
    X = (blobs(9, n=200)[0] * 1e3).astype(dtype)
    assert qp.one_class_c(X @ X.T, 1.0, kernel=qp.Precomputed()).is_qp()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: qp.RBF(0), "gamma"),
        (lambda: qp.Polynomial(2.5), "degree"),
        (lambda: qp.Polynomial(2, 1, -1), "coef0"),
        (lambda: qp.paired([1, 2], 1, kernel="rbf"), "kernel must be"),
        (lambda: qp.paired([1, 2], 1, kernel=lambda A, B: A), "one value for each pair"),
        (lambda: qp.paired([1, 2], 1, kernel=lambda A, B: -A @ B.T), "semidefinite"),
        (lambda: qp.paired(np.arange(10_001), 1, kernel=qp.RBF()).objective, "at most 10,000"),
        (lambda: qp.certify(qp.paired([1, 2], 1, kernel=qp.RBF()), w=[1, 1]), "give alpha"),
    ],
)
def test_bad_kernel_input(make, cause):
    with pytest.raises(qp.InputError, match=cause):
        make()


@pytest.mark.parametrize(("nu", "C"), [(0.05, 1e-3), (0.5, 1.0), (1.0, 1e3)])
@pytest.mark.parametrize("name", ["spambase", "phoneme"])
def test_propositions_on_thousands_of_real_rows(name, nu, C):
    X = scale(public_set(name)[0])
    for kernel in qp.RBF(1 / X.shape[1]), qp.Polynomial(3, 1 / X.shape[1], 1.0):
        assert qp.check_propositions(X, nu=nu, C=C, kernel=kernel)


def test_a_small_cache_changes_nothing():
    X, y = blobs(10, n=3500, d=2)
    roomy, cramped = (SoftMarginSVM(kernel="rbf", cache_size=mb).fit(X, y) for mb in (2000, 0.2))
    assert cramped.solution_.status == "optimal"
    assert_allclose(cramped.decision_function(X), roomy.decision_function(X), atol=1e-7)


@pytest.mark.parametrize("store", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("shift", [0, 1.7e9])
def test_precise_kernel_values(store, shift):
    X = blobs(11, n=6)[0] * [3, 0.01, 1] + [shift, 0, 0]
    rows, everything = exact(X), np.arange(6)
    with flint.ctx.workprec(200):
        distances = np.square(rows[:, None] - rows).sum(axis=2)
        truths = {
            RBFValues(qp.RBF(0.5), store(X)): [flint.arb(-d / 2).exp() for d in distances.flat],
            PolynomialValues(qp.Polynomial(3, 0.5, 1), store(X)): (rows @ rows.T / 2 + 1).flat[:]
            ** 3,
        }
        for table, truth in truths.items():
            columns = [table.precise_sums(everything, everything, unit) for unit in np.eye(6)]
            values = exact(np.hstack(columns)).sum(axis=0)
            assert float(max(abs(values - truth)) / max(truth)) <= table.precise_error < 1e-25


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_hard_margin_on_a_gram_matrix_in_any_unit(unit):
    x = np.array([100.0, 101, 103]) * 2.0 ** round(np.log2(unit))
    solution = qp.solve(qp.hard_margin(np.outer(x, x), [0, 1, 1], kernel=qp.Precomputed()))
    assert solution.objective == pytest.approx(2 / (x[1] - x[0]) ** 2, rel=1e-8)


def test_a_large_gram_matrix_is_proven_inseparable():
    X, y = blobs(12, n=1200, d=40)
    X = np.round(8 * X)
    weights = qp.solve(qp.hard_margin(X @ X.T, y, kernel=qp.Precomputed())).infeasibility
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert_allclose((weights * y) @ np.column_stack([X, np.ones(len(X))]), 0, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in IN_THE_NOTE if name != "one_class_nu"])
@pytest.mark.parametrize("kernel", [qp.Precomputed(), np.inner])
def test_an_exact_low_rank_gram_matrix_keeps_the_digits_of_its_points(name, kernel):
    X, y = blobs(13, separable=True)
    X, new = np.round(8 * X) + 1e6, np.round(8 * blobs(14, n=5)[0]) + 1e6
    given = (lambda A: A @ X.T) if kernel == qp.Precomputed() else (lambda A: A)
    linear = qp.solve(build(name, X, y, C=1e8))
    solution = pickle.loads(pickle.dumps(qp.solve(build(name, given(X), y, C=1e8, kernel=kernel))))
    assert solution.objective == pytest.approx(linear.objective, rel=1e-8)
    assert_allclose(
        solution.decision_function(given(new)), linear.decision_function(new), atol=1e-7
    )


@pytest.mark.parametrize("n", [5, 20, 100, 400])
def test_a_rounded_gram_matrix_with_w_zero_is_certified(n):
    X = blobs(15, n=n)[0]
    X -= X.mean(axis=0)
    solution = qp.solve(qp.one_class_nu(X @ X.T, 0.5, kernel=qp.Precomputed()))
    assert solution.degenerate and abs(solution.objective) < 1e-15


def test_smo_stops_where_rounding_decides():
    X, y = blobs(16, n=350)
    X = np.round(8 * X) + 1e6
    with pytest.warns(qp.AccuracyWarning, match="inaccurate"):
        qp.solve(qp.soft_margin(X @ X.T, y, 1e8, kernel=qp.Precomputed()))


def test_a_gram_matrix_of_zeros_is_certified():
    solution = qp.solve(qp.one_class_nu(np.zeros((25, 25)), 0.05, kernel=qp.Precomputed()))
    assert solution.status == "optimal" and solution.degenerate
