"""Tell when a block comes back changed, or in another order, in a later pass."""

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from qpforms.data.sources.base import Piece, changed
from qpforms.numerics.arrays import Array

# Nothing reorders a file's rows, so a few of them are enough to notice that it was rewritten.
SAMPLED_ROWS = 16


@dataclass(frozen=True)
class Checksums:
    step: int  # between the rows that are covered
    X: int
    y: int
    weights: int

    @classmethod
    def of(cls, X: Array, piece: Piece, *, of_every_row: bool) -> "Checksums":
        step = 1 if of_every_row else 1 + len(X) // SAMPLED_ROWS
        return cls(step, _of_rows(X[::step]), _of(piece.y, step), _of(piece.weights, step))

    def verify(self, X: Array, piece: Piece) -> None:
        if _of_rows(X[:: self.step]) != self.X:
            raise changed("X", piece.first)
        if _of(piece.y, self.step) != self.y:
            raise changed("y", piece.first)
        if _of(piece.weights, self.step) != self.weights:
            raise changed("The weights", piece.first)


def _of_rows(X: Array) -> int:
    # One integer for each row is exact on any worker, and quicker than a CRC of every byte.
    bits = X.view(np.uint64)
    odd_numbers = np.arange(1, 2 * X.shape[1], 2, dtype=np.uint64)
    sums = np.einsum("ij,j->i", bits, odd_numbers)
    # Two changes of sign cancel in such a sum, so a few rows are also taken in full.
    few = X[:: 1 + len(X) // SAMPLED_ROWS]
    return zlib.crc32(sums.tobytes(), zlib.crc32(few.tobytes()))


def _of(values: ArrayLike | None, step: int) -> int:
    if values is None:
        return 0
    array = np.asarray(values).ravel()[::step]
    if array.dtype == object:  # whose bytes are addresses
        import pandas

        codes, distinct = pandas.factorize(array)
        return zlib.crc32(codes.tobytes(), zlib.crc32(repr(distinct.tolist()).encode()))
    if array.dtype.kind == "f":  # a long double has padding, which may hold anything
        array = array.astype(np.float64, copy=False)
    return zlib.crc32(array.tobytes())
