"""What a block works out about a finished solve: its share of the totals, and its own rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpforms.blocks.parts import AllMultipliers, Block, BlockProgram
from qpforms.certificate.kkt import KKTSums, RowValues
from qpforms.certificate.proof import RowSums
from qpforms.certificate.shortfalls import Shortfalls
from qpforms.data.sources.base import Piece
from qpforms.numerics.arrays import DoubleDouble, Index
from qpforms.results.candidate import Candidate
from qpforms.results.classifier import Classifier
from qpforms.results.placing import Placing, scores_of, signs_of
from qpforms.results.row_results import RowSets


@dataclass(frozen=True, eq=False)
class Judging:
    """A point that is being judged, and the witness that places the rows."""

    multipliers: AllMultipliers
    witness: DoubleDouble
    w_error: float  # of the witness, over all rows
    x: DoubleDouble
    placing: Placing
    halves: int


class SetSizes(NamedTuple):
    """How many of a block's rows are in each set: in each half, or for `by_class` in each class."""

    support: list[int]
    on_margin: list[int]
    violators: list[int]
    by_class: list[int]


class _Judged:
    def __init__(self, judging: Judging, block: Block) -> None:
        form = block.form
        self.gamma = judging.multipliers.of(block)
        at_witness = Shortfalls.at(form, judging.witness)
        self.shortfalls = at_witness.moved_to(judging.x)
        alpha = form.kappa * self.gamma[0]
        self.values = Candidate(judging.x).row_values(form, self.shortfalls.r, alpha)
        doubt = at_witness.uncertainty(judging.w_error) + judging.placing.doubt
        self.sets = RowSets.of(block.task, alpha, *at_witness.sides(doubt, judging.placing.shift))


def totals(judging: Judging, block: Block) -> tuple[RowSums, KKTSums, dict[int, SetSizes]]:
    own = _Judged(judging, block)
    parts = [_halved(rows, block, judging.halves) for rows in own.sets]
    parts.append(_by_class(own.sets.support, block))
    return (
        RowSums.of(own.shortfalls, own.gamma),
        KKTSums.of(block.form, own.shortfalls.r, own.values),
        {block.number: SetSizes(*(list(map(len, part)) for part in parts))},
    )


def slack_at(x: DoubleDouble, block: Block) -> tuple[float]:
    return (block.form.slack(block.form.accurate_shortfalls(x)[0]),)


def own_rows(
    stated: BlockProgram, judging: Judging, classifier: Classifier, n: int, piece: Piece
) -> dict[str, list[NDArray]]:
    """The block's part of each per-row result. X has n rows in all."""
    block = stated.block(piece)
    halves = judging.halves
    task = block.task
    size = _size(block)
    values: dict[str, NDArray]
    if block.form.n:
        own = _Judged(judging, block)
        values = {name: task.expand(each) for name, each in own.values._asdict().items()}
        sets, shortfalls = own.sets, own.shortfalls
    else:
        values = {name: np.zeros(size) for name in RowValues._fields}
        sets = RowSets(*np.empty((3, 0), dtype=np.intp))
        shortfalls = Shortfalls(block.form, judging.x, np.empty(0), 0.0)
    values["scores"] = scores_of(task, classifier, shortfalls)
    values["case"] = sets.cases(size, task.data.weights == 0)
    if (signs := signs_of(task)) is not None:
        values["signs"] = signs.astype(np.int8)

    def among_all(index: Index) -> Index:
        half, row = np.divmod(index, size // halves)
        return half * n + piece.first + row

    parts = {name: np.split(array, halves) for name, array in values.items()}
    for name, rows in sets._asdict().items():
        parts[name] = list(map(among_all, _halved(rows, block, halves)))
    negative, positive = _by_class(sets.support, block)
    parts["by_class"] = [among_all(negative), among_all(positive)]
    parts["signed"] = [-values["alpha"][negative], values["alpha"][positive]]
    return parts


def overlap_weights(
    stated: BlockProgram, halves: int, weights: AllMultipliers, piece: Piece
) -> dict[str, list[NDArray]]:
    block = stated.block(piece)
    return {"weights": np.split(block.task.expand(weights.of(block)[0]), halves)}


def _size(block: Block) -> int:
    return block.task.program.copies * block.task.data.points.n


def _halved(index: Index, block: Block, halves: int) -> list[Index]:
    return np.split(index, np.searchsorted(index, [_size(block) // 2] * (halves - 1)))


def _by_class(index: Index, block: Block) -> list[Index]:
    if (signs := block.task.data.signs) is None:
        return [index[:0], index]
    is_positive = signs[index] > 0
    return [index[~is_positive], index[is_positive]]
