"""Whether a multiple of one optimum is another. Every check ends here."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_UP, Context
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpforms.checks.verdicts import ACCURACY, Check, Verdict
from qpforms.data.rows import Rows
from qpforms.numerics.arrays import EPS, Array, length
from qpforms.results.solution import Solution


@dataclass(frozen=True, eq=False)
class Approximately:
    """An optimum is within `error` of `value`. With a kernel, `rows` measures such vectors."""

    value: Array
    error: float
    rows: Rows | None = None
    least_size: float = 0.0  # that it counts as, so that 0 can be compared
    is_zero: bool = False  # to rounding

    def norm(self, vector: Array) -> float:
        return length(vector) if self.rows is None else self.rows.norm(vector)

    def rounding(self, difference: Array, term: Array) -> float:
        """The error in the norm of a difference, of which a term was multiplied out."""
        if self.rows is None:
            return (len(term) + 4) * EPS * length(difference) + 2 * EPS * length(term)
        return self.rows.norm_error(difference) + 2 * EPS * self.rows.unsigned_norm(term)


@dataclass(frozen=True, eq=False)
class Exactly:
    """An optimum in rationals. With a kernel, `gram` multiplies such vectors by K."""

    value: NDArray[Any]
    gram: Callable[[NDArray[Any]], NDArray[Any]] | None = None


class Unknown(NamedTuple):
    reason: str


Located = Approximately | Exactly | Unknown


class Comparison(NamedTuple):
    verdict: Verdict
    finding: str  # completes the sentence "The two optima …"
    distance: float = np.nan
    bound: float = np.nan

    def as_check(self, name: str, subject: str, *solutions: Solution) -> Check:
        reason = f"{subject} {self.finding}."
        return Check(name, self.verdict, reason, solutions, self.distance, self.bound)


def compare(
    first: Located, second: Located, scale: Any = 1, doubt: float = 0.0, allowance: float = 0.0
) -> Comparison:
    """Is `scale` times the first the second?

    In floats the scale has the relative error `doubt`, and a difference of up to `allowance` of
    the optima's size refutes nothing.
    """
    if isinstance(first, Exactly) and isinstance(second, Exactly):
        return _in_fractions(first, second, scale)
    if isinstance(first, Approximately) and isinstance(second, Approximately):
        return _in_floats(first, second, float(scale), doubt, allowance)
    reason = next(each.reason for each in (first, second) if isinstance(each, Unknown))
    return Comparison(Verdict.INCONCLUSIVE, f"cannot be compared, as {reason}")


def _in_floats(
    first: Approximately, second: Approximately, scale: float, doubt: float, allowance: float
) -> Comparison:
    scaled = scale * first.value
    difference = scaled - second.value
    distance = second.norm(difference)
    size = second.norm(second.value)
    bound = abs(scale) * first.error + second.error + doubt * (size + second.error)
    bound += second.rounding(difference, scaled)
    if (first.is_zero or not scale) and second.is_zero:
        return Comparison(Verdict.HOLDS, "are both 0, to within rounding", distance, bound)

    size = max(size, second.least_size)
    if distance > bound + allowance * (size + distance):
        finding = f"differ by {distance:.3g}, more than their errors of {bound:.1e} allow"
        return Comparison(Verdict.FAILS, finding, distance, bound)
    if distance + bound <= ACCURACY * size:
        accuracy = _rounded_up((distance + bound) / (size or 1.0))
        finding = f"are proven equal to within {accuracy}, relative"
        return Comparison(Verdict.HOLDS, finding, distance, bound)
    finding = f"are too inexact to compare to {ACCURACY:g}; try solver='auto' or exact=True"
    return Comparison(Verdict.INCONCLUSIVE, finding, distance, bound)


def _in_fractions(first: Exactly, second: Exactly, scale: Any) -> Comparison:
    import flint  # only exact checks pay for loading it

    from qpforms.numerics import rationals

    difference = first.value * rationals.of_number(scale) - second.value
    square = rationals.total(difference * (second.gram(difference) if second.gram else difference))
    if not square:
        return Comparison(Verdict.HOLDS, "are equal, in exact arithmetic", 0.0, 0.0)
    distance = max(float(flint.arb(square).sqrt()), math.ulp(0.0))
    return Comparison(
        Verdict.FAILS, f"differ by {distance:.3g}, in exact arithmetic", distance, 0.0
    )


def _rounded_up(bound: float) -> str:
    """A bound in one digit that is still a bound."""
    return f"{float(Context(1, ROUND_UP).create_decimal(bound)):.0e}" if bound else "0"
