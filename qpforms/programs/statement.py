"""A factory's arguments, validated."""

from collections.abc import Mapping
from dataclasses import dataclass, field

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

READERS = {"C": inputs.read_cost, "nu": inputs.read_nu, "epsilon": inputs.read_epsilon}


@dataclass(frozen=True, eq=False)
class Statement:
    program: Program
    data: Data
    parameters: Mapping[str, float | cp.Parameter]
    unrounded: Mapping[str, Number] = field(default_factory=dict)  # as the caller gave them

    @classmethod
    def read(
        cls,
        name: str,
        X: TableLike,
        y: ArrayLike | None,
        weights: ArrayLike | None,
        kernel: Kernel | None,
        **given: Number | cp.Parameter,
    ) -> "Statement":
        program = TABLE[name]
        parameters, unrounded = {}, {}
        for key, value in given.items():
            if not isinstance(value, cp.Parameter):
                parameters[key] = _value(program, key, value)
                unrounded[key] = value.item() if isinstance(value, np.ndarray) else value
                continue
            if value.shape:
                raise InputError(f"{key} must be a scalar, not {value.shape}.")
            if value.value is not None:
                _value(program, key, value)
            parameters[key] = value
        kinds = {"labelled": program.labelled, "regression": program.regression}
        statement = cls(
            program, Data.read(X, y, weights, **kinds, kernel=kernel), parameters, unrounded
        )
        if program.labelled and "nu" in statement.values:
            _ = statement.task().form  # which refuses a ν that the classes do not allow
        return statement

    @property
    def has_slack(self) -> bool:
        first = next(iter(self.parameters.values()), 0)
        return isinstance(first, cp.Parameter) or first > 0

    @property
    def values(self) -> dict[str, float]:
        """The parameters that are set, as they stand."""
        present = {name: getattr(each, "value", each) for name, each in self.parameters.items()}
        return {name: float(np.asarray(each)) for name, each in present.items() if each is not None}

    def task(self) -> Task:
        """The program at its Parameters' present values."""
        values = {
            name: _value(self.program, name, each) if isinstance(each, cp.Parameter) else each
            for name, each in self.parameters.items()
        }
        return Task.at(self.program, self.data.fresh(), values)


def _value(program: Program, name: str, parameter: object) -> float:
    is_variable = isinstance(parameter, cp.Parameter)
    if isinstance(parameter, cp.Parameter):
        if parameter.value is None:
            raise InputError(f"{name} is a Parameter with no value; set its .value.")
        parameter = np.asarray(parameter.value)
    value = READERS[name](parameter)
    if name == "nu" and value == 0 and not program.one_class:
        raise InputError(f"nu must be positive in {program.name}, where 0 would give w = 0.")
    if name == "nu" and value == 0 and is_variable:
        raise InputError("nu must be positive as a Parameter; pass the number 0 for the limit.")
    return value
