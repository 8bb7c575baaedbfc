"""A file's cells, before any column has been given a role."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from qpforms.cli.files.header import Record
from qpforms.cli.files.numerals import TEXT, fold
from qpforms.errors import InputError
from qpforms.numerics.arrays import Index, dense

if TYPE_CHECKING:
    import pandas

BLOCK = 100_000  # cells at a time: as Python's strings they take several times the room

# A column is a position among the cells, or the name of a vector that the file holds beside them.
Column = int | str


@dataclass(eq=False)
class Table:
    format: str
    cells: Any  # a 2-D array of numbers or of text, a sparse array or a pandas DataFrame
    names: list[str] | None = None
    lines: Index | None = None  # each row's line in a text file, from 1
    vectors: dict[str, NDArray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # whatever was skipped or assumed
    semicolons: bool = False

    # What the format itself says about its columns:
    labels: list[Column] = field(default_factory=list)  # those that it offers as the label
    weight: Column | None = None
    row_names: Column | None = None
    withheld: list[Column] = field(default_factory=list)  # those that are no features
    # The values of each nominal column. Sparse cells hold their places in these lists.
    levels: dict[int, list[str]] = field(default_factory=dict)
    words: dict[int, NDArray] = field(default_factory=dict)  # free text among sparse cells
    first_index: int | None = None  # LIBSVM's index of column 0; its rows have no set length

    @property
    def height(self) -> int:
        return self.cells.shape[0]

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    @property
    def is_sparse(self) -> bool:
        return scipy.sparse.issparse(self.cells)

    def blocks(self, positions: list[int]) -> list[Any]:
        """Some columns, side by side in as few arrays as their types allow."""
        if hasattr(self.cells, "iloc"):
            return [self.column(k)[:, None] for k in positions]
        if positions and positions == list(range(positions[0], positions[-1] + 1)):
            return [self.cells[:, positions[0] : positions[-1] + 1]]  # a dense view copies nothing
        return [self.cells[:, positions]]

    def column(self, column: Column) -> NDArray:
        """A column as numbers or as text."""
        if isinstance(column, str):
            return self.vectors[column]
        if hasattr(self.cells, "iloc"):
            return series_cells(self.cells.iloc[:, column])
        if not self.is_sparse:
            return self.cells[:, column]
        if column in self.words:
            return self.words[column]
        values = dense(self.cells[:, [column]])[:, 0]
        if column not in self.levels:
            return values
        levels = np.array([*self.levels[column], "?"], dtype=TEXT)
        return levels[np.nan_to_num(values, nan=-1).astype(int)]

    def texts(self, column: Column) -> list[str]:
        return self.column(column).astype(TEXT, copy=False).tolist()

    def declares(self, column: Column, cell: str) -> bool:
        """Whether the file lists the cell among the column's values, so that even NA is no gap."""
        return cell != "?" and isinstance(column, int) and cell in self.levels.get(column, ())

    def is_nominal(self, column: Column) -> bool:
        """Whether the file declares that the column holds categories, and not just 0 and 1."""
        return column in self.levels and not is_indicator(self.levels[column])

    def name(self, column: Column) -> Column:
        """The column's name, or its position if it has none."""
        return column if isinstance(column, str) or not self.names else self.names[column] or column

    def title(self, column: Column) -> str:
        return f"column {self.name(column)!r:.60}"

    def argument(self, column: Column) -> str:
        """What to call the column in an option."""
        name = str(self.name(column))
        is_clear = self.matches(name) == [column] and not re.search(r"^-|,", name)
        return name if is_clear else str(column)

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


def text_cells(records: Iterator[Record], width: int) -> tuple[NDArray, Index]:
    """The records as a table of text, and their lines."""
    blocks = []
    lines = []
    while block := list(islice(records, 1 + BLOCK // width)):
        blocks.append(np.array([record.fitted(width) for record in block], dtype=TEXT))
        lines += [record.line for record in block]
    if not blocks:
        raise InputError("There is a header, but no rows below it.")
    return np.concatenate(blocks), np.array(lines)


def series_cells(series: "pandas.Series") -> NDArray:
    """A dataframe's column as numbers with NaN for its gaps, or as text with empty cells."""
    gaps = series.isna().to_numpy()
    if series.dtype.kind in "fiub" and not gaps.any():
        return series.to_numpy()
    if series.dtype.kind == "f":
        return series.to_numpy(float, na_value=np.nan)
    cells = np.array([str(value).strip() for value in series.tolist()], dtype=TEXT)
    cells[gaps] = ""
    return cells


def is_indicator(levels: list[str]) -> bool:
    """Whether a nominal column is its own encoding."""
    return sorted(map(fold, levels)) in (["0", "1"], ["false", "true"])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(values: Iterable[object], most: int = 12) -> str:
    shown = [f"{value!r:.60}" for value in islice(values, most + 1)]
    return ", ".join(shown if len(shown) <= most else [*shown[:most], "..."])
