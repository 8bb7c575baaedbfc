"""Compare what qpforms says about a case with the truth."""

import time
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction

import cvxpy as cp
import numpy as np

import qpforms as qp
from qpforms import engine

from .truth import Optimum, Program, Space, exact

TOL, HOLDS = 1e-8, 1e-5
EXACT_SECONDS, RIVAL_SECONDS, OVERRUN_SECONDS = 1.0, 0.5, 10.0

# What must never happen, and the count that says how often it was tested.
FAULTS = {
    "false optimal": "optimal judged",
    "false infeasible": "infeasible judged",
    "w_error too small": "w_error judged",
    "wrong row sets": "row sets judged",
    "false holds": "holds judged",
    "false fails": "fails judged",
    "false not_applicable": "not_applicable judged",
    "wrong exact answer": "exact answers judged",
    "hang": "programs",
    "traceback": "programs",
}


@dataclass
class Findings:
    counts: Counter = field(default_factory=Counter)
    misses: list = field(default_factory=list)  # (kind, detail)

    def expect(self, truth, fault, detail=""):
        self.counts[FAULTS[fault]] += 1
        if not truth:
            self.misses.append((fault, detail))


def examine(case, exact_seconds=EXACT_SECONDS):
    """Solve a case with the default solver, its rival and its check, and judge them all."""
    return guarded(lambda found: _examine(case, exact_seconds, found))


def guarded(job):
    """The findings that a job makes, and its traceback if it raises."""
    found, crash = Findings(), None
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", qp.AccuracyWarning)
        try:
            job(found)
        except Exception:
            crash = traceback.format_exc()
    found.expect(crash is None, "traceback", crash)
    return found


def _examine(case, exact_seconds, found):
    space, problem = Space(case), case.problem()
    solutions = {"auto": qp.solve(problem)}
    family = "linear" if case.kernel == "linear" else "kernel"
    if case.rival:
        start, limit = time.process_time(), None if case.rival == "piqp" else RIVAL_SECONDS
        solutions[case.rival] = qp.solve(problem, case.rival, time_limit=limit)
        if time.process_time() - start > OVERRUN_SECONDS:
            found.misses.append(("hang", f"{case.rival} ignored its time_limit"))

    program = Program(space, case.program, case.value)
    truth = find_truth(program, found, exact_seconds)
    if (own := solutions["auto"]).status not in ("optimal", "infeasible"):
        kind = "excused" if _cannot_be_rounded(program, truth, own) else "uncertified"
        found.misses.append((kind, f"{family}, gap {own.gap:.1e}"))
    if case.is_rewritten:
        _judge_rewritten(problem, truth, found)
    for solver, solution in solutions.items():
        found.counts[solver, family, str(solution.status)] += 1
        judge_solution(program, truth, solution, found)
    if case.check:
        check = run_check(case, solutions["auto"])
        found.counts["checks", family, str(check.verdict)] += 1
        judge_check(space, check, case.skew is not None, found)


def _cannot_be_rounded(program, truth, solution):
    if not isinstance(truth, Optimum):
        return False
    least = program.least_objective(TOL, solution.data.rows.extent.radius)
    return program.costs_to_round(truth) > TOL * max(abs(float(truth.value)), least)


def _judge_rewritten(problem, truth, found):
    """The same expressions as a plain Problem, as after an edit."""
    solution = qp.solve(
        cp.Problem(problem.objective, problem.constraints), time_limit=RIVAL_SECONDS
    )
    found.counts["rewritten", "linear", str(solution.status)] += 1
    if truth is not None and solution.status == "infeasible":
        found.expect(truth == "infeasible", "false infeasible", "rewritten")
    elif truth is not None and solution.status == "optimal":
        value = np.inf if truth == "infeasible" else float(truth.value)
        is_near = abs(solution.objective - value) <= 2 * TOL * value + 1e-40
        found.expect(
            is_near and value < np.inf, "false optimal", f"rewritten: {solution.objective}"
        )


def find_truth(program, found, seconds=EXACT_SECONDS):
    """An Optimum, "infeasible", or None if exact mode gives neither."""
    if (proposal := program.propose(seconds)) is None:
        return None
    truth = program.verified(proposal)
    found.expect(truth is not None, "wrong exact answer")
    return truth


def judge_solution(program, truth, solution, found):
    name = solution.solver
    if solution.status == "infeasible":
        if (truth := truth or _contradiction(program, solution)) is not None:
            found.expect(truth == "infeasible", "false infeasible", name)
        else:
            found.counts["infeasible unjudged"] += 1
    elif truth == "infeasible":
        if solution.status == "optimal":
            found.expect(False, "false optimal", f"{name}, on an infeasible program")
    elif solution.classifier is not None:
        _judge_point(program, truth, solution, found)


def _contradiction(program, solution):
    """Without exact mode, one point with both labels still shows infeasibility."""
    case, rows = program.space.case, np.flatnonzero(solution.infeasibility)
    is_one_point = (case.X[rows] == case.X[rows[0]]).all()
    return "infeasible" if is_one_point and len(set(case.y[rows])) == 2 else None


def _judge_point(program, truth, solution, found):
    name, w = solution.solver, program.space.reported(solution)
    t = program.offsets_of(solution)
    value = program.objective(w, t)
    least = truth.value if truth else program.lower_bound(solution.alpha)[0]
    if solution.status == "optimal":
        radius = solution.data.rows.extent.radius
        allowed = TOL * max(abs(solution.objective), program.least_objective(TOL, radius))
        if truth is None and value is not None and float(value - least) > allowed:
            least = max(least, program.lower_bound(_unrounded_alpha(program))[0])
        excess = np.inf if value is None else float(value - least)
        misstated = abs(solution.objective - float(least))
        is_near = excess <= 1.0001 * allowed and misstated <= 2.0001 * allowed
        detail = f"{name}: {excess:.2e} above the optimum, {allowed:.2e} allowed"
        found.expect(is_near, "false optimal", detail)
        found.counts["optimal by duality"] += truth is None
    if not np.isfinite(solution.w_error):
        return
    # Irrational features are kept to 70 digits, and squared distances are differences of squares.
    blur = 0 if program.space.case.kernel == "linear" else exact(1e-60)[()] * (w.square + 1)
    bound = exact(solution.w_error)[()] ** 2 + blur
    if truth:
        square = w.squared_distance(truth.w)
        detail = f"{name}: {solution.w_error:.2e} for {abs(float(square)) ** 0.5:.2e}"
        found.expect(square <= bound, "w_error too small", detail)
        _judge_rows(program, truth, solution, found)
    elif value is not None and 2 * (value - least) <= bound:
        found.counts["w_error judged"] += 1
    else:  # the gap of the rounded multipliers can confirm a bound, but not refute it
        found.counts["w_error unjudged"] += 1


def _unrounded_alpha(program):
    """The default solver's α to 32 digits. Rounding it can cost the lower bound more than tol."""
    task = program.space.case.problem().statement.task()
    gamma = engine.run(task, engine.Settings()).witness.gamma
    high, low = (np.array([*map(Fraction, task.expand(part).tolist())]) for part in gamma)
    return (high + low) * sum(map(Fraction, task.form.cost))


def _judge_rows(program, truth, solution, found):
    intervals = (truth.offset_interval or (0, 0), solution.offset_interval or (0, 0))
    if any(low != high for low, high in intervals):  # then a row's side depends on the offset
        return
    r = program.shortfalls(truth.w, truth.t)
    inside = np.isin(program.kept, solution.violators)
    outside = ~inside & ~np.isin(program.kept, solution.on_margin)
    found.expect(
        (r[inside] > 0).all() and (r[outside] < 0).all(), "wrong row sets", solution.solver
    )


def run_check(case, solution):
    """The check that suits the case's program, with a wrong C if it has a skew."""
    X, keywords = case.stored(), case.keywords() | {"solver": case.check}
    if case.program == "paired":
        return qp.check_proposition_2(X, case.value, **keywords)
    if case.program != "one_class_nu":
        half = case.skew and case.skew * case.value / 2
        return qp.check_proposition_3(X, case.value, paired_C=half, **keywords)
    if case.value == 0:
        return qp.check_separable(X, **keywords)
    mass = case.value * solution.data.weights.sum()
    C = case.skew / (mass * solution.rho) if case.skew and solution.rho > 1e-60 else None
    return qp.check_proposition_1(X, case.value, C=C, **keywords)


def judge_check(space, check, is_skewed, found):
    first, second = check.solutions[0], check.solutions[-1]
    is_skewed = is_skewed and first.program.name != "paired" and bool(first.parameter)
    if check.verdict == "inconclusive":
        return
    if not is_skewed and check.verdict == "fails":  # the propositions are theorems
        found.expect(False, "false fails", check.reason)
        return
    program = Program(space, first.program.name, first.parameter)
    if not isinstance(one := find_truth(program, found), Optimum):
        return
    radius = first.data.rows.extent.radius
    if check.verdict == "not_applicable":  # w = 0, to within the rounding of the kernel
        rounding = 1e-11 if space.case.kernel == "linear" else 1e-6
        is_zero = float(one.w.square) <= (rounding * radius) ** 2
        found.expect(is_zero, "false not_applicable", check.reason)
    elif second.program.name == "hard_margin":
        found.expect(one.w.square > 0, "false holds", check.reason)
    elif other := find_truth(Program(space, second.program.name, second.parameter), found):
        rho = 1 if check.rho is None else exact(check.rho)[()]
        if check.verdict == "holds":
            reach = second.parameter * first.data.weights.sum() * radius
            scale = max(float(other.w.square) ** 0.5, min(1 / radius, reach) if radius else 1)
            is_near = float((one.w / rho).squared_distance(other.w)) <= (1.001 * HOLDS * scale) ** 2
            found.expect(
                is_near and (program.name != "one_class_nu" or one.w.square > 0),
                "false holds",
                check.reason,
            )
            return
        if program.name == "one_class_nu":  # the optimal ρ that is nearest to the given C
            low, high = one.offset_interval
            rho = max(program.kappa / exact(second.parameter)[()], exact(low)[()])
            rho = rho if high == np.inf else min(rho, exact(high)[()])
        found.expect((one.w / rho).squared_distance(other.w) > 0, "false fails", check.reason)
