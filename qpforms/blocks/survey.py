"""The first pass: check every block, and learn what all of them need to know of the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpforms.blocks.checksums import Checksums
from qpforms.data import frames, inputs, sources
from qpforms.data.data import Data, refuse_tiny, require_both_classes
from qpforms.data.extent import Extent
from qpforms.data.frames import Names
from qpforms.data.inputs import LISTED_LABELS
from qpforms.data.rows import MatrixRows, Rows
from qpforms.data.sources.base import Piece, Reply, Source
from qpforms.errors import InputError
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array, DoubleDouble, dense, where
from qpforms.solvers.primal import hinge_loops

# What the driver holds at a time: 16 MB of rows, and no more than it solves in a moment.
WORKING_ENTRIES, WORKING_ROWS = 2**21, 30_000
# The driver always takes as many rows as a few working sets hold.
LEAST_ROWS, ROWS_PER_COLUMN = 450, 12


def working_rows(d: int) -> int:
    """About how many rows the driver gathers at a time."""
    return max(min(WORKING_ENTRIES // d, WORKING_ROWS), LEAST_ROWS + ROWS_PER_COLUMN * d)


@dataclass(frozen=True, eq=False)
class BlockData(Data):
    """Some of the rows, with the extent of all, so that every error bound holds for all."""

    extent: Extent | None = None

    @cached_property
    def rows(self) -> Rows:
        X = self.points.X
        return MatrixRows(X if isinstance(self.kept, slice) else X[self.kept], self.extent)


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns a checked piece into data, wherever that piece is."""

    extent: Extent  # of the rows with a positive weight
    classes: NDArray | None
    columns: Names
    checksums: tuple[Checksums, ...]  # for each block
    class_weights: Array | None = None
    mirrored: bool = False

    def read(self, piece: Piece) -> Data:
        X = frames.read_frame(piece.X)[0] if hasattr(type(piece.X), "columns") else piece.X
        X = inputs.read_numbers(dense(X), "X", copy=False)
        X = X[:, None] if X.ndim == 1 else X
        self.checksums[piece.number].verify(X, piece)
        weights = np.ones(len(X)) if piece.weights is None else piece.weights
        return self.data(X, piece.y, inputs.read_numbers(weights, "weights", copy=False).ravel())

    def data(self, X: Array, y: Any, weights: Array) -> Data:
        signs = None
        extent = self.extent
        if self.classes is not None:
            positive = np.asarray(y).ravel() == self.classes[1]
            signs = positive * 2.0
            signs -= 1.0
            if self.class_weights is not None:
                weights = weights * self.class_weights[positive * 1]
        points = MatrixRows(X, extent if weights.all() else None)
        data = BlockData(points, weights, signs, self.classes, self.columns, extent=extent)
        if not self.mirrored:
            return data
        both_ways = replace(extent, low=-extent.magnitude, high=extent.magnitude)
        return replace(data.paired(), extent=both_ways)


@dataclass(frozen=True, eq=False)
class Survey:
    """What the driver knows of the rows."""

    source: Source
    reader: Reader
    total: Array  # of the weights, as a double-double
    mean: Array
    drawn: tuple[Array, NDArray, Array]  # rows, labels and the weight that each stands for

    @classmethod
    def of(cls, source: Source, *, labelled: bool) -> "Survey":
        if source.d > sources.MAX_COLUMNS:
            raise InputError(
                f"X has {source.d:,} columns, but Dask input may have {sources.MAX_COLUMNS:,} at "
                "most. Pass it in memory, as a sparse matrix if it is one."
            )
        share = working_rows(source.d) / source.n
        job = partial(_survey, labelled, source.weights_name, share, source.is_recomputed)
        checksums, labels, extents, totals, drawn = source.reduce(
            job, _chained, _distinct, _enclosing, add_double_doubles, _chained
        )
        classes = _two_classes(labels) if labelled else None
        if not drawn:
            raise inputs.no_weight(source.weights_name)
        refuse_tiny(extents[0])
        X, y, weights = map(np.concatenate, zip(*drawn, strict=True))
        reader = Reader(extents[0], classes, source.columns, tuple(checksums))
        survey = cls(source, reader, totals[:, -1], totals[0, :-1] / totals[0, -1], (X, y, weights))
        if survey.sample.signs is not None:
            require_both_classes(survey.sample.signs, weights)
        return survey

    @cached_property
    def sample(self) -> Data:
        """Rows that stand for all, with each class's whole weight."""
        return self.reader.data(*self.drawn)

    def weighted(self, class_weights: Array) -> "Survey":
        return replace(self, reader=replace(self.reader, class_weights=class_weights))

    def paired(self) -> "Survey":
        return replace(self, reader=replace(self.reader, mirrored=True))


def _survey(
    labelled: bool, weights_name: str, share: float, is_recomputed: bool, piece: Piece
) -> Reply:
    row_names = piece.row_names
    points, names = inputs.read_rows(dense(piece.X), copy=False, first=row_names)
    _refuse_rounded(points, names)
    n, X = points.n, points.X
    weights = np.ones(n)
    labels = np.zeros(n, dtype=np.int8)
    distinct = []
    if piece.weights is not None:
        weights = inputs.read_some_weights(piece.weights, n, weights_name, row_names)
    if labelled:
        import pandas

        labels = inputs.read_some_labels(piece.y, n, row_names)
        distinct = [pandas.unique(labels)[: LISTED_LABELS + 1].astype(labels.dtype)]
    checksums = Checksums.of(dense(X), piece, of_every_row=is_recomputed)
    totals = np.zeros((2, points.d + 1))
    if not len(kept := where(weights > 0)):
        return [checksums], distinct, [], totals, []
    totals[:, -1:] = precise.weighted_sum(weights[:, None], np.ones(n))
    if not labelled:
        totals[0, :-1] = points.combine(weights)

    rows = points if len(kept) == n else points.take(kept, resurvey=True)
    sign = (labels[kept] == labels[0]) * 2.0 - 1.0
    index, stands_for = hinge_loops.draw(
        sign, np.arange(len(kept)), weights[kept], 2 + int(share * n)
    )
    drawn = X[kept[index]], labels[kept[index]], stands_for
    return [checksums], distinct, [rows.extent], totals, [drawn]


def _refuse_rounded(points: MatrixRows, names: Names) -> None:
    """The proof would be about other numbers than the caller's."""
    if points.low is None:
        return
    column = int(dense(points.low).any(axis=0).argmax())
    name = repr(names[column]) if names else column
    raise InputError(
        f"Column {name} of X has numbers that float64 cannot hold exactly, such as integers above "
        "2**53, and rows in blocks are read as float64. Subtract a common offset from the column, "
        "or accept the rounding with X.astype(float)."
    )


def add_double_doubles(terms: Sequence[DoubleDouble]) -> DoubleDouble:
    return precise.add(*terms)


def _chained(lists: Any) -> list[Any]:
    return list(chain.from_iterable(lists))


def _distinct(lists: Any) -> list[NDArray]:
    if not (found := _chained(lists)):
        return []
    labels = np.concatenate(found)
    places = {label: k for k, label in enumerate(labels.tolist())}
    return [labels[list(places.values())[: LISTED_LABELS + 1]]]


def _enclosing(lists: Any) -> list[Extent]:
    if not (extents := _chained(lists)):
        return []
    low, high = np.min([e.low for e in extents], 0), np.max([e.high for e in extents], 0)
    return [Extent(low, high, max(e.radius for e in extents), len(low))]


def _two_classes(found: list[NDArray]) -> NDArray:
    labels = found[0]
    if len(labels) > 2:
        listed = ", ".join(map(repr, labels[:LISTED_LABELS].tolist()))
        raise InputError(
            f"y has more than two classes, among them {listed}, but Dask input may have only two. "
            "Pass X.compute() and y.compute()."
        )
    return inputs.read_labels(labels, len(labels))[1]
