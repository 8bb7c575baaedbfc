"""The rows that the SVM at the end of a fitted Pipeline really saw."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.validation import check_array

from qpforms.errors import InputError
from qpforms.numerics.arrays import dense

# Two computations of the same rows may differ by this share of a column's largest entry: ten
# roundings in float32, and in float64 enough for an eigenvector, yet far below a default `tol`.
SAME_IN_FLOAT32, SAME_IN_FLOAT64 = 1e-6, 1e-10
PIPELINE_ADVICE = (
    "If a step of the Pipeline is random, give it an integer random_state and fit again. Or make "
    "the rows yourself with fit_transform, fit the SVM alone to them, and audit it on those rows."
)


def steps_of(model: Any) -> list[Any]:
    """The estimators of a model in order, out of Pipelines and searches. The last is the SVM."""
    if isinstance(model, Pipeline):
        active = [step for _, step in model.steps if step not in (None, "passthrough")]
        return [inner for step in active for inner in steps_of(step)]
    is_search = hasattr(model, "refit") and hasattr(model, "estimator")
    if not is_search:
        return [model]
    if not hasattr(model, "best_estimator_"):
        raise InputError(
            "The search holds no model to audit: it has not been fitted, or has refit=False."
        )
    return steps_of(model.best_estimator_)


def training_rows(steps: Sequence[Any], svm: Any, X: Any, y: Any, *, is_weighted: bool) -> Any:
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
    if keeps_rows(svm):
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
    if same_rows(refitted, transformed):
        return refitted
    transformed_by_clones = _transform(clones, X)
    # The same clones again: new ones would each start from one copy of a RandomState.
    is_repeatable = same_rows(refitted, _fit_transform(clones, X, y))
    if is_repeatable and same_rows(transformed_by_clones, transformed):
        return refitted
    # Chance or weights explain why the clones learnt something else. Otherwise X is other data.
    is_explained = is_weighted or not is_repeatable
    if is_explained and same_rows(refitted, transformed_by_clones):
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


def same_rows(first: Any, second: Any) -> bool:
    """Whether two tables, dense or sparse, are equal but for rounding."""
    options: Any = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
    first = check_array(first, **options)
    second = check_array(second, **options)
    if first.shape != second.shape:
        return False
    rounding = SAME_IN_FLOAT32 if first.dtype == np.float32 else SAME_IN_FLOAT64
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        first = scipy.sparse.csr_array(first)
        second = scipy.sparse.csr_array(second)
    differences = dense(abs(first - second).max(axis=0))
    sizes = dense(abs(first).max(axis=0))
    return bool((differences <= rounding * sizes).all())


def keeps_rows(svm: Any) -> bool:
    """LinearSVC keeps no support vectors, and a precomputed or callable kernel only positions."""
    return not isinstance(svm, LinearSVC) and svm.support_vectors_.shape[0] > 0
