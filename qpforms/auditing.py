"""Judge a fitted scikit-learn SVM against the program that it stands for."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, LinearSVC, OneClassSVM
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_array, check_is_fitted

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

# Two computations of the same rows may differ by this share of a column's largest entry: ten
# roundings in float32, and in float64 enough for an eigenvector, yet far below a default `tol`.
ROUNDING_32, ROUNDING_64 = 1e-6, 1e-10
PIPELINE_ADVICE = (
    "If a step of the Pipeline is random, give it an integer random_state and fit again. Or make "
    "the rows yourself with fit_transform, fit the SVM alone to them, and audit it on those rows."
)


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
    *steps, model = _steps(model) or [model]
    _require_fitted_svm(model)
    if steps:
        X = _training_rows(steps, model, X, y, is_weighted=sample_weight is not None)
    task = _task(model, X, y, sample_weight)
    if not isinstance(model, LinearSVC) and not _has_support_vectors(model, task):
        raise InputError(
            "These are not the data that model was fitted to: its support vectors are not among "
            "them. Pass the same X, y and sample_weight, with rows and columns in the same order "
            "and scaling." + (f" {PIPELINE_ADVICE}" if steps else "")
        )
    candidate = _candidate(model, task)
    differences = _differences(model)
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


def _steps(model: Any) -> list[Any]:
    """The estimators of a model in order, out of any Pipelines. The last should be the SVM."""
    if not isinstance(model, Pipeline):
        return [model]
    active = [step for _, step in model.steps if step not in (None, "passthrough")]
    return [inner for step in active for inner in _steps(step)]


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


def _training_rows(steps: Sequence[Any], svm: Any, X: Any, y: Any, *, is_weighted: bool) -> Any:
    """X as the SVM at the end of a Pipeline saw it. Support vectors have yet to confirm it."""
    steps = deepcopy(steps)  # even `transform` may advance a step's random state
    try:
        transformed = _transform(steps, X)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"The Pipeline cannot transform X: {error}") from error
    failure = None
    try:
        rows = _replay(steps, X, y, transformed, is_weighted=is_weighted)
    except (TypeError, ValueError) as error:  # a step may need more than X and y to be fitted
        rows = None
        failure = error
    if rows is not None:
        return rows
    if _keeps_rows(svm):
        return transformed
    raise InputError(
        "Fitting the Pipeline's steps again does not give the rows that its SVM saw, of which that "
        f"keeps no record. Pass the same X and y, in the same order. {PIPELINE_ADVICE}"
    ) from failure


def _replay(steps: Sequence[Any], X: Any, y: Any, transformed: Any, *, is_weighted: bool) -> Any:
    """What the steps' `fit_transform` returned in training, or None if that cannot be told.

    It is not what `transform` returns for randomised PCA, NMF or TargetEncoder, among others.
    """
    clones = [clone(step, safe=False) for step in steps]
    refitted = _fit_transform(clones, X, y)
    if _same_rows(refitted, transformed):
        return refitted
    transformed_by_clones = _transform(clones, X)
    # The same clones again: new ones would each start from one copy of a RandomState.
    is_repeatable = _same_rows(refitted, _fit_transform(clones, X, y))
    if is_repeatable and _same_rows(transformed_by_clones, transformed):
        return refitted
    # Chance or weights explain why the clones learnt something else. Otherwise X is other data.
    is_explained = is_weighted or not is_repeatable
    if is_explained and _same_rows(refitted, transformed_by_clones):
        return transformed
    return None


def _transform(steps: Sequence[Any], X: Any) -> Any:
    X = deepcopy(X)  # a step with copy=False overwrites its input
    for step in steps:
        X = step.transform(X)
    return X


def _fit_transform(steps: Sequence[Any], X: Any, y: Any) -> Any:
    X = deepcopy(X)
    for step in steps:
        if hasattr(step, "fit_transform"):
            X = step.fit_transform(X, y)
        else:
            X = step.fit(X, y).transform(X)
    return X


def _same_rows(first: Any, second: Any) -> bool:
    """Whether two tables, dense or sparse, are equal but for rounding."""
    options: Any = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
    first = check_array(first, **options)
    second = check_array(second, **options)
    if first.shape != second.shape:
        return False
    rounding = ROUNDING_32 if first.dtype == np.float32 else ROUNDING_64
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        first = scipy.sparse.csr_array(first)
        second = scipy.sparse.csr_array(second)
    differences = dense(abs(first - second).max(axis=0))
    sizes = dense(abs(first).max(axis=0))
    return bool((differences <= rounding * sizes).all())


def _keeps_rows(svm: Any) -> bool:
    """LinearSVC keeps no support vectors, and a precomputed or callable kernel only positions."""
    return not isinstance(svm, LinearSVC) and svm.support_vectors_.shape[0] > 0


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


def _has_support_vectors(model: Any, task: Task) -> bool:
    """Whether LIBSVM's support vectors are at their positions in the data, with their labels."""
    data = task.data
    support = model.support_
    if data.points.n != model.shape_fit_[0] or support.max() >= task.form.n:
        return False
    signed = np.ravel(dense(model.dual_coef_))
    if not (signed * task.form.sign[support] > 0).all():
        return False
    if not _keeps_rows(model):
        return True
    rows = data.points.X[np.flatnonzero(data.weights)[support]]
    return _same_rows(rows, model.support_vectors_)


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
