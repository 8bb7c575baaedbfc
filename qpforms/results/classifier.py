"""A fitted decision function, apart from the data that it was fitted to."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from qpforms.data import frames, inputs, sources
from qpforms.data.data import Data
from qpforms.data.frames import Names
from qpforms.data.kernels import float32
from qpforms.data.kernels.factor import LowRankFeatures
from qpforms.data.kernels.features import FeatureMap, FeatureRows
from qpforms.data.kernels.functions import RBF, Kernel, Precomputed
from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.data.kernels.monomials import Monomials
from qpforms.data.kernels.values import KernelValues, values_for
from qpforms.data.rows import MatrixRows, Rows
from qpforms.data.types import TableLike
from qpforms.data.unrounded import LONG
from qpforms.errors import InputError
from qpforms.naming import public
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, Bound, Matrix, dense, length, where
from qpforms.numerics.halfspaces import ONE_GROUP, Halfspaces
from qpforms.results import storage
from qpforms.results.storage import State

# A score within this many roundings of its terms' absolute sum is taken as 0.
ZERO_SCORE = 8 * EPS
EVEN_DIAGONAL = 1e-12  # relative differences in a normalised kernel's k(x, x) are only rounding
FEATURE_BLOCK = 2**18  # entries of written-out features at a time
# float32 pays from this many rows, if no more than this many entries are made for each stored one.
FLOAT32_ROWS, DENSE_PER_STORED = 100, 20

Region: TypeAlias = Literal["halfspace", "tube", "ball"]


@public
@dataclass(frozen=True, eq=False)
class Classifier:
    """The score <w, φ(x)> + offset of a Solution, and its predictions, without its training data.

    Attributes
    ----------
    w : ndarray
        The weights of X's columns. With a kernel, the coefficients of the support rows, or the
        weights of the features if those are written out.
    offset : float
        b, or −ρ, or −1 in program (2).
    classes : ndarray, shape (2,)
        The labels that stand for −1 and for +1.
    width : int
        The number of columns of X.
    columns : tuple of str, or None
        Their names, if X was a dataframe.
    kernel : kernel, or None
        The program's kernel.
    region : {"halfspace", "tube", "ball"}
        In a tube the score is itself the prediction. In a ball it is less by ½|φ(x)|², which
        makes it half of radius² − |φ(x) − w|².
    radius : float, or None
        Of a ball.
    table, phi, square
        Internal: the kernel's values against the support rows, or its feature map; and a
        precomputed kernel's k(x, x), if that is constant.
    """

    w: Array
    offset: float
    classes: NDArray
    width: int
    columns: Names
    kernel: Kernel | None
    region: Region = "halfspace"
    radius: float | None = None
    square: float | None = field(default=None, repr=False)
    table: KernelValues | None = field(default=None, repr=False)
    phi: FeatureMap | None = field(default=None, repr=False)

    def decision_function(self, X: TableLike) -> Array:
        """The score of each row. One that is within rounding of 0 is exactly 0.

        Parameters
        ----------
        X : table, shape (rows, width)
            With Dask input the result is a lazy Dask array.

        Returns
        -------
        ndarray, shape (rows,)
        """
        if sources.is_blocked(X):
            source = sources.open_source(X)
            self._check(source.d, source.columns)
            return sources.map_rows(source, partial(row_scores, self))
        rows, columns = inputs.read_rows(X, copy=False)
        self._check(rows.d, columns)
        return row_scores(self, rows)

    def predict(self, X: TableLike) -> NDArray:
        """The class of each row, or in regression its value. A score of 0 predicts +1.

        Parameters
        ----------
        X : table, shape (rows, width)

        Returns
        -------
        ndarray, shape (rows,)
        """
        if self.region == "tube":
            return self.decision_function(X)
        return sources.choose(self.classes, rough_scores(self, X) >= 0)

    def _check(self, width: int, columns: Names) -> None:
        if width != self.width:
            raise InputError(f"X has {width} columns, but the program had {self.width}.")
        if columns and self.columns and columns != self.columns:
            raise InputError(f"X has the columns {columns}, but the program had {self.columns}.")

    def __getstate__(self) -> State:
        factor = self.phi if isinstance(self.phi, LowRankFeatures) else None
        table = factor.pivots if factor else self.table
        return storage.stamped(
            w=storage.pack(self.w),
            offset=self.offset,
            classes=self.classes,
            width=self.width,
            columns=self.columns,
            kernel=self.kernel,
            region=self.region,
            radius=self.radius,
            square=self.square,
            points=table and storage.pack_matrix(table.points),
            inverse_factor=factor and factor.inverse,
        )

    def __setstate__(self, state: State) -> None:
        storage.require_known(state)
        kernel, width = state["kernel"], state["width"]
        table = phi = None
        if state["points"] is not None:
            table = values_for(kernel, storage.unpack_matrix(state["points"]))
            if state["inverse_factor"] is not None:
                table, phi = None, LowRankFeatures(table, state["inverse_factor"])
        elif kernel is not None:
            phi = Monomials(kernel, width)
        w = storage.unpack(state["w"])
        plain = ("offset", "classes", "width", "columns", "kernel", "region", "radius", "square")
        self.__init__(w, **{name: state[name] for name in plain}, table=table, phi=phi)


def classifier_of(
    data: Data, w: Array, offset: float, region: Region, radius: float | None
) -> Classifier:
    """From a w in the solvers' space."""
    classes = np.array([-1, 1]) if data.classes is None else data.classes
    rows = data.all_rows
    square = None
    if region == "ball" and isinstance(data.kernel, Precomputed):
        diagonal = data.points.X.diagonal()
        square = float(diagonal[0]) if np.ptp(diagonal) <= EVEN_DIAGONAL * diagonal[0] else None
    common = offset, classes, data.points.d, data.columns, data.kernel, region, radius, square
    if isinstance(rows, KernelRows):
        support = np.flatnonzero(w)
        return Classifier(w[support], *common, table=rows.matrix.table.take(support))
    phi = rows.phi if isinstance(rows, FeatureRows) else None
    return Classifier(data.callers_w(w), *common, phi=phi)


def row_scores(classifier: Classifier, rows: MatrixRows) -> Array:
    """The decision function on rows that have been checked."""
    w, offset, phi = classifier.w, classifier.offset, classifier.phi
    is_ball = classifier.region == "ball"
    if classifier.table is not None:
        shift = _squares(classifier, classifier.table, rows.X) / 2 if is_ball else 0.0
        return _expansion(classifier.table, w, offset - shift, rows.X)
    if phi is None:
        return ball_scores(rows, classifier) if is_ball else _affine(rows, w, offset, ZERO_SCORE)

    rounding = ZERO_SCORE + 4 * phi.rounding

    def on_features(X: Matrix) -> Array:
        features = MatrixRows(phi(X))
        if not is_ball:
            return _affine(features, w, offset, rounding)
        if not isinstance(phi, LowRankFeatures):
            return ball_scores(features, classifier, rounding)
        # A new point may lie outside the span of such features.
        halves = _squares(classifier, phi.pivots, X) / 2
        scores = _affine(features, w, offset, 0.0) - halves
        return np.where(np.abs(scores) <= 2 * rounding * (halves + abs(offset)), 0.0, scores)

    step = 1 + FEATURE_BLOCK // phi.count
    return np.concatenate([on_features(rows.X[at : at + step]) for at in range(0, rows.n, step)])


def ball_scores(rows: Rows, ball: Classifier, rounding: float = ZERO_SCORE) -> Array:
    """½(radius² − |x_i − w|²) for explicit rows, from terms that may be far larger than it."""
    assert ball.radius is not None
    w, radius = ball.w, ball.radius
    x = precise.widen(np.append(w, 0.0))
    x[:, -1:] = precise.add(-precise.row_squares(w[None]) / 2, np.array([radius**2 / 2]))
    (halves, low), error = rows.half_squares()
    minus = np.full(rows.n, -1.0)
    scores = np.empty(rows.n)
    error += rows.shortfalls(x, Halfspaces(-halves, minus, minus, ONE_GROUP), scores)
    scores -= low
    scores[np.abs(scores) <= 8 * error + rounding * radius * (radius + length(w))] = 0.0
    return scores


def _squares(classifier: Classifier, table: KernelValues, X: Matrix) -> Array | float:
    """k(x, x) for new rows."""
    if not isinstance(classifier.kernel, Precomputed):
        return table.diagonal(X)
    if classifier.square is None:
        raise InputError(
            "svdd needs k(x, x) of each new row, which X = k(new rows, training rows) does not "
            "hold. Give the kernel as a function, or normalise it so that k(x, x) is constant."
        )
    return classifier.square


def rough_scores(classifier: Classifier, X: Any) -> Array:
    """Numbers with the signs of the decision function, which only doubtful rows pay for."""
    table, columns = frames.read_frame(X) if frames.is_frame(X) else (X, None)
    if not _is_plain(table):
        return classifier.decision_function(X)
    table = table.astype(np.float64, copy=False)
    with np.errstate(over="ignore"):
        size = length(table.ravel("K") if isinstance(table, np.ndarray) else table.data)
    if not size < LONG:  # there may be a bad entry to name, or an integer that was rounded
        return classifier.decision_function(X)
    classifier._check(table.shape[1], columns)
    if (estimate := _estimate(classifier, table, size)) is None:
        return classifier.decision_function(table)
    scores, error = estimate
    if len(doubtful := where(np.abs(scores) <= error)):
        scores[doubtful] = classifier.decision_function(table[doubtful])
    return scores


def _estimate(classifier: Classifier, X: Any, size: float) -> tuple[Array, Bound] | None:
    """Quick scores of rows that are at most `size` long, and their error, if there is a way."""
    w, offset, kernel, table = classifier.w, classifier.offset, classifier.kernel, classifier.table
    if classifier.region == "ball" and not isinstance(kernel, RBF):
        return None
    if kernel is None:
        scores = X @ w
        scores += offset
        return scores, (len(w) * EPS + 2 * ZERO_SCORE) * (size * length(w) + abs(offset))
    if not isinstance(kernel, RBF) or table is None or X.shape[0] < FLOAT32_ROWS:
        return None
    if not 0 < table.n * table.d <= DENSE_PER_STORED * table.points.size:
        return None
    sums, error = float32.rbf_sums(kernel.gamma, dense(table.points), w, X)
    return sums + (offset - 0.5 if classifier.region == "ball" else offset), error


def _expansion(table: KernelValues, coef: Array, offset: float | Array, X: Matrix) -> Array:
    n = X.shape[0]
    if not len(coef):
        return np.full(n, offset)
    sizes = np.abs(coef)
    scores, absolute = table.sums(X, coef)
    scores += offset
    rounding = 4 * table.error(X, sizes, absolute, EPS)
    rounding += (2 * ZERO_SCORE + len(sizes) ** 0.5 * EPS) * (absolute + abs(offset))
    return np.where(np.abs(scores) <= rounding, 0.0, scores)


def _affine(rows: MatrixRows, w: Array, offset: float, rounding: float) -> Array:
    scores = rows.accurate_scores(w, offset)[0]
    sizes = np.abs(w)
    near = where(np.abs(scores) <= 2 * rounding * (rows.extent.magnitude @ sizes + abs(offset)))
    if len(near):
        own = abs(rows.X[near]) @ sizes + abs(offset)
        scores[near[np.abs(scores[near]) <= rounding * own]] = 0.0
    return scores


def _is_plain(X: Any) -> bool:
    """Whether X is a table of numbers in memory, which can be multiplied as it is."""
    is_table = type(X) in (np.ndarray, scipy.sparse.csr_array, scipy.sparse.csr_matrix)
    return is_table and X.dtype.kind in "fiub" and X.ndim == 2 and 0 not in X.shape
