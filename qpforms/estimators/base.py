"""What all estimators share: reading X by scikit-learn's rules, solving, predicting and saving."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from qpforms import engine, version0
from qpforms.blocks import outcome as in_blocks
from qpforms.blocks.survey import Survey
from qpforms.data import frames, inputs, sources
from qpforms.data.data import Data
from qpforms.data.kernels.functions import Kernel, Precomputed
from qpforms.data.kernels.matrix import ENOUGH_ACCURACY, Budget
from qpforms.data.named_kernels import find_kernel
from qpforms.data.sources.base import Source, require_fixed_order
from qpforms.data.types import TableLike
from qpforms.data.unrounded import LONG
from qpforms.engine import Settings
from qpforms.errors import InputError
from qpforms.form.programs import Program
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array, Matrix
from qpforms.results import storage
from qpforms.results.classifier import Classifier, rough_scores
from qpforms.results.solution import Solution, require_classifier
from qpforms.results.storage import State

# A linear model does not need its support vectors, so it keeps no more entries of X than this.
MAX_KEPT_ENTRIES = 100_000
MEBIBYTE = 2**20


class BaseSVM(BaseEstimator):
    kernel: str | Kernel | None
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

    def decision_function(self, X: TableLike) -> Array:
        """The score of each row, in scikit-learn's scaling. Within rounding of 0 it is 0.

        Parameters
        ----------
        X : table, shape (rows, n_features_in_)

        Returns
        -------
        ndarray, shape (rows,)
        """
        classifier, X = self._classifier_for(X)
        return self._scale * classifier.decision_function(X)

    def _rough_scores(self, X: TableLike) -> Array:
        return rough_scores(*self._classifier_for(X))

    def _classifier_for(self, X: TableLike) -> tuple[Classifier, TableLike]:
        """The classifier, and X with its names checked by scikit-learn's rules."""
        check_is_fitted(self)
        if sources.is_blocked(X):
            columns = self._source(X, reset=False).columns
        else:
            X = self._table(X, reset=False)
            columns = frames.column_names(X)
        classifier = require_classifier(self.solution_)
        frames.require_same_places(columns, classifier.columns)  # scikit-learn checks only text
        return replace(classifier, columns=None), X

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

    def _fits_in_blocks(self, X: TableLike) -> bool:
        if not sources.is_blocked(X):
            return False
        is_linear = self.kernel in (None, "linear")
        if inputs.is_dask(X) and not is_linear:
            raise InputError(
                f"kernel={self.kernel!r} needs all rows in memory, but X is a Dask collection. Use "
                "kernel='linear', on explicit features if need be, or pass X.compute()."
            )
        return is_linear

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

    def _solve(self, task: Task, kernel: Kernel | None, warm: Solution | None) -> Solution:
        settings = self._settings()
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
        self._support_vectors = None
        if self._is_precomputed:
            self._support_vectors = np.empty((0, 0))
        elif data and (solution.w is None or len(support) * data.points.d <= MAX_KEPT_ENTRIES):
            self._support_vectors = data.points.X[support]
        self.solution_ = solution


def read_sample_weight(sample_weight: ArrayLike | None, X: Any) -> Array | None:
    if sample_weight is None:
        return None
    require_fixed_order(sample_weight, "sample_weight")
    return inputs.read_weights(sample_weight, X.shape[0], "sample_weight", frames.index_of(X))


def _is_table(X: Any) -> bool:
    """Whether the core can take X as it is, sparing scikit-learn's conversion and pass over it."""
    if hasattr(X, "dtype"):
        return X.ndim == 2 and X.dtype.kind in "fiub" and 0 not in X.shape
    return frames.is_frame(X)
