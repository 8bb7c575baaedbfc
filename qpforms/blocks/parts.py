"""A block as an ordinary form, and the small state that gives its multipliers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from qpforms.blocks.survey import Reader, Survey
from qpforms.data.data import Data
from qpforms.data.rows import MatrixRows
from qpforms.data.sources.base import Piece
from qpforms.form.form import Form
from qpforms.form.programs import Program
from qpforms.form.task import Task
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array, DoubleDouble, Index, where
from qpforms.numerics.halfspaces import ONE_GROUP, Halfspaces, fill_shortfalls

# A row's id is its block's number times this, plus its place in the block's form.
ID_STRIDE = 2**36


@dataclass(frozen=True, eq=False)
class Block:
    number: int
    task: Task

    @cached_property
    def form(self) -> Form:
        """The block's rows, with a moment that is theirs alone."""
        return replace(self.task.form, held=np.zeros((2, self.task.form.d + 1)))


@dataclass(frozen=True, eq=False)
class BlockProgram:
    """A program on all blocks, small enough to send with every pass."""

    reader: Reader
    program: Program
    value: float
    total_weight: Fraction

    @classmethod
    def of(cls, survey: Survey, program: Program, value: float) -> "BlockProgram":
        return cls(survey.reader, program, value, precise.to_fraction(survey.total))

    def on(self, data: Data) -> Task:
        return Task(self.program, data, self.value, total_weight=self.total_weight)

    def block(self, piece: Piece) -> Block:
        return Block(piece.number, self.on(self.reader.read(piece)))

    def run(self, job: Callable[[Block], Any], piece: Piece) -> Any:
        block = self.block(piece)
        return job(block) if block.form.n else None


@dataclass(frozen=True, eq=False)
class AllMultipliers:
    """γ on every row. The working rows have their own, and the rest are held.

    A held γ_i is that of the hinge rounded off within ±h at x, or else `level` times its cap.
    """

    x: DoubleDouble
    h: float = np.inf
    level: float | None = None
    ids: Index = field(default_factory=lambda: np.empty(0, dtype=np.intp))  # in order
    gamma: Array = field(default_factory=lambda: np.empty((2, 0)))

    def shortfalls(self, form: Form) -> Array:
        """Those at x. Where γ depends on their digits, any worker gets the same, bit for bit."""
        r, _ = form.accurate_shortfalls(self.x)
        if self.level is None and len(near := where(np.abs(r) < 2 * self.h)):
            X, _ = form.rows.block(near)
            exact = np.empty(len(near))
            size = form.margin_size(self.x[0]) + form.q_size
            fill_shortfalls(X, self.x, form.halfspaces.take(near), size, form.d + 4, np.inf, exact)
            r[near] = exact
        return r

    def held(self, form: Form, r: Array | None = None) -> Array:
        if self.level is not None:
            return form.caps.copy() if self.level else np.zeros(form.n)
        return smoothed(form, self.shortfalls(form) if r is None else r, self.h)

    def working(self, block: Block) -> tuple[Index, slice]:
        """The working rows' places in a block, and among `ids`."""
        base = block.number * ID_STRIDE
        own = slice(*np.searchsorted(self.ids, [base, base + ID_STRIDE]))
        return self.ids[own] - base, own

    def of(self, block: Block) -> Array:
        """A block's γ, as a double-double."""
        gamma = precise.widen(self.held(block.form))
        (index, own) = self.working(block)
        gamma[:, index] = self.gamma[:, own]
        return gamma


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows on their way to the driver."""

    ids: Index
    X: Array
    sign: Array
    a: Array
    caps: Array
    held: Array  # their γ so far
    rank: Array  # when there are too many, the lowest stay

    @classmethod
    def of(cls, block: Block, index: Index, held: Array, rank: Array, limit: int) -> "Batch":
        best = _lowest(rank, limit)
        index = index[best]
        form = block.form
        own = form.sign[index], form.a[index], form.caps[index], held[index]
        return cls(block.number * ID_STRIDE + index, form.rows.block(index)[0], *own, rank[best])

    @classmethod
    def join(cls, batches: Sequence["Batch"], limit: int | None = None) -> "Batch":
        whole = cls(*(np.concatenate([vars(b)[f.name] for b in batches]) for f in fields(cls)))
        if limit is None or len(whole.ids) <= limit:
            return whole
        return whole.take(_lowest(whole.rank, limit))

    def take(self, index: Index) -> "Batch":
        return Batch(*(values[index] for values in vars(self).values()))

    def form(self, like: Form, held: DoubleDouble) -> Form:
        rows = MatrixRows(self.X, like.rows.extent)
        halfspaces = Halfspaces(like.q, self.sign, self.a, ONE_GROUP)
        return Form(rows, halfspaces, self.caps, like.cost, like.demand, held=held)


def smoothed(form: Form, r: Array, h: float) -> Array:
    """The multipliers of the hinge that is rounded off within ±h."""
    # In place, as Dask's workers return freed memory at once, which makes every new array slow.
    gamma = np.clip(r, -h, h)
    gamma /= 2 * h
    gamma += 0.5
    gamma *= form.caps
    return gamma


def _lowest(rank: Array, limit: int) -> Index:
    return np.arange(len(rank)) if len(rank) <= limit else np.argpartition(rank, limit)[:limit]
