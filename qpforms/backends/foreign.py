"""Solve or inspect any convex QP that is not a factory's program as it came."""

from dataclasses import replace
from typing import Any

import cvxpy as cp

from qpforms.backends import calls, edited
from qpforms.backends.calls import RawAnswer
from qpforms.backends.compiled import Compiled
from qpforms.backends.judging import Judge
from qpforms.engine import Settings
from qpforms.errors import InputError
from qpforms.general import rays, search
from qpforms.general.reduction import Reduction
from qpforms.general.search import Finding
from qpforms.numerics.clock import Clock
from qpforms.programs.values import report
from qpforms.results.outcome import Run
from qpforms.results.solution import Solution, Status

# Where another solver fails, the native one is tried on up to this many variables.
SECOND_OPINION_COLUMNS = 200


def require_qp(problem: Any) -> None:
    if not isinstance(problem, cp.Problem):
        raise InputError(f"problem must be a cvxpy Problem, not {type(problem).__name__}.")
    if not problem.is_dcp():
        raise InputError("problem is not a convex QP: cvxpy's DCP rules do not show it is convex.")
    if problem.is_mixed_integer():
        raise InputError("problem is not a convex QP: it has integer or boolean variables.")
    if not problem.variables() or any(variable.is_complex() for variable in problem.variables()):
        raise InputError("problem is not a convex QP: it needs real variables.")
    for parameter in problem.parameters():
        if parameter.value is None:
            raise InputError(f"The Parameter {parameter.name()} has no value; set its .value.")


def solve(problem: cp.Problem, settings: Settings, *, exact: bool = False) -> Solution:
    return judged(problem, settings, exact=exact)[0]


def judged(problem: cp.Problem, settings: Settings, *, exact: bool) -> tuple[Solution, Judge]:
    require_qp(problem)
    with settings.clock() as clock, search.quietly():
        run = _Search(Compiled(problem), settings, clock, exact)
        judge = run.judge()
        if run.answer and calls.is_shown_as_it_is(run.answer, settings):
            solution = judge.given_values(run.answer.x, run.answer.z, run.summary)
        else:
            solution = judge.own_values(run.summary)
    if exact and (answer := judge.finding.exact) is not None:
        from qpforms.backends import exact_values  # only exact solves pay for loading FLINT

        solution = replace(solution, exact=exact_values.named(judge.compiled, answer))
    elif exact:
        solution = replace(solution, status=Status.LIMIT)
    report(problem, solution)
    return replace(edited.with_data(problem, solution), seconds=clock.seconds), judge


def inspect(problem: cp.Problem, settings: Settings, ran: Run) -> Solution:
    with settings.clock() as clock, search.quietly():
        run = _Search(Compiled(problem), settings, clock, exact=False)
        judge = run.judge()
        is_limited = ran.is_limited or clock.expired
        solution = judge.held_values(replace(ran, route=tuple(run.route), is_limited=is_limited))
    return edited.with_data(problem, solution)


class _Search:
    """The methods in turn, until one settles the question."""

    def __init__(self, compiled: Compiled, settings: Settings, clock: Clock, exact: bool) -> None:
        self.compiled = compiled
        self.settings = settings
        self.clock = clock
        self.exact = exact
        self.route: list[str] = []
        self.answer: RawAnswer | None = None
        self.reduction, self.solver = _chosen(compiled, settings)
        if exact and (size := sum(compiled.qp.A.shape)) > search.MAX_EXACT_SIZE:
            raise InputError(
                f"exact=True takes a QP with at most {search.MAX_EXACT_SIZE:,} variables and "
                f"constraints together, as cvxpy states it, but this one has {size:,}."
            )

    @property
    def summary(self) -> Run:
        clock = self.clock
        is_limited = clock.expired or bool(self.answer and self.answer.is_limited)
        return Run(self.solver, clock.iterations, clock.seconds, is_limited, tuple(self.route))

    def judge(self) -> Judge:
        reduction = self.reduction
        is_native = self.solver == "native"
        found = (
            self._native() if is_native else self._named(replace(self.settings, solver=self.solver))
        )
        if self.exact:
            found = self._pivoting(found)
        elif search.is_small(reduction):
            # A solver with no point has most likely seen a conflict, which is quick to verify.
            found = (found.pair is None and self._conflict(found)) or found
            if found.proof is None and not found.has_no_optimum:
                found = self._pivoting(found)
        for method in (self._conflict, self._second_opinion, self._ray):
            if found.is_settled or self.clock.expired:
                break
            found = method(found) or found
        return Judge(self.compiled, reduction, found, self.settings.tol)

    def _native(self) -> Finding:
        self.route.append("interior point")
        return search.by_native(self.reduction, self.clock)

    def _named(self, settings: Settings) -> Finding:
        self.route.append(settings.solver)
        answer = calls.solve(self.compiled.qp, settings, self.clock)
        if len(self.route) == 1:
            self.answer = answer
        if answer is None:
            return Finding()
        return search.from_estimate(self.reduction, answer.x, answer.z, self.clock)

    def _pivoting(self, found: Finding) -> Finding:
        self.route.append("exact pivoting")
        return search.by_pivoting(self.reduction, found, self.clock, is_asked=self.exact)

    def _conflict(self, found: Finding) -> Finding | None:
        conflict = rays.conflict(self.compiled.qp, self.clock)
        return None if conflict is None else Finding(conflict=conflict)

    def _second_opinion(self, found: Finding) -> Finding | None:
        if self.solver != "native" and len(self.reduction.columns) <= SECOND_OPINION_COLUMNS:
            solver, second = "native", self._native()
        else:
            options = calls.STEADY if self.solver == "clarabel" else None
            solver, second = "clarabel", self._named(Settings("clarabel", solver_options=options))
        if not second.is_settled and found.pair is not None:
            return None
        if self.settings.solver == "auto":
            self.solver = solver
        return second

    def _ray(self, found: Finding) -> Finding | None:
        qp = self.compiled.qp
        form = Reduction.of(qp, self.compiled.may_be_slack).form
        return Finding(is_unbounded=True) if rays.is_unbounded(qp, form, self.clock) else None


def _chosen(compiled: Compiled, settings: Settings) -> tuple[Reduction, str]:
    """The solver, and the general form that suits it."""
    qp, solver = compiled.qp, settings.solver
    if solver == "smo":
        raise InputError("solver 'smo' takes only a factory's program, unedited; use 'auto'.")
    if solver not in ("auto", "native"):
        calls.require_installed(solver)
    if solver == "auto" and settings.solver_options:
        solver = "clarabel"  # whose options these are

    is_added = ~compiled.is_own_column
    reduction = None
    if solver == "native" or len(qp.b) >= search.LEAST_ROWS:
        may_be_slack = compiled.may_be_slack
        reduction = Reduction.of(qp, may_be_slack)
        if solver == "native":
            _require_native(reduction, settings)
        if solver == "native" or search.is_tall(reduction):
            return reduction, "native" if solver == "auto" else solver
        # Merging the caller's own variables could round constants, which weakens the proof.
        reduction = reduction if (may_be_slack == is_added).all() else None
    return reduction or Reduction.of(qp, is_added), "clarabel" if solver == "auto" else solver


def _require_native(reduction: Reduction, settings: Settings) -> None:
    if settings.solver_options:
        raise InputError(
            f"solver_options {list(settings.solver_options)} are unknown to the native solver."
        )
    rows, columns = len(reduction.rows), len(reduction.columns)
    if columns > search.MAX_NATIVE_COLUMNS or rows * columns > search.MAX_NATIVE_ENTRIES:
        raise InputError(
            f"solver 'native' takes at most {search.MAX_NATIVE_COLUMNS:,} variables besides those "
            f"that carry a loss, and {search.MAX_NATIVE_ENTRIES:.0e} entries, but this QP has "
            f"{columns:,} of them in {rows:,} rows. Use 'auto'."
        )
