"""The programs that a fitted scikit-learn SVM solved, and its answers in the papers' scaling."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas
from sklearn.base import is_classifier, is_regressor
from sklearn.svm import SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM
from sklearn.utils.class_weight import compute_class_weight

from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.kernels.functions import Kernel
from qpforms.data.kernels.matrix import Budget
from qpforms.data.named_kernels import find_kernel
from qpforms.errors import InputError
from qpforms.estimators.classes import Labelled
from qpforms.estimators.pipelines import keeps_rows, same_rows
from qpforms.form.programs import TABLE, two_class_program
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array, Index, dense, where
from qpforms.results.candidate import Candidate

# LIBSVM's multipliers add up to their total to far better than this share of it.
SUM_ROUNDING = 1e-9


class OtherData(Exception):
    """The model's support vectors are not among the rows given."""


@dataclass(frozen=True, eq=False)
class ModelAnswer:
    """A model's values for one program, in scikit-learn's scaling. The second class is +1."""

    task: Task
    dual_coef: Array | None  # for each of the task's rows; LinearSVC keeps none
    coef: Array | None  # without a kernel
    intercept: float
    iterations: int
    key: object = None  # with more than two classes: the labels of a pair, or one label
    positions: Index | None = None  # of a pair's rows in X
    index: pandas.Index | None = None  # of X

    def candidate(self) -> tuple[Task, Candidate]:
        """The model's point, and the task with a column for each of its weights."""
        task = self.task
        scale = self._scale()
        alpha = None if self.dual_coef is None else _multipliers(task, self.dual_coef / scale)
        w = None
        if self.coef is not None:
            task = replace(task, data=task.data.covering(self.coef))
            w = task.data.solvers_w(self.coef / scale)
        offsets = [self.intercept / scale]
        if len(task.program.offsets) > 1:  # the second is −ρ, or an ε that no model records
            offsets.append(-1 / scale if task.program.labelled else np.nan)
        candidate = Candidate.completed(task.form, w, np.array(offsets), alpha)
        # The model's own multipliers would prove a far looser gap than the optimal ones do.
        return task, replace(candidate, is_own_dual=False)

    def _scale(self) -> float:
        """scikit-learn's values over the papers'."""
        task = self.task
        if task.program.one_class:
            return task.value * float(task.data.weights.sum())
        if task.program.name == "nu_svc":  # 1/ρ, as α adds up to ν
            assert self.dual_coef is not None
            return float(np.abs(self.dual_coef).sum()) / task.value
        return 1.0


def answers_of(model: Any, X: Any, y: Any, sample_weight: Any) -> Iterator[ModelAnswer]:
    """One answer, or with more than two classes one for each program."""
    data = Data.read(X, y, labelled=False, regression=is_regressor(model), by_position=True)
    _require_same_columns(model, data)
    kernel = None
    if not isinstance(model, LinearSVC):  # before the weights, which its gamma="scale" ignores
        kernel = find_kernel(data, model.kernel, model.gamma, model.degree, model.coef0)
    data = replace(data, weights=inputs.read_weights(sample_weight, data.points.n, "sample_weight"))
    if not is_classifier(model):
        return iter([_only_answer(model, data, kernel)])

    labelled = Labelled.read(data, y)
    if labelled.classes.tolist() != model.classes_.tolist():
        raise InputError(f"y has the classes {labelled.classes}, but model had {model.classes_}.")
    if not labelled.totals.all():
        raise InputError("sample_weight is zero on a whole class of y, which leaves no program.")
    if len(labelled.classes) == 2:
        data = labelled.weighted(_class_weights(model, labelled)).as_two_classes()
        return iter([_only_answer(model, data, kernel)])
    if isinstance(model, LinearSVC):
        return _against_the_rest(model, labelled)
    return _against_each_other(model, labelled.weighted(_class_weights(model, labelled)), kernel)


def _only_answer(model: Any, data: Data, kernel: Kernel | None) -> ModelAnswer:
    dual_coef = None
    if not isinstance(model, LinearSVC):
        support = _support(model, data)
        dual_coef = np.zeros(data.points.n)
        dual_coef[support] = np.ravel(dense(model.dual_coef_))
        if data.signs is not None and (dual_coef * data.signs < 0).any():
            raise OtherData
    coef = np.ravel(dense(model.coef_)) if kernel is None else None
    intercept = float(np.ravel(model.intercept_)[0])
    task = _task(model, data, kernel)
    return ModelAnswer(task, dual_coef, coef, intercept, int(np.sum(model.n_iter_)))


def _against_each_other(
    model: Any, labelled: Labelled, kernel: Kernel | None
) -> Iterator[ModelAnswer]:
    """In LIBSVM's models of several classes, the first of a pair is the positive one."""
    data = labelled.data
    support = _support(model, data)
    classes = range(len(labelled.classes))
    if not np.array_equal(labelled.codes[support], np.repeat(classes, model.n_support_)):
        raise OtherData
    # A row has a coefficient for each other class, in their order.
    by_row = np.zeros((len(classes) - 1, data.points.n))
    by_row[:, support] = -dense(model.dual_coef_)
    coef = model.coef_ if kernel is None else None
    pairs = zip(combinations(classes, 2), labelled.pairs(kernel), strict=True)
    for number, ((first, second), pair) in enumerate(pairs):
        other_class = np.where(labelled.codes[pair.positions] == first, second - 1, first)
        yield ModelAnswer(
            task=_task(model, pair.data, kernel),
            dual_coef=by_row[other_class, pair.positions],
            coef=None if coef is None else -np.ravel(dense(coef[[number]])),
            intercept=-float(model.intercept_[number]),
            iterations=int(model.n_iter_[number]),
            key=pair.labels,
            positions=pair.positions,
            index=data.index,
        )


def _against_the_rest(model: Any, labelled: Labelled) -> Iterator[ModelAnswer]:
    """LIBLINEAR weighs a class in its own program only."""
    if model.multi_class == "crammer_singer":
        raise InputError(
            "A Crammer-Singer model of more than two classes solves one joint program, which is "
            "none of qpforms'."
        )
    factors = _class_weights(model, labelled)
    intercepts = np.broadcast_to(model.intercept_, len(factors))
    for code, label in enumerate(labelled.classes.tolist()):
        is_own = labelled.codes == code
        sides = Labelled(labelled.data, np.array([False, True]), is_own.astype(np.intp))
        task = _task(model, sides.weighted(np.array([1.0, factors[code]])).as_two_classes(), None)
        coef = np.ravel(dense(model.coef_[[code]]))
        yield ModelAnswer(task, None, coef, float(intercepts[code]), int(model.n_iter_), label)


def _task(model: Any, data: Data, kernel: Kernel | None) -> Task:
    if isinstance(model, OneClassSVM):
        program = TABLE["one_class_nu"]
    elif isinstance(model, NuSVC):
        program = TABLE["nu_svc"]
    elif isinstance(model, SVR):
        program = TABLE["svr"]
    elif isinstance(model, NuSVR):
        program = TABLE["nu_svr"]
    else:
        program = two_class_program(model.C, offset=getattr(model, "fit_intercept", True))
    parameters = {name: float(getattr(model, name)) for name in program.parameters}
    return Task.at(program, data.with_kernel(kernel, Budget()), parameters)


def _class_weights(model: Any, labelled: Labelled) -> Array:
    """The factors that the model really used."""
    if isinstance(model, NuSVC):
        return np.ones(len(labelled.classes))
    if not isinstance(model, LinearSVC):
        return model.class_weight_
    classes = labelled.classes
    weights = labelled.data.weights
    return compute_class_weight(
        model.class_weight, classes=classes, y=classes[labelled.codes], sample_weight=weights
    )


def _require_same_columns(model: Any, data: Data) -> None:
    if data.points.d != (width := getattr(model, "n_features_in_", data.points.d)):
        raise InputError(f"X has {data.points.d} columns, but model had {width}.")
    names = tuple(getattr(model, "feature_names_in_", ()))
    if names and data.columns and names != data.columns:
        raise InputError(f"X has the columns {data.columns}, but model had {names}.")


def _support(model: Any, data: Data) -> Index:
    """The positions of LIBSVM's support vectors. Its own count only the rows of positive weight."""
    weighted = where(data.weights > 0)
    if data.points.n != model.shape_fit_[0] or model.support_.max(initial=0) >= len(weighted):
        raise OtherData
    support = weighted[model.support_]
    if keeps_rows(model) and not same_rows(data.points.X[support], model.support_vectors_):
        raise OtherData
    return support


def _multipliers(task: Task, signed: Array) -> Array:
    """α on the form's rows. Regression records only the difference of a row's two multipliers."""
    signed = signed[task.data.kept]
    if not task.program.regression:
        return np.abs(signed)
    alpha = np.concatenate([np.maximum(signed, 0.0), np.maximum(-signed, 0.0)])
    form = task.form
    missing = (form.mass - alpha.sum()) / 2 if form.fixes_mass else 0.0
    if missing <= SUM_ROUNDING * form.mass:
        return alpha
    # A tube of width 0 lets both be positive, on the rows that it passes through.
    room = np.maximum(form.kappa * task.data.weights[task.data.kept] - np.abs(signed), 0.0)
    return alpha + np.tile(missing * room / room.sum(), 2)
