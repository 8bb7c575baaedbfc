"""The Gram matrix of the training points, a cached block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qpforms.data.kernels import precise_values, value_loops
from qpforms.data.kernels.functions import Precomputed
from qpforms.data.kernels.values import GivenValues, KernelValues, TiledRBFValues
from qpforms.numerics import precise, threads
from qpforms.numerics.arrays import EPS, Array, Index, where

# Scores may be off by this share of tol. On separable data the gap is up to five times that.
ENOUGH_ACCURACY = 0.15
# A cheap kernel starts with room for this many rows, as new memory is slower than it is.
FIRST_ROOM = 128
# The solver's blocks may take this much beside the cache, and this share of a cache that is in use.
BLOCK_ALLOWANCE, BLOCK_SHARE = 100 * 2**20, 0.25
BATCH_ROWS = 2048  # the most that are fetched at a time, as their points are copied
# A score is computed again only if that would shrink its error by this factor.
WORTH_SHARPENING = 1e4
# A product is updated, and not redone, if under this share of the entries of w have changed. The
# change may then be FAR_CHANGE times |w|₁, and otherwise NEAR_CHANGE, or its error would swamp.
FEW_CHANGES, FAR_CHANGE, NEAR_CHANGE = 0.9, 1e3, 1e-3


@dataclass(frozen=True)
class Budget:
    """The memory that a solve may spend on kernel values, and the accuracy that it needs."""

    cache_bytes: float = 2000 * 2**20
    # Scores near the margin are redone to 30 digits if their relative error may be more.
    accuracy: float = 1e-12


@dataclass(frozen=True, eq=False)
class Product:
    """K·w as a double-double: a start with `start_error`, plus changes in plain floats."""

    table: KernelValues
    w: Array
    values: Array
    start_error: Array
    effort: Array  # the changes' absolute values, added up
    size: Array  # at least |K|·effort

    @classmethod
    def start(cls, table: KernelValues, w: Array, values: Array, error: Array) -> "Product":
        return cls(table, w, values, error, np.zeros(len(w)), np.zeros(len(w)))

    @cached_property
    def error(self) -> Array:
        table, size = self.table, self.size
        return self.start_error + table.error(table.points, self.effort, size) + 6 * EPS * size

    @cached_property
    def norm(self) -> tuple[float, float]:
        """√(wᵀKw) and a bound on its error."""
        square = float(precise.weighted_sum(self.values[0][:, None], self.w)[0, 0])
        doubt = float(np.abs(self.w) @ (self.error + EPS * np.abs(self.values[0])))
        norm = max(square, 0.0) ** 0.5
        return norm, min(doubt**0.5, doubt / norm) if norm else doubt**0.5


class KernelMatrix:
    """K: from `gram` if that is given, from tiles, or through a least-recently-used cache."""

    def __init__(
        self,
        table: KernelValues,
        norms: Array,
        budget: Budget,
        gram: Array | None = None,
        defect: Array | None = None,
    ) -> None:
        self.defect = defect  # of a given matrix that is not proven semidefinite
        self.table = table
        self.norms = norms
        self.budget = budget
        self.given = gram
        self.n = table.n
        self.last: Product | None = None
        self._allot(table if isinstance(table, TiledRBFValues) else None)
        if table.is_cheap:
            self._room = min(self.capacity, FIRST_ROOM)

    def keep_rows(self, budget: Budget) -> None:
        """Cache even a cheap kernel's rows, as many solves will want the same."""
        self.budget = budget
        self._allot(None)

    def _allot(self, tiled: TiledRBFValues | None) -> None:
        """Share the budget between the solver's blocks and an empty cache, which tiles need not."""
        n, gram, cache_bytes = self.n, self.given, self.budget.cache_bytes
        is_cached = gram is None and tiled is None
        row_bytes = min(8 * n * n, (1 - BLOCK_SHARE) * cache_bytes) if is_cached else 0
        self.block_bytes = BLOCK_ALLOWANCE + cache_bytes - row_bytes
        self.capacity = n if gram is not None else int(min(n, max(row_bytes / (8 * n), 4)))
        self._tiled = tiled
        self._rows = gram
        self._slot = np.full(n, -1) if gram is None else np.arange(n)
        self._owner = np.full(self.capacity, -1)
        self._last_use = np.zeros(self.capacity)
        self._time = 1
        self._room = self.capacity

    def fill_rows(self, index: Index, out: Array, slots: Index) -> None:
        """Set out[slots] to K[index], and keep those rows for later products if rows are kept."""
        if self._tiled is not None:
            self._tiled.fill(self._tiled.points[index], out, slots)
            return
        self._storage()  # which may lower the room
        for start in range(0, len(index), self._room):
            batch = slice(start, start + self._room)
            out[slots[batch]] = self._storage()[self._fetch(index[batch])]

    @classmethod
    def of_gram(
        cls, gram: Array, table: KernelValues | None = None, defect: Array | None = None
    ) -> "KernelMatrix":
        table = table or GivenValues(Precomputed(), np.arange(len(gram), dtype=np.float64)[:, None])
        return cls(table, np.sqrt(np.abs(gram.diagonal())), Budget(), gram, defect)

    def emptied(self) -> "KernelMatrix":
        return KernelMatrix(self.table, self.norms, self.budget, self.given, self.defect)

    def gram(self, index: Index, signs: Array, out: Array) -> None:
        """Fill the top left of `out` with K[index][:, index], times the signs on both sides."""
        if self._tiled is None:
            self._gather(index, out)
        else:
            self._tiled.gram(index, out)
        if signs.min() < signs.max():
            corner = out[: len(index), : len(index)]
            corner *= signs
            corner *= signs[:, None]

    def times(self, w: Array) -> Array:
        """K·w as a double-double."""
        if self._tiled is not None:
            return self._tiled.times(w)
        out = np.zeros((2, self.n))
        for slots, index in self._batches(np.flatnonzero(w != 0)):
            padding = -len(slots) % 4
            coef = np.append(w[index], np.zeros(padding))
            self._add(np.append(slots, np.full(padding, slots[0])), coef, out)
        return out

    def precise_times(self, w: Array) -> Product:
        """K·w, from the last product if few entries of w have changed, or all by very little."""
        base = self.last
        if base is not None and np.array_equal(w, base.w):
            return base
        if base is None or not _is_near(w, base.w):
            zero = np.zeros(self.n)
            base = Product.start(self.table, zero, np.zeros((2, self.n)), zero)
        self.last = self._plus(base, w)
        return self.last

    def sharpened(self, product: Product, index: Index) -> Product:
        """The product with some entries computed again to 30 digits, which becomes the last."""
        support = np.flatnonzero(product.w)
        w = product.w[support]
        values = product.values.copy()
        error = product.error.copy()
        least = self.table.precise_error * (self.norms @ np.abs(product.w)) * self.norms
        index = index[error[index] > WORTH_SHARPENING * least[index]]
        if not len(index):
            return product
        if self.given is None:
            values[:, index] = self.table.precise_sums(index, support, w)
        else:
            rows = (precise.widen(self.given[i, support]) for i in index)
            values[:, index] = precise_values.weighted_sums(rows, w)
        error[index] = 2 * least[index]
        self.last = Product.start(self.table, product.w, values, error)
        return self.last

    def _gather(self, index: Index, out: Array) -> None:
        slots = self._slot[index]
        self._room = min(max(self._room, len(index)), self.capacity)
        self._last_use[slots[slots >= 0]] = self._time
        value_loops.gather(self._storage(), slots, index, out)
        # Whole rows are worth computing only for multipliers that move, which is not known yet.
        uncached = where(slots < 0)
        if len(uncached):
            table = self.table.take(index[uncached])
            for block in table.blocks(table.n):
                out[np.ix_(uncached[block], uncached)] = table.values(table.points[block])
        value_loops.mirror(out, len(index))

    def _plus(self, base: Product, w: Array) -> Product:
        change = w - base.w
        if not change.any():
            return base
        if self.table.is_positive:  # summed apart, the two signs also give the absolute sum
            self._prefetch(where(change != 0))
            sums = [self.times(np.maximum(change, 0.0)), self.times(np.minimum(change, 0.0))]
            size = sums[0][0] - sums[1][0]
        else:
            sums = [self.times(change)]
            size = self.norms * (self.norms @ np.abs(change))
        values = precise.add(base.values, *sums)
        effort = base.effort + np.abs(change)
        return Product(self.table, w.copy(), values, base.start_error, effort, base.size + size)

    def _prefetch(self, index: Index) -> None:
        """Compute rows together if they all fit, since BLAS gains by tall blocks."""
        if self._tiled is None and self.given is None:
            self._storage()  # which may lower the room
            if len(index) <= min(self._room, BATCH_ROWS):
                self._fetch(index)

    def _add(self, slots: Index, coef: Array, out: Array) -> None:
        rows = self._storage()
        threads.share(
            lambda part: value_loops.add_rows(rows, slots, coef, part.start, part.stop, out),
            self.n,
            len(slots) * self.n,
        )

    def _batches(self, index: Index) -> Iterator[tuple[Index, Index]]:
        """Slots and rows for each batch; cached rows come first, before any eviction."""
        self._storage()  # which may lower the room
        index = index[np.argsort(self._slot[index] < 0, kind="stable")]
        step = max(1, min(self._room // 2, BATCH_ROWS))
        for start in range(0, len(index), step):
            batch = index[start : start + step]
            yield self._fetch(batch), batch

    def _storage(self) -> Array:
        while self._rows is None:
            try:
                self._rows = np.empty((self.capacity, self.n))
            except MemoryError:  # it is only a cache
                if self.capacity < 16:
                    raise
                self.capacity //= 4
                self._room = min(self._room, self.capacity)
        return self._rows

    def _fetch(self, index: Index) -> Index:
        self._time += 1
        slots = self._slot[index]
        self._last_use[slots[slots >= 0]] = self._time
        missing = index[slots < 0]
        if len(missing):
            free = np.flatnonzero(self._owner[: self._room] < 0)[: len(missing)]
            if len(free) < len(missing):
                free = np.argpartition(self._last_use[: self._room], len(missing) - 1)[
                    : len(missing)
                ]
            evicted = self._owner[free]
            self._slot[evicted[evicted >= 0]] = -1
            self.table.fill(self.table.points[missing], self._storage(), free)
            self._slot[missing] = free
            self._owner[free] = missing
            self._last_use[free] = self._time
        return self._slot[index]


def _is_near(w: Array, last: Array) -> bool:
    change = np.abs(w - last)
    few = np.count_nonzero(change) < FEW_CHANGES * np.count_nonzero(w)
    return bool(change.sum() <= (FAR_CHANGE if few else NEAR_CHANGE) * np.abs(w).sum())
