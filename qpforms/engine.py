"""Solve a task with qpforms' own solvers. Nothing here or below needs cvxpy."""

from dataclasses import dataclass
from typing import Any

from qpforms.core import inputs, rounding
from qpforms.core.certificate import Proof
from qpforms.core.task import Task
from qpforms.errors import InputError
from qpforms.outcome import Candidate, Outcome
from qpforms.solvers import native
from qpforms.solvers.clock import Clock

OWN_SOLVERS = ("auto", "native")


@dataclass(frozen=True)
class Settings:
    """The validated options of a solve."""

    solver: str = "auto"
    tol: float = 1e-8
    time_limit: float | None = None
    progress: bool | None = None
    solver_options: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.solver, str):
            raise InputError(f"solver must be a name, such as 'auto', not {self.solver!r}.")
        vars(self).update(solver=self.solver.lower(), tol=inputs.read_positive(self.tol, "tol"))
        if self.time_limit is not None and inputs.read_scalar(self.time_limit, "time_limit") < 0:
            raise InputError(f"time_limit must not be negative, but is {self.time_limit}.")
        if not isinstance(self.solver_options, dict | None):
            raise InputError(f"solver_options must be a dict, not {self.solver_options!r}.")

    def clock(self) -> Clock:
        return Clock(self.time_limit, self.progress)


def run(task: Task, settings: Settings) -> Outcome:
    if settings.solver_options:
        raise InputError(
            f"solver_options {list(settings.solver_options)} are unknown to the native solver; "
            "name the cvxpy solver that they are for."
        )
    with settings.clock() as clock:
        witness = native.solve(task.form, clock)
    candidate = None
    if isinstance(witness, Proof):
        candidate = Candidate(rounding.to_floats(witness), rounds_witness=True)
    return Outcome(
        task, candidate, witness, "native", clock.iterations, clock.seconds, clock.expired
    )
