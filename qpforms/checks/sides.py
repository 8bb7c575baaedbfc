"""What a proposition needs of its two sides, whether they are solved in floats or in fractions."""

from abc import ABC, abstractmethod
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qpforms.checks.comparing import Located
from qpforms.checks.verdicts import Verdict
from qpforms.data.types import Number
from qpforms.results.solution import Solution

Real: TypeAlias = Any  # a float, or a Fraction throughout an exact check

# Set while `find_counterexample` has a claim tested again, as if each check said exact=True.
CONFIRMING = ContextVar("confirming", default=False)


class Rho(NamedTuple):
    """An optimal ρ of (1) that is proven positive."""

    value: Real
    error: float = 0.0


class Objection(NamedTuple):
    """Why a claim does not hold although the two w agree."""

    verdict: Verdict
    reason: str


class OffsetTrial(NamedTuple):
    """Program (4) at the largest b that is proven optimal."""

    side: "Side"
    b: Real
    cases: NDArray[np.str_]  # in the proof of Proposition 2
    objection: Objection | None  # unless (w, b) and (w, 0) both solve it


class Side(ABC):
    """One solved program."""

    solution: Solution

    @property
    @abstractmethod
    def has_zero_w(self) -> bool: ...

    @abstractmethod
    def optimal_rho(self, wanted: Real | None) -> Rho | None:
        """The optimal ρ that is nearest to the wanted one, or else the solver's."""

    @abstractmethod
    def at_largest_offset(self) -> OffsetTrial | None:
        """None if the solver returned no point."""

    @abstractmethod
    def nonzero_offset(self) -> Objection | None: ...

    @abstractmethod
    def optimal_w(self) -> Located: ...

    @abstractmethod
    def objective_at(self, other: "Side", factor: Real, t: Real) -> float:
        """This side's objective at a multiple of the other's w, and the offset t."""


class Sides(ABC):
    """The data and the solver that both sides of a check share. Each is solved on its own."""

    only_zero_offset: str  # what a check can say if a row lies on the margin

    @property
    @abstractmethod
    def total_weight(self) -> Real: ...

    @abstractmethod
    def number(self, given: Number) -> Real:
        """A caller's C or ν, in this arithmetic."""

    @abstractmethod
    def equals(self, value: Real) -> str:
        """Such as "= 0.5"."""

    @abstractmethod
    def solve(self, program: str, value: Real) -> Side: ...

    @abstractmethod
    def solve_paired_hard_margin(self) -> Side: ...


def proof_cases(scores: NDArray, b: Real, tolerance: Real) -> NDArray[np.str_]:
    """Which of (5) and (6) are tight for each row, as the proof numbers them for b ≥ 0."""
    conditions = [
        scores <= 1 - b + tolerance,
        scores < 1 + b - tolerance,
        scores <= 1 + b + tolerance,
    ]
    return np.select(conditions, ["II", "IIIb", "IIIa"], "I")
