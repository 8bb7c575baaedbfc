"""The result of testing a proposition, and the rule that decides it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpforms import text
from qpforms.display import cards
from qpforms.solution import Solution

# "holds" means proven equal to this accuracy, relative to the size of w.
ACCURACY = 1e-5

UNDEFINED_C = "C = 1/(νnρ) is undefined at ν = 0; use check_separable for that limit."
NOT_SEPARABLE = "The data are not separable: the origin lies in their convex hull."


class Verdict(StrEnum):
    HOLDS = "holds"
    FAILS = "fails"
    INCONCLUSIVE = "inconclusive"
    NOT_APPLICABLE = "not_applicable"

    def __repr__(self) -> str:
        return repr(self.value)


def decide(distance: float, bound: float, scale: float) -> Verdict:
    """Two solutions are `distance` apart, and their errors add up to at most `bound`."""
    if distance > bound:
        return Verdict.FAILS
    return Verdict.HOLDS if distance + bound <= ACCURACY * scale else Verdict.INCONCLUSIVE


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """A verdict with its evidence. It is truthy only if the claim holds."""

    name: str
    verdict: Verdict
    reason: str
    solutions: tuple[Solution, ...]
    distance: float = np.nan
    bound: float = np.nan
    # For each side: its objective at its own solution, and at the other side's.
    objectives: tuple[tuple[float, float], ...] = ()
    rho: float | None = None  # the ρ at which (1) was compared
    b: float | None = None  # the offset at which Proposition 2 was tried
    cases: NDArray[np.str_] | None = None  # the case in the proof of Proposition 2, for each row

    def __bool__(self) -> bool:
        return self.verdict == Verdict.HOLDS

    def sides(self) -> list[tuple[str, ...]]:
        """A table of the solved programs, header first."""
        residuals = ("stationarity", "primal", "dual", "complementarity")
        lines: list[tuple[str, ...]] = [
            ("program", "status", "objective", "at the other's", "gap", *residuals)
        ]
        for i, side in enumerate(self.solutions):
            crossed = f"{self.objectives[i][1]:.9g}" if self.objectives else ""
            errors = [side.gap, *(getattr(side.kkt, name) for name in residuals)]
            shown = ["" if side.gap is None else f"{error:.0e}" for error in errors]
            lines.append((side.title, side.status, f"{side.objective:.9g}", crossed, *shown))
        return lines

    def __repr__(self) -> str:
        lines = [f"{self.name}: {self.verdict}", f"  {self.reason}"]
        if not np.isnan(self.distance):
            lines.append(f"  distance {self.distance:.1e}, error bound {self.bound:.1e}")
        return "\n".join([*lines, text.table(self.sides(), indent="  ")])

    def _repr_html_(self) -> str:
        return cards.check(self)


@dataclass(frozen=True, eq=False, repr=False)
class Report(Sequence[Check]):
    """Several checks. It is truthy only if they all hold."""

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
        return "".join(map(cards.check, self.checks))
