"""`qpforms.path`: check the request, trace it, and express the trace in the program's parameter."""

import warnings

import cvxpy as cp
import numpy as np

from qpforms.data import inputs
from qpforms.data.repeats import first_copies
from qpforms.errors import AccuracyWarning, InputError
from qpforms.form.merging import Copies
from qpforms.form.programs import TABLE, Program
from qpforms.form.task import Task
from qpforms.numerics.clock import Clock
from qpforms.paths.changes import Changes
from qpforms.paths.solution_path import Path, merged_form
from qpforms.paths.tracing import trace
from qpforms.paths.walk import LAMBDA, MASS
from qpforms.programs.problem import Problem

MAX_ROWS = 100_000
# Beyond this drift, breakpoints are not to be trusted.
WARNING_DRIFT = 1e-5


def path(problem: cp.Problem, *, low: float | None = None, high: float | None = None) -> Path:
    """The whole solution path of a factory's Problem, over C, or over ν for (1).

    Parameters
    ----------
    problem : Problem
        From a factory other than `hard_margin`, unedited. Its own C or ν is ignored.
    low, high : float, optional
        The range to cover. By default it is every value.

    Returns
    -------
    Path

    Examples
    --------
    >>> import qpforms as qp
    >>> path = qp.path(qp.one_class_c([1, 2], C=1))
    >>> path.breakpoints.round(6).tolist(), path.at(0.75).w
    ([0.166667, 0.5, 1.0], array([0.75]))
    """
    if not isinstance(problem, Problem):
        raise InputError("problem must come from a qpforms factory, unedited.")
    program, data = problem.statement.program, problem.statement.data
    if not program.equations:
        raise InputError(
            f"path takes programs (1) to (7), not {program.name}. Give it a cvxpy Parameter "
            "instead, and solve it at each value: every solve starts from the last."
        )
    asked = low is not None if program.parameter == "nu" else high is not None
    low, high = _read_range(program, low, high)
    # (1) has the path of (2), along which ν = Σγ/Σs falls as C rises.
    over_nu = program.parameter == "nu"
    data = data.written_out() or data
    task = Task(TABLE["one_class_c"] if over_nu else program, data.fresh(), 1.0)
    if data.rows.n > MAX_ROWS:
        raise InputError(f"path takes at most {MAX_ROWS:,} rows, but X has {data.rows.n:,}.")

    with Clock(progress=None) as clock:
        copies = _copies(task)
        form = merged_form(task, copies)
        threshold = 0.0
        if over_nu:
            total = float(form.caps.sum())
            found = trace(form, np.inf, 0.0, low * total, clock)
            values = found.log[:, MASS] / total
            last = found.mass / total
            covered = max(low, last) if found.end else low, high
            if not found.end:
                threshold = min(found.slack / total, 1.0)  # ν₀ is the least mean slack in (2)
        else:
            found = trace(form, 1 / low if low else np.inf, 1 / high, 0.0, clock)
            values = 1 / found.log[:, LAMBDA]
            covered = low, 1 / found.end if found.end > 1 / high else high
    if (asked and covered != (low, high)) or covered[0] > covered[1]:
        reach = covered[0] if over_nu else covered[1]
        message = f"The path stops at {program.parameter} = {reach:.6g}, where float64 gives out."
        warnings.warn(message, AccuracyWarning, stacklevel=2)
    if found.drift > WARNING_DRIFT:
        message = (
            f"Rounding moved margins by up to {found.drift:.1e} along the path, so some "
            "breakpoints are inexact; at() is still certified. Rescaling X's columns would help."
        )
        warnings.warn(message, AccuracyWarning, stacklevel=2)
    return Path(
        program=program,
        data=data.fresh(),
        low=covered[0],
        high=covered[1],
        drift=found.drift,
        seconds=clock.seconds,
        _copies=copies,
        _changes=Changes.of(found.sides, found.log, values, falling=over_nu),
        _threshold=threshold,
    )


def _copies(task: Task) -> Copies:
    """Rows with the same point and label. In a paired program, a point's two rows are such."""
    points = np.tile(first_copies(task.data.points.X[task.data.kept]), task.program.copies)
    return Copies.by_key(2 * points + (task.form.sign > 0))


def _read_range(program: Program, low: float | None, high: float | None) -> tuple[float, float]:
    if program.parameter is None:
        raise InputError("hard_margin has no C or nu to vary; the path of soft_margin ends in it.")
    top = 1.0 if program.parameter == "nu" else np.inf
    low = 0.0 if low is None else inputs.read_scalar(low, "low")
    high = top if high is None else inputs.read_scalar(high, "high")
    if not 0 <= low < high <= top:
        raise InputError(
            f"path needs 0 ≤ low < high ≤ {top:g}, but has low={low:g}, high={high:g}."
        )
    for name, value in (("low", low), ("high", high)):
        if 0 < value < np.inf:
            inputs.read_cost(value, name)
    return low, high
