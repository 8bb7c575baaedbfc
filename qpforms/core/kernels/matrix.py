"""The Gram matrix of the training points, a cached block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qpforms.core import precise, threads
from qpforms.core.arrays import EPS, Array, Index
from qpforms.core.kernels import loops
from qpforms.core.kernels.tables import Table

EXTENDED_UNIT = float(np.finfo(np.longdouble).eps) / 2


@dataclass(frozen=True)
class Budget:
    cache_bytes: float = 2000 * 2**20
    # Scores near the margin are redone in extended precision if their relative error may be more.
    accuracy: float = 1e-12


@dataclass(frozen=True, eq=False)
class Product:
    """K·w as a pair, built up from changes to w whose absolute values add up to `effort`."""

    table: Table
    w: Array
    values: Array
    effort: Array
    size: Array  # at least |K|·effort

    @cached_property
    def error(self) -> Array:
        table, size = self.table, self.size
        return table.error(table.points, self.effort, size, EPS / 2) + 6 * EPS * size

    @cached_property
    def norm(self) -> tuple[float, float]:
        """√(wᵀKw) and a bound on its error."""
        square = float(precise.weighted_sum(self.values[0][:, None], self.w)[0, 0])
        doubt = float(np.abs(self.w) @ (self.error + EPS * np.abs(self.values[0])))
        norm = max(square, 0.0) ** 0.5
        return norm, min(doubt**0.5, doubt / norm) if norm else doubt**0.5


class KernelMatrix:
    """K, from `table` through a least-recently-used cache, or from `gram` if that is given."""

    def __init__(self, table: Table, norms: Array, budget: Budget, gram: Array | None) -> None:
        self.table, self.norms, self.budget, self.given = table, norms, budget, gram
        self.n = n = table.n
        self.capacity = n if gram is not None else int(min(n, max(budget.cache_bytes / (8 * n), 4)))
        self._rows = gram
        self._slot = np.full(n, -1) if gram is None else np.arange(n)
        self._owner, self._last_use = np.full(self.capacity, -1), np.zeros(self.capacity)
        self._time = 1
        # New memory is slower than a cheap kernel, whose cache grows only to hold the blocks.
        self._room = min(self.capacity, 128) if table.is_cheap else self.capacity
        self.last: Product | None = None

    def emptied(self) -> "KernelMatrix":
        return KernelMatrix(self.table, self.norms, self.budget, self.given)

    def gram(self, index: Index, signs: Array, out: Array) -> None:
        """Fill the top left of `out` with K[index][:, index], times the signs on both sides."""
        slots, self._room = self._slot[index], min(max(self._room, len(index)), self.capacity)
        self._last_use[slots[slots >= 0]] = self._time
        # Whole rows are worth computing only for multipliers that move, which is not known yet.
        uncached, fresh = np.flatnonzero(slots < 0), np.empty((0, 0))
        if len(uncached):
            table = self.table.take(index[uncached])
            fresh = table.values(table.points)
        loops.gather(self._storage(), slots, index, uncached, fresh, signs, out)

    def times(self, w: Array) -> Array:
        """K·w as a pair."""
        out = np.zeros((2, self.n))
        for slots, index in self._batches(np.flatnonzero(w != 0)):
            padding = -len(slots) % 4
            coef = np.append(w[index], np.zeros(padding))
            self._add(np.append(slots, np.full(padding, slots[0])), coef, out)
        return out

    def precise_times(self, w: Array) -> Product:
        """K·w, from the last product if w has barely changed or is merely rescaled."""
        last = self.last
        if last is not None and last.w.any():
            if np.count_nonzero(w != last.w) < np.count_nonzero(w) * 0.9:
                self.last = self._plus(last, w)
                return self.last
            largest = int(np.argmax(np.abs(last.w)))
            factor = w[largest] / last.w[largest]
            if (np.abs(w - factor * last.w) <= 3 * EPS * np.abs(w)).all():
                # The product's error allows for this once, so the result is not kept.
                values = precise.weighted_sum(last.values, np.array([factor, factor]))
                effort, size = abs(factor) * last.effort, abs(factor) * last.size
                return Product(self.table, w, values, effort, size)
        zero = np.zeros(self.n)
        self.last = self._plus(Product(self.table, zero, np.zeros((2, self.n)), zero, zero), w)
        return self.last

    def extended_times(self, product: Product, index: Index) -> tuple[Array, Array]:
        """Some entries of a product again, in extended precision: a pair and its error."""
        support = np.flatnonzero(product.w)
        if self.given is not None:
            values = [precise.weighted_sum(self.given[i, :, None], product.w) for i in index]
            return np.hstack(values), self.n * EPS**2 * product.size[index]
        table, w = self.table.take(support), product.w[support]
        values = np.empty((2, len(index)))
        for block in table.blocks(len(index)):
            # Along its last axis NumPy sums pairwise, in blocks of 128 terms.
            sums = (table.extended(self.table.points[index[block]]) * w).sum(axis=1)
            values[0, block] = sums
            values[1, block] = sums - values[0, block]
        size = product.size[index]
        error = self.table.error(self.table.points[index], product.effort, size, EXTENDED_UNIT)
        return values, error + 48 * EXTENDED_UNIT * size

    def _plus(self, base: Product, w: Array) -> Product:
        change = w - base.w
        if not change.any():
            return base
        if self.table.is_positive:  # summed apart, the two signs also give the absolute sum
            sums = [self.times(np.maximum(change, 0.0)), self.times(np.minimum(change, 0.0))]
            size = sums[0][0] - sums[1][0]
        else:
            sums, size = [self.times(change)], self.norms * (self.norms @ np.abs(change))
        values = precise.add(base.values, *sums)
        return Product(self.table, w.copy(), values, base.effort + np.abs(change), base.size + size)

    def _add(self, slots: Index, coef: Array, out: Array) -> None:
        rows = self._storage()
        threads.split(
            lambda part: loops.add_rows(rows, slots, coef, part.start, part.stop, out),
            self.n,
            len(slots) * self.n / 2,
        )

    def _batches(self, index: Index) -> Iterator[tuple[Index, Index]]:
        """Slots and rows for each batch; cached rows come first, before any eviction."""
        index = index[np.argsort(self._slot[index] < 0, kind="stable")]
        step = max(1, min(self._room // 2, max(2**20 // self.n, min(self.table.d, 256), 8)))
        for start in range(0, len(index), step):
            batch = index[start : start + step]
            yield self._fetch(batch), batch

    def _storage(self) -> Array:
        if self._rows is None:
            self._rows = np.empty((self.capacity, self.n))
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
            for block in self.table.blocks(len(missing)):
                self.table.fill(self.table.points[missing[block]], self._storage(), free[block])
            self._slot[missing], self._owner[free], self._last_use[free] = free, missing, self._time
        return self._slot[index]
