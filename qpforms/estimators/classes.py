"""Rows of any number of classes: their labels, their weights, and the data of each pair."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas
from numpy.typing import ArrayLike, NDArray

from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.kernels.functions import Kernel, Precomputed
from qpforms.data.rows import MatrixRows
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array, Index, where

# Whole numbers look like a quantity if more than this many differ, and fewer rows than this
# share each one.
MANY_CLASSES, FEW_ROWS_PER_CLASS = 20, 4
USE_SVR = "To predict a quantity, use SVR."


class ClassPair(NamedTuple):
    """Two classes, of which the second is +1."""

    labels: tuple[Any, Any]
    positions: Index  # of their rows in X
    data: Data


@dataclass(frozen=True, eq=False)
class Labelled:
    """Unlabelled data, and the class of each row."""

    data: Data
    classes: NDArray  # in order
    codes: Index  # each row's place among them

    @classmethod
    def read(cls, data: Data, y: ArrayLike | None) -> Labelled:
        labels = inputs.read_some_labels(y, data.points.n, data.index)
        classes = _distinct(labels)
        if len(classes) == 1:
            raise InputError(f"y has one class, {classes.tolist()[0]!r}, but two are needed.")
        if len(classes) > 2:
            _require_discrete(classes.tolist(), len(labels))
        return cls(data, classes, np.searchsorted(classes, labels))

    @property
    def totals(self) -> Array:
        """The weight of each class."""
        return np.bincount(self.codes, self.data.weights, len(self.classes)).astype(np.float64)

    def without_empty_classes(self) -> Labelled:
        """A class of weight 0 is as good as absent. Its rows are filed under the first class."""
        is_present = self.totals > 0
        if is_present.all():
            return self
        if np.count_nonzero(is_present) < 2:
            raise InputError("weights are zero on a whole class of y, which leaves one class.")
        new_codes = np.where(is_present, is_present.cumsum() - 1, 0)
        return Labelled(self.data, self.classes[is_present], new_codes[self.codes])

    def weighted(self, class_weights: Array) -> Labelled:
        if (class_weights == 1).all():
            return self
        weights = self.data.weights * class_weights[self.codes]
        return replace(self, data=replace(self.data, weights=weights))

    def as_two_classes(self) -> Data:
        """All rows, whatever their weight."""
        data = self.data
        signs = 2.0 * self.codes - 1.0
        return replace(data, signs=signs, classes=self.classes, embedded=data.all_rows)

    def pairs(self, kernel: Kernel | None) -> Iterator[ClassPair]:
        """Each pair's rows of positive weight, in scikit-learn's order of the pairs."""
        data = self.data
        has_weight = data.weights > 0
        members = [where(has_weight & (self.codes == code)) for code in range(len(self.classes))]
        for first, second in combinations(range(len(self.classes)), 2):
            positions = np.sort(np.concatenate([members[first], members[second]]))
            points = _points_at(data.points, positions, kernel)
            signs = np.where(self.codes[positions] == second, 1.0, -1.0)
            classes = self.classes[[first, second]]
            columns = None if isinstance(kernel, Precomputed) else data.columns
            own = Data(points, data.weights[positions], signs, classes, columns)
            yield ClassPair(tuple(classes.tolist()), positions, own)


def class_weights(class_weight: object, classes: NDArray, totals: Array) -> Array:
    """The factor of each class that has any weight. `totals` holds the weights of all."""
    is_present = totals > 0
    if class_weight is None:
        return np.ones(np.count_nonzero(is_present))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals[is_present].mean() / totals[is_present]
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    _check_keys(list(class_weight), classes.tolist())
    factors = [
        inputs.read_positive(class_weight.get(label, 1), f"class_weight[{label!r}]")
        for label in classes[is_present].tolist()
    ]
    return np.array(factors)


def _check_keys(keys: list[Any], labels: list[Any]) -> None:
    """A key that is no class is likely a misspelt one, unless every class has its key."""
    absent = [key for key in keys if key not in labels]
    if not absent:
        return
    if any(label not in keys for label in labels):
        raise InputError(f"class_weight has the keys {keys}, but y has {labels}.")
    warnings.warn(
        f"class_weight names {absent}, but y has only {labels}. That is harmless if a fold lacks "
        "those classes. But OneVsOneClassifier and OneVsRestClassifier rename classes 0 and 1, "
        "and so weigh the wrong ones: fit this estimator to all the classes instead.",
        stacklevel=5,  # the caller of `fit`
    )


def _distinct(labels: NDArray) -> NDArray:
    # Sorting Python's objects is slow, so they are hashed first.
    some = pandas.unique(labels) if labels.dtype == object else labels
    try:
        return np.unique(some)
    except TypeError:
        listed = some[: inputs.LISTED_LABELS].tolist()
        raise InputError(f"y has the labels {listed}, which cannot be put in order.") from None


def _require_discrete(labels: list[Any], n: int) -> None:
    values: list[Any] = [label for label in labels if isinstance(label, numbers.Real | Decimal)]
    if fractional := [value for value in values if value % 1]:
        raise InputError(
            f"Unknown label type: continuous. y has {len(labels):,} values such as "
            f"{fractional[0]!r}, but a classifier needs classes. {USE_SVR}"
        )
    if len(values) > max(MANY_CLASSES, n / FEW_ROWS_PER_CLASS):
        warnings.warn(
            f"y has {len(labels):,} values in {n:,} rows, and each is taken as a class. {USE_SVR}",
            stacklevel=4,  # the caller of `fit`
        )


def _points_at(points: MatrixRows, positions: Index, kernel: Kernel | None) -> MatrixRows:
    if not isinstance(kernel, Precomputed):
        return points.take(positions, resurvey=True)
    if points.n != points.d:
        raise InputError(f"X must be a square Gram matrix, but its shape is {points.X.shape}.")
    return MatrixRows(points.X[positions[:, None], positions])
