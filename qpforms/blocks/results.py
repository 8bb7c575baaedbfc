"""What a block works out about a finished solve: its share of the totals, and its own rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpforms import outcome
from qpforms.blocks.block import Block, Multipliers, Statement
from qpforms.classifier import Classifier
from qpforms.core import certificate, kkt
from qpforms.core.arrays import Array, Index
from qpforms.core.certificate import Dual, Proof
from qpforms.core.form import Form
from qpforms.solution import row_cases
from qpforms.sources.base import Piece

SETS = ("support", "on_margin", "violators")


@dataclass(frozen=True, eq=False)
class View:
    """A point that is being judged, and the witness that places the rows."""

    multipliers: Multipliers
    witness: Array  # a pair
    error: float  # of the witness, over all rows
    x: Array
    shift: float
    halves: int


class _Judged:
    def __init__(self, view: View, block: Block) -> None:
        form, self.gamma = block.form, view.multipliers.of(block)
        dual, shortfalls = Dual(self.gamma, form.fixed), form.accurate_shortfalls(view.witness)
        witness = Proof(form, view.witness, dual, *shortfalls, form.fixed[0], np.inf, view.error)
        r, errors = witness.shortfalls_at(view.x)
        self.proof = replace(witness, r=r, r_error=errors)
        self.alpha = form.kappa * self.gamma[0]
        self.xi = self.beta = np.zeros(form.n)
        if form.has_slack:
            self.xi, self.beta = np.maximum(r, 0.0), form.kappa * form.caps - self.alpha
        self.sets = outcome.row_sets(block.task, self.alpha, *witness.sides(view.shift))


def totals(view: View, block: Block) -> tuple[Any, ...]:
    form, own = block.form, _Judged(view, block)
    r, counts = own.proof.r, np.zeros((4, 2), dtype=np.intp)
    for k, name in enumerate(SETS):
        counts[k, : view.halves] = list(map(len, _halved(own.sets[name], block, view.halves)))
    counts[3] = list(map(len, _by_class(own.sets["support"], block)))
    return (
        certificate.row_sums(form, own.gamma, r, own.proof.r_error),
        kkt.row_sums(form, r, own.xi, own.alpha, own.beta),
        _slack(form, r),
        float(r.max()),
        {block.number: counts},
    )


def slack_at(x: Array, block: Block) -> tuple[float]:
    return (_slack(block.form, block.form.accurate_shortfalls(x)[0]),)


def per_row(
    statement: Statement, view: View, classifier: Classifier, n: int, piece: Piece
) -> dict[str, list[NDArray]]:
    block, names = statement.block(piece), ("xi", "alpha", "beta")
    task, size = block.task, _size(block)
    values: dict[str, NDArray]
    if block.form.n:
        own = _Judged(view, block)
        values = {name: task.expand(getattr(own, name)) for name in names}
        sets, r = own.sets, own.proof.r
    else:
        values = {name: np.zeros(size) for name in names}
        sets, r = dict.fromkeys(SETS, np.arange(0)), np.empty(0)
    values["scores"] = outcome.row_scores(task, classifier, view.x, r)
    values["case"] = row_cases(size, sets["on_margin"], sets["violators"], task.data.weights)
    if task.program.paired:
        values["sign"] = np.repeat(np.array([1, -1], dtype=np.int8), size // 2)
    elif task.data.signs is not None:
        values["sign"] = task.data.signs.astype(np.int8)

    def among_all(index: Index) -> Index:
        half, row = np.divmod(index, size // view.halves)
        return half * n + piece.first + row

    parts = {name: np.split(array, view.halves) for name, array in values.items()}
    parts |= {name: list(map(among_all, _halved(sets[name], block, view.halves))) for name in SETS}
    negative, positive = _by_class(sets["support"], block)
    parts["by_class"] = [among_all(negative), among_all(positive)]
    parts["signed"] = [-values["alpha"][negative], values["alpha"][positive]]
    return parts


def overlap(
    statement: Statement, halves: int, weights: Multipliers, piece: Piece
) -> dict[str, list[NDArray]]:
    block = statement.block(piece)
    return {"weights": np.split(block.task.expand(weights.of(block)[0]), halves)}


def _slack(form: Form, r: Array) -> float:
    """The slacks' share of the objective."""
    return form.objective(np.zeros(form.rows.d + 1), r)


def _size(block: Block) -> int:
    return block.task.copies * block.task.data.points.n


def _halved(index: Index, block: Block, halves: int) -> list[Index]:
    return np.split(index, np.searchsorted(index, [_size(block) // 2] * (halves - 1)))


def _by_class(index: Index, block: Block) -> tuple[Index, Index]:
    if (signs := block.task.data.signs) is None:
        return index[:0], index
    positive = signs[index] > 0
    return index[~positive], index[positive]
