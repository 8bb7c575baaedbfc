"""The Gram matrix of the training points, a cached block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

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
    """K·w as a pair, with a bound on its error and on the terms' absolute sum."""

    w: Array
    values: Array
    error: Array
    size: Array


class KernelMatrix:
    """K, from `table` through a least-recently-used cache, or from `gram` if that is given."""

    def __init__(self, table: Table, norms: Array, budget: Budget, gram: Array | None) -> None:
        self.table, self.norms, self.budget, self.given = table, norms, budget, gram
        self.n = n = table.n
        self.capacity = n if gram is not None else int(min(n, max(budget.cache_bytes / (8 * n), 4)))
        self._rows = gram
        self._slot = np.full(n, -1) if gram is None else np.arange(n)
        self._owner, self._last_use = np.full(self.capacity, -1), np.zeros(self.capacity)
        self._time = 0
        self.last: Product | None = None

    def emptied(self) -> "KernelMatrix":
        return KernelMatrix(self.table, self.norms, self.budget, self.given)

    def gram(self, index: Index, signs: Array, out: Array) -> None:
        """Fill the top left of `out` with K[index][:, index], times the signs on both sides."""
        if len(index) > self.capacity // 2 and self.capacity < self.n:
            rows = self.table.take(index).values(self.table.points[index])
            slots = columns = np.arange(len(index))
        else:
            rows, slots, columns = *self._fetch(index), index
        loops.gather(rows, slots, columns, signs, out)

    def times(self, w: Array) -> Array:
        """K·w in plain floats."""
        out = np.zeros(self.n)
        for rows, slots, index in self._batches(np.flatnonzero(w != 0)):
            self._add(rows, slots, w[index], out)
        return out

    def precise_times(self, w: Array) -> Product:
        """K·w, from the last product if w has barely changed or is merely rescaled."""
        last, product = self.last, None
        if last is not None and last.w.any():
            largest = int(np.argmax(np.abs(last.w)))
            factor = w[largest] / last.w[largest]
            change = w - last.w
            if np.count_nonzero(change) <= np.count_nonzero(w) // 2:
                product = self._plus(last, w, change)
            elif (np.abs(w - factor * last.w) <= 3 * EPS * np.abs(w)).all():
                values = precise.weighted_sum(last.values, np.array([factor, factor]))
                size = abs(factor) * last.size
                product = Product(w, values, abs(factor) * last.error + 4 * EPS * size, size)
                return product  # not kept, so that these errors do not pile up
        zero = np.zeros(self.n)
        self.last = product or self._plus(Product(zero, np.zeros((2, self.n)), zero, zero), w, w)
        return self.last

    def extended_times(self, product: Product, index: Index) -> tuple[Array, Array]:
        """Some entries of a product again, in extended precision: a pair and its error."""
        support = np.flatnonzero(product.w)
        table, w = self.table.take(support), product.w[support]
        values = np.empty((2, len(index)))
        for block in table.blocks(len(index)):
            # Along its last axis NumPy sums pairwise, in blocks of 128 terms.
            sums = (table.extended(self.table.points[index[block]]) * w).sum(axis=1)
            values[0, block] = sums
            values[1, block] = sums - values[0, block]
        size = product.size[index]
        error = self.table.error(self.table.points[index], np.abs(product.w), size, EXTENDED_UNIT)
        return values, error + 48 * EXTENDED_UNIT * size

    def _plus(self, base: Product, w: Array, change: Array) -> Product:
        if not change.any():
            return base
        sums = []
        for part in (change > 0, change < 0):  # apart, as their difference gives the absolute sum
            total = np.zeros((2, self.n))
            for rows, slots, index in self._batches(np.flatnonzero(part)):
                more = precise.weighted_sum(rows, change[index], slots)
                total = precise.weighted_sum(np.concatenate([total, more]), np.ones(4))
            sums.append(total)
        size = np.abs(change)
        absolute = np.abs(sums[0][0] - sums[1][0])
        if not self.table.is_positive:
            absolute = self.norms * (self.norms @ size)
        # A change from a nonzero w was itself rounded.
        error = self.table.error(self.table.points, size, absolute, EPS / 2)
        error += (EPS if base.w.any() else self.n * EPS**2) * absolute
        values = precise.weighted_sum(np.concatenate([base.values, *sums]), np.ones(6))
        return Product(w.copy(), values, base.error + error, base.size + absolute)

    def _add(self, rows: Array, slots: Index, coef: Array, out: Array) -> None:
        threads.split(
            lambda part: loops.add_rows(rows, slots, coef, part.start, part.stop, out),
            self.n,
            len(slots) * self.n / 2,
        )

    def _batches(self, index: Index) -> Iterator[tuple[Array, Index, Index]]:
        """Storage, slots and rows for each batch; cached rows come first, before any eviction."""
        index = index[np.argsort(self._slot[index] < 0, kind="stable")]
        step = max(1, min(self.capacity // 2, 2**26 // self.n))
        for start in range(0, len(index), step):
            batch = index[start : start + step]
            yield *self._fetch(batch), batch

    def _fetch(self, index: Index) -> tuple[Array, Index]:
        if self._rows is None:
            self._rows = np.empty((self.capacity, self.n))
        self._time += 1
        slots = self._slot[index]
        self._last_use[slots[slots >= 0]] = self._time
        missing = np.unique(index[slots < 0])
        if len(missing):
            free = np.argsort(self._last_use, kind="stable")[: len(missing)]
            evicted = self._owner[free]
            self._slot[evicted[evicted >= 0]] = -1
            for block in self.table.blocks(len(missing)):
                self.table.fill(self.table.points[missing[block]], self._rows, free[block])
            self._slot[missing], self._owner[free], self._last_use[free] = free, missing, self._time
        return self._rows, self._slot[index]
