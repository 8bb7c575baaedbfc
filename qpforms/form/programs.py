"""A record for each named program: all that sets it apart from the others."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from qpforms.data.data import Data
from qpforms.errors import InputError
from qpforms.naming import public
from qpforms.numerics.arrays import Array


def _given(C: Fraction, **_: Fraction) -> Fraction:
    return C


def _over_nu_s(nu: Fraction, S: Fraction) -> Fraction:
    return 1 / (nu * S)


def _over_s(S: Fraction, **_: Fraction) -> Fraction:
    return 1 / S


@public
@dataclass(frozen=True)
class Program:
    """Which named program a Solution or a Path belongs to.

    Attributes
    ----------
    name : str
        The factory's name, such as ``"soft_margin"``.
    layout : {"one class", "two classes", "paired", "regression"}
        How the rows of X make constraints. A paired program has each row as x with label +1, and
        then as −x with label −1. Regression bounds each target from above, and then from below.
    margin : {"one", "zero", "targets", "half squares"}
        The constant side of the constraints: 1, 0, ±y − ε or ½|x|².
    parameters : tuple of str
        Some of "C", "nu" and "epsilon". With ν, the multipliers add up to νS times the cost.
    offsets : tuple of str
        The variables that are not penalised, among "b", "rho" and "epsilon".
    equations : tuple of str
        Its numbers in the papers.
    cost : callable
        The cost of a unit of slack, from the parameters and the total weight S.
    """

    name: str
    layout: Literal["one class", "two classes", "paired", "regression"]
    margin: Literal["one", "zero", "targets", "half squares"]
    parameters: tuple[str, ...]
    offsets: tuple[str, ...]
    equations: tuple[str, ...] = ()
    cost: Callable[..., Any] = field(default_factory=lambda: _given, repr=False)

    @property
    def parameter(self) -> str | None:
        """The name of its first parameter."""
        return self.parameters[0] if self.parameters else None

    @property
    def offset(self) -> str | None:
        """The name of its first offset, which `Solution.offset_interval` is about."""
        return self.offsets[0] if self.offsets else None

    @property
    def one_class(self) -> bool:
        """Whether it takes each row once, without a label."""
        return self.layout == "one class"

    @property
    def labelled(self) -> bool:
        """Whether it takes two classes of rows."""
        return self.layout == "two classes"

    @property
    def paired(self) -> bool:
        """Whether it takes each row and its mirror image."""
        return self.layout == "paired"

    @property
    def regression(self) -> bool:
        """Whether it takes a number for each row."""
        return self.layout == "regression"

    @property
    def copies(self) -> int:
        """How many constraints each row of X makes."""
        return len(self.margin_labels)

    @property
    def margin_labels(self) -> tuple[str, ...]:
        """The labels of the constraints whose multipliers are α."""
        if self.regression:
            return "above", "below"
        return ("margin_plus", "margin_minus") if self.paired else ("margin",)


TABLE = {
    program.name: program
    for program in (
        Program("one_class_nu", "one class", "zero", ("nu",), ("rho",), ("1",), _over_nu_s),
        Program("one_class_c", "one class", "one", ("C",), (), ("2",)),
        Program("soft_margin", "two classes", "one", ("C",), ("b",), ("3", "31.7")),
        Program("hard_margin", "two classes", "one", (), ("b",), ("31.4", "31.11")),
        Program("paired", "paired", "one", ("C",), ("b",), ("4", "5", "6")),
        Program("paired_no_offset", "paired", "one", ("C",), (), ("7",)),
        Program("nu_svc", "two classes", "zero", ("nu",), ("b", "rho"), cost=_over_s),
        Program("svr", "regression", "targets", ("C", "epsilon"), ("b",)),
        Program("nu_svr", "regression", "targets", ("C", "nu"), ("b", "epsilon")),
        Program("svdd", "one class", "half squares", ("nu",), ("rho",), cost=_over_nu_s),
    )
}


def offset_signs(program: Program) -> Array:
    """The form's offsets are made of b, ε and −ρ; see `offsets.shown`."""
    return np.array([-1.0 if name == "rho" else 1.0 for name in program.offsets] or [1.0])


def sides(program: Program, data: Data) -> tuple[Array, Array]:
    """For each constraint on the rows of positive weight: the sign of x, and that of its offset."""
    if program.labelled:
        assert data.signs is not None
        side = data.signs[data.kept]
    else:
        side = np.repeat([1.0, -1.0][: program.copies], data.rows.n)
    sign = np.ones(len(side)) if program.paired else side
    return sign, side if program.offsets else np.zeros(len(side))


def numbered_name(program: Program) -> str:
    return f"{program.name} ({program.equations[0]})" if program.equations else program.name


def find_program(name: object) -> Program:
    """A program by its name or equation number, such as "paired" or "(4)"."""
    key = str(name).strip("() ").lower().replace("-", "_")
    for program in TABLE.values():
        if key == program.name or key in program.equations:
            return program
    known = ", ".join(map(numbered_name, TABLE.values()))
    raise InputError(f"Unknown program {name!r}. The programs are {known}.")


def two_class_program(C: float, *, offset: bool) -> Program:
    """The soft margin, or at C = ∞ the hard one; without an offset it is (2) on the rows y·x."""
    program = TABLE["soft_margin" if np.isfinite(C) else "hard_margin"]
    if offset:
        return program
    return replace(program, name=f"{program.name}_no_offset", equations=("2",), offsets=())


def stored_program(name: str) -> Program:
    """Any program by the name that it is stored under, those of `two_class_program` included."""
    if name in TABLE:
        return TABLE[name]
    return two_class_program(np.inf if name.startswith("hard") else 1.0, offset=False)
