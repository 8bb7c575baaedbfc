"""A column of labels as two classes."""

import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qpforms.cli.files import numerals
from qpforms.cli.files.table import Column, Table, fold, listed
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array

Label = int | float | str


@dataclass(frozen=True, eq=False)
class Labels:
    values: NDArray  # each row's own label
    signs: Array
    negative: list[Label]
    positive: list[Label]

    @property
    def classes(self) -> NDArray:
        """What to call the two sides, −1 first."""
        sides = self.negative, self.positive
        names = [side[0] if len(side) == 1 else " or ".join(map(str, side[:12])) for side in sides]
        return np.array([names[0] if len(sides[0]) <= 12 else "the rest", names[1]], dtype=object)


def read_labels(table: Table, column: Column, wanted: list[str], mark: str) -> Labels:
    """The larger of two labels is +1, unless the positive ones are named."""
    cells = table.column(column).astype(numerals.TEXT).tolist()
    meanings = {cell: _label(cell, mark) for cell in set(cells)}
    values = [meanings[cell] for cell in cells]
    if missing := {label for label in meanings.values() if fold(str(label)) in _NOT_LABELS}:
        row = next(k for k, label in enumerate(values) if label in missing)
        raise InputError(f"The label is empty or missing at {table.place(row, column)}.")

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
        raise InputError(f"The label {found}, but two are needed. {remedy} another --label.")

    chosen = {_find(_label(name, mark), classes, wanted, found) for name in wanted} or {classes[1]}
    if len(chosen) == len(classes):
        raise InputError("--positive names every class, which leaves no negative one.")
    signs = np.array([1.0 if label in chosen else -1.0 for label in values])
    negative, positive = ([c for c in classes if (c in chosen) == side] for side in (False, True))
    return Labels(np.array(values, dtype=object), signs, negative, positive)


_NOT_LABELS = numerals.MISSING | {"inf", "-inf", "nat"}


def _label(cell: str, mark: str) -> Label:
    """A number if it is one, so that 1, +1 and 1.0 are one class and 10 sorts after 9."""
    cell = cell.strip()
    value = numerals.number(cell, "," if "," in cell and mark == "," else ".")
    if not abs(value) < 2**53:
        return unicodedata.normalize("NFC", cell)
    return int(value) if value.is_integer() else value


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
