"""Judge a fitted scikit-learn SVM against the program that it stands for."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, LinearSVC, OneClassSVM
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from qpforms import engine
from qpforms.core import inputs
from qpforms.core.arrays import Array, dense
from qpforms.core.data import Data
from qpforms.core.kernels.matrix import Budget
from qpforms.core.task import TABLE, Task
from qpforms.errors import AccuracyWarning, InputError
from qpforms.estimators import two_class_program
from qpforms.named_kernels import find_kernel, with_kernel
from qpforms.outcome import Candidate, warn_unless_certified
from qpforms.solution import Solution


def audit(
    model: Any, X: Any, y: Any = None, *, sample_weight: Any = None, tol: float = 1e-8
) -> Solution:
    """The Solution that a fitted `SVC`, `LinearSVC` or `OneClassSVM` amounts to.

    Pass the data that it, or the Pipeline that ends in it, was fitted to. The values and KKT
    residuals are the model's, in the papers' scaling. `gap` and `w_error` measure them against the
    optimum, which qpforms finds. A warning and `solver` say if the model solved another program.

    >>> X, y = [[0], [1], [3], [4]], [0, 0, 1, 1]
    >>> solution = audit(SVC(kernel="linear").fit(X, y), X, y)
    >>> solution.status, solution.w, solution.b
    ('optimal', array([1.]), -2.0)
    """
    settings = engine.Settings(tol=tol)
    model, X = _final_step(model, X)
    task = _task(model, X, y, sample_weight)
    candidate, differences = _candidate(model, task), _differences(model)
    name = type(model).__name__ + (f" with {' and '.join(differences)}" if differences else "")
    outcome = replace(
        engine.run(task, settings), solver=name, iterations=int(np.sum(model.n_iter_))
    )
    # The model's own multipliers would prove a far looser gap than the optimal ones do.
    solution = replace(outcome, candidate=replace(candidate, alpha=None)).solution(settings.tol)
    if candidate.alpha is not None:
        raw = replace(outcome, candidate=candidate).solution(settings.tol)
        solution = replace(
            raw, status=solution.status, gap=solution.gap, dual_objective=solution.dual_objective
        )
    if differences:
        message = f"{name} solved another program. It is judged here against {solution.title}."
        warnings.warn(message, AccuracyWarning, stacklevel=2)
    else:
        warn_unless_certified(solution)
    return solution


def _final_step(model: Any, X: Any) -> tuple[Any, Any]:
    """The fitted SVM, and X as that saw it."""
    svm = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(svm, SVC | LinearSVC | OneClassSVM):
        raise InputError(
            "model must be scikit-learn's SVC, LinearSVC or OneClassSVM, or a Pipeline that ends "
            f"in one, not {type(svm).__module__}.{type(svm).__name__}."
        )
    try:
        check_is_fitted(svm)
    except NotFittedError:
        raise InputError("model has not been fitted, so there is nothing to audit.") from None
    return svm, model[:-1].transform(X) if svm is not model and len(model) > 1 else X


def _task(model: Any, X: Any, y: Any, sample_weight: Any) -> Task:
    labelled = not isinstance(model, OneClassSVM)
    if labelled and len(model.classes_) != 2:
        raise InputError(f"model has {len(model.classes_)} classes, but audit takes two.")
    data = Data.read(X, y, labelled=labelled)
    if data.points.d != (width := getattr(model, "n_features_in_", data.points.d)):
        raise InputError(f"X has {data.points.d} columns, but model had {width}.")
    names = tuple(getattr(model, "feature_names_in_", ()))
    if names and data.columns and names != data.columns:
        raise InputError(f"X has the columns {data.columns}, but model had {names}.")
    if not isinstance(model, LinearSVC):  # before the weights, which its gamma="scale" ignores
        kernel = find_kernel(data, model.kernel, model.gamma, model.degree, model.coef0)
        data = with_kernel(data, kernel, Budget())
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


def _candidate(model: Any, task: Task) -> Candidate:
    form, data = task.form, task.data
    scale = task.value * float(data.weights.sum()) if task.program.one_class else 1.0
    alpha = None if isinstance(model, LinearSVC) else _multipliers(model, task) / scale
    if alpha is None or data.kernel is None:
        w = np.ravel(dense(model.coef_)) / scale
    else:
        w = form.rows.precise_combine(form.sign * alpha, np.arange(form.n))[0]
    return Candidate(np.append(w, np.ravel(model.intercept_)[0] / scale), alpha)


def _multipliers(model: Any, task: Task) -> Array:
    """LIBSVM's multipliers. Its `support_` counts only the rows of positive weight, as forms do."""
    form, data, support = task.form, task.data, model.support_
    signed = np.ravel(dense(model.dual_coef_))
    same = data.points.n == model.shape_fit_[0] and support.max() < form.n
    same = same and (signed * form.sign[support] > 0).all()
    if same and model.support_vectors_.shape[0]:
        rows = data.points.X[np.flatnonzero(data.weights)[support]]
        same = np.allclose(dense(rows), dense(model.support_vectors_), rtol=1e-6, atol=0)
    if not same:
        raise InputError(
            "These are not the data that model was fitted to: its support vectors are not among "
            "them. Pass the same X, y and sample_weight, in the same order and scaling."
        )
    alpha = np.zeros(form.n)
    alpha[support] = np.abs(signed)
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
