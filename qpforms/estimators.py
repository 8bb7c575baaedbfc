"""The soft margin and the one-class SVM as scikit-learn estimators; see docs/scikit-learn.md."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from qpforms import engine, sources
from qpforms.blocks import outcome as in_blocks
from qpforms.blocks.dataset import Dataset
from qpforms.blocks.solution import BlockSolution
from qpforms.classifier import Classifier
from qpforms.core import frames, inputs
from qpforms.core.arrays import Array, Index, Matrix
from qpforms.core.data import Data
from qpforms.core.kernels.functions import Precomputed
from qpforms.core.kernels.matrix import Budget
from qpforms.core.task import TABLE, Program, Task
from qpforms.core.unrounded import LONG
from qpforms.errors import InputError, NotSeparable
from qpforms.named_kernels import find_kernel, with_kernel
from qpforms.outcome import warn_unless_certified
from qpforms.solution import Solution

__all__ = ["OneClassSVM", "SoftMarginSVM"]

# A linear model does not need its support vectors, so it keeps no more entries of X than this.
MAX_KEPT_ENTRIES = 100_000
_PRECOMPUTED = ("precomputed", Precomputed())


class _SVM(BaseEstimator):
    kernel: Any
    gamma: float | str
    degree: int
    coef0: float
    tol: float
    cache_size: float
    time_limit: float | None
    warm_start: bool

    @property
    def coef_(self) -> Array:
        """The weights of the columns, with a linear kernel."""
        check_is_fitted(self)
        if self.solution_.w is None:
            raise AttributeError("coef_ is only available when using a linear kernel.")
        return self._scale * self.solution_.w[None]

    @property
    def support_vectors_(self) -> Matrix:
        """X[support_]."""
        check_is_fitted(self)
        if self._support_vectors is None:
            raise AttributeError(
                f"A linear model keeps support_vectors_ up to {MAX_KEPT_ENTRIES:,} entries only, "
                "and none from blocks of rows; use X[model.support_]."
            )
        return self._support_vectors

    def decision_function(self, X: Any) -> Array:
        """The score of each row, in scikit-learn's scaling. Within rounding of 0 it is 0."""
        classifier, X = self._classifier_for(X)
        return self._scale * classifier.decision_function(X)

    def _rough_scores(self, X: Any) -> Array:
        classifier, X = self._classifier_for(X)
        return classifier.rough_scores(X)

    def _classifier_for(self, X: Any) -> tuple[Classifier, Any]:
        """The classifier, and X with its names checked by scikit-learn's rules."""
        check_is_fitted(self)
        if sources.is_blocked(X):
            columns = self._source(X, reset=False).columns
        else:
            X = self._table(X, reset=False)
            columns = frames.column_names(X)
        classifier = self.solution_._require_classifier()
        frames.require_same_places(columns, classifier.columns)  # scikit-learn checks only text
        return replace(classifier, columns=None), X

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "solution_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel in _PRECOMPUTED
        return tags

    def _start(self) -> Solution | None:
        """Forget the last fit, so that a failed one cannot leave it in place."""
        previous = vars(self).pop("solution_", None)
        return previous if self.warm_start and not isinstance(previous, BlockSolution) else None

    def _table(self, X: Any, y: Any = "no_validation", *, reset: bool) -> Any:
        """X as a table whose names and width are checked. The core checks its entries."""
        X = frames.with_own_index(X)
        try:
            table = X if _is_table(X) else check_array(X, ensure_all_finite=False, estimator=self)
            validate_data(self, X, y, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise InputError(str(error)) from None
        is_rounded = table is not X and (np.asarray(X).dtype == object or abs(table).max() >= LONG)
        return np.array(X, dtype=object) if is_rounded else table

    def _fits_in_blocks(self, X: Any) -> bool:
        if not sources.is_blocked(X):
            return False
        is_linear = self.kernel is None or (
            isinstance(self.kernel, str) and self.kernel == "linear"
        )
        if inputs.is_dask(X) and not is_linear:
            raise InputError(
                f"kernel={self.kernel!r} needs all rows in memory, but X is a Dask collection. Use "
                "kernel='linear', on explicit features if need be, or pass X.compute()."
            )
        return is_linear

    def _source(self, X: Any, y: Any = None, weights: Any = None, *, reset: bool) -> sources.Source:
        source = sources.open_source(X, y, weights, "sample_weight")
        head = source.head
        if head.ndim != 2:
            raise InputError(
                "X must be a table of rows and columns; use X[:, None] for one column."
            )
        try:
            validate_data(self, head, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise InputError(str(error)) from None
        return source

    def _settings(self) -> engine.Settings:
        return engine.Settings(tol=self.tol, time_limit=self.time_limit)

    def _solve_blocks(self, dataset: Dataset, program: Program, value: float) -> Solution:
        settings = self._settings()
        return in_blocks.run(dataset, program, value, settings).solution(settings.tol)

    def _kernel(self, data: Data) -> Any:
        return find_kernel(data, self.kernel, self.gamma, self.degree, self.coef0)

    def _solve(self, task: Task, kernel: Any, warm: Solution | None) -> Solution:
        settings = self._settings()
        cache_bytes = inputs.read_positive(self.cache_size, "cache_size") * 2**20
        data = with_kernel(task.data, kernel, Budget(cache_bytes, accuracy=settings.tol / 5))
        return replace(engine.solve(replace(task, data=data), settings, warm), data=None)

    def _keep(self, solution: Solution, data: Data | None, support: Index, scale: float) -> None:
        self.support_, self.n_iter_, self._scale = support, solution.iterations, scale
        self._support_vectors = None
        if self.kernel in _PRECOMPUTED:
            self._support_vectors = np.empty((0, 0))
        elif data and (solution.w is None or len(support) * data.points.d <= MAX_KEPT_ENTRIES):
            self._support_vectors = data.points.X[support]
        self.solution_ = solution


class SoftMarginSVM(ClassifierMixin, _SVM):
    """Program (3) in place of a two-class `sklearn.svm.SVC`, solved with a certificate.

    The default kernel is linear. `C=inf` is the hard margin, and `fit_intercept=False` fixes b = 0.
    `tol` bounds the proven relative gap, `cache_size` is in MiB and `time_limit` in seconds.
    `solution_` is the `Solution`, in the papers' scaling.

    >>> model = SoftMarginSVM().fit([[0], [1], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.coef_, model.intercept_, model.support_, model.solution_.status
    (array([[1.]]), array([-2.]), array([1, 2]), 'optimal')
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: Any = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        tol: float = 1e-8,
        cache_size: float = 2000,
        time_limit: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self.C, self.fit_intercept, self.class_weight = C, fit_intercept, class_weight
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.tol, self.cache_size = tol, cache_size
        self.time_limit, self.warm_start = time_limit, warm_start

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the program. A weight of k is the row repeated k times."""
        warm = self._start()
        C = np.inf if inputs.read_scalar(self.C, "C") == np.inf else inputs.read_cost(self.C)
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        program = two_class_program(C, offset=self.fit_intercept)
        if self._fits_in_blocks(X):
            solution = self._fit_blocks(X, y, sample_weight, program, C)
        else:
            solution = self._fit_table(X, y, sample_weight, program, C, warm)
        self.intercept_ = np.array([solution.b or 0.0])
        warn_unless_certified(solution)
        return self

    def _fit_table(
        self, X: Any, y: Any, weights: Any, program: Program, C: float, warm: Solution | None
    ) -> Solution:
        data = _read_two_classes(self._table(X, y, reset=True), y, weights)
        signs, kernel = self._weigh_classes(data), self._kernel(data)
        if self.class_weight is not None:
            data = replace(data, weights=data.weights * self.class_weight_[(signs > 0) * 1])

        solution = _separable(self._solve(Task(program, data, C), kernel, warm))
        if solution.classifier is None:
            raise InputError(f"No hard margin was found, nor proven impossible. {solution.advice}")
        assert solution.support is not None
        positive = signs[solution.support] > 0
        by_class = solution.support[~positive], solution.support[positive]
        support = np.concatenate(by_class)
        self.n_support_ = np.array([len(rows) for rows in by_class])
        self.dual_coef_ = (signs[support] * solution.alpha[support])[None]
        self._keep(solution, data, support, 1.0)
        return solution

    def _fit_blocks(self, X: Any, y: Any, weights: Any, program: Program, C: float) -> Solution:
        dataset = Dataset.read(self._source(X, y, weights, reset=True), labelled=True)
        self._weigh_classes(dataset.sample)
        if self.class_weight is not None:
            dataset = dataset.weighted(self.class_weight_)
        solution = _separable(self._solve_blocks(dataset, program, C))
        assert isinstance(solution, BlockSolution)
        self.n_support_, self.dual_coef_ = solution.class_support, solution.per_row["signed"][None]
        self._keep(solution, None, solution.per_row["by_class"], 1.0)
        return solution

    def _weigh_classes(self, data: Data) -> Array:
        """Note the classes and their weights, and return the rows' signs."""
        assert data.signs is not None and data.classes is not None
        signs, self.classes_ = data.signs, data.classes
        self.class_weight_ = _class_weights(self.class_weight, data.classes, signs, data.weights)
        return signs

    def predict(self, X: Any) -> NDArray:
        """The class of each row. A score of exactly 0 gives the first, as in scikit-learn."""
        positive = self._rough_scores(X) > 0
        return sources.choose(self.classes_, positive)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        assert tags.classifier_tags is not None
        tags.classifier_tags.multi_class = False
        return tags


class OneClassSVM(OutlierMixin, _SVM):
    """Program (1) in place of `sklearn.svm.OneClassSVM`, solved with a certificate.

    `nu` may be 0 or 1. Scores and attributes are in scikit-learn's scaling, νn times the papers';
    at ν = 0, and always in `solution_`, they are in the papers'. The other parameters are those of
    `SoftMarginSVM`.

    >>> model = OneClassSVM(nu=0.5, kernel="linear").fit([[1], [2], [5], [6]])
    >>> model.coef_, model.solution_.w, model.predict([[1], [6]])
    (array([[3.]]), array([1.5]), array([-1,  1]))
    """

    def __init__(
        self,
        nu: float = 0.5,
        *,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-8,
        cache_size: float = 2000,
        time_limit: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self.nu = nu
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.tol, self.cache_size = tol, cache_size
        self.time_limit, self.warm_start = time_limit, warm_start

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Solve the program, ignoring y. A weight of k is the row repeated k times."""
        warm, nu = self._start(), inputs.read_nu(self.nu)
        program = TABLE["one_class_nu"]
        if self._fits_in_blocks(X):
            dataset = Dataset.read(self._source(X, None, sample_weight, reset=True), labelled=False)
            solution = self._solve_blocks(dataset, program, nu)
            data, total = None, dataset.total[0]
        else:
            X = self._table(X, reset=True)
            data = Data.read(X, None, _read_weights(sample_weight, X), labelled=False, copy=False)
            solution = self._solve(Task(program, data, nu), self._kernel(data), warm)
            total = data.weights.sum()
        if solution.degenerate:
            raise InputError(
                f"The one-class SVM is degenerate on this X at nu={nu:g}: w = 0, so no classifier "
                "exists. The origin lies amid the data, as it does after StandardScaler. Use "
                "kernel='rbf', or raw or MinMaxScaler data, or a nu above qpforms.nu_threshold(X)."
            )
        assert solution.support is not None
        support, scale = solution.support, nu * float(total) or 1.0
        if isinstance(solution, BlockSolution):
            alpha = solution.per_row["signed"]
        else:
            support, alpha = support.copy(), solution.alpha[support]
        self.n_support_, self.dual_coef_ = np.array([len(support)]), scale * alpha[None]
        self.offset_ = np.array([scale * solution.rho])
        self.intercept_ = -self.offset_
        self._keep(solution, data, support, scale)
        warn_unless_certified(solution)
        return self

    def score_samples(self, X: Any) -> Array:
        """The score of each row before `offset_` is taken off."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> NDArray:
        """−1 for an outlier, and +1 for a row inside or on the boundary."""
        return np.where(self._rough_scores(X) >= 0, 1, -1)


def two_class_program(C: float, *, offset: bool) -> Program:
    """The soft margin, or at C = ∞ the hard one; without an offset it is (2) on the rows y·x."""
    program = TABLE["soft_margin" if np.isfinite(C) else "hard_margin"]
    if offset:
        return program
    return replace(program, name=f"{program.name}_no_offset", equations=("2",), offset=None)


def _separable(solution: Solution) -> Solution:
    if solution.infeasibility is not None:
        raise NotSeparable("C=inf needs separable classes, and these are not. Use a finite C.")
    return solution


def _is_table(X: Any) -> bool:
    """Whether the core can take X as it is, sparing scikit-learn's conversion and pass over it."""
    if hasattr(X, "dtype"):
        return X.ndim == 2 and X.dtype.kind in "fiub" and 0 not in X.shape
    return nw.dependencies.is_into_dataframe(X)


def _read_weights(sample_weight: Any, X: Any) -> Array | None:
    if sample_weight is None:
        return None
    return inputs.read_weights(sample_weight, X.shape[0], "sample_weight", frames.index_of(X))


def _read_two_classes(X: Any, y: Any, sample_weight: Any) -> Data:
    if len(getattr(y, "shape", ())) == 2 and y.shape[1] == 1:
        column = column_or_1d(y, warn=True)
        y = np.ma.array(column, mask=y.mask.ravel()) if np.ma.is_masked(y) else column
    try:
        return Data.read(
            X, y, _read_weights(sample_weight, X), labelled=True, copy=False, by_position=True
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
