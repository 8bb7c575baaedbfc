"""A table's columns as numbers, and what keeps some cells from being one."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import scipy.sparse

from qpforms.cli.files import numerals
from qpforms.cli.files.table import Column, Table
from qpforms.data.unrounded import LONG
from qpforms.numerics.arrays import Array, Mask, Matrix

_SIGNS_OF_AMOUNTS = re.compile(r"[$€£¥%\s]")
_WITH_UNIT = re.compile(r"[-+−]?\d[\d.,]*\s*([^\d\s.,][^\d]*)")
# So many different numbers with one unit may be levels, such as 36 months and 60 months.
FEW_LEVELS = 20


@dataclass(frozen=True, eq=False)
class Flaw:
    """A column in which some cells are no finite numbers."""

    column: Column
    gaps: Mask
    unreadable: Mask  # the cells that hold something else
    different: int = 0  # the number of different cells, gaps aside
    is_words: bool = False  # whether it holds words, rather than numbers with mistakes among them


def decimal_mark(table: Table, columns: list[Column]) -> str:
    if table.is_sparse:
        return "."
    blocks = table.blocks([column for column in columns if isinstance(column, int)])
    texts = [block for block in blocks if _is_text(block)]
    if not texts:
        return "."
    return numerals.decimal_mark(
        texts[0] if len(texts) == 1 else np.hstack(texts), table.semicolons
    )


def read_matrix(table: Table, positions: list[int], mark: str) -> tuple[Matrix, list[Flaw]]:
    """The columns as floats, with NaN for each cell that is no number."""
    blocks = [_floats(block, mark) for block in table.blocks(positions)]
    if table.is_sparse:
        X = scipy.sparse.csr_array(blocks[0])
        flawed = np.unique(X.indices[~np.isfinite(X.data)])
        return X, [_flaw(table, positions[j], X[:, [j]].toarray()[:, 0]) for j in flawed]
    X = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
    flawed = np.flatnonzero(~np.isfinite(X).all(axis=0))
    return X, [_flaw(table, positions[j], X[:, j]) for j in flawed]


def read_vector(table: Table, column: Column, mark: str) -> tuple[Array, list[Flaw]]:
    values = _floats(table.column(column)[:, None], mark)[:, 0]
    return values, [] if np.isfinite(values).all() else [_flaw(table, column, values)]


def with_long_integers(X: Matrix, table: Table, positions: list[int]) -> Any:
    """X, with the file's own integers in the columns where floats may have rounded them."""
    if not isinstance(X, np.ndarray):
        is_long = (abs(X.data) >= LONG).any()
        return scipy.sparse.csr_array(table.blocks(positions)[0]) if is_long else X
    long_columns = np.flatnonzero((abs(X) >= LONG).any(axis=0))
    if not len(long_columns):
        return X
    unrounded = X.astype(object)
    for j in long_columns:
        for row, cell in enumerate(table.texts(positions[j])):
            with suppress(ValueError):
                unrounded[row, j] = int(cell)
    return unrounded


def _is_text(block: Any) -> bool:
    return block.dtype == numerals.TEXT


def _floats(block: Any, mark: str) -> Any:
    return numerals.numbers(block, mark) if _is_text(block) else block.astype(float, copy=False)


def _flaw(table: Table, column: Column, values: Array) -> Flaw:
    if not _is_text(table.column(column)):
        return Flaw(column, np.isnan(values), np.isinf(values))
    cells = table.texts(column)
    distinct = set(cells)
    missing = {c for c in distinct if numerals.is_missing(c) and not table.declares(column, c)}
    gaps = np.array([cell in missing for cell in cells])
    unreadable = ~np.isfinite(values) & ~gaps
    odd = Counter(compress(cells, unreadable))
    words = sum(count for cell, count in odd.items() if not _is_amount(cell))
    is_words = 2 * words > np.count_nonzero(~gaps) and not _are_measurements(odd)
    return Flaw(column, gaps, unreadable, len(distinct - missing), bool(is_words))


def _are_measurements(cells: Counter[str]) -> bool:
    """Whether they are numbers with one unit, such as 61.5 kg, that differ too much for levels."""
    units = {match and match[1] for match in map(_WITH_UNIT.fullmatch, cells)}
    are_varied = len(cells) > min(FEW_LEVELS, max(cells.total() / 2, 2))
    return len(units) == 1 and None not in units and are_varied


def _is_amount(cell: str) -> bool:
    """Whether the cell is a number, if only as $3 or 5%, which no one means as a category."""
    bare = _SIGNS_OF_AMOUNTS.sub("", cell)
    return numerals.is_number(bare) or numerals.fold(bare).lstrip("+-") in ("inf", "infinity")
