"""Solve a program without each of its rows in turn."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray

from qpforms import engine
from qpforms.certificate import indefinite
from qpforms.certificate.multipliers import Dual
from qpforms.certificate.proof import Proof, prove
from qpforms.data.data import Data
from qpforms.engine import Settings
from qpforms.errors import AccuracyWarning, InputError
from qpforms.form import offsets
from qpforms.form.task import Task
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array, Mask, where
from qpforms.numerics.clock import Clock
from qpforms.programs.problem import Problem
from qpforms.results.classifier import ZERO_SCORE
from qpforms.results.row_results import OUTSIDE, ZERO_WEIGHT
from qpforms.results.solution import Solution, Status, require_classifier
from qpforms.solvers.dual.tableau import MAX_ROWS, NOISE, Tableau

if TYPE_CHECKING:
    import pandas

# Each of two offsets moves a row by up to the width of the first one's interval; and a little more.
REACH = 2.001
SHARP = 1e-10  # the gap that pivoting must reach to stand in for the solver
# A multiplier fixes an offset only this far inside its box: rounding leaves some just off a bound.
INSIDE = 1e-6
QUIETLY = Settings(progress=False)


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
    refitter = _Refitter(task)
    whole = refitter.whole
    weights = task.data.weights
    n = len(weights)
    results = _Results(np.full(n, np.nan), np.full(n, np.nan), np.zeros(n, dtype=np.bool_))
    # Leaving out a row changes the total weight, and with it a ν program's constants.
    is_due = (weights > 0) & (~whole.is_idle | bool(task.parameters.get("nu")))
    results.record(~is_due, whole)

    uncertified = int(not whole.is_certified)
    with Clock(progress=None) as clock:
        for row in np.argsort(~whole.is_idle, kind="stable").tolist():
            if not is_due[row] or (fit := refitter.without(row)) is None:
                continue
            clock.tick("leaving out rows")
            uncertified += not fit.is_certified
            is_settled = np.arange(n) == row
            if fit.is_idle[row]:  # then leaving out another idle row of its weight is no different
                is_settled |= is_due & fit.is_idle & (weights == weights[row])
            results.record(is_settled, fit)
            is_due &= ~is_settled
    if uncertified:
        message = f"{refitter.solution.title}: {uncertified:,} solves are not certified."
        warnings.warn(message, AccuracyWarning, stacklevel=2)
    return results.table(task.data, require_classifier(refitter.solution).classes)


class _Refit(NamedTuple):
    """On the rows of X."""

    scores: Array
    is_idle: Mask  # no optimum touches it, so it neither moves w nor bounds an offset
    influence: float
    predicts: bool
    is_certified: bool


class _Refitter:
    def __init__(self, task: Task) -> None:
        self.task = task
        outcome = engine.run(task, QUIETLY)
        self.solution = outcome.solution(QUIETLY.tol)
        require_classifier(self.solution)
        assert outcome.candidate is not None and isinstance(outcome.witness, Proof)
        self.proof = outcome.witness
        self.w = outcome.candidate.x[0, : task.form.d]
        self.norm = task.form.rows.norm(self.w)
        self.whole = self._of(self.solution, 0.0)
        self.tableau = None
        # A kernel's solver spends most of a warm solve on kernel values that it has had before.
        if not task.form.rows.explicit and task.form.n <= MAX_ROWS and self.whole.predicts:
            with suppress(np.linalg.LinAlgError):
                self.tableau = Tableau(self.proof)

    def without(self, row: int) -> _Refit | None:
        """None if the other rows lack a class, or the weight that ν needs."""
        data = self.task.data
        weights = data.weights.copy()
        weights[row] = 0.0
        is_alike = np.ones(len(weights)) if data.signs is None else data.signs == data.signs[row]
        if not weights @ is_alike:
            return None
        fewer = replace(data, weights=weights, exact_weights=None, embedded=data.all_rows)
        task = replace(self.task, data=fewer)
        try:
            _ = task.form
        except InputError:
            return None
        return self._pivoted(task) or self._solved(task)

    def _solved(self, task: Task) -> _Refit | None:
        outcome = engine.run(task, QUIETLY, self.solution)
        if outcome.candidate is None:
            return None
        influence = task.data.all_rows.norm(outcome.candidate.x[0, : task.form.d] - self.w)
        return self._of(outcome.solution(QUIETLY.tol), influence)

    def _of(self, solution: Solution, influence: float) -> _Refit:
        rows = solution.rows
        assert rows is not None
        low, high = solution.offset_interval or (0.0, 0.0)
        cases = rows.sets.cases(len(rows.alpha), rows.is_absent)
        is_idle = ((cases == OUTSIDE) | (cases == ZERO_WEIGHT)) & (rows.alpha == 0)
        is_idle &= solution._shortfalls() < -REACH * (high - low)
        is_certified = solution.status == Status.OPTIMAL
        # A row of weight 0 may lie on the boundary too, and rounding must not decide its class.
        is_zero = np.abs(rows.scores) <= ZERO_SCORE * np.abs(rows.scores).max()
        scores = np.where(is_zero, 0.0, rows.scores)
        return self._refit(scores, is_idle, influence, not solution.degenerate, is_certified)

    def _pivoted(self, task: Task) -> _Refit | None:
        """None unless it is proven, has one optimal offset, and has a w that is plainly not 0."""
        before, whole, form = self.proof, self.task.form, task.form
        is_kept = self.task.contract(np.tile(task.data.weights, task.program.copies)) > 0
        found = self.tableau and self.tableau.solve(np.where(is_kept, whole.caps, 0.0), form)
        if not found:
            return None
        gamma, t, _ = found
        is_free = np.minimum(gamma, whole.caps - gamma) > INSIDE * gamma.max()
        if form.has_offset and not whole.group_sums(is_free * whole.a).all():
            return None
        dual = Dual.of(form, gamma[is_kept])
        proof = indefinite.charged(prove(form, dual.primal(form, precise.widen(t)), dual))
        # The tableau's own margins lose digits where repeated rows are free together.
        gone = where(~is_kept)
        margins = np.broadcast_to(whole.offset_terms(t), whole.n).copy()
        margins[gone] += whole.sign[gone] * whole.rows.take(gone).scores(proof.x[0, : form.d])
        margins[is_kept] = form.q - proof.r
        moved = margins - (whole.q - before.r) - whole.offset_terms(t - before.t)  # by w alone
        influence = max((form.kappa * gamma - whole.kappa * before.gamma[0]) @ moved, 0.0) ** 0.5
        if proof.relative_gap() > SHARP or influence > self.norm / 2:
            return None
        scores = self.task.expand(whole.sign * moved)[: len(self.whole.scores)]
        scores = scores + self.whole.scores + offsets.shown(precise.widen(t - before.t))[0]
        # A row whose twin stays on the boundary scores 0, and noise must not decide its class.
        terms = np.abs(margins).max() + np.abs(t).max()
        scores[np.abs(scores) <= NOISE * terms] = 0.0
        is_idle = self.task.expand((gamma == 0) & (whole.q - margins < -proof.uncertainty))
        return self._refit(scores, is_idle, influence, True, True)

    def _refit(self, scores: Array, is_idle: Mask, *rest: Any) -> _Refit:
        n = len(self.task.data.weights)
        return _Refit(scores[:n], np.logical_and.reduce(is_idle.reshape(-1, n)), *rest)


@dataclass(frozen=True, eq=False)
class _Results:
    scores: Array
    influence: Array
    predicts: Mask

    def record(self, is_settled: Mask, fit: _Refit) -> None:
        self.scores[is_settled] = fit.scores[is_settled]
        self.influence[is_settled] = fit.influence
        self.predicts[is_settled] = fit.predicts

    def table(self, data: Data, classes: NDArray) -> pandas.DataFrame:
        import pandas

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
