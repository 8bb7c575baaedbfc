"""Figures that others have published for kernel SVMs, reproduced through the estimators."""

import numpy as np
import pytest
from conftest import public_set
from sklearn.preprocessing import MinMaxScaler

from qpforms.estimators import OneClassSVM, SoftMarginSVM


def rbf(X, y, gamma, C):
    return SoftMarginSVM(C, kernel="rbf", gamma=gamma).fit(X, y)


@pytest.mark.parametrize(
    ("kernel", "training_error", "test_error"),
    [
        ({"kernel": "poly", "degree": 4, "coef0": 1}, 0.180, 0.245),
        ({"kernel": "rbf"}, 0.160, 0.218),
    ],
)
def test_elements_of_statistical_learning_figure_12_3(kernel, training_error, test_error):
    X, y, archive = public_set("esl_mixture")
    model = SoftMarginSVM(gamma=1, **kernel).fit(X, y)
    wrong = np.where(model.predict(archive["xnew"]) > 0, 1 - archive["prob"], archive["prob"])
    assert round(1 - model.score(X, y), 3) == training_error
    assert round(archive["marginal"] @ wrong, 3) == test_error


def test_libsvm_faq_on_heart_scale():
    X, y, _ = public_set("heart_scale")
    model = rbf(X, y, 1 / 13, 1)
    assert model.solution_.objective == pytest.approx(100.877286, rel=1e-7)
    assert -model.intercept_[0] == pytest.approx(0.424632, abs=2e-4)
    assert (len(model.support_), (np.abs(model.dual_coef_) == 1).sum()) == (132, 107)
    assert (model.predict(X) == y).sum() == 234


# Hsu, Chang and Lin's guide has 3846 in the second row: one test row lies within LIBSVM's tolerance
# of the boundary, and the exact optimum puts it on the other side.
@pytest.mark.parametrize(
    ("scaled", "gamma", "C", "correct", "objective"),
    [
        (False, 1 / 4, 1, 2677, 1061.528918),
        (True, 1 / 4, 1, 3845, 507.307046),
        (True, 2, 2, 3875, None),
    ],
)
def test_practical_guide_on_svmguide1(scaled, gamma, C, correct, objective):
    X, y, archive = public_set("svmguide1")
    transform = MinMaxScaler((-1, 1)).fit(X).transform if scaled else np.asarray
    model = rbf(transform(X), y, gamma, C)
    assert (model.predict(transform(archive["X_test"])) == archive["y_test"]).sum() == correct
    if objective:
        assert model.solution_.objective == pytest.approx(objective, rel=2e-7)


def test_libsvm_on_w8a_in_the_thundersvm_paper():
    X, y, _ = public_set("w8a")
    assert rbf(X, y, 0.03125, 16).solution_.objective == pytest.approx(15885.845511, rel=2e-7)


def test_one_class_example_in_scikit_learns_manual():
    X = [[0], [0.44], [0.45], [0.46], [1]]
    scores = OneClassSVM(gamma="auto").fit(X).score_samples(X)
    # The manual's figures come from LIBSVM at its tolerance of 1e-3.
    assert scores == pytest.approx([1.7798, 2.0547, 2.0556, 2.0561, 1.7332], abs=1e-3)
