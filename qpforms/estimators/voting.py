"""Score new rows for all pairs of classes at once, and let the pairs vote."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from qpforms.data.kernels.values import KernelValues, values_for
from qpforms.data.rows import MatrixRows
from qpforms.estimators.pair_results import PairResults
from qpforms.numerics.arrays import Array, Index, Matrix, dense, where
from qpforms.results.classifier import row_scores

# Rounding cannot reach this share of the size of a score's terms. A smaller score is left to its
# pair's own classifier, which knows when it is 0.
DOUBTFUL_SCORE = 1e-10
# Numbers held for a block of rows: few enough for the processor's cache, unless BLAS would then
# get too few rows to repay its pass over the support rows.
BLOCK_NUMBERS, LEAST_BLOCK_ROWS = 2**18, 128


class Voters:
    """A pair's score is `scales` times the papers'. Those are negative, as in LIBSVM."""

    def __init__(self, results: PairResults, scales: Array) -> None:
        self.results = results
        self.scales = scales

    def pair_scores(self, rows: MatrixRows) -> Array:
        """A column for each pair, positive on the side of its first class."""
        return self._by_blocks(rows, lambda scores: scores)

    def class_scores(self, rows: MatrixRows) -> Array:
        """A column for each class: its votes, plus a share of one for the sum of its scores."""
        return self._by_blocks(rows, self._votes_and_confidence)

    def winners(self, rows: MatrixRows, *, break_ties: bool) -> Index:
        """The class with most votes. Of several, the first, or the one with the best scores."""
        standing = self._votes_and_confidence if break_ties else self._votes
        return self._by_blocks(rows, lambda scores: standing(scores).argmax(axis=1))

    def _votes(self, scores: Array) -> NDArray:
        """A score of 0 is a vote for the first class."""
        times_second = np.arange(len(self.results.classes))
        return (self._sides @ (scores >= 0).T).T + times_second

    def _votes_and_confidence(self, scores: Array) -> Array:
        confidence = (self._sides @ scores.T).T
        # scikit-learn's share, which stays within ±1/3 and so never outweighs a vote.
        return self._votes(scores) + confidence / (3 * (np.abs(confidence) + 1))

    def _by_blocks(self, rows: MatrixRows, summarise: Callable[[Array], NDArray]) -> NDArray:
        return np.concatenate([summarise(scores) for scores in self._blocks(rows)])

    def _blocks(self, rows: MatrixRows) -> Iterator[Array]:
        results = self.results
        is_linear = results.kernel is None
        per_row = len(results.classes) ** 2 + (0 if is_linear else len(results.support))
        step = max(BLOCK_NUMBERS // per_row, LEAST_BLOCK_ROWS)
        for start in range(0, rows.n, step):
            X = rows.X[start : start + step]
            scores, sizes = self._linear_sums(X) if is_linear else self._kernel_sums(X)
            scores += results.offsets
            is_doubtful = np.abs(scores) < DOUBTFUL_SCORE * (sizes + np.abs(results.offsets))
            for number in np.flatnonzero(is_doubtful.any(axis=0)).tolist():
                some = where(is_doubtful[:, number])
                classifier = results.classifier(number)
                scores[some, number] = row_scores(classifier, rows.take(start + some))
            yield scores * self.scales + 0.0  # which leaves no −0

    def _linear_sums(self, X: Matrix) -> tuple[Array, Array]:
        """<w, x> for each row and pair, and the size of its terms."""
        w, magnitudes = self._columns
        return dense(X @ w), dense(abs(X) @ magnitudes)

    def _kernel_sums(self, X: Matrix) -> tuple[Array, Array]:
        """The same with a kernel. Each value is computed once, and serves all its row's pairs."""
        values = self._table.values(X)
        coef = self._coef
        classes = pairwise([0, *self.results.counts.cumsum()])
        # By class, other class and row: the part of a pair's sum that the class's rows make.
        parts = np.array([coef[:, start:stop] @ values[:, start:stop].T for start, stop in classes])
        first, second = self.results.codes
        sums = parts[first, second - 1] + parts[second, first]
        magnitudes = values if self._table.is_positive else np.abs(values)
        largest: Array = magnitudes.max(axis=1, initial=0.0)
        return sums.T, largest[:, None] * self._alpha_sums

    @cached_property
    def _sides(self) -> scipy.sparse.csr_array:
        """For each class and pair: +1 if it is the first, and −1 if it is the second."""
        first, second = self.results.codes
        each = scipy.sparse.eye_array(len(self.results.classes), format="csr")
        return scipy.sparse.csr_array(each[:, first] - each[:, second])

    @cached_property
    def _columns(self) -> tuple[Matrix, Matrix]:
        w = self.results.w
        assert w is not None
        columns = np.ascontiguousarray(w.T) if isinstance(w, np.ndarray) else w.T.tocsr()
        return columns, abs(columns)

    @cached_property
    def _table(self) -> KernelValues:
        assert self.results.points is not None
        return values_for(self.results.kernel, self.results.points)

    @cached_property
    def _coef(self) -> Array:
        return self.results.dual_coef(np.ones(len(self.scales)))

    @cached_property
    def _alpha_sums(self) -> Array:
        alpha = self.results.entries.alpha
        return np.array([alpha[start:stop].sum() for start, stop in pairwise(self.results.starts)])
