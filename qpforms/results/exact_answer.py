"""The result of an exact solve, in fractions."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from qpforms.naming import public
from qpforms.results import text

Fractions = tuple[Fraction, ...]


LONG_FRACTION = 10**12  # from which a numerator or denominator is no longer read at a glance


@public
@dataclass(frozen=True, repr=False, kw_only=True)
class Exact:
    """An optimum in fractions, which meets every KKT condition with no tolerance.

    What a program does not have is None. An infeasible hard margin has only `infeasibility`.

    Attributes
    ----------
    objective : Fraction
        The optimal value.
    gap : Fraction
        The primal objective less the dual one, which is 0.
    w, xi, alpha : tuple of Fraction
        Laid out as in the Solution. `w` is None with a kernel.
    b, rho, epsilon : Fraction
        The centre of their optimal values, or the finite end.
    offset_interval : tuple
        The lowest and highest optimal offset. An open end is the float infinity.
    infeasibility : tuple of Fraction
        Row weights that sum to 1 and put one point in both class hulls.
    parameter : Fraction
        The C, or else the ν, that was used.
    pivots : int
        How many changes the active set that floats found needed.
    primal, dual : dict
        For a QP that is not a factory's: values by variable name and multipliers by constraint
        label, as Fractions or nested tuples of them. If it is infeasible, `infeasibility` is such
        a dict.
    """

    objective: Fraction | None = None
    gap: Fraction | None = None
    w: Fractions | None = None
    b: Fraction | None = None
    rho: Fraction | None = None
    epsilon: Fraction | None = None
    offset_interval: tuple[Fraction | float, Fraction | float] | None = None
    xi: Fractions | None = None
    alpha: Fractions | None = None
    infeasibility: Fractions | dict[str, Any] | None = None
    parameter: Fraction | None = None
    pivots: int = 0
    primal: dict[str, Any] | None = None
    dual: dict[str, Any] | None = None

    def __repr__(self) -> str:
        lines = [(name, spell(value)) for name, value in vars(self).items() if value is not None]
        return f"Exact solution\n{text.table(lines, indent='  ')}"


def spell(value: object) -> str:
    """A short fraction in full, and a long one by its decimal value."""
    if isinstance(value, dict):
        return "; ".join(f"{text.clip(name)} {spell(each)}" for name, each in value.items())
    if isinstance(value, tuple):
        rest = f", ... {len(value):,} in all" if len(value) > text.SHOWN else ""
        return f"[{', '.join(map(spell, value[: text.SHOWN]))}{rest}]"
    if (
        isinstance(value, Fraction)
        and max(abs(value.numerator), value.denominator) >= LONG_FRACTION
    ):
        return f"≈{float(value):.10g}"
    return str(value)
