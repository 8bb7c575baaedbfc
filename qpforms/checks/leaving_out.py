"""Solve a program without each of its rows in turn."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from qpforms import engine
from qpforms.engine import Settings
from qpforms.errors import AccuracyWarning, InputError
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array, Mask, where
from qpforms.numerics.clock import Clock
from qpforms.programs.problem import Problem
from qpforms.results.row_results import OUTSIDE, ZERO_WEIGHT
from qpforms.results.solution import Solution, Status, require_classifier

if TYPE_CHECKING:
    import pandas

# Each of two offsets moves a row by up to the width of the first one's interval; and a little more.
REACH = 2.001


def leave_one_out(problem: cp.Problem) -> pandas.DataFrame:
    """What the program says of each row when it is solved without that row.

    Parameters
    ----------
    problem : Problem
        From a factory, unedited. It is left as it is.

    Returns
    -------
    pandas.DataFrame
        On X's index: the row's `label` or `target`, if it has one; its `score` and `prediction`
        without it; and `influence`, the distance that leaving it out moves w. They are missing
        where the other rows make no program, and `prediction` is where they give w = 0.

    Warns
    -----
    AccuracyWarning
        If a solve is not certified.

    Examples
    --------
    >>> import qpforms as qp
    >>> table = leave_one_out(qp.soft_margin([0, 1, 2.5, 3, 4], [0, 0, 0, 1, 1], C=10))
    >>> float((table.prediction != table.label).mean())
    0.4
    """
    if not isinstance(problem, Problem):
        raise InputError("problem must come from a qpforms factory, unedited, to leave out rows.")
    task = problem.statement.task()
    whole = _Refit.of(task, None)
    require_classifier(whole.solution)
    weights = task.data.weights
    n = len(weights)
    results = _Results(whole, np.full(n, np.nan), np.full(n, np.nan), np.zeros(n, dtype=np.bool_))
    # Leaving out a row changes the total weight, and with it a ν program's constants.
    is_idle = (
        (weights == 0) if "nu" in task.parameters and task.value else whole.is_idle | (weights == 0)
    )
    results.record(is_idle, whole)

    is_due = ~is_idle
    uncertified = 0
    with Clock(progress=None) as clock:
        for row in np.argsort(~whole.is_idle, kind="stable").tolist():
            if not is_due[row] or (fit := _without(task, row, whole.solution)) is None:
                continue
            clock.tick("leaving out rows")
            uncertified += fit.solution.status != Status.OPTIMAL
            is_settled = np.arange(n) == row
            if fit.is_idle[row]:  # then leaving out another idle row of its weight is no different
                is_settled |= is_due & fit.is_idle & (weights == weights[row])
            results.record(is_settled, fit)
            is_due &= ~is_settled
    if uncertified or whole.solution.status != Status.OPTIMAL:
        message = f"{whole.solution.title}: {max(uncertified, 1):,} solves are not certified."
        warnings.warn(message, AccuracyWarning, stacklevel=2)
    return results.table(task)


@dataclass(frozen=True, eq=False)
class _Refit:
    solution: Solution
    w: Array  # in the solvers' space
    task: Task

    @classmethod
    def of(cls, task: Task, warm: Solution | None) -> _Refit:
        settings = Settings(progress=False)
        outcome = engine.run(task, settings, warm)
        w = outcome.candidate.x[0, : task.form.d] if outcome.candidate else np.empty(0)
        return cls(outcome.solution(settings.tol), w, task)

    @cached_property
    def is_idle(self) -> Mask:
        """The rows that no optimum touches, which can neither move w nor bound an offset."""
        solution, rows = self.solution, self.solution.rows
        assert rows is not None
        low, high = solution.offset_interval or (0.0, 0.0)
        cases = rows.sets.cases(len(rows.alpha), rows.is_absent)
        is_idle = (cases == OUTSIDE) | (cases == ZERO_WEIGHT)
        is_idle &= (rows.alpha == 0) & (solution._shortfalls() < -REACH * (high - low))
        return is_idle.reshape(self.task.program.copies, -1).all(axis=0)


def _without(task: Task, row: int, warm: Solution) -> _Refit | None:
    """None if the others lack a class, or the weight that ν needs."""
    data = task.data
    weights = data.weights.copy()
    weights[row] = 0.0
    is_alike = np.ones(len(weights)) if data.signs is None else data.signs == data.signs[row]
    if not weights @ is_alike:
        return None
    fewer = replace(
        task, data=replace(data, weights=weights, exact_weights=None, embedded=data.all_rows)
    )
    try:
        _ = fewer.form
    except InputError:
        return None
    fit = _Refit.of(fewer, warm)
    return fit if fit.solution.rows is not None else None


@dataclass(frozen=True, eq=False)
class _Results:
    whole: _Refit
    scores: Array
    influence: Array
    predicts: Mask

    def record(self, is_settled: Mask, fit: _Refit) -> None:
        assert fit.solution.scores is not None
        rows = where(is_settled)
        self.scores[rows] = fit.solution.scores[rows]
        self.influence[rows] = self.whole.task.data.all_rows.norm(fit.w - self.whole.w)
        self.predicts[rows] = not fit.solution.degenerate

    def table(self, task: Task) -> pandas.DataFrame:
        import pandas

        data = task.data
        classes = require_classifier(self.whole.solution).classes
        columns = {}
        predictions = self.scores
        if data.targets is not None:
            columns["target"] = data.targets
        else:
            predictions = classes[(self.scores >= 0).astype(np.intp)]
        if data.signs is not None:
            columns["label"] = classes[(data.signs > 0).astype(np.intp)]
        columns |= {"score": self.scores, "prediction": predictions, "influence": self.influence}
        index = (
            pandas.RangeIndex(len(self.scores), name="row") if data.index is None else data.index
        )
        table = pandas.DataFrame(columns, index)
        return table.assign(prediction=table["prediction"].where(self.predicts))
