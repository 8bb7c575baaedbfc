"""Judge a fitted scikit-learn SVM against the program that it stands for."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.svm import SVC, LinearSVC, OneClassSVM
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from qpforms import engine
from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.kernels.matrix import Budget
from qpforms.data.named_kernels import find_kernel
from qpforms.data.types import TableLike
from qpforms.engine import Settings
from qpforms.errors import AccuracyWarning, InputError
from qpforms.estimators.pipelines import (
    PIPELINE_ADVICE,
    keeps_rows,
    same_rows,
    steps_of,
    training_rows,
)
from qpforms.form.programs import TABLE, two_class_program
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array, dense
from qpforms.results.candidate import Candidate
from qpforms.results.outcome import Run
from qpforms.results.solution import Solution, warn_unless_certified


def audit(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-8,
) -> Solution:
    """The Solution that a fitted `SVC`, `LinearSVC` or `OneClassSVM` amounts to.

    Parameters
    ----------
    model : estimator
        One of those three, or a Pipeline that ends in one.
    X : table, shape (n, d)
    y : array_like, shape (n,), optional
    sample_weight : array_like, shape (n,), optional
        The data that it was fitted to. Nothing in a model records its weights.
    tol : float, default 1e-8
        The largest proven relative gap that is "optimal".

    Returns
    -------
    Solution
        The values and KKT residuals are the model's, in the papers' scaling. `gap` and `w_error`
        measure them against the optimum, which qpforms finds.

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
    task = _task(svm, X, y, sample_weight)
    if not isinstance(svm, LinearSVC) and not _has_support_vectors(svm, task):
        raise InputError(
            "These are not the data that model was fitted to: its support vectors are not among "
            "them. Pass the same X, y and sample_weight, with rows and columns in the same order "
            "and scaling." + (f" {PIPELINE_ADVICE}" if steps else "")
        )
    task, candidate = _candidate(svm, task)
    differences = _differences(svm)
    name = type(svm).__name__ + (f" with {' and '.join(differences)}" if differences else "")
    solution = engine.judge(task, candidate, Run(name, int(np.sum(svm.n_iter_))), settings.tol)
    if differences:
        message = f"{name} solved another program. It is judged here against {solution.title}."
        warnings.warn(message, AccuracyWarning, stacklevel=2)
    else:
        warn_unless_certified(solution)
    return solution


def _require_fitted_svm(svm: object) -> None:
    if not isinstance(svm, SVC | LinearSVC | OneClassSVM):
        raise InputError(
            "model must be scikit-learn's SVC, LinearSVC or OneClassSVM, or a Pipeline that ends "
            f"in one, not {type(svm).__module__}.{type(svm).__name__}."
        )
    try:
        check_is_fitted(svm)
    except NotFittedError:
        raise InputError("model has not been fitted, so there is nothing to audit.") from None


def _task(model: Any, X: Any, y: Any, sample_weight: Any) -> Task:
    labelled = not isinstance(model, OneClassSVM)
    if labelled and len(model.classes_) != 2:
        raise InputError(f"model has {len(model.classes_)} classes, but audit takes two.")
    data = Data.read(X, y, labelled=labelled, by_position=True)
    if data.points.d != (width := getattr(model, "n_features_in_", data.points.d)):
        raise InputError(f"X has {data.points.d} columns, but model had {width}.")
    names = tuple(getattr(model, "feature_names_in_", ()))
    if names and data.columns and names != data.columns:
        raise InputError(f"X has the columns {data.columns}, but model had {names}.")
    if not isinstance(model, LinearSVC):  # before the weights, which its gamma="scale" ignores
        kernel = find_kernel(data, model.kernel, model.gamma, model.degree, model.coef0)
        data = data.with_kernel(kernel, Budget())
    weights = inputs.read_weights(sample_weight, data.points.n, "sample_weight")
    if not labelled:
        return Task(TABLE["one_class_nu"], replace(data, weights=weights), float(model.nu))

    assert data.signs is not None and data.classes is not None
    if data.classes.tolist() != model.classes_.tolist():
        raise InputError(f"y has the classes {data.classes}, but model had {model.classes_}.")
    side = (data.signs > 0).astype(np.intp)
    by_class = getattr(model, "class_weight_", None)
    if by_class is None:
        by_class = compute_class_weight(
            model.class_weight, classes=data.classes, y=data.classes[side], sample_weight=weights
        )
    program = two_class_program(model.C, offset=getattr(model, "fit_intercept", True))
    return Task(program, replace(data, weights=weights * by_class[side]), float(model.C))


def _candidate(model: Any, task: Task) -> tuple[Task, Candidate]:
    """The model's point, and the task with a column for each of its weights."""
    scale = task.value * float(task.data.weights.sum()) if task.program.one_class else 1.0
    alpha = None if isinstance(model, LinearSVC) else _multipliers(model, task) / scale
    w = None
    if task.data.kernel is None:
        coef = np.ravel(dense(model.coef_)) / scale
        task = replace(task, data=task.data.covering(coef))
        w = task.data.solvers_w(coef)
    candidate = Candidate.completed(task.form, w, np.ravel(model.intercept_) / scale, alpha)
    # The model's own multipliers would prove a far looser gap than the optimal ones do.
    return task, replace(candidate, is_own_dual=False)


def _has_support_vectors(model: Any, task: Task) -> bool:
    """Whether LIBSVM's support vectors are at their positions in the data, with their labels."""
    data = task.data
    support = model.support_
    if data.points.n != model.shape_fit_[0] or support.max() >= task.form.n:
        return False
    signed = np.ravel(dense(model.dual_coef_))
    if not (signed * task.form.sign[support] > 0).all():
        return False
    if not keeps_rows(model):
        return True
    rows = data.points.X[np.flatnonzero(data.weights)[support]]
    return same_rows(rows, model.support_vectors_)


def _multipliers(model: Any, task: Task) -> Array:
    """LIBSVM's multipliers. Its `support_` counts only the rows of positive weight, as forms do."""
    alpha = np.zeros(task.form.n)
    alpha[model.support_] = np.abs(np.ravel(dense(model.dual_coef_)))
    return alpha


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
