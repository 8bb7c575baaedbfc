"""What a solved program says about some rows, and how well that fits their labels."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qpforms.cli.files.dataset import Dataset
from qpforms.cli.files.numerals import Label
from qpforms.numerics.arrays import Array, length
from qpforms.results.solution import Solution, require_classifier


@dataclass(frozen=True, eq=False)
class Prediction:
    dataset: Dataset
    scores: Array
    predicted: NDArray  # classes, or a regression's scores again
    counts: dict[Label, int] | None  # of the rows that are predicted in each class

    @classmethod
    def of(cls, solution: Solution, dataset: Dataset) -> "Prediction":
        predicted = solution.predict(dataset.X)
        scores = solution.decision_function(dataset.X)
        if solution.program and solution.program.regression:
            return cls(dataset, scores, predicted, None)
        found = Counter(predicted.tolist())
        classes = require_classifier(solution).classes.tolist()
        return cls(dataset, scores, predicted, {label: found[label] for label in classes})

    @property
    def judged(self) -> int:
        """The number of rows whose label is known."""
        if self.dataset.labels:
            return int(np.count_nonzero(self.dataset.labels.signs))
        return len(self._residuals)

    @property
    def accuracy(self) -> float | None:
        if not (self.dataset.labels and self.judged):
            return None
        signs = np.where(self.scores >= 0, 1.0, -1.0)
        return np.count_nonzero(signs == self.dataset.labels.signs) / self.judged

    @property
    def rmse(self) -> float | None:
        residuals = self._residuals
        return length(residuals) / len(residuals) ** 0.5 if len(residuals) else None

    @property
    def _residuals(self) -> Array:
        targets = self.dataset.targets
        return np.empty(0) if targets is None else (targets - self.scores)[np.isfinite(targets)]


def constant_prediction(solution: Solution, dataset: Dataset) -> Label | None:
    """What an optimal model of labels or targets predicts, if that is the same for all its rows."""
    scores = solution.scores
    if solution.status != "optimal" or solution.degenerate or scores is None:
        return None
    if dataset.weights is not None:
        scores = scores[: len(dataset.weights)][dataset.weights > 0]
    is_flat = solution.w is not None and length(solution.w) <= (solution.w_error or 0.0)
    if dataset.targets is not None:
        return float(scores[0]) if is_flat or np.ptp(scores) == 0 else None
    is_positive = scores >= 0
    if dataset.labels and (is_positive.all() or not is_positive.any()):
        return dataset.labels.classes[int(is_positive[0])]
    return None
