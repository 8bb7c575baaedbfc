"""Columns of categories as columns of 0 and 1."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from qpforms.cli.files import numerals
from qpforms.cli.files.table import Table, listed
from qpforms.numerics.arrays import Index

MAX_DENSE = 2**24  # entries; a larger table is kept sparse, as it is then nearly all zeros


@dataclass(frozen=True)
class Categories:
    """The values of one column, each of which gets a column of its own."""

    names: list[str]

    @classmethod
    def of(cls, table: Table, column: int, rows: Index) -> "Categories":
        counts = Counter(table.column(column)[rows].astype(numerals.TEXT).tolist())
        if column in table.levels:  # what the file declares to differ does, if only in letter case
            names = [level for level in dict.fromkeys(table.levels[column]) if level in counts]
        else:
            commonest = {numerals.key(cell): cell for cell, _ in reversed(counts.most_common())}
            names = sorted(commonest.values(), key=numerals.key)
        if respelt := sorted(set(counts) - set(names)):
            table.notes.append(
                f"read {listed(respelt)} in {table.title(column)} without regard to letter case, "
                "letter width or a final point"
            )
        return cls(names)

    def indicators(self, table: Table, column: int, rows: Index) -> scipy.sparse.csr_array:
        """A 1 in each row, or none if the row's value is not one of these."""
        cells = table.column(column)[rows].astype(numerals.TEXT).tolist()
        exact = {name: k for k, name in enumerate(self.names)}
        alike = {numerals.key(name): k for k, name in enumerate(self.names)}
        places = {cell: exact.get(cell, alike.get(numerals.key(cell), -1)) for cell in set(cells)}
        codes = np.array([places[cell] for cell in cells])
        known = np.flatnonzero(codes >= 0)
        if unseen := sorted(cell for cell, place in places.items() if place < 0):
            table.notes.append(
                f"{table.title(column)} has values unseen in training ({listed(unseen)}) in "
                f"{len(cells) - len(known):,} row(s), which get 0 in each of its columns"
            )
        entries = np.ones(len(known)), (known, codes[known])
        return scipy.sparse.csr_array(entries, shape=(len(cells), len(self.names)))


# The categories of the features that have any, by their places among the features.
Encoding = dict[int, Categories]


def encode(X: Any, table: Table, features: list[int], rows: Index, encoding: Encoding) -> Any:
    """X, which holds those rows and features, with indicators in place of its categories."""
    if not encoding:
        return X
    plain = [j for j in range(len(features)) if j not in encoding]
    numbers = X[:, plain]
    indicators = [own.indicators(table, features[j], rows) for j, own in encoding.items()]
    origins = [*plain, *(j for j, own in encoding.items() for _ in own.names)]
    order = np.argsort(origins, kind="stable")
    if table.is_sparse or len(rows) * len(origins) > max(MAX_DENSE, 2 * X.size):
        blocks = [scipy.sparse.csr_array(numbers.astype(float)), *indicators]
        return scipy.sparse.csr_array(scipy.sparse.hstack(blocks))[:, order]
    return np.hstack([numbers, *(block.toarray() for block in indicators)])[:, order]


def encoded_names(table: Table, features: list[int], encoding: Encoding) -> list[str | int]:
    names: list[str | int] = []
    for j, column in enumerate(features):
        name = table.name(column)
        names += [f"{name}={value}" for value in encoding[j].names] if j in encoding else [name]
    return names
