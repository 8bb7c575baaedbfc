"""What all estimators share: reading X by scikit-learn's rules, solving, predicting and saving."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from qpforms import engine, version0
from qpforms.blocks import outcome as in_blocks
from qpforms.blocks.survey import Survey
from qpforms.data import frames, inputs, sources
from qpforms.data.data import Data
from qpforms.data.frames import Names
from qpforms.data.kernels.functions import Kernel, Precomputed
from qpforms.data.kernels.matrix import ENOUGH_ACCURACY, Budget
from qpforms.data.kernels.values import values_for
from qpforms.data.named_kernels import find_kernel
from qpforms.data.sources.base import Source, require_fixed_order
from qpforms.data.types import TableLike
from qpforms.data.unrounded import LONG
from qpforms.engine import Settings
from qpforms.errors import InputError
from qpforms.form.programs import Program
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array, Index, Matrix
from qpforms.results import storage
from qpforms.results.classifier import Classifier, rough_scores
from qpforms.results.solution import Solution, Status, require_classifier
from qpforms.results.storage import State

# A linear model does not need its support vectors, so it keeps no more entries of X than this.
MAX_KEPT_ENTRIES = 100_000
MEBIBYTE = 2**20
IN_MEMORY_ONLY = ("nu_svc", "svdd")  # the solver for blocks of rows does not take these


class BaseSVM(BaseEstimator):
    kernel: str | Kernel | None
    gamma: float | str
    degree: int
    coef0: float
    tol: float
    cache_size: float
    time_limit: float | None
    warm_start: bool

    _scale = 1.0  # of the attributes and scores, over those of `solution_`
    _support_vectors: Matrix | None = None

    @property
    def coef_(self) -> Array:
        """The weights of the columns, with a linear kernel."""
        check_is_fitted(self)
        if (coef := self._coef()) is None:
            raise AttributeError("coef_ is only available when using a linear kernel.")
        return coef

    @property
    def support_vectors_(self) -> Matrix:
        """X[support_]."""
        check_is_fitted(self)
        if (rows := self._kept_support_vectors()) is None:
            raise AttributeError(
                f"A linear model keeps support_vectors_ up to {MAX_KEPT_ENTRIES:,} entries only, "
                "and none from blocks of rows; use X[model.support_]."
            )
        return rows

    @property
    def fit_status_(self) -> int:
        """0 if the model is proven optimal, and otherwise 1."""
        check_is_fitted(self)
        return int(any(each.status != Status.OPTIMAL for each in self._certificates()))

    def _coef(self) -> Array | None:
        w = self.solution_.w
        return None if w is None else self._scale * w[None]

    def _kept_support_vectors(self) -> Matrix | None:
        return self._support_vectors

    def _certificates(self) -> tuple[Solution, ...]:
        return (self.solution_,)

    def _scores(self, X: TableLike) -> Array:
        classifier, X = self._classifier_for(X)
        return self._scale * classifier.decision_function(X)

    def _rough_scores(self, X: TableLike) -> Array:
        return rough_scores(*self._classifier_for(X))

    def _classifier_for(self, X: TableLike) -> tuple[Classifier, TableLike]:
        check_is_fitted(self)
        classifier = require_classifier(self.solution_)
        return replace(classifier, columns=None), self._checked(X, classifier.columns)

    def _checked(self, X: TableLike, known: Names) -> TableLike:
        """New rows, with their width and their names checked by scikit-learn's rules."""
        if sources.is_blocked(X):
            columns = self._source(X, reset=False).columns
        else:
            X = self._table(X, reset=False)
            columns = frames.column_names(X)
        frames.require_same_places(columns, known)  # scikit-learn checks only text
        return X

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "solution_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._is_precomputed
        return tags

    def __getstate__(self) -> State:
        settings = dict(vars(self))
        fitted = {name: settings.pop(name) for name in list(settings) if name.endswith("_")}
        return storage.stamped(
            scale=settings.pop("_scale", None),
            support_vectors=storage.pack_matrix(settings.pop("_support_vectors", None)),
            fitted={name: storage.pack(value) for name, value in fitted.items()},
            settings=settings,
        )

    def __setstate__(self, state: State) -> None:
        if "format" not in state:
            state = version0.estimator_state(state)
        storage.require_known(state)
        vars(self).update(state["settings"])
        vars(self).update({name: storage.unpack(value) for name, value in state["fitted"].items()})
        if state["scale"] is not None:
            self._scale = state["scale"]
            self._support_vectors = storage.unpack_matrix(state["support_vectors"])

    @property
    def _is_precomputed(self) -> bool:
        return self.kernel in ("precomputed", Precomputed())

    def _start(self) -> Solution | None:
        """Forget the last fit, so that a failed one cannot leave it in place."""
        previous: Solution | None = vars(self).pop("solution_", None)
        is_at_hand = previous is not None and previous.rows and not previous.rows.is_lazy
        return previous if self.warm_start and is_at_hand else None

    def _read(
        self, X: TableLike, y: Any, sample_weight: ArrayLike | None, *, regression: bool = False
    ) -> Data:
        """The training rows and their weights, with the targets of a regression."""
        if inputs.is_dask(X):
            raise InputError(
                "X is a Dask collection, but this fit needs all rows in memory. Pass X.compute(). "
                "Only SoftMarginSVM, SVC and OneClassSVM take Dask input, with kernel='linear', on "
                "explicit features if need be."
            )
        table = self._table(X, y, reset=True)
        weights = _read_sample_weight(sample_weight, table)
        data = Data.read(
            table, y, weights, labelled=False, regression=regression, copy=False, by_position=True
        )
        self.shape_fit_ = (data.points.n, data.points.d)
        return data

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

    def _fits_in_blocks(self, X: TableLike, program: Program) -> bool:
        is_linear = self.kernel in (None, "linear")
        return sources.is_blocked(X) and is_linear and program.name not in IN_MEMORY_ONLY

    def _survey(self, X: TableLike, y: Any, weights: Any, *, labelled: bool) -> Survey:
        source = self._source(X, y, weights, reset=True)
        self.shape_fit_ = (source.n, source.d)
        return Survey.of(source, labelled=labelled)

    def _source(self, X: Any, y: Any = None, weights: Any = None, *, reset: bool) -> Source:
        source = sources.open_source(X, y, weights, "sample_weight")
        if source.head.ndim != 2:
            raise InputError(
                "X must be a table of rows and columns; use X[:, None] for one column."
            )
        try:
            validate_data(self, source.head, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise InputError(str(error)) from None
        return source

    def _settings(self) -> Settings:
        return Settings.read(tol=self.tol, time_limit=self.time_limit)

    def _kernel(self, data: Data) -> Kernel | None:
        return find_kernel(data, self.kernel, self.gamma, self.degree, self.coef0)

    def _solve(
        self, task: Task, kernel: Kernel | None, warm: Solution | None, settings: Settings
    ) -> Solution:
        cache_bytes = inputs.read_positive(self.cache_size, "cache_size") * MEBIBYTE
        data = task.data.with_kernel(kernel, Budget(cache_bytes, ENOUGH_ACCURACY * settings.tol))
        return replace(engine.solve(replace(task, data=data), settings, warm), data=None)

    def _solve_blocks(self, survey: Survey, program: Program, value: float) -> Solution:
        settings = self._settings()
        return in_blocks.run(survey, program, value, settings).solution(settings.tol)

    def _keep(self, solution: Solution, data: Data | None, scale: float) -> None:
        """Set the attributes that all estimators have. Theirs are `scale` times the papers'."""
        assert solution.rows is not None and solution.classifier is not None
        support, signed_alpha, counts = solution.rows.support_by_class()
        self.support_ = support
        self.n_support_ = counts if solution.rows.signs is not None else counts[1:]
        self.dual_coef_ = scale * signed_alpha[None]
        self.intercept_ = np.array([scale * solution.classifier.offset])
        self.n_iter_ = solution.iterations
        self._scale = scale
        self._keep_support_vectors(data, is_linear=solution.kernel is None)
        if self._is_precomputed:
            solution = _on_support_columns(solution, support, signed_alpha)
        self.solution_ = solution

    def _keep_support_vectors(self, data: Data | None, *, is_linear: bool) -> None:
        self._support_vectors = None
        if self._is_precomputed:
            self._support_vectors = np.empty((0, 0))
        elif data and (not is_linear or len(self.support_) * data.points.d <= MAX_KEPT_ENTRIES):
            self._support_vectors = data.points.X[self.support_]


def flat_y(y: Any) -> Any:
    """A y of one column as a vector, with scikit-learn's warning."""
    require_fixed_order(y, "y")
    if len(getattr(y, "shape", ())) != 2 or y.shape[1] != 1:
        return y
    column = column_or_1d(y, warn=True)
    return np.ma.array(column, mask=y.mask.ravel()) if np.ma.is_masked(y) else column


def read_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def read_positive_nu(nu: object) -> float:
    if (value := inputs.read_nu(nu)) == 0:
        raise InputError("nu must be positive, as 0 would give w = 0.")
    return value


def _on_support_columns(solution: Solution, support: Index, signed_alpha: Array) -> Solution:
    """A precomputed kernel's model that reads only the columns `support_`, as scikit-learn's does.

    That of a Gram matrix of low rank reads others, which the caller need not have filled in.
    """
    classifier = solution.classifier
    assert classifier is not None
    if classifier.phi is None or "w" in solution.primal:  # which no floats α give
        return solution
    table = values_for(classifier.kernel, support[:, None].astype(np.float64))
    return replace(solution, classifier=replace(classifier, w=signed_alpha, table=table, phi=None))


def _read_sample_weight(sample_weight: ArrayLike | None, X: Any) -> Array | None:
    if sample_weight is None:
        return None
    require_fixed_order(sample_weight, "sample_weight")
    return inputs.read_weights(sample_weight, X.shape[0], "sample_weight", frames.index_of(X))


def _is_table(X: Any) -> bool:
    """Whether the core can take X as it is, sparing scikit-learn's conversion and pass over it."""
    if hasattr(X, "dtype"):
        return X.ndim == 2 and X.dtype.kind in "fiub" and 0 not in X.shape
    return frames.is_frame(X)
