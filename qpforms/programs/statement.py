"""A factory's arguments, validated."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.kernels.functions import Kernel
from qpforms.data.types import Number, TableLike
from qpforms.errors import InputError
from qpforms.form.programs import TABLE, Program
from qpforms.form.task import Task


@dataclass(frozen=True, eq=False)
class Statement:
    program: Program
    data: Data
    parameter: float | cp.Parameter  # C or ν, and infinity for the hard margin
    unrounded: Number | None = None  # that number as the caller gave it, which may be a Fraction

    @classmethod
    def read(
        cls,
        name: str,
        X: TableLike,
        y: ArrayLike | None,
        parameter: Number | cp.Parameter | None,
        weights: ArrayLike | None,
        kernel: Kernel | None,
    ) -> "Statement":
        program = TABLE[name]
        if isinstance(parameter, cp.Parameter):
            if parameter.shape:
                raise InputError(f"{program.parameter} must be a scalar, not {parameter.shape}.")
            if parameter.value is not None:
                _value(program, parameter)
            value = parameter
            unrounded = None
        else:
            value = _value(program, parameter)
            unrounded = parameter.item() if isinstance(parameter, np.ndarray) else parameter
        data = Data.read(X, y, weights, labelled=program.labelled, kernel=kernel)
        return cls(program, data, value, unrounded)

    @property
    def has_slack(self) -> bool:
        return isinstance(self.parameter, cp.Parameter) or 0 < self.parameter < np.inf

    @property
    def value(self) -> float | None:
        """C or ν as it stands, if the program has one and it is set."""
        value = self.parameter.value if isinstance(self.parameter, cp.Parameter) else self.parameter
        return None if value is None or not self.program.parameter else float(np.asarray(value))

    def task(self) -> Task:
        """The program at its Parameter's present value."""
        return Task(self.program, self.data.fresh(), _value(self.program, self.parameter))


def _value(program: Program, parameter: object) -> float:
    if program.parameter is None:
        return np.inf
    if isinstance(parameter, cp.Parameter):
        if parameter.value is None:
            raise InputError(f"{program.parameter} is a Parameter with no value; set its .value.")
        parameter = np.asarray(parameter.value)
        if program.parameter == "nu" and parameter == 0:
            raise InputError("nu must be positive as a Parameter; pass the number 0 for the limit.")
    return inputs.read_nu(parameter) if program.parameter == "nu" else inputs.read_cost(parameter)
