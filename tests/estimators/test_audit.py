"""`audit` on scikit-learn's models."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import blobs, may_fall_short
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.decomposition import NMF, PCA
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import RBFSampler
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

import qpforms as qp

X, Y = blobs(0, n=41)
WEIGHTS = np.resize([0.0, 1, 2.5], 41)
TARGETS = X[:, 0] + np.sin(3 * X[:, 1])
IRIS = StandardScaler().fit_transform(load_iris().data)
SPECIES = load_iris().target_names[load_iris().target]


def test_svc_on_raw_breast_cancer_is_two_percent_above_the_optimum():
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear").fit(X, y)
    with pytest.warns(qp.AccuracyWarning):
        found = qp.audit(model, X, y)
    w, best = model.coef_[0], qp.solve(qp.soft_margin(X, y, C=1))
    objective = w @ w / 2 + np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0).sum()
    assert found.status == "inaccurate" and found.objective == pytest.approx(objective)
    assert 0.01 < found.gap < 0.03
    assert found.gap == pytest.approx(1 - best.objective / objective, rel=1e-4)
    assert found.w_error == pytest.approx(np.linalg.norm(w - best.w), rel=1e-4)
    assert_allclose(found.alpha[model.support_], np.abs(model.dual_coef_[0]))


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("model", [SVC(C=3, class_weight="balanced"), OneClassSVM(nu=0.3)])
def test_a_tight_fit_is_near_the_optimum_and_keeps_its_scores(model, kernel, weights, container):
    rows, total = container(X + 1), 41 if weights is None else weights.sum()
    model.set_params(kernel=kernel, tol=1e-10).fit(rows, Y, sample_weight=weights)
    found = qp.audit(model, rows, Y, sample_weight=weights, tol=1e-4)
    scale = 1 if isinstance(model, SVC) else 0.3 * total
    assert found.status == "optimal" and found.kkt.worst < 1e-5
    assert_allclose(scale * found.decision_function(rows), model.decision_function(rows), atol=1e-8)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    "model", [NuSVC(nu=0.7), SVR(C=2, epsilon=0.3), NuSVR(C=2), NuSVR(nu=1, C=2)], ids=repr
)
def test_the_other_programs_of_libsvm(model, kernel, weights):
    y = Y if isinstance(model, NuSVC) else TARGETS
    model.set_params(kernel=kernel, tol=1e-10).fit(X, y, sample_weight=weights)
    found = qp.audit(model, X, y, sample_weight=weights, tol=1e-4)
    assert found.status == "optimal" and found.kkt.worst < 1e-5
    if isinstance(model, NuSVC):
        assert_allclose(found.scores / found.rho, model.decision_function(X), atol=1e-8)
    else:
        assert_allclose(found.predict(X), model.predict(X), atol=1e-8)

    model.intercept_ += 0.5
    with pytest.warns(qp.AccuracyWarning):
        shifted = qp.audit(model, X, y, sample_weight=weights, tol=1e-4)
    assert shifted.objective > found.objective


def test_a_tube_that_holds_every_row_has_no_support_vectors():
    assert qp.audit(SVR(epsilon=50).fit(X, TARGETS), X, TARGETS).status == "optimal"


def test_nu_svc_is_judged_without_the_class_weights_that_it_ignored():
    model = NuSVC(class_weight={1: 2}, tol=1e-10).fit(X, Y)
    with pytest.warns(UserWarning, match="ignores class_weight"):
        assert qp.audit(model, X, Y, tol=1e-4).status == "optimal"


@pytest.mark.parametrize("container", [pd.DataFrame, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
@pytest.mark.parametrize("model", [SVC(class_weight={"virginica": 3}), NuSVC()], ids=repr)
def test_several_classes_give_a_solution_for_each_pair(model, kernel, container):
    rows = IRIS @ IRIS.T if kernel == "precomputed" else container(IRIS)
    weights = np.resize([1, 2.5, 1], 150)
    model.set_params(kernel=kernel, tol=1e-10, decision_function_shape="ovo")
    model.fit(rows, SPECIES, sample_weight=weights)
    found = qp.audit(model, rows, SPECIES, sample_weight=weights, tol=1e-4)
    assert list(found) == list(combinations(model.classes_, 2))
    for (labels, solution), scores in zip(
        found.items(), model.decision_function(rows).T, strict=True
    ):
        table = solution.to_frame()
        assert solution.status == "optimal"
        assert table.index.tolist() == np.flatnonzero(np.isin(SPECIES, labels)).tolist()
        assert_allclose(table["score"] / (solution.rho or 1), -scores[table.index], atol=1e-8)


def test_pairs_that_fall_short_share_one_warning():
    with pytest.warns(qp.AccuracyWarning, match="3 of 3 programs") as caught:
        qp.audit(SVC(tol=0.1).fit(IRIS, SPECIES), IRIS, SPECIES)
    assert len(caught) == 1


def test_linear_svc_sets_each_class_against_the_rest():
    model = LinearSVC(loss="hinge", fit_intercept=False, class_weight={"versicolor": 3}, tol=1e-10)
    found = qp.audit(model.set_params(max_iter=10**6).fit(IRIS, SPECIES), IRIS, SPECIES, tol=1e-6)
    assert list(found) == model.classes_.tolist()
    assert {solution.status for solution in found.values()} == {"optimal"}
    assert_allclose([solution.w for solution in found.values()], model.coef_)


def test_searches_and_pipelines_may_hold_each_other():
    search = GridSearchCV(make_pipeline(PCA(2), SVC(tol=1e-10)), {"svc__C": [1e-3, 2]}, cv=2)
    model = make_pipeline(StandardScaler(), search).fit(IRIS, SPECIES)
    found = qp.audit(model, IRIS, SPECIES, tol=1e-4)["versicolor", "virginica"]
    assert found.status == "optimal" and found.parameter == search.best_params_["svc__C"]


@may_fall_short
def test_a_loose_kernel_fit_is_measured_in_feature_space():
    model = SVC(gamma=1, tol=0.3).fit(X, Y)
    found, best = qp.audit(model, X, Y), qp.solve(qp.soft_margin(X, Y, 1, kernel=qp.RBF(1)))
    apart, gram = Y * (found.alpha - best.alpha), np.exp(-((X[:, None] - X) ** 2).sum(axis=2))
    assert found.status == "inaccurate"
    assert found.w_error == pytest.approx(np.sqrt(apart @ gram @ apart), rel=1e-3)
    assert found.gap == pytest.approx(1 - best.objective / found.objective, rel=1e-3)


def test_a_pipeline_and_a_precomputed_kernel():
    pipeline = make_pipeline(StandardScaler(), SVC(kernel="linear", tol=1e-10)).fit(X, Y)
    assert_allclose(qp.audit(pipeline, X, Y, tol=1e-5).w, pipeline[-1].coef_[0])
    model = SVC(kernel="precomputed", tol=1e-10).fit(X @ X.T, Y)
    assert qp.audit(model, X @ X.T, Y, tol=1e-5).status == "optimal"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "a squared hinge and a penalised offset"),
        ({"loss": "hinge"}, "a penalised offset"),
        ({"penalty": "l1", "fit_intercept": False}, "a squared hinge and an L1 penalty"),
    ],
)
def test_another_program_is_named(options, said):
    with pytest.warns(qp.AccuracyWarning, match=f"with {said} solved another program"):
        found = qp.audit(LinearSVC(max_iter=10**5, **options).fit(X, Y), X, Y)
    assert said in repr(found) and found.status == "inaccurate"


def test_linear_svc_can_solve_the_program_without_an_offset():
    model = LinearSVC(loss="hinge", fit_intercept=False, class_weight="balanced", tol=1e-10)
    model.set_params(max_iter=10**6).fit(X, Y, sample_weight=WEIGHTS)
    found = qp.audit(model, X, Y, sample_weight=WEIGHTS)
    assert (found.status, found.solver, found.b) == ("optimal", "LinearSVC", None)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (SVC(), (X, Y), "not been fitted"),
        (LinearSVR().fit(X, Y), (X, Y), "not sklearn.*LinearSVR"),
        (GridSearchCV(SVC(), {}), (X, Y), "not been fitted"),
        (GridSearchCV(SVC(), {}, refit=False).fit(X, Y), (X, Y), "refit=False"),
        (SVC().fit(IRIS, SPECIES), (IRIS, np.roll(SPECIES, 50)), "not the data"),
        (SVC().fit(IRIS, SPECIES), (IRIS[::-1], SPECIES), "not the data"),
        (
            LinearSVC(multi_class="crammer_singer", tol=1).fit(IRIS, SPECIES),
            (IRIS, SPECIES),
            "joint",
        ),
        (SVR().fit(X, Y), (X,), "y is missing"),
        (SVR().fit(X, Y), (2 * X, Y), "not the data"),
        (SVC().fit(X, Y), (X,), "y is missing"),
        (SVC().fit(X, Y), (X[:, :2], Y), "2 columns"),
        (SVC().fit(X, Y), (X, Y + 1), "classes"),
        (SVC().fit(X, Y), (2 * X, Y), "not the data"),
        (SVC().fit(X, Y), (X, -Y), "not the data"),
        (SVC().fit(X, Y, sample_weight=WEIGHTS), (X, Y), "sample_weight"),
        (SVC(kernel="sigmoid").fit(X, Y), (X, Y), "not convex"),
    ],
)
def test_a_mismatch_is_refused(model, data, message):
    with pytest.raises(qp.InputError, match=message):
        qp.audit(model, *data)


CODES = np.random.default_rng(0).integers(1, 6, (80, 40)).astype(float)
KINDS = CODES[:, 0] + CODES[:, 1] > 6
either_svm = pytest.mark.parametrize("svm", [SVC(kernel="linear"), LinearSVC()], ids=repr)


def encoder(seed):
    return TargetEncoder(cv=KFold(shuffle=True, random_state=seed))


def assert_judged_on(rows, model, X, y=KINDS, **options):
    before = pickle.dumps((model, X))
    found = qp.audit(model, X, y, **options)
    assert pickle.dumps((model, X)) == before
    expected = qp.audit(model[-1], rows, y, **options)
    assert found.objective == pytest.approx(expected.objective, rel=1e-9)
    assert_allclose(found.xi, expected.xi, atol=1e-9)


@may_fall_short
@either_svm
@pytest.mark.parametrize(
    "steps",
    [
        [PCA(5, svd_solver="randomized", iterated_power=1, random_state=0)],
        [NMF(3, tol=1e-2, random_state=0)],
        [encoder(0)],
        ["passthrough", make_pipeline(encoder(0), StandardScaler()), None],
        [OneHotEncoder()],
        [StandardScaler(copy=False)],
        [FrozenEstimator(StandardScaler().fit(CODES[:9]))],
    ],
    ids=["PCA", "NMF", "TargetEncoder", "nested", "sparse", "in place", "frozen"],
)
def test_a_pipeline_is_judged_on_the_rows_that_its_svm_saw(steps, svm):
    model = clone(make_pipeline(*steps, svm)).fit(CODES.copy(), KINDS)
    rows = clone(model[:-1]).fit_transform(CODES.copy(), KINDS)
    assert_judged_on(rows, model, CODES.copy())


@may_fall_short
@either_svm
def test_steps_that_a_refit_cannot_repeat_may_still_transform_as_in_training(svm):
    model = make_pipeline(RBFSampler(gamma=0.01), clone(svm)).fit(CODES, KINDS)
    assert_judged_on(model[0].transform(CODES), model, CODES)

    weights = np.resize([1.0, 3], len(KINDS))
    model = make_pipeline(StandardScaler(), clone(svm))
    model.fit(CODES, KINDS, **{f"{name}__sample_weight": weights for name in model.named_steps})
    assert_judged_on(model[0].transform(CODES), model, CODES, sample_weight=weights)


@either_svm
@pytest.mark.parametrize(
    "step",
    [encoder(None), encoder(np.random.RandomState(0)), PCA(5, svd_solver="randomized")],
    ids=["no seed", "a RandomState", "PCA"],
)
def test_rows_that_were_left_to_chance_are_refused(step, svm):
    model = clone(make_pipeline(step, svm)).fit(CODES, KINDS)
    with pytest.raises(qp.InputError, match="integer random_state"):
        qp.audit(model, CODES, KINDS)


@pytest.mark.parametrize(
    "model", [SVC(), make_pipeline(StandardScaler(), LinearSVC())], ids=["SVC", "Pipeline"]
)
def test_integer_column_names_in_another_order_are_refused(model):
    frame = pd.DataFrame(X)
    with pytest.raises(qp.InputError, match="same order"):
        qp.audit(model.fit(frame, Y), frame[[1, 0, 2]], Y)


def test_a_large_offset_does_not_hide_other_rows():
    with pytest.raises(qp.InputError, match="not the data"):
        qp.audit(SVC().fit(X + 1e7, Y), X[:, ::-1] + 1e7, Y)


def test_labels_and_weights_match_rows_by_position():
    frame = pd.DataFrame(X, index=np.arange(len(Y))[::-1])
    y, weights = pd.Series(Y), pd.Series(WEIGHTS)
    model = make_pipeline("passthrough", SVC(tol=1e-10)).fit(frame, y, svc__sample_weight=weights)
    assert qp.audit(model, frame, y, sample_weight=weights, tol=1e-4).status == "optimal"
