"""The soft margin as a scikit-learn classifier."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.multiclass import type_of_target

from qpforms.blocks.survey import Survey
from qpforms.data import inputs, sources
from qpforms.data.data import Data
from qpforms.data.kernels.functions import Kernel
from qpforms.data.types import TableLike
from qpforms.errors import InputError, NotSeparable
from qpforms.estimators.base import BaseSVM, read_sample_weight
from qpforms.form.programs import two_class_program
from qpforms.form.task import Task
from qpforms.naming import public
from qpforms.numerics.arrays import Array
from qpforms.results.solution import Status, warn_unless_certified


@public
class SoftMarginSVM(ClassifierMixin, BaseSVM):
    """Program (3) in place of a two-class `sklearn.svm.SVC`, solved with a certificate.

    Parameters
    ----------
    C : float, default 1
        The cost of slack. Infinity is the hard margin.
    kernel : str, kernel or callable, default "linear"
        "linear", "rbf", "poly", "precomputed", a qpforms kernel or a function k(A, B).
    gamma : float, "scale" or "auto", default "scale"
        As in scikit-learn, but "scale" weights the variance by `sample_weight`.
    degree : int, default 3
        Of the polynomial kernel.
    coef0 : float, default 0
        Its constant, at least 0.
    fit_intercept : bool, default True
        False fixes b = 0. b is never penalised.
    class_weight : dict or "balanced", optional
        A positive factor for each class's weights.
    tol : float, default 1e-8
        The relative gap to prove. A fit that cannot prove it gives an `AccuracyWarning`.
    cache_size : float, default 2000
        The most MiB of kernel values to hold.
    time_limit : float, optional
        In seconds. It takes the place of `max_iter`.
    warm_start : bool, default False
        Start from the last fit's solution, if the number of rows is the same.

    Attributes
    ----------
    solution_ : Solution
        The certificate, and the values in the papers' scaling.
    intercept_, dual_coef_, support_, n_support_ : ndarray
        With scikit-learn's shapes, order, signs and scaling.
    n_iter_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X was a dataframe.
    classes_, class_weight_ : ndarray, shape (2,)

    Examples
    --------
    >>> model = SoftMarginSVM().fit([[0], [1], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.coef_, model.intercept_, model.support_, model.solution_.status
    (array([[1.]]), array([-2.]), array([1, 2]), 'optimal')
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str | Kernel | None = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Mapping[object, float] | str | None = None,
        tol: float = 1e-8,
        cache_size: float = 2000,
        time_limit: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.cache_size = cache_size
        self.time_limit = time_limit
        self.warm_start = warm_start

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the program.

        Parameters
        ----------
        X : table, shape (n, d)
            With a linear kernel it may be a Dask collection or a large memmap.
        y : array_like, shape (n,)
            Two labels.
        sample_weight : array_like, shape (n,), optional
            A weight of k is the row repeated k times.

        Returns
        -------
        self
        """
        warm = self._start()
        C = np.inf if inputs.read_scalar(self.C, "C") == np.inf else inputs.read_cost(self.C)
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        program = two_class_program(C, offset=self.fit_intercept)

        if self._fits_in_blocks(X):
            data = None
            survey = Survey.of(self._source(X, y, sample_weight, reset=True), labelled=True)
            self._weigh_classes(survey.sample)
            if self.class_weight is not None:
                survey = survey.weighted(self.class_weight_)
            solution = self._solve_blocks(survey, program, C)
        else:
            data = _read_two_classes(self._table(X, y, reset=True), y, sample_weight)
            kernel = self._kernel(data)  # before the class weights, which "scale" ignores
            data = self._weigh_classes(data)
            solution = self._solve(Task(program, data, C), kernel, warm)

        if solution.status == Status.INFEASIBLE:
            raise NotSeparable("C=inf needs separable classes, and these are not. Use a finite C.")
        if solution.classifier is None:
            raise InputError(f"No hard margin was found, nor proven impossible. {solution.advice}")
        self._keep(solution, data, 1.0)
        warn_unless_certified(solution)
        return self

    def predict(self, X: TableLike) -> NDArray:
        """The class of each row. A score of exactly 0 gives the first, as in scikit-learn.

        Parameters
        ----------
        X : table, shape (rows, n_features_in_)

        Returns
        -------
        ndarray, shape (rows,)
        """
        is_positive = self._rough_scores(X) > 0
        return sources.choose(self.classes_, is_positive)

    def _weigh_classes(self, data: Data) -> Data:
        """Note the classes and their weights, and return the data with those applied."""
        assert data.signs is not None and data.classes is not None
        self.classes_ = data.classes
        self.class_weight_ = _class_weights(
            self.class_weight, data.classes, data.signs, data.weights
        )
        if self.class_weight is None:
            return data
        factors = self.class_weight_[(data.signs > 0).astype(np.intp)]
        return replace(data, weights=data.weights * factors)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        assert tags.classifier_tags is not None
        tags.classifier_tags.multi_class = False
        return tags


def _read_two_classes(X: Any, y: Any, sample_weight: Any) -> Data:
    if len(getattr(y, "shape", ())) == 2 and y.shape[1] == 1:
        column = column_or_1d(y, warn=True)
        y = np.ma.array(column, mask=y.mask.ravel()) if np.ma.is_masked(y) else column
    try:
        return Data.read(
            X, y, read_sample_weight(sample_weight, X), labelled=True, copy=False, by_position=True
        )
    except InputError as error:
        if " classes (" not in str(error):
            raise
        if (kind := type_of_target(y, input_name="y")) != "multiclass":
            raise InputError(f"Unknown label type: {kind}. {error}") from None
        raise InputError(
            f"Only binary classification is supported. {error} For more, use "
            "sklearn.multiclass.OneVsOneClassifier(SoftMarginSVM(...))."
        ) from None


def _class_weights(class_weight: Any, classes: NDArray, signs: Array, weights: Array) -> Array:
    if class_weight is None:
        return np.ones(2)
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.array([weights @ (signs < 0), weights @ (signs > 0)])
        return totals.mean() / totals
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    labels = classes.tolist()
    # Other keys are fine beside both classes: a fold or a one-against-one pair may lack theirs.
    if set(class_weight) - set(labels) and set(labels) - set(class_weight):
        raise InputError(f"class_weight has the keys {list(class_weight)}, but y has {labels}.")
    given = ((class_weight.get(label, 1), f"class_weight[{label!r}]") for label in labels)
    return np.array([inputs.read_positive(weight, name) for weight, name in given])
