"""Judge a fitted scikit-learn SVM against the program that it stands for."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.svm import SVC, SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM
from sklearn.utils.validation import check_is_fitted

from qpforms import engine
from qpforms.data.types import TableLike
from qpforms.engine import Settings
from qpforms.errors import AccuracyWarning, InputError
from qpforms.estimators.answers import ModelAnswer, OtherData, answers_of
from qpforms.estimators.pair_results import row_index, warn_unless_all_certified
from qpforms.estimators.pipelines import PIPELINE_ADVICE, steps_of, training_rows
from qpforms.results.outcome import Run
from qpforms.results.solution import Solution, warn_unless_certified

AUDITED = (SVC, NuSVC, LinearSVC, SVR, NuSVR, OneClassSVM)


def audit(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-8,
) -> Solution | Mapping[object, Solution]:
    """The Solution that a fitted SVM of scikit-learn's amounts to.

    Parameters
    ----------
    model : estimator
        An `SVC`, `NuSVC`, `LinearSVC`, `SVR`, `NuSVR` or `OneClassSVM`, alone or at the end of
        Pipelines and fitted searches, however nested.
    X : table, shape (n, d)
    y : array_like, shape (n,), optional
    sample_weight : array_like, shape (n,), optional
        The data that it was fitted to. Nothing in a model records its weights.
    tol : float, default 1e-8
        The largest proven relative gap that is "optimal".

    Returns
    -------
    Solution, or a mapping of them
        The values and KKT residuals are the model's, in the papers' scaling. `gap` and `w_error`
        measure them against the optimum, which qpforms finds. More than two classes give a
        Solution for each pair of labels or, from a `LinearSVC`, for each label against the rest.

    Warns
    -----
    AccuracyWarning
        If the model is not optimal, or solved another program, which `solver` then names.

    Examples
    --------
    >>> X, y = [[0], [1], [3], [4]], [0, 0, 1, 1]
    >>> solution = audit(SVC(kernel="linear").fit(X, y), X, y)
    >>> solution.status, solution.w, solution.b
    ('optimal', array([1.]), -2.0)
    """
    settings = Settings.read(tol=tol)
    *steps, svm = steps_of(model) or [model]
    _require_fitted_svm(svm)
    if steps:
        X = training_rows(steps, svm, X, y, is_weighted=sample_weight is not None)
    differences = _differences(svm)
    name = type(svm).__name__ + (f" with {' and '.join(differences)}" if differences else "")
    try:
        answers = answers_of(svm, X, y, sample_weight)
        solutions = {each.key: _judged(each, name, settings.tol) for each in answers}
    except OtherData:
        raise InputError(
            "These are not the data that model was fitted to: its support vectors are not among "
            "them. Pass the same X, y and sample_weight, with rows and columns in the same order "
            "and scaling." + (f" {PIPELINE_ADVICE}" if steps else "")
        ) from None

    first, *others = solutions.values()
    if isinstance(svm, NuSVC) and svm.class_weight is not None:
        message = "scikit-learn's NuSVC ignores class_weight, so it is judged here without that."
        warnings.warn(message, stacklevel=2)
    if differences:
        message = f"{name} solved another program. It is judged here against {first.title}."
        warnings.warn(message, AccuracyWarning, stacklevel=2)
    elif others:
        warn_unless_all_certified(solutions)
    else:
        warn_unless_certified(first)
    return solutions if others else first


def _judged(answer: ModelAnswer, name: str, tol: float) -> Solution:
    task, candidate = answer.candidate()
    solution = engine.judge(task, candidate, Run(name, answer.iterations), tol)
    if answer.positions is None:
        return solution
    # The pairs' data would add up to a copy of X for each class.
    index = row_index(answer.positions) if answer.index is None else answer.index[answer.positions]
    return replace(solution, data=None, index=index)


def _require_fitted_svm(svm: object) -> None:
    if not isinstance(svm, AUDITED):
        names = ", ".join(kind.__name__ for kind in AUDITED)
        raise InputError(
            f"model must be one of scikit-learn's {names}, or a Pipeline or fitted search that "
            f"ends in one, not {type(svm).__module__}.{type(svm).__name__}."
        )
    try:
        check_is_fitted(svm)
    except NotFittedError:
        raise InputError("model has not been fitted, so there is nothing to audit.") from None


def _differences(model: Any) -> list[str]:
    """The ways in which a LinearSVC's program is not the soft margin."""
    if not isinstance(model, LinearSVC):
        return []
    joint = model.multi_class == "crammer_singer"  # which ignores `loss` and `penalty`
    found = {
        "the Crammer-Singer loss": joint,
        "a squared hinge": model.loss == "squared_hinge" and not joint,
        "an L1 penalty": model.penalty == "l1" and not joint,
        "a penalised offset": model.fit_intercept,
    }
    return [difference for difference, present in found.items() if present]
