"""The table of programs, and a program together with its data."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpforms.core import precise
from qpforms.core.arrays import Array
from qpforms.core.data import Data
from qpforms.core.form import Form
from qpforms.core.rows import Rows, Twice
from qpforms.errors import InputError


@dataclass(frozen=True)
class Program:
    name: str
    equations: tuple[str, ...]  # its numbers in the papers
    parameter: str | None  # "C" or "nu"
    offset: str | None  # "b" or "rho"
    labelled: bool = False
    paired: bool = False

    @property
    def one_class(self) -> bool:
        return not (self.labelled or self.paired)

    @property
    def margin_labels(self) -> tuple[str, ...]:
        return ("margin_plus", "margin_minus") if self.paired else ("margin",)

    @property
    def offset_sign(self) -> float:
        """The form's t is b, or −ρ."""
        return -1.0 if self.offset == "rho" else 1.0


TABLE = {
    program.name: program
    for program in (
        Program("one_class_nu", ("1",), "nu", "rho"),
        Program("one_class_c", ("2",), "C", None),
        Program("soft_margin", ("3", "31.7"), "C", "b", labelled=True),
        Program("hard_margin", ("31.4", "31.11"), None, "b", labelled=True),
        Program("paired", ("4", "5", "6"), "C", "b", paired=True),
        Program("paired_no_offset", ("7",), "C", None, paired=True),
    )
}


def find_program(name: Any) -> Program:
    """A program by its name or equation number, such as "paired" or "(4)"."""
    key = str(name).strip("() ").lower().replace("-", "_")
    for program in TABLE.values():
        if key == program.name or key in program.equations:
            return program
    known = ", ".join(f"{program.name} ({program.equations[0]})" for program in TABLE.values())
    raise InputError(f"Unknown program {name!r}. The programs are {known}.")


@dataclass(frozen=True, eq=False)
class Task:
    """A program on some data at one value of its C or ν. The hard margin has C = ∞."""

    program: Program
    data: Data
    value: float = np.inf

    @property
    def copies(self) -> int:
        return 2 if self.program.paired else 1

    @cached_property
    def form(self) -> Form:
        program, data = self.program, self.data
        rows: Rows = Twice(data.rows) if program.paired else data.rows
        caps = np.tile(data.weights[data.kept], 2) if program.paired else data.weights[data.kept]
        sign = data.signs[data.kept] if program.labelled and data.signs is not None else None
        sign = np.ones(rows.n) if sign is None else sign
        a = np.repeat([1.0, -1.0], data.rows.n) if program.paired else sign
        if program.offset is None:
            a = np.zeros(rows.n)

        q, cost, fixed = 1.0, (self.value, 0.0), np.zeros((2, rows.d + 1))
        if self.value in (0, np.inf):
            caps, cost = np.full(rows.n, np.inf), (1.0, 0.0)
        if program.parameter == "nu":
            q, fixed[0, -1] = 0.0, -1.0
            if self.value > 0:
                high, low = precise.total(caps)
                mass = Fraction(self.value) * (Fraction(high) + Fraction(low))
                cost, fixed[:, -1] = nu_scaling(mass)
        return Form(rows, sign, a, caps, q, cost, fixed)

    def expand(self, values: NDArray, fill: Any = 0) -> NDArray:
        """Values on the form's rows, laid out over the caller's."""
        if isinstance(self.data.kept, slice):
            return values
        full = np.full((self.copies, self.data.all_rows.n), fill, dtype=values.dtype)
        full[:, self.data.kept] = values.reshape(self.copies, -1)
        return full.ravel()

    def contract(self, values: Array) -> Array:
        """Values on the caller's rows, cut down to the form's."""
        return values.reshape(self.copies, -1)[:, self.data.kept].ravel()


def nu_scaling(mass: Fraction) -> tuple[tuple[float, float], tuple[float, float]]:
    """κ and −δ/κ in (1), each high and low, where `mass` is ν times the total weight."""
    return _split(1 / mass), _split(-mass)


def _split(value: Fraction) -> tuple[float, float]:
    return float(value), float(value - Fraction(float(value)))
