"""Classifiers of more than two classes, against scikit-learn's and against each pair alone."""

import io
import pickle
from itertools import combinations

import dask.array as da
import joblib
import numpy as np
import pandas
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_diabetes, load_digits, load_wine, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.multiclass import OneVsOneClassifier
from sklearn.preprocessing import scale

import qpforms as qp
from qpforms.data import sources
from qpforms.estimators import SVC, NuSVC, SoftMarginSVM

WINE, CULTIVAR = scale(load_wine().data), load_wine().target
X, CODES = make_blobs(120, n_features=3, centers=4, cluster_std=4, random_state=0)
X = scale(X)
Y = np.array(["d", "b", "a", "c"])[CODES]
WEIGHTS = np.resize([1, 2.5, 0.5], len(Y))


def linear(A, B):
    return A @ B.T


# Every kind of model that a pair can have.
KERNELS = {
    "linear": {"kernel": "linear"},
    "rbf": {"kernel": "rbf", "gamma": 0.5},
    "monomials": {"kernel": "poly", "gamma": 0.5, "coef0": 1, "degree": 2},
    "polynomial": {"kernel": "poly", "gamma": 0.01, "coef0": 1, "degree": 9},
    "low rank": {"kernel": linear},
    "precomputed": {"kernel": "precomputed"},
}
every_kernel = pytest.mark.parametrize("kernel", list(KERNELS))


def rows_for(kernel):
    return qp.RBF(0.5)(X, X) if kernel == "precomputed" else X


def assert_same_model(ours, theirs, rows):
    for name in ("classes_", "support_", "n_support_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape and ours.shape_fit_ == theirs.shape_fit_
    names = ["intercept_", "class_weight_", *["coef_"] * (ours.kernel == "linear")]
    for name in names:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-4, err_msg=name)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-3)
    assert_array_equal(ours.predict(rows), theirs.predict(rows))
    for shape in ("ovr", "ovo"):
        found, expected = (
            model.set_params(decision_function_shape=shape).decision_function(rows)
            for model in (ours, theirs)
        )
        assert_allclose(found, expected, atol=1e-4)


@every_kernel
def test_attributes_and_scores_are_svcs(kernel):
    options = {"C": 2, "class_weight": {"b": 3}, **KERNELS[kernel]}
    rows = rows_for(kernel)
    ours = SVC(**options).fit(rows, Y, WEIGHTS)
    assert_same_model(ours, svm.SVC(tol=1e-10, **options).fit(rows, Y, WEIGHTS), rows)
    expected = np.empty((0, 0)) if kernel == "precomputed" else X[ours.support_]
    assert_array_equal(ours.support_vectors_, expected)
    assert not hasattr(ours, "solution_") and hasattr(ours, "coef_") == (kernel == "linear")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_attributes_and_scores_are_nu_svcs(kernel, classes):
    rows, y = WINE[classes > CULTIVAR], CULTIVAR[classes > CULTIVAR]
    weights = np.resize([1, 2.5, 0.7], len(y))
    options = {"nu": 0.31, "kernel": kernel, "gamma": 0.1}
    theirs = svm.NuSVC(tol=1e-10, **options).fit(rows, y, weights)
    assert_same_model(NuSVC(**options).fit(rows, y, weights), theirs, rows)


def test_nu_svc_applies_its_class_weights():
    by_class = NuSVC(0.3, gamma=0.1, class_weight={0: 2}).fit(WINE, CULTIVAR)
    by_row = NuSVC(0.3, gamma=0.1).fit(WINE, CULTIVAR, 1 + (CULTIVAR == 0))
    assert_allclose(by_class.dual_coef_, by_row.dual_coef_)


def test_the_largest_nu_is_that_of_the_least_even_pair():
    largest = 2 * 48 / (48 + 71)
    with pytest.raises(qp.InputError, match=rf"classes 2 and 1.*at most {largest}.*balanced"):
        NuSVC(0.95).fit(WINE, CULTIVAR)
    assert NuSVC(largest).fit(WINE, CULTIVAR).fit_status_ == 0
    assert NuSVC(0.95, class_weight="balanced").fit(WINE, CULTIVAR).fit_status_ == 0


def test_a_pair_without_a_model_is_named():
    with pytest.raises(qp.InputError, match=r"no margin between the classes '\w' and .*Raise"):
        NuSVC(0.01, kernel="linear").fit(X, Y)
    model = SoftMarginSVM(np.inf).fit(WINE, CULTIVAR)
    assert model.score(WINE, CULTIVAR) == 1
    with pytest.raises(qp.NotSeparable, match=r"'\w' and '\w' are not"):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@every_kernel
def test_each_pair_has_the_solution_of_its_own_rows(kernel):
    rows = rows_for(kernel)
    model = SVC(decision_function_shape="ovo", **KERNELS[kernel]).fit(rows, Y)
    assert list(model.solutions_) == list(combinations("abcd", 2))
    assert "6 pairs" in repr(model.solutions_)
    scores = model.decision_function(rows).T
    for (labels, solution), own_scores in zip(model.solutions_.items(), scores, strict=True):
        own = np.flatnonzero(np.isin(Y, labels))
        own_rows = rows[np.ix_(own, own)] if kernel == "precomputed" else rows[own]
        alone = SVC(**KERNELS[kernel]).fit(own_rows, Y[own])
        assert alone.solutions_ == {labels: alone.solution_}
        assert solution.status == "optimal" and solution.gap < 1e-8
        assert solution.objective == pytest.approx(alone.solution_.objective, rel=1e-9)
        expected = alone.solution_.to_frame().set_axis(pandas.Index(own, name="row"))
        pandas.testing.assert_frame_equal(solution.to_frame(), expected[expected["alpha"] > 0])
        assert_allclose(solution.decision_function(rows), -own_scores, atol=1e-10)
        assert_array_equal(solution.predict(rows)[own], alone.predict(own_rows))
        assert "soft_margin" in repr(solution) and "support vector" in solution._repr_html_()


def test_a_dataframe_names_the_rows_and_the_columns():
    frame = pandas.DataFrame(X, columns=["p", "q", "r"], index=[f"id{k}" for k in range(120)])
    model = SVC().fit(frame, pandas.Series(Y, dtype="category"))
    table = model.solutions_["b", "d"].to_frame()
    assert_array_equal(table["label"], pandas.Series(Y, frame.index)[table.index])
    with pytest.raises(qp.InputError, match="same order"):
        model.predict(frame[["r", "q", "p"]])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sparse_rows_give_the_same_model(kernel):
    rows = np.where(X > 0, X, 0)
    expected = SVC(kernel=kernel).fit(rows, Y).decision_function(rows)
    sparse = scipy.sparse.csc_matrix(rows)
    model = pickle.loads(pickle.dumps(SVC(kernel=kernel).fit(sparse, Y)))
    assert_allclose(model.decision_function(sparse), expected, atol=1e-7)
    assert_allclose(model.decision_function(rows), expected, atol=1e-7)


@pytest.mark.parametrize("absent", ["b", "ac"])
def test_a_class_of_no_weight_is_as_good_as_absent(absent):
    is_kept = ~np.isin(Y, list(absent))
    options = {"class_weight": dict(zip("abcd", [1, 2, 3, 4], strict=True))}
    model = SVC(**options).fit(X, Y, is_kept)
    with pytest.warns(UserWarning, match="class_weight names"):
        expected = SVC(**options).fit(X[is_kept], Y[is_kept])
    assert_array_equal(model.classes_, expected.classes_)
    assert_array_equal(model.support_, np.flatnonzero(is_kept)[expected.support_])
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-9)


def test_class_weights_that_one_against_one_would_misapply_are_not_ignored():
    with pytest.raises(qp.InputError, match=r"keys \[2\]"):
        OneVsOneClassifier(SVC(class_weight={2: 9})).fit(WINE, CULTIVAR)
    with pytest.warns(UserWarning, match=r"names \[2\].*OneVsOneClassifier"):
        OneVsOneClassifier(SVC(class_weight={0: 1, 1: 1, 2: 9})).fit(WINE, CULTIVAR)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_score_within_rounding_of_0_is_a_vote_for_the_first_class(kernel):
    rows = np.array([[0.1], [0.3], [0.9]])
    model = SVC(100, kernel=kernel, decision_function_shape="ovo").fit(rows, [0, 1, 2])
    assert model.decision_function([[0.2]])[0, 0] == 0 == model.decision_function([[0.6]])[0, 2]
    assert model.predict([[0.2], [0.6]]).tolist() == [0, 1]


def test_ties_go_to_the_first_class_or_to_the_best_scores():
    probes = np.random.default_rng(0).normal(size=(3000, 3))
    predicted = []
    for break_ties in (False, True):
        options = {"kernel": "linear", "break_ties": break_ties}
        predicted.append(SVC(**options).fit(X, Y).predict(probes))
        assert_array_equal(predicted[-1], svm.SVC(tol=1e-10, **options).fit(X, Y).predict(probes))
    assert (predicted[0] != predicted[1]).any()


def test_rows_far_from_the_origin_are_scored_as_their_pairs_score_them():
    rows = np.array([[0], [2], [4], [6], [8], [10]]) + 2**60
    model = SoftMarginSVM(tol=1e6).fit(rows, [0, 0, 1, 1, 2, 2])
    scores = model.set_params(decision_function_shape="ovo").decision_function(rows)
    assert_array_equal(-scores[:, 0], model.solutions_[0, 1].decision_function(rows))


def test_a_quantity_is_pointed_to_svr():
    rows, progress = load_diabetes(return_X_y=True)
    with pytest.raises(qp.InputError, match=r"continuous.*SVR"):
        SVC().fit(rows, progress / 7)
    with pytest.warns(UserWarning, match=r"22 values in 24 rows.*SVR"):
        SVC().fit(rows[:24], np.resize(np.arange(22), 24))


@pytest.mark.parametrize("model", [SVC(), NuSVC(), SoftMarginSVM()], ids=repr)
def test_a_refit_forgets_the_classes_and_a_warm_start_changes_no_answer(model):
    cold = model.fit(WINE, CULTIVAR).decision_function(WINE)
    iterations = model.n_iter_.sum()
    model.set_params(warm_start=True).fit(WINE, CULTIVAR)
    assert model.n_iter_.sum() < iterations
    for y in (CULTIVAR == 1, np.roll(CULTIVAR, 9), CULTIVAR):
        model.fit(WINE, y)
        assert hasattr(model, "solution_") == (len(model.solutions_) == 1) == (y.dtype == bool)
    assert_allclose(model.decision_function(WINE), cold, atol=1e-8)


def test_the_time_limit_is_for_all_pairs_and_warns_once():
    with pytest.warns(qp.AccuracyWarning, match="45 of 45 programs.*'limit'") as caught:
        model = SVC(time_limit=0).fit(*load_digits(return_X_y=True))
    assert len(caught) == 1 and model.fit_status_ == 1
    assert model.predict(np.zeros((2, 64))).shape == (2,)


@every_kernel
def test_a_saved_model_loses_nothing_and_names_only_public_classes(kernel, tmp_path):
    named = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    rows = rows_for(kernel)
    model = SVC(**KERNELS[kernel]).fit(rows, Y)
    joblib.dump(model, tmp_path / "model")
    copy, solutions = Noting(io.BytesIO(pickle.dumps((model, model.solutions_)))).load()
    assert {name for name in named if "qpforms" in name} == {"qpforms", "qpforms.estimators"}
    for each in (copy, joblib.load(tmp_path / "model", "r")):
        assert_array_equal(each.decision_function(rows), model.decision_function(rows))
        assert_array_equal(each.support_vectors_, model.support_vectors_)
        assert each.solutions_["a", "c"].to_frame().equals(solutions["a", "c"].to_frame())


@pytest.mark.parametrize(("spread", "columns"), [(0.5, 20), (6, 2)], ids=["apart", "overlapping"])
def test_a_saved_model_is_at_most_twice_the_size_of_scikit_learns(spread, columns):
    rows, y = make_blobs(2000, columns, centers=10, cluster_std=spread, random_state=0)
    ours, theirs = (pickle.dumps(model.fit(rows, y)) for model in (SVC(), svm.SVC()))
    assert len(ours) <= 2 * len(theirs)


def test_dask_rows_are_predicted_lazily_but_fitted_in_memory():
    lazy = da.from_array(X, chunks=(50, 3))
    model = SVC().fit(X, Y)
    assert_array_equal(model.predict(lazy).compute(), model.predict(X))
    with pytest.raises(qp.InputError, match="only predict"):
        model.decision_function(lazy)
    with pytest.raises(qp.InputError, match=r"more than two classes.*compute"):
        SoftMarginSVM().fit(lazy, Y)


def test_a_large_memmap_may_have_more_classes(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LARGE_BYTES", 0)
    np.save(tmp_path / "X", X)
    mapped = np.load(tmp_path / "X.npy", "r")
    model, expected = (SoftMarginSVM().fit(rows, Y) for rows in (mapped, X))
    assert_array_equal(model.decision_function(mapped), expected.decision_function(X))
    assert_array_equal(model.predict(mapped), expected.predict(X))
