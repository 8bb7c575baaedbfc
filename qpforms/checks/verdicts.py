"""The result of testing a claim."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpforms.data import inputs
from qpforms.naming import public
from qpforms.results import cards, display, text
from qpforms.results.solution import Solution

# "holds" means proven equal to this accuracy, relative to the size of w.
ACCURACY = 1e-5

PROOF_CASES = ("I", "II", "IIIa", "IIIb")


@public
class Verdict(StrEnum):
    """What a check found. Each member equals its name in lower case."""

    HOLDS = "holds"
    FAILS = "fails"
    INCONCLUSIVE = "inconclusive"
    NOT_APPLICABLE = "not_applicable"

    def __repr__(self) -> str:
        return repr(self.value)


@public
@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """A verdict on the claim that two programs have one solution, with its evidence.

    It is truthy only if the claim holds.

    Attributes
    ----------
    name : str
        The claim's name.
    verdict : Verdict
        "holds", "fails", "inconclusive" or "not_applicable".
    reason : str
        What was found, in a sentence.
    solutions : tuple of Solution
        One for each side that was solved.
    distance : float
        Between the two optima; NaN if they were not compared.
    bound : float
        The sum of their proven errors.
    objectives : tuple
        For each side: its objective at its own solution, and at the other side's.
    rho : float or None
        The ρ at which (1) was compared.
    b : float or None
        The offset at which Proposition 2 was tried.
    cases : ndarray of str, or None
        Each row's case in the proof of Proposition 2.
    """

    name: str
    verdict: Verdict
    reason: str
    solutions: tuple[Solution, ...]
    distance: float = np.nan
    bound: float = np.nan
    objectives: tuple[tuple[float, float], ...] = ()
    rho: float | None = None
    b: float | None = None
    cases: NDArray[np.str_] | None = None

    def __bool__(self) -> bool:
        return self.verdict == Verdict.HOLDS

    def _sides(self) -> list[tuple[str, ...]]:
        """A table of the solved programs, header first."""
        residuals = ("stationarity", "primal", "dual", "complementarity")
        crossed = ["at the other's"] if self.objectives else []
        lines: list[tuple[str, ...]] = [
            ("program", "status", "objective", *crossed, "gap", *residuals)
        ]
        for i, side in enumerate(self.solutions):
            crossed = [f"{self.objectives[i][1]:.9g}"] if self.objectives else []
            errors = [side.gap, *(getattr(side.kkt, name) for name in residuals)]
            shown = ["" if side.gap is None else f"{error:.0e}" for error in errors]
            status = display.status_of(side)
            lines.append((side.title, status, f"{side.objective:.9g}", *crossed, *shown))
        return lines

    def __repr__(self) -> str:
        lines = [f"{self.name}: {self.verdict}", f"  {self.reason}"]
        if self._evidence:
            lines.append(f"  {self._evidence}")
        return "\n".join([*lines, text.table(self._sides(), indent="  ")])

    def _repr_html_(self) -> str:
        header, *sides = [list(map(cards.plain_zeros, line)) for line in self._sides()]
        parts = [cards.line(self.reason), cards.table(header, sides, range(2, len(header)))]
        if self.cases is not None and not inputs.is_dask(self.cases):
            parts.append(cards.line(f"Rows in the proof: {self._case_counts}.", faint=True))
        return cards.card(self.name, self.verdict, cards.plain_zeros(self._evidence), *parts)

    @property
    def _case_counts(self) -> str:
        """A row of weight 0 has a case, but is no part of the program."""
        cases = np.asarray(self.cases)
        rows = self.solutions[0].rows
        is_absent = None if rows is None else rows.is_absent
        present = cases if is_absent is None else cases[~is_absent]
        counts = {case: np.count_nonzero(present == case) for case in PROOF_CASES}
        parts = [f"{count:,} in case {case}" for case, count in counts.items() if count]
        if len(present) < len(cases):
            parts.append(f"and {len(cases) - len(present):,} left out for their weight of 0")
        return ", ".join(parts)

    @property
    def _evidence(self) -> str:
        if np.isnan(self.distance):
            return ""
        return f"distance {self.distance:.1e}, error bound {self.bound:.1e}"


@public
@dataclass(frozen=True, eq=False, repr=False)
class Report(Sequence[Check]):
    """A sequence of checks. It is truthy only if they all hold.

    Attributes
    ----------
    checks : tuple of Check
    """

    checks: tuple[Check, ...]

    def __getitem__(self, index: Any) -> Any:
        return self.checks[index]

    def __len__(self) -> int:
        return len(self.checks)

    def __bool__(self) -> bool:
        return all(self.checks)

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.checks))

    def _repr_html_(self) -> str:
        return "".join(check._repr_html_() for check in self.checks)
