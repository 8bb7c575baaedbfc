"""What the classifiers share: one program for two classes, and one for each pair of more."""

from __future__ import annotations

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from qpforms.data import inputs, sources
from qpforms.data.kernels.functions import Kernel
from qpforms.data.rows import MatrixRows
from qpforms.data.types import TableLike
from qpforms.errors import InputError
from qpforms.estimators.base import BaseSVM, flat_y, read_flag
from qpforms.estimators.classes import Labelled, class_weights
from qpforms.estimators.pair_results import (
    Labels,
    PairResults,
    PairSolutions,
    warn_unless_all_certified,
)
from qpforms.estimators.voting import Voters
from qpforms.form.programs import Program
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array, Index, Matrix, dense
from qpforms.results.solution import Solution, warn_unless_certified
from qpforms.results.storage import State
from qpforms.solvers.routes import Route

# Most pairs have few support rows, which a growing block finds twice as fast. It wastes time on
# the others, so it is given up once it has failed this much more often than it has succeeded.
GROWING_CREDIT = 2


class BaseClassifier(ClassifierMixin, BaseSVM, metaclass=ABCMeta):
    class_weight: Mapping[object, float] | str | None
    decision_function_shape: Literal["ovr", "ovo"]
    break_ties: bool

    _voters: Voters | None = None  # with more than two classes, in the place of `solution_`
    _lists_one_count: ClassVar[bool] = True  # whether `n_iter_` is an array for two classes too

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the program of each pair of classes.

        Parameters
        ----------
        X : table, shape (n, d)
            With a C, a linear kernel and two classes, it may be a Dask collection.
        y : array_like, shape (n,)
            Labels of two or more classes.
        sample_weight : array_like, shape (n,), optional
            A weight of k is the row repeated k times.

        Returns
        -------
        self
        """
        earlier: Voters | None = vars(self).pop("_voters", None)
        warm = self._start()
        program, value = self._program()
        self._read_voting()

        if self._fits_in_blocks(X, program) and _may_be_two_classes(X, y):
            self._fit_blocks(X, y, sample_weight, program, value)
        else:
            labelled = Labelled.read(self._read(X, y, sample_weight), flat_y(y))
            kernel = self._kernel(labelled.data)  # before the class weights, which "scale" ignores
            self._note_classes(labelled.classes, labelled.totals)
            labelled = labelled.without_empty_classes().weighted(self.class_weight_)
            self._require_feasible(labelled)
            if len(self.classes_) == 2:
                self._fit_two(Task(program, labelled.as_two_classes(), value), kernel, warm)
            else:
                self._fit_pairs(labelled, kernel, earlier and earlier.results)

        if self._voters is None:
            self.n_iter_ = np.array([self.n_iter_]) if self._lists_one_count else self.n_iter_
            warn_unless_certified(self.solution_)
        else:
            results = self._voters.results
            warn_unless_all_certified(dict(zip(results.numbers, results.certificates, strict=True)))
        return self

    def decision_function(self, X: TableLike) -> Array:
        """The scores of each row, in scikit-learn's scaling. Within rounding of 0 a score is 0.

        Parameters
        ----------
        X : table, shape (rows, n_features_in_)

        Returns
        -------
        ndarray, shape (rows,), (rows, classes) or (rows, pairs)
            With two classes, one score, which is positive for the second. With more, "ovr" gives
            each class its votes, and "ovo" each pair a score that is positive for its first class.
        """
        if self._voters is None:
            return self._scores(X)
        if inputs.is_dask(X):
            raise InputError(
                "With more than two classes only predict takes a Dask collection. Pass "
                "X.compute(), or call decision_function through X.map_blocks or X.map_partitions."
            )
        rows = self._rows(X, self._voters)
        shape, _ = self._read_voting()
        return self._voters.class_scores(rows) if shape == "ovr" else self._voters.pair_scores(rows)

    def predict(self, X: TableLike) -> NDArray:
        """The class of each row: the one that wins most pairs. A tie goes to the first class.

        Parameters
        ----------
        X : table, shape (rows, n_features_in_)

        Returns
        -------
        ndarray, shape (rows,)
        """
        if self._voters is None:
            is_second = self._rough_scores(X) > 0
            return sources.choose(self.classes_, is_second)
        _, break_ties = self._read_voting()
        winners = partial(self._voters.winners, break_ties=break_ties)
        if not sources.is_blocked(X):
            return self.classes_[winners(self._rows(X, self._voters))]
        source = sources.open_source(self._checked(X, self._voters.results.columns))
        return sources.choose(self.classes_, sources.map_rows(source, winners, np.intp))

    @property
    def solutions_(self) -> Mapping[Labels, Solution]:
        """The Solution of each pair of classes, by their labels in order. The second is +1."""
        check_is_fitted(self)
        if self._voters is None:
            return {tuple(self.classes_.tolist()): self.solution_}
        return PairSolutions(self._voters.results)

    @abstractmethod
    def _program(self) -> tuple[Program, float]:
        """The program of a pair, and its C or ν."""

    @abstractmethod
    def _scale_of(self, solution: Solution, labels: Labels) -> float:
        """scikit-learn's values over the papers'. It raises if the Solution makes no model."""

    def _require_feasible(self, labelled: Labelled) -> None:
        """Refuse a parameter that these classes do not allow."""

    def _read_voting(self) -> tuple[str, bool]:
        shape = self.decision_function_shape
        if not isinstance(shape, str) or shape not in ("ovr", "ovo"):
            raise InputError(f"decision_function_shape must be 'ovr' or 'ovo', not {shape!r}.")
        return shape, read_flag(self.break_ties, "break_ties")

    def _note_classes(self, classes: NDArray, totals: Array) -> None:
        self.class_weight_ = class_weights(self.class_weight, classes, totals)
        self.classes_ = classes[totals > 0]

    def _fit_blocks(
        self, X: TableLike, y: ArrayLike, weights: ArrayLike | None, program: Program, value: float
    ) -> None:
        survey = self._survey(X, y, weights, labelled=True)
        sample = survey.sample
        assert sample.classes is not None and sample.signs is not None
        totals = [sample.weights @ (sample.signs == sign) for sign in (-1, 1)]
        self._note_classes(sample.classes, np.array(totals))
        if self.class_weight is not None:
            survey = survey.weighted(self.class_weight_)
        solution = self._solve_blocks(survey, program, value)
        self._keep(solution, None, self._scale_of(solution, tuple(self.classes_.tolist())))

    def _fit_two(self, task: Task, kernel: Kernel | None, warm: Solution | None) -> None:
        solution = self._solve(task, kernel, warm, self._settings())
        self._keep(solution, task.data, self._scale_of(solution, tuple(self.classes_.tolist())))

    def _fit_pairs(
        self, labelled: Labelled, kernel: Kernel | None, earlier: PairResults | None
    ) -> None:
        results = PairResults.gather(labelled, kernel, self._solve_pairs(labelled, kernel, earlier))
        # In LIBSVM's models of several classes, the first of a pair is the positive one.
        scales = -np.array(list(map(self._scale_of, results.certificates, results.numbers)))
        self.support_ = results.support
        self.n_support_ = results.counts
        self.dual_coef_ = results.dual_coef(scales)
        self.intercept_ = scales * results.offsets + 0.0
        self.n_iter_ = np.array([certificate.iterations for certificate in results.certificates])
        self._scale = 1.0  # as `scales` has them all
        self._support_vectors = None
        if kernel is None or self._is_precomputed:  # or else the pairs hold those rows
            self._keep_support_vectors(labelled.data, is_linear=kernel is None)
        self._voters = Voters(results, scales)

    def _solve_pairs(
        self, labelled: Labelled, kernel: Kernel | None, earlier: PairResults | None
    ) -> Iterator[tuple[Index, Solution]]:
        program, value = self._program()
        settings = self._settings()
        sizes = labelled.data.points.n, len(labelled.classes)
        if earlier and not (self.warm_start and sizes == (earlier.shape[0], len(earlier.classes))):
            earlier = None
        credit = GROWING_CREDIT
        with settings.clock() as clock:
            for number, pair in enumerate(labelled.pairs(kernel)):
                clock.tick("pairs of classes")
                warm = earlier and earlier.warm_start(number, pair.positions)
                time_left = max(clock.remaining, 0.0)
                own = replace(settings, time_limit=time_left, expects_few_support=credit > 0)
                solution = self._solve(Task(program, pair.data, value), kernel, warm, own)
                if Route.GROWING in solution.route:
                    credit += 1 if solution.route == (Route.GROWING,) else -1
                self._scale_of(solution, pair.labels)  # which ends a hopeless fit at once
                yield pair.positions, solution

    def _rows(self, X: TableLike, voters: Voters) -> MatrixRows:
        rows, _ = inputs.read_rows(self._checked(X, voters.results.columns), copy=False)
        return rows

    def _coef(self) -> Array | None:
        if self._voters is None:
            return super()._coef()
        w = self._voters.results.w
        return None if w is None else self._voters.scales[:, None] * dense(w)

    def _kept_support_vectors(self) -> Matrix | None:
        if self._voters is None or self._support_vectors is not None:
            return self._support_vectors
        return self._voters.results.points

    def _certificates(self) -> tuple[Solution, ...]:
        return self._voters.results.certificates if self._voters else super()._certificates()

    def __sklearn_is_fitted__(self) -> bool:
        return self._voters is not None or super().__sklearn_is_fitted__()

    def __getstate__(self) -> State:
        state = super().__getstate__()
        if voters := state["settings"].pop("_voters", None):
            state["pairs"] = {"results": voters.results.stored(), "scales": voters.scales}
        return state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if pairs := state.get("pairs"):
            self._voters = Voters(PairResults.restored(pairs["results"]), pairs["scales"])


def _may_be_two_classes(X: Any, y: ArrayLike) -> bool:
    """A memmap of more classes is read a pair at a time. Dask's are counted with its rows."""
    if inputs.is_dask(X) or inputs.is_dask(y):
        return True
    labels = inputs.read_some_labels(y, len(X))
    others = labels[labels != labels[0]]
    return bool((others == others[:1]).all())
