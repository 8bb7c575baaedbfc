"""All that keeps a table from being used, said at once, with the options that settle it."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from qpforms.cli.files import numerals
from qpforms.cli.files.cells import Flaw
from qpforms.cli.files.table import Column, Table
from qpforms.errors import InputError
from qpforms.numerics.arrays import Index, Mask

SHOWN = 40  # lines of a message, each about one column
FEW_CATEGORIES = 20  # so many different words may be categories, however short the table is


def is_free_text(different: int, rows: int) -> bool:
    """Whether a column's words mostly differ, as names do, so that they teach a model nothing."""
    return different > max(FEW_CATEGORIES, rows / 2)


@dataclass
class Obstacles:
    table: Table
    mark: str
    drop_incomplete: bool
    problems: list[str] = field(default_factory=list)
    to_ignore: list[Column] = field(default_factory=list)
    has_words: bool = False
    gaps: dict[Column, Mask] = field(default_factory=dict)

    def add_features(self, flaws: list[Flaw], encoded: Collection[Column]) -> None:
        """The flaws of columns that may be encoded or left out."""
        height = self.table.height
        for flaw in flaws:
            is_hopeless = False
            if flaw.is_words and flaw.column not in encoded:
                self._add_words(flaw)
                is_hopeless = is_free_text(flaw.different, height - flaw.gaps.sum())
                self.has_words |= not is_hopeless
            elif flaw.column not in encoded and flaw.unreadable.any():
                self._add_unreadable(flaw)
                is_hopeless = True
            self.add_gaps(flaw.column, flaw.gaps)
            if is_hopeless or 2 * flaw.gaps.sum() > height:
                self.to_ignore.append(flaw.column)

    def add_required(self, flaws: list[Flaw], why: str) -> None:
        """The flaws of columns that must be numbers."""
        for flaw in flaws:
            if flaw.unreadable.any():
                self._add_unreadable(flaw, why)
            self.add_gaps(flaw.column, flaw.gaps)

    def add_gaps(self, column: Column, gaps: Mask) -> None:
        if not gaps.any():
            return
        self.gaps[column] = gaps
        if not self.drop_incomplete:
            count = f"{gaps.sum():,} of {self.table.height:,}"
            self.problems.append(f"{self._first(column, gaps)}: {count} cells are missing.")

    def complete_rows(self, ignoring: Collection[Column] = ()) -> Index:
        is_complete = np.ones(self.table.height, dtype=bool)
        for column, gaps in self.gaps.items():
            if column not in ignoring:
                is_complete &= ~gaps
        return np.flatnonzero(is_complete)

    def rows_to_use(self) -> Index:
        """The complete rows, or an error that names every obstacle."""
        rows = self.complete_rows()
        height = self.table.height
        if self.drop_incomplete and not len(rows):
            self.problems.append(f"Every row has a missing cell: {self._gap_counts()}.")
        if self.problems:
            raise InputError(self._message())
        if len(rows) < height:
            self.table.notes.append(
                f"left out {height - len(rows):,} of {height:,} rows for missing cells: "
                + self._gap_counts()
            )
        return rows

    def _add_words(self, flaw: Flaw) -> None:
        first = self._first(flaw.column, flaw.unreadable)
        self.problems.append(f"{first}: that column holds words, {flaw.different:,} different.")

    def _add_unreadable(self, flaw: Flaw, why: str = "") -> None:
        row = int(flaw.unreadable.argmax())
        cell = str(self.table.column(flaw.column)[row])
        problem = f"{self._first(flaw.column, flaw.unreadable)}, not a finite number"
        if numerals.is_number(cell) and self.mark not in numerals.marks(cell):
            problem += f" with the decimal {'comma' if self.mark == ',' else 'point'} of the others"
        if others := flaw.unreadable.sum() - 1:
            problem += f"; nor are {others:,} more"
        elif row == 0 and self.table.lines is not None and not self.table.names:
            problem += ". If that line is a header, use --header"
        self.problems.append(f"{problem}. {why}".strip())

    def _first(self, column: Column, where: Mask) -> str:
        row = int(where.argmax())
        cell = str(self.table.column(column)[row])
        return f"The cell at {self.table.place(row, column)} is " + (
            f"{cell!r:.60}" if cell else "empty"
        )

    def _gap_counts(self) -> str:
        worst = sorted(self.gaps, key=lambda column: -self.gaps[column].sum())[:SHOWN]
        return ", ".join(f"{self.gaps[c].sum():,} in {self.table.title(c)}" for c in worst)

    def _message(self) -> str:
        lines = self.problems[:SHOWN]
        if len(self.problems) > SHOWN:
            lines.append(f"There are {len(self.problems) - SHOWN:,} more like these.")
        if len(lines) > 1:
            lines = ["The table cannot be used as it is.", *(f"  {line}" for line in lines)]
        if remedies := self._remedies():
            lines.append(f"Mend the file, or add: {' '.join(remedies)}")
            lines += [f"  {option.split()[0]} {effect}" for option, effect in remedies.items()]
        return "\n".join(lines)

    def _remedies(self) -> dict[str, str]:
        """The options to add, and what each does."""
        remedies = {}
        if self.to_ignore:
            names = shlex.quote(",".join(map(self.table.argument, self.to_ignore)))
            effect = "leaves out columns that are unreadable, mostly missing or free text."
            remedies[f"--ignore {names}"] = effect
        if self.has_words:
            effect = (
                "gives each word a column of 0 and 1. For labels or names see --label and --id."
            )
            remedies["--one-hot"] = effect
        height = self.table.height
        lost = height - len(self.complete_rows(set(self.to_ignore)))
        if 0 < lost < height and not self.drop_incomplete:
            remedies["--drop-incomplete"] = f"leaves out {lost:,} of the {height:,} rows."
        return remedies
