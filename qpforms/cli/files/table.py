"""A file's cells, before any column has been given a role."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpforms.errors import InputError
from qpforms.numerics.arrays import Index, dense

# A column is a position among the cells, or the name of a vector that the file holds beside them.
Column = int | str


@dataclass(eq=False)
class Table:
    format: str
    cells: Any  # a 2-D array, a CSR array or a pandas DataFrame
    names: list[str] | None = None
    lines: Index | None = None  # each row's line in a text file, from 1
    vectors: dict[str, NDArray] = field(default_factory=dict)
    label: Column | None = None  # where the format itself says that the labels are
    semicolons: bool = False
    notes: list[str] = field(default_factory=list)  # whatever was skipped or assumed

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def take(self, positions: list[int]) -> Any:
        if hasattr(self.cells, "iloc"):
            frame = self.cells.iloc[:, positions]  # pandas 2 cannot fill integers, even with no gap
            return frame.to_numpy(na_value=np.nan) if frame.isna().any(axis=None) else frame.values
        return self.cells if len(positions) == self.width else self.cells[:, positions]

    def column(self, column: Column) -> NDArray:
        return self.vectors[column] if isinstance(column, str) else dense(self.take([column]))[:, 0]

    def name(self, column: Column) -> Column:
        """The column's name, or its position if it has none."""
        return column if isinstance(column, str) or not self.names else self.names[column] or column

    def title(self, column: Column) -> str:
        return f"column {self.name(column)!r:.60}"

    def place(self, row: int, column: Column) -> str:
        line = "" if self.lines is None else f"line {self.lines[row]}, "
        return f"{line}row {row}, {self.title(column)}"

    def matches(self, name: str) -> list[Column]:
        """The columns of that name, in any letter case unless some have it exactly."""
        named = [*enumerate(self.names or ()), *((key, key) for key in self.vectors)]
        exact = [column for column, own in named if own == name]
        return exact or [column for column, own in named if fold(own) == fold(name)]

    def find(self, wanted: str, option: str) -> Column:
        """The column with a name, or at a position from 0; −1 is the last."""
        found = self.matches(wanted)
        if re.fullmatch(r"[-+]?\d{1,18}", wanted) and -self.width <= int(wanted) < self.width:
            found = list(dict.fromkeys([*found, int(wanted) % self.width]))
        if len(found) > 1:
            options = " or ".join(f"{k - self.width if isinstance(k, int) else k}" for k in found)
            raise InputError(
                f"{option} {wanted!r} fits several columns. Count from the end instead: {options}."
            )
        if not found:
            names = [*(self.names or ()), *self.vectors]
            known = f"The names are {listed(names, 30)}" if names else "The file has no header"
            raise InputError(
                f"{option} {wanted!r} is not a column. {known}, "
                f"and positions run from 0 to {self.width - 1}."
            )
        return found[0]


def fold(text: str) -> str:
    """Text without its letter case, outer spaces and way of storing accents."""
    return unicodedata.normalize("NFC", text.strip().casefold())


def listed(values: Any, most: int = 12) -> str:
    values = list(values)
    return ", ".join(f"{value!r:.60}" for value in values[:most]) + ", ..." * (len(values) > most)
