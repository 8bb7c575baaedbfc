"""The row operators of compiled loops, for dense and sparse rows alike.

An index past the last row counts on into a second copy of the rows, as a paired program has them.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from qpforms.numerics.arrays import Array, Index, Matrix, frozen
from qpforms.numerics.jit import INNER, REORDERED, borrowed, prefetch, stretch

Stored = Any  # a dense array, or a sparse one's entries, columns and starts
AHEAD = 8  # how many rows early to `fetch`
LINE = 8  # floats in a cache line
FETCHED = 64  # entries of a row, after which the processor has seen the pattern
CACHED_ROWS = 10_000  # about how many short rows the cache holds


def stored(X: Matrix) -> Stored:
    # Always read-only, as numba compiles again for each mutability.
    if isinstance(X, np.ndarray):
        return frozen(np.ascontiguousarray(X))
    # Unsigned indices spare the loops a test for negative ones.
    unsigned = (a.view(np.uint32) if a.dtype == np.int32 else a for a in (X.indices, X.indptr))
    return frozen(X.data), *map(frozen, unsigned)


def row(X: Stored, i: int) -> tuple[Array, Any]:
    """The stored entries of x_i, and their columns, which are None if it is dense."""
    raise NotImplementedError("only compiled code can call this")


def combine(X: Stored, index: Index, coef: Array, v: Array) -> None:
    """v += Σ coef[k]·x_index[k]."""
    raise NotImplementedError("only compiled code can call this")


@overload(row, jit_options=INNER)
def _row(X: Stored, i: int) -> Any:
    def dense(X: Stored, i: int) -> tuple[Array, Any]:
        return borrowed(X[np.uint64(i if i < len(X) else i - len(X))]), None

    def sparse(X: Stored, i: int) -> tuple[Array, Any]:
        data, columns, starts = X
        k = i if i < len(starts) - 1 else i - len(starts) + 1
        start = np.intp(starts[np.uint64(k)])
        stop = np.intp(starts[np.uint64(k + 1)])
        return stretch(data, start, stop), stretch(columns, start, stop)

    return dense if isinstance(X, types.Array) else sparse


@register_jitable(**INNER)
def entry_of(values: Any, i: int | np.integer) -> Any:
    """Row i's entry, of a vector that has one for each row or a single one for all."""
    return values[np.uint64(i) * np.uint64(len(values) > 1)]


@register_jitable(**INNER, **REORDERED)
def dot(entries: Array, columns: Any, v: Array) -> float:
    total = 0.0
    for p in range(len(entries)):
        total += entries[p] * v[p if columns is None else columns[p]]
    return total


@register_jitable(**INNER, **REORDERED)
def add(entries: Array, columns: Any, factor: float, v: Array) -> None:
    for p in range(len(entries)):
        v[p if columns is None else columns[p]] += factor * entries[p]


@register_jitable(**INNER)
def fetch(entries: Array, columns: Any) -> None:
    """Start loading a row from memory."""
    for p in range(0, min(len(entries), FETCHED), LINE):
        prefetch(entries, p)
        if columns is not None:
            prefetch(columns, p)


@register_jitable(**INNER, **REORDERED)
def scores(X: Stored, index: Index, v: Array, out: Array) -> None:
    """out[k] = <x_index[k], v>."""
    scattered = is_scattered(index)
    for k in range(len(index)):
        if scattered and k + AHEAD < len(index):
            fetch(*row(X, index[k + AHEAD]))
        entries, columns = row(X, index[k])
        out[k] = dot(entries, columns, v)


@register_jitable(**INNER)
def is_scattered(index: Index) -> bool:
    """Whether rows lie too far apart for the cache, or for the processor to guess the next."""
    return len(index) > 0 and abs(index[-1] - index[0]) > 2 * len(index) + CACHED_ROWS


@overload(combine, jit_options=INNER | REORDERED)
def _combine(X: Stored, index: Index, coef: Array, v: Array) -> Any:
    def dense(X: Stored, index: Index, coef: Array, v: Array) -> None:
        # Four rows at a time, as short rows would wait for each other's stores.
        whole = len(index) - len(index) % 4
        scattered = is_scattered(index)
        for k in range(0, whole, 4):
            for ahead in range(k + AHEAD, min(k + AHEAD + 4, whole) if scattered else 0):
                fetch(*row(X, index[ahead]))
            x0 = row(X, index[k])[0]
            x1 = row(X, index[k + 1])[0]
            x2, x3 = row(X, index[k + 2])[0], row(X, index[k + 3])[0]
            c0 = coef[k]
            c1 = coef[k + 1]
            c2 = coef[k + 2]
            c3 = coef[k + 3]
            for j in range(len(x0)):
                v[j] += c0 * x0[j] + c1 * x1[j] + c2 * x2[j] + c3 * x3[j]
        for k in range(whole, len(index)):
            entries, columns = row(X, index[k])
            add(entries, columns, coef[k], v)

    def sparse(X: Stored, index: Index, coef: Array, v: Array) -> None:
        scattered = is_scattered(index)
        for k in range(len(index)):
            if scattered and k + AHEAD < len(index):
                fetch(*row(X, index[k + AHEAD]))
            if coef[k]:
                entries, columns = row(X, index[k])
                add(entries, columns, coef[k], v)

    return dense if isinstance(X, types.Array) else sparse
