"""The estimators, against scikit-learn's own and its conventions."""

import pickle
import subprocess
import sys

import numpy as np
import pandas
import pytest
import scipy.sparse
from conftest import blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import qpforms as qp
from qpforms.estimators import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM, SoftMarginSVM

KERNELS = [
    {"kernel": "linear"},
    {"kernel": "rbf"},
    {"kernel": "rbf", "gamma": "auto"},
    {"kernel": "poly", "degree": 2, "coef0": 1.0},
    {"kernel": lambda A, B: rbf_kernel(A, B, gamma=0.3)},
]


# Their weights leave one class too light for the default nu.
INFEASIBLE_NU = (
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
    "check_class_weight_classifiers",
)


@parametrize_with_checks([SoftMarginSVM(), SVC(), NuSVC(), SVR(), NuSVR(), OneClassSVM(), SVDD()])
def test_scikit_learns_own_checks(estimator, check):
    if isinstance(estimator, NuSVC) and check.func.__name__ in INFEASIBLE_NU:
        with pytest.raises(qp.InputError, match="nu is infeasible"):
            check(estimator)
    else:
        check(estimator)


def assert_same_model(ours, theirs, X, names):
    for name in ("support_", "n_support_", "dual_coef_", "intercept_", *names):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-4, err_msg=name)
        assert getattr(ours, name).shape == getattr(theirs, name).shape
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-4)
    assert_array_equal(ours.support_vectors_, X[ours.support_])
    assert hasattr(ours, "coef_") == (ours.kernel == "linear")
    if ours.kernel == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=2e-4)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"b": 3}])
@pytest.mark.parametrize("kernel", KERNELS)
def test_attributes_are_svcs(kernel, class_weight):
    X, y = blobs(1, n=41)
    y, options = np.where(y > 0, "a", "b"), {"C": 2, "class_weight": class_weight, **kernel}
    ours, theirs = SoftMarginSVM(**options).fit(X, y), svm.SVC(tol=1e-9, **options).fit(X, y)
    assert_same_model(ours, theirs, X, ["class_weight_"])
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("kernel", KERNELS)
def test_attributes_are_the_one_class_svms(kernel):
    X = blobs(2, n=41)[0] + 1
    ours = OneClassSVM(nu=0.3, **kernel).fit(X)
    theirs = svm.OneClassSVM(nu=0.3, tol=1e-9, **kernel).fit(X)
    assert_same_model(ours, theirs, X, ["offset_"])
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=2e-4)
    assert (ours.predict(X) < 0).mean() <= 0.3


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_predictions_differ_only_within_svcs_tolerance(kernel):
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X)
    ours, theirs = (
        model(kernel=kernel).fit(X[:300], y[:300]) for model in (SoftMarginSVM, svm.SVC)
    )
    clear = np.abs(theirs.decision_function(X)) > 1e-2
    assert clear.sum() > 560
    assert_array_equal(ours.predict(X)[clear], theirs.predict(X)[clear])


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csc_matrix])
@pytest.mark.parametrize(
    "model", [SoftMarginSVM(kernel="rbf", class_weight="balanced"), SoftMarginSVM(), OneClassSVM()]
)
def test_weights_are_repeated_rows_and_indices_survive_zeros(model, container):
    X, y = blobs(3)
    X[X < 0.5], weights = 0, np.resize([0, 1, 3, 2, 0], len(y))
    repeated = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).decision_function(X)
    model.fit(container(X), y, sample_weight=weights)
    assert_allclose(model.decision_function(X), repeated, atol=1e-9)
    assert weights[model.support_].all()
    assert_array_equal(scipy.sparse.csr_array(model.support_vectors_).toarray(), X[model.support_])


def test_without_an_offset_it_is_program_2_on_signed_rows():
    X, y = blobs(4)
    model = SoftMarginSVM(fit_intercept=False).fit(X, y)
    theirs = svm.LinearSVC(loss="hinge", fit_intercept=False, tol=1e-10, max_iter=10**6).fit(X, y)
    assert_allclose(model.coef_, theirs.coef_, atol=1e-6)

    model.set_params(kernel="rbf", gamma=0.5).fit(X, y)
    gram = rbf_kernel(X, gamma=0.5) * np.outer(y, y)
    expected = qp.solve(qp.one_class_c(gram, C=1, kernel=qp.Precomputed()))
    assert model.intercept_ == 0
    assert_allclose(model.decision_function(X), y * (gram @ expected.alpha), atol=1e-8)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_infinite_cost_is_the_hard_margin_and_always_ends(fit_intercept):
    model = SoftMarginSVM(C=np.inf, fit_intercept=fit_intercept)
    model.fit([[-1], [-0.5], [1.5]], [0, 0, 1])
    assert (model.coef_[0, 0], model.intercept_[0]) == ((1, -0.5) if fit_intercept else (2, 0))
    with pytest.raises(qp.NotSeparable, match="finite C"):
        model.fit(*blobs(0))
    with pytest.raises(NotFittedError):
        model.predict([[1]])


def test_both_ends_of_nu():
    X = [[1.0], [2.0], [6.0]]
    nearest, mean = (OneClassSVM(nu=nu, kernel="linear").fit(X) for nu in (0, 1))
    assert_allclose([nearest.coef_[0], nearest.offset_], [[1], [1]])
    assert_allclose([mean.coef_[0], mean.offset_], [[9], [54]])
    assert (nearest.predict(X).tolist(), mean.predict(X).tolist()) == ([1, 1, 1], [-1, -1, 1])


def test_a_degenerate_fit_says_what_to_do():
    with pytest.raises(qp.InputError, match=r"degenerate.*StandardScaler.*rbf"):
        make_pipeline(StandardScaler(), OneClassSVM(kernel="linear")).fit(blobs(0)[0])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_warm_starts_change_no_answer(kernel):
    warm = SoftMarginSVM(kernel=kernel, warm_start=True)
    for seed, n, d, C in [
        (0, 60, 3, 1),
        (0, 60, 3, 9),
        (1, 60, 3, 0.1),
        (1, 60, 2, 1),
        (1, 9, 2, 1),
    ]:
        X, y = blobs(seed, n, d)
        cold = SoftMarginSVM(C, kernel=kernel).fit(X, y).decision_function(X)
        assert_allclose(warm.set_params(C=C).fit(X, y).decision_function(X), cold, atol=1e-9)


def test_a_warm_start_saves_iterations():
    X, y = blobs(0, n=300)
    model = SoftMarginSVM(kernel="rbf", warm_start=True)
    cold = model.fit(X, y).n_iter_
    assert model.fit(X, y).n_iter_ < cold / 2


def test_grid_search_in_other_processes_keeps_column_names():
    X, y = blobs(5, n=60)
    frame, grid = pandas.DataFrame(X, columns=["a", "b", "c"]), {"C": [0.01, 1], "kernel": ["rbf"]}
    ours = GridSearchCV(SoftMarginSVM(), grid, n_jobs=2, cv=3).fit(frame, y)
    theirs = GridSearchCV(svm.SVC(), grid, cv=3).fit(frame, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert ours.best_estimator_.feature_names_in_.tolist() == ["a", "b", "c"]
    with pytest.raises(qp.InputError, match="same order"):
        ours.predict(frame[["c", "b", "a"]])


def test_a_precomputed_kernel_is_split_by_rows_and_columns():
    X, y = blobs(6)
    given = cross_val_score(SoftMarginSVM(kernel="precomputed"), rbf_kernel(X, gamma=1), y)
    assert_array_equal(given, cross_val_score(SoftMarginSVM(kernel=qp.RBF(1)), X, y))


@pytest.mark.parametrize("estimator", [SVC, SVR, OneClassSVM])
def test_a_precomputed_kernel_needs_only_the_columns_of_the_support_rows(estimator):
    X, y = blobs(6)
    gram = X @ X.T
    model = estimator(kernel="precomputed").fit(gram, y)
    partial = gram * np.isin(np.arange(len(X)), model.support_)
    assert_allclose(model.predict(partial), estimator(kernel="linear").fit(X, y).predict(X))


@pytest.mark.parametrize(("kernel", "n"), [("linear", 20_000), ("rbf", 200)])
def test_a_model_does_not_depend_on_or_keep_its_data(kernel, n):
    X, y = blobs(7, n=n, d=40)
    model, probes = SoftMarginSVM(kernel=kernel).fit(X, y), X[:5].copy()
    before = model.decision_function(probes)
    X[:] = 0
    stored = pickle.dumps(model)
    assert_array_equal(pickle.loads(stored).decision_function(probes), before)
    assert model.solution_.data is None
    if kernel == "linear":
        assert len(stored) < X.nbytes / 4
        with pytest.raises(AttributeError, match=r"X\[model.support_\]"):
            _ = model.support_vectors_


def test_a_time_limit_warns():
    with pytest.warns(qp.AccuracyWarning, match="limit"):
        SoftMarginSVM(kernel="rbf", time_limit=0).fit(*blobs(0, n=2000))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": 0}, "C must be positive"),
        ({"kernel": "sigmoid"}, "not convex"),
        ({"kernel": "rbf", "gamma": "big"}, "gamma must be"),
        ({"class_weight": {7: 2}}, r"keys \[7\]"),
        ({"class_weight": {1: -2}}, r"class_weight\[1\]"),
        ({"class_weight": "equal"}, "'balanced'"),
        ({"fit_intercept": "no"}, "True or False"),
        ({"cache_size": -1}, "cache_size"),
        ({"decision_function_shape": "ova"}, "'ovr' or 'ovo'"),
        ({"break_ties": 1}, "break_ties must be True or False"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(qp.InputError, match=message):
        SoftMarginSVM(**options).fit(*blobs(0))


def test_no_cvxpy_is_imported():
    script = (
        "import sys, qpforms; qpforms.estimators.OneClassSVM().fit([[0], [1], [3]]);"
        "assert 'cvxpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
