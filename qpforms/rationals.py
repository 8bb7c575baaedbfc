"""The result of an exact solve, in fractions."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from qpforms import text

Fractions = tuple[Fraction, ...]


@dataclass(frozen=True, repr=False, kw_only=True)
class Exact:
    """An optimum that meets every KKT condition with no tolerance; see docs/exact.md.

    An infeasible hard margin has only `infeasibility`. The open end of an interval is infinity.
    """

    objective: Fraction | None = None
    gap: Fraction | None = None  # the primal objective less the dual one
    w: Fractions | None = None
    b: Fraction | None = None
    rho: Fraction | None = None
    offset_interval: tuple[Fraction | float, Fraction | float] | None = None
    xi: Fractions | None = None
    alpha: Fractions | None = None
    infeasibility: Fractions | None = None
    parameter: Fraction | None = None  # the value of C or ν
    pivots: int = 0  # the changes that the float active set needed

    def __repr__(self) -> str:
        lines = [(name, spell(value)) for name, value in vars(self).items() if value is not None]
        return f"Exact solution\n{text.table(lines, indent='  ')}"


def spell(value: Any) -> str:
    """A short fraction in full, and a long one by its decimal value."""
    if isinstance(value, tuple):
        rest = f", ... {len(value):,} in all" if len(value) > text.SHOWN else ""
        return f"[{', '.join(map(spell, value[: text.SHOWN]))}{rest}]"
    if isinstance(value, Fraction) and max(abs(value.numerator), value.denominator) >= 10**12:
        return f"≈{float(value):.10g}"
    return str(value)
