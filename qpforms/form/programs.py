"""A record for each named program: all that sets it apart from the others."""

from dataclasses import dataclass, replace

import numpy as np

from qpforms.errors import InputError
from qpforms.naming import public


@public
@dataclass(frozen=True)
class Program:
    """Which named program a Solution or a Path belongs to.

    Attributes
    ----------
    name : str
        The factory's name, such as ``"soft_margin"``.
    equations : tuple of str
        Its numbers in the papers.
    parameter : {"C", "nu", None}
        The name of its parameter.
    offset : {"b", "rho", None}
        The name of its offset.
    labelled : bool
        Whether it takes two classes of rows.
    paired : bool
        Whether it has each row twice, as x with label +1 and as −x with label −1.
    """

    name: str
    equations: tuple[str, ...]
    parameter: str | None
    offset: str | None
    labelled: bool = False
    paired: bool = False

    @property
    def one_class(self) -> bool:
        """Whether it takes each row once, without a label."""
        return not (self.labelled or self.paired)

    @property
    def copies(self) -> int:
        """How many constraints each row of X makes."""
        return len(self.margin_labels)

    @property
    def margin_labels(self) -> tuple[str, ...]:
        """The labels of the constraints whose multipliers are α."""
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


def find_program(name: object) -> Program:
    """A program by its name or equation number, such as "paired" or "(4)"."""
    key = str(name).strip("() ").lower().replace("-", "_")
    for program in TABLE.values():
        if key == program.name or key in program.equations:
            return program
    known = ", ".join(f"{program.name} ({program.equations[0]})" for program in TABLE.values())
    raise InputError(f"Unknown program {name!r}. The programs are {known}.")


def two_class_program(C: float, *, offset: bool) -> Program:
    """The soft margin, or at C = ∞ the hard one; without an offset it is (2) on the rows y·x."""
    program = TABLE["soft_margin" if np.isfinite(C) else "hard_margin"]
    if offset:
        return program
    return replace(program, name=f"{program.name}_no_offset", equations=("2",), offset=None)


def stored_program(name: str) -> Program:
    """Any program by the name that it is stored under, those of `two_class_program` included."""
    if name in TABLE:
        return TABLE[name]
    return two_class_program(np.inf if name.startswith("hard") else 1.0, offset=False)
