"""SVR, NuSVR and SVDD."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import scale

import qpforms as qp
from qpforms import estimators
from qpforms.estimators import SVDD, SVR, NuSVC, NuSVR, OneClassSVM

X, Y = (scale(part[:200]) for part in load_diabetes(return_X_y=True))
WEIGHTS = np.resize([1, 2.5, 0.7], len(Y))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize(("name", "options"), [("SVR", {"epsilon": 0.3}), ("NuSVR", {"nu": 0.31})])
def test_attributes_and_predictions_are_scikit_learns(name, options, kernel, weights):
    options = {"C": 0.5, "kernel": kernel, "gamma": 0.1, **options}
    ours = pickle.loads(pickle.dumps(getattr(estimators, name)(**options).fit(X, Y, weights)))
    theirs = getattr(svm, name)(tol=1e-10, **options).fit(X, Y, weights)
    names = ["support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_"]
    for attribute in names + ["coef_"] * (kernel == "linear"):
        found, expected = getattr(ours, attribute), getattr(theirs, attribute)
        assert found.shape == expected.shape
        assert_allclose(found, expected, atol=1e-4, err_msg=attribute)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
    assert ours.solution_.status == "optimal"


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_tube_that_holds_every_row_predicts_its_middle(kernel):
    model = pickle.loads(pickle.dumps(SVR(epsilon=50, kernel=kernel).fit(X, Y)))
    assert model.support_.size == 0
    assert_allclose(model.predict(X[:2]), (Y.min() + Y.max()) / 2)


def test_svdd_scores_are_half_squared_distances_from_the_centre():
    model = SVDD(nu=0.2, kernel="linear").fit(X)
    squares = ((X - model.coef_) ** 2).sum(axis=1)
    assert_allclose(model.score_samples(X), -squares / 2)
    assert_allclose(model.decision_function(X), (model.radius_**2 - squares) / 2, atol=1e-12)
    assert_allclose(model.dual_coef_ @ model.support_vectors_, model.coef_, atol=1e-12)
    assert 0.15 < (model.predict(X) == -1).mean() <= 0.2


def test_with_a_gaussian_kernel_svdd_is_the_one_class_svm():
    ball, halfspace = SVDD(nu=0.21).fit(X), OneClassSVM(nu=0.21).fit(X)
    assert_allclose(0.21 * len(X) * ball.dual_coef_, halfspace.dual_coef_, atol=1e-8)
    assert_array_equal(ball.predict(1.1 * X), halfspace.predict(1.1 * X))


@pytest.mark.parametrize("model", [SVR(), NuSVR(), SVDD()], ids=repr)
def test_a_warm_start_saves_iterations(model):
    cold = model.fit(X, Y).n_iter_
    assert model.set_params(warm_start=True).fit(X, Y).n_iter_ < cold


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVR(epsilon=-1), "epsilon must be"),
        (SVR(C=np.inf), "C must be"),
        (NuSVR(nu=0), "nu must be positive"),
        (NuSVC(nu=0), "nu must be positive"),
        (SVDD(nu=2), "nu must be between"),
    ],
    ids=repr,
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(qp.InputError, match=message):
        model.fit(X, Y)


@pytest.mark.parametrize("estimator", [SVR, NuSVR, NuSVC, SVDD])
def test_dask_rows_are_refused_with_the_remedy(estimator):
    with pytest.raises(qp.InputError, match=r"X.compute\(\)"):
        estimator(kernel="linear").fit(da.from_array(X), Y > 0)
