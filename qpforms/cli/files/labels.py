"""A column of labels as two classes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qpforms.cli.files import numerals
from qpforms.cli.files.numerals import Label, fold
from qpforms.cli.files.table import Column, Table, listed
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array, Index, Mask

NAMED_CLASSES = 12  # a side with more classes is called "the rest"
_NOT_LABELS = numerals.MISSING | {"inf", "-inf", "nat"}


@dataclass(frozen=True, eq=False)
class Labels:
    values: NDArray  # each row's own label
    signs: Array
    negative: list[Label]
    positive: list[Label]

    @property
    def classes(self) -> NDArray:
        """What to call the two sides, −1 first."""
        negative = "the rest" if len(self.negative) > NAMED_CLASSES else _side_name(self.negative)
        return np.array([negative, _side_name(self.positive)], dtype=object)


def label_gaps(table: Table, column: Column) -> Mask:
    """The rows whose label is missing."""
    cells = table.texts(column)
    gaps = {c for c in set(cells) if fold(c) in _NOT_LABELS and not table.declares(column, c)}
    return np.array([cell in gaps for cell in cells])


def label_values(table: Table, column: Column, rows: Index, mark: str) -> list[Label]:
    cells = table.texts(column)
    meanings = {cell: numerals.label(cell, mark) for cell in set(cells)}
    # Spreadsheets can write −1 as (1) or 1-. As text it would sort last, and become the class +1.
    positives = [value for value in meanings.values() if not isinstance(value, str) and value > 0]
    negatives = {form.format(value): -value for value in positives for form in ("({})", "{}-")}
    meanings = {cell: negatives.get(cell, value) for cell, value in meanings.items()}
    return [meanings[cells[row]] for row in rows.tolist()]


def read_labels(table: Table, column: Column, rows: Index, wanted: list[str], mark: str) -> Labels:
    """The larger of two labels is +1, unless the positive ones are named."""
    values = label_values(table, column, rows, mark)
    counts = Counter(values)
    spellings = {fold(str(label)): label for label, _ in reversed(counts.most_common())}
    if len(spellings) == 2 < len(counts):
        table.notes.append(f"read the labels {listed(counts)} without regard to letter case")
        values = [spellings[fold(str(label))] for label in values]
    classes = sorted(set(values), key=lambda label: (isinstance(label, str), label))
    found = f"{table.title(column)} has {len(classes)} class{'es' * (len(classes) > 1)}"
    found += f" ({listed(classes)})"
    if len(classes) == 1 or (len(classes) > 2 and not wanted):
        remedy = "Name the positive class with --positive, or" if len(classes) > 2 else "Choose"
        remedy += " another --label."
        if len(classes) > 2 and all(numerals.is_number(str(label)) for label in classes):
            remedy += " To predict numbers, solve svr."
        raise InputError(f"The label {found}, but two are needed. {remedy}")

    named = {_find(numerals.label(name, mark), classes, wanted, found) for name in wanted}
    chosen = named or {classes[1]}
    if len(chosen) == len(classes):
        raise InputError("--positive names every class, which leaves no negative one.")
    signs = np.array([1.0 if label in chosen else -1.0 for label in values])
    negative = [label for label in classes if label not in chosen]
    positive = [label for label in classes if label in chosen]
    return Labels(np.array(values, dtype=object), signs, negative, positive)


def _side_name(side: list[Label]) -> Label:
    return side[0] if len(side) == 1 else " or ".join(map(str, side[:NAMED_CLASSES]))


def _find(label: Label, classes: list[Label], wanted: list[str], found: str) -> Label:
    alike = [other for other in classes if fold(str(other)) == fold(str(label))]
    if len(alike) == 1:
        return alike[0]
    if label in alike and (len(classes) == 2 or set(alike) <= set(wanted)):
        return label
    if alike:
        raise InputError(
            f"The labels {listed(alike)} differ only in letter case. Give each its own --positive "
            "if they are one class, and rename them if they are not."
        )
    raise InputError(f"--positive {label!r} is not a class: {found}.")
