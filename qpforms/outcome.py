"""From a solver's candidate to a Solution: every judgement is made here, from the certificate."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpforms.classifier import Classifier
from qpforms.core import kkt, precise
from qpforms.core.arrays import EPS, Array, where
from qpforms.core.certificate import Dual, Overlap, Proof, prove, repair
from qpforms.core.task import Task
from qpforms.errors import AccuracyWarning
from qpforms.solution import Solution, Status
from qpforms.solvers.steps import Steps


@dataclass(frozen=True, eq=False)
class Candidate:
    """x = (w, t) and any raw values that came with it, on the form's rows."""

    x: Array
    alpha: Array | None = None
    xi: Array | None = None
    beta: Array | None = None
    rounds_witness: bool = False

    def lifted(self, task: Task) -> "Candidate | None":
        """A candidate of the literal Problem, in the task's space. A factor of K is not that
        space, so there w is taken as Zᵀα."""
        form = task.form
        if form.rows.explicit:
            return self
        if self.alpha is None:
            return None
        return replace(self, x=np.append(form.rows.combine(form.sign * self.alpha), self.x[-1]))

    def proof(self, task: Task, witness: Proof) -> Proof:
        """The candidate against its own multipliers, or against the witness' if it has none."""
        if self.alpha is None:
            return witness.moved_to(self.x)
        form = task.form
        dual = Dual.of(form, precise.as_pair(repair(form, self.alpha / form.kappa)))
        return prove(form, precise.as_pair(self.x), dual)


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a solver returned, beside the best evidence there is about the optimum.

    The witness never alters a candidate or its gap. It locates the optimum, and so sharpens
    `w_error`, the offset interval and the row sets.
    """

    task: Task
    candidate: Candidate | None
    witness: Proof | Overlap
    solver: str
    iterations: int = 0
    seconds: float = 0.0
    limited: bool = False  # stopped by a time or iteration limit
    steps: Steps | None = None

    def solution(self, tol: float) -> Solution:
        task, witness = self.task, self.witness
        common: dict[str, Any] = {
            "solver": self.solver,
            "iterations": self.iterations,
            "seconds": self.seconds,
            "program": task.program,
            "parameter": task.value if task.program.parameter else None,
            "data": task.data.fresh(),
            "steps": self.steps,
        }
        if isinstance(witness, Overlap):
            weights = task.expand(witness.weights)
            return Solution(
                status=Status.INFEASIBLE, objective=np.inf, infeasibility=weights, **common
            )
        status = Status.LIMIT if self.limited else Status.INACCURATE
        if self.candidate is None:
            blank = np.full(task.form.n, np.nan)
            values = _named(task, np.full(task.form.rows.d + 1, np.nan), blank, blank, blank)
            return Solution(
                status=status, objective=np.nan, gap=np.inf, w_error=np.inf, **values, **common
            )
        proof = self.candidate.proof(task, witness)
        gap = proof.relative_gap(tol)
        return Solution(
            status=Status.OPTIMAL if gap <= tol else status,
            objective=proof.objective,
            dual_objective=proof.objective - proof.gap,
            gap=gap,
            **_describe(task, self.candidate, proof, witness),
            **common,
        )


def warn_unless_certified(solution: Solution) -> None:
    if solution.status in (Status.INACCURATE, Status.LIMIT):
        evidence = f"the worst KKT residual is {solution.kkt.worst:.1e}"
        if solution.gap is not None:
            evidence = f"the proven gap is {solution.gap:.1e}"
        message = f"{solution.title} by {solution.solver}: status {solution.status!r}; {evidence}."
        warnings.warn(message, AccuracyWarning, stacklevel=3)


def _describe(task: Task, candidate: Candidate, proof: Proof, witness: Proof) -> dict[str, Any]:
    form, x = task.form, candidate.x
    difference = (x - witness.x[0] - witness.x[1])[:-1]
    apart = form.rows.norm(difference) + form.rows.norm_error(difference)
    best = witness if witness.error <= proof.error else proof

    low, high = best.shifts
    shift = min(max(float(x[-1] - best.x[0, -1] - best.x[1, -1]), low), high)
    inside, outside = best.sides(shift)
    base = float(best.x[0, -1])
    if candidate.rounds_witness:  # then the interval is rounded along with the offset
        base, low, high = float(x[-1]), low - shift, high - shift
    ends = sorted(task.program.offset_sign * (base + end) + 0.0 for end in (low, high))

    alpha, caps, v = candidate.alpha, form.kappa * form.caps, None
    if alpha is None:
        alpha = form.kappa * witness.gamma[0]
        v = form.kappa * witness.dual.moment[0, :-1]
        # At a tie, rounding leaves a trace of a multiplier on a row that is off the margin.
        off = where((outside & (alpha > 0)) | (inside & (alpha < caps) & form.has_slack))
        bounds = np.where(inside[off], caps[off], 0.0)
        if len(off) and np.abs(alpha[off] - bounds).sum() <= 1e-12 * alpha.sum():
            alpha[off], v = bounds, None
    xi = beta = np.zeros(form.n)
    if form.has_slack:
        xi = np.maximum(proof.r, 0.0) if candidate.xi is None else candidate.xi
        beta = caps - alpha if candidate.beta is None else candidate.beta

    classifier = Classifier.of(task.data, x[:-1], float(x[-1]) - form.q * task.program.one_class)
    return {
        "w_error": min(proof.error, apart + witness.error),
        "kkt": kkt.residuals(form, x, proof.r, xi, alpha, beta, v),
        "offset_interval": tuple(ends) if form.has_offset else None,
        "support": where(task.expand((alpha > 0) & ~outside)),
        "on_margin": where(task.expand(~(inside | outside))),
        "violators": where(task.expand(inside)),
        "degenerate": _degenerate(task, best),
        "classifier": classifier,
        "scores": _scores(task, classifier, proof),
        **_named(task, x, xi, alpha, beta),
    }


def _named(task: Task, x: Array, xi: Array, alpha: Array, beta: Array) -> dict[str, Any]:
    program = task.program
    primal: dict[str, Any] = {"w": x[:-1].copy()} if task.data.kernel is None else {}
    blocks = task.expand(alpha).reshape(task.copies, -1)
    dual = dict(zip(program.margin_labels, blocks, strict=True))
    if program.offset:
        primal[program.offset] = program.offset_sign * float(x[-1]) + 0.0
    if task.form.has_slack:
        primal["xi"], dual["slack"] = task.expand(xi), task.expand(beta)
    return {"_primal": primal, "_dual": dual}


def _scores(task: Task, classifier: Classifier, proof: Proof) -> Array:
    """The decision function on the caller's rows; for a paired program, on x_i and then −x_i."""
    form, program, data = task.form, task.program, task.data
    if program.labelled and isinstance(data.kept, slice):
        return form.sign * (1 - proof.r)
    if data.kernel is None:
        scores = classifier.scores(data.points)
    else:
        scores, errors = data.all_rows.accurate_scores(proof.x[0, :-1], classifier.offset)
        scores[np.abs(scores) <= 8 * (errors + EPS * abs(classifier.offset))] = 0.0
    return np.append(scores, 2 * classifier.offset - scores) if program.paired else scores


def _degenerate(task: Task, best: Proof) -> bool:
    form, rows = task.form, task.data.rows
    if task.program.labelled:
        return False
    if form.q == 0:
        return best.error <= 1e-6 * rows.extent.radius and rows.vanishes(best.x[0, :-1])
    # In the C programs w = 0 exactly when the rows' mean is, however small a large C makes w.
    weights = task.data.weights[task.data.kept]
    return rows.vanishes(rows.combine(weights / weights.sum()))
