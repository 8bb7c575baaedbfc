"""The propositions, and published figures, on the sets in $QPFORMS_DATA."""

import numpy as np
import pytest
from conftest import public_set
from sklearn.preprocessing import minmax_scale

import qpforms as qp

DENSE_SETS = """esl_mixture banana heart_scale sonar ionosphere pima svmguide1 spambase phoneme
mammography satellite magic shuttle golub_leukemia mnist5k skin cover"""


@pytest.mark.parametrize("scaled", [False, True], ids=["raw", "scaled"])
@pytest.mark.parametrize("name", DENSE_SETS.split())
def test_propositions_hold(name, scaled):
    X = public_set(name)[0]
    X = minmax_scale(X) if scaled else X
    for nu, C in [(0.05, 1e-3), (0.5, 1), (1, 1e3)]:
        first, second, third = qp.check_propositions(X, nu=nu, C=C)
        assert second and third
        assert first or (first.verdict == "not_applicable" and nu <= qp.nu_threshold(X))


@pytest.mark.parametrize(
    ("C", "training", "test", "digits", "support", "objective"),
    [(1e4, 0.270, 0.288, 3, 124, 1229796.44357), (0.01, 0.26, 0.30, 2, 168, 1.52779446455)],
)
def test_esl_figure_12_2(C, training, test, digits, support, objective):
    """Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, second edition."""
    X, y, grid = public_set("esl_mixture")
    solution = qp.solve(qp.soft_margin(X, y, C))
    wrong = np.where(solution.predict(grid["xnew"]) > 0, 1 - grid["prob"], grid["prob"])
    assert round(np.mean(solution.predict(X) != y), digits) == training
    assert round(grid["marginal"] @ wrong, digits) == test
    assert len(solution.support) == support
    assert solution.objective == pytest.approx(objective, rel=1e-10)
