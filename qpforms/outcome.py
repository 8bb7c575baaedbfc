"""From a solver's candidate to a Solution: every judgement is made here, from the certificate."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qpforms.classifier import Classifier
from qpforms.core import indefinite, kkt, precise, rounding
from qpforms.core.arrays import EPS, Array, Index, Mask, ratio, where, within
from qpforms.core.certificate import Dual, Overlap, Proof, prove, repair
from qpforms.core.rows import SCORE_ACCURACY
from qpforms.core.task import Task
from qpforms.errors import AccuracyWarning
from qpforms.solution import Solution, Status
from qpforms.solvers.farkas import overlap_survives_rounding
from qpforms.solvers.steps import Steps


@dataclass(frozen=True, eq=False)
class Candidate:
    """x = (w, t) and any raw values that came with it, on the form's rows."""

    x: Array
    alpha: Array | None = None
    xi: Array | None = None
    beta: Array | None = None
    rounds_witness: bool = False
    is_held: bool = False  # by a Problem, whose objective counts ξ as it is
    shown_alpha: Array | None = None  # the witness' multipliers, rounded so as to give w

    @classmethod
    def rounding(cls, task: Task, witness: Proof) -> "Candidate":
        """The floats that stand for a witness. With a kernel they are α and the offset."""
        if task.form.rows.explicit:
            x = rounding.to_floats(witness)
            if task.data.kernel is None:
                return cls(x, rounds_witness=True)
            alpha, _ = rounding.to_multipliers(witness, float(x[-1]))
            return cls(x, shown_alpha=alpha, rounds_witness=True)
        alpha, t = rounding.to_multipliers(witness)
        return cls(rounding.spanned(task.form, alpha, t)[0], shown_alpha=alpha, rounds_witness=True)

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
            return indefinite.charged(witness.moved_to(self.x))
        form = task.form
        dual = Dual.of(form, precise.as_pair(repair(form, self.alpha / form.kappa)))
        return indefinite.charged(prove(form, precise.as_pair(self.x), dual))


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

    @cached_property
    def evidence(self) -> Proof | Overlap:
        """The witness, with bounds that hold for the caller's own numbers and kernel."""
        witness, form = self.witness, self.task.form
        if isinstance(witness, Proof):
            return indefinite.charged(witness)
        if witness.is_exact or overlap_survives_rounding(self.task, witness.weights):
            return witness
        return prove(form, np.zeros((2, form.rows.d + 1)), Dual.of(form, np.zeros(form.n)))

    def solution(self, tol: float) -> Solution:
        task, witness, common = self.task, self.evidence, self._common()
        if isinstance(witness, Overlap):
            weights = task.expand(witness.weights)
            return Solution(
                status=Status.INFEASIBLE, objective=np.inf, infeasibility=weights, **common
            )
        if self.candidate is None:
            status = self._uncertified()
            blank = np.full(task.form.n, np.nan)
            values = _named(task, np.full(task.form.rows.d + 1, np.nan), blank, blank, blank)
            values["advice"] = _advice(task, None)
            return Solution(
                status=status, objective=np.nan, gap=np.inf, w_error=np.inf, **values, **common
            )
        proof = self.candidate.proof(task, witness)
        described = _describe(task, self.candidate, proof, witness)
        gap, objective = _gap_as_held(self.candidate, proof, described["kkt"], tol)
        if task.data.kernel is not None:
            alpha = task.contract(np.concatenate(_margin_duals(task, described["_dual"])))
            spanned_gap = _spanned_gap(proof, alpha, tol)
            if spanned_gap <= tol or not task.form.rows.explicit:
                gap = max(gap, spanned_gap)
            else:  # no floats α give this w, so it is shown too
                described["_primal"]["w"] = self.candidate.x[:-1].copy()
        status = Status.OPTIMAL if gap <= tol else self._uncertified()
        judgement = self._judgement(proof, tol) | {"status": status, "gap": gap}
        judgement["objective"] = objective
        judgement["advice"] = None if gap <= tol else _advice(task, proof)
        return Solution(**judgement, **described, **common)

    def proof_of(self, candidate: Candidate) -> Proof:
        assert isinstance(self.witness, Proof)
        return candidate.proof(self.task, self.witness)

    def objective_at(self, x: Array) -> float:
        form = self.task.form
        return form.objective(x, form.accurate_shortfalls(precise.as_pair(x))[0])

    def _common(self) -> dict[str, Any]:
        task = self.task
        return {
            "solver": self.solver,
            "iterations": self.iterations,
            "seconds": self.seconds,
            "program": task.program,
            "parameter": task.value if task.program.parameter else None,
            "data": task.data.fresh(),
            "index": task.data.index,
            "signs": task.data.signs,
            "weights": None if isinstance(task.data.kept, slice) else task.data.weights,
            "steps": self.steps,
        }

    def _uncertified(self) -> Status:
        return Status.LIMIT if self.limited else Status.INACCURATE

    def _judgement(self, proof: Proof, tol: float) -> dict[str, Any]:
        gap = proof.relative_gap(tol)
        return {
            "status": Status.OPTIMAL if gap <= tol else self._uncertified(),
            "objective": proof.objective,
            "dual_objective": proof.objective - proof.gap,
            "gap": gap,
        }


def _gap_as_held(
    candidate: Candidate, proof: Proof, residuals: kkt.Residuals, tol: float
) -> tuple[float, float]:
    """The relative gap and the objective, with the candidate's own slacks and multipliers."""
    form, gap, objective = proof.form, proof.relative_gap(tol), proof.objective
    breach = max(residuals.dual, kkt.imbalance(form, candidate.alpha, candidate.beta))
    if candidate.xi is not None and form.has_slack:
        excess = candidate.xi - np.maximum(proof.r, 0.0)
        score_size = form.q or max(abs(candidate.x[-1]), tol * form.rows.extent.radius**2)
        breach = max(breach, ratio(max(-excess.min(), 0.0), score_size))
        # Too little slack is charged as much as too much.
        gap += ratio(form.kappa * float(form.caps @ np.abs(excess)), proof.objective_size(tol))
        if candidate.is_held:
            objective += form.kappa * float(form.caps @ excess)
    # A gap of tol proves values to √tol, so no value may be further than that from feasible.
    return max(gap, breach * breach), objective


def _margin_duals(task: Task, dual: dict[str, Any]) -> list[Array]:
    return [dual[label] for label in task.program.margin_labels]


def _spanned_gap(proof: Proof, alpha: Array, tol: float) -> float:
    """The relative gap of the model that α and the offset make, with w = Zᵀα exactly."""
    x = rounding.spanned(proof.form, alpha, proof.x[0, -1])
    if np.array_equal(x, proof.x):
        return proof.relative_gap(tol)
    return indefinite.charged(prove(proof.form, x, proof.dual)).relative_gap(tol)


def _advice(task: Task, proof: Proof | None) -> str | None:
    """What stands in the way of a proof, where the caller can mend that."""
    if proof is not None and 2 * proof.charge >= proof.gap > 0:
        return (
            "Rounding may have left the Gram matrix indefinite, and at this C or nu that could "
            "move the optimum. Compute it in float64 from standardised columns, or name the kernel."
        )
    if task.data.points.low is not None:
        return (
            "X has numbers that float64 cannot hold. Subtract a common offset from long integers, "
            "or use exact=True."
        )
    return None


def warn_unless_certified(solution: Solution) -> None:
    if solution.status in (Status.INACCURATE, Status.LIMIT):
        evidence = f"the worst KKT residual is {solution.kkt.worst:.1e}"
        if solution.gap is not None:
            evidence = f"the proven gap is {solution.gap:.1e}"
        message = f"{solution.title} by {solution.solver}: status {solution.status!r}; {evidence}."
        message += f" {solution.advice}" if solution.advice else ""
        warnings.warn(message, AccuracyWarning, stacklevel=3)


def w_error(x: Array, proof: Proof, witness: Proof) -> float:
    """The distance to the optimum from the w in x, by its own proof or by way of the witness."""
    rows, difference = proof.form.rows, (x - witness.x[0] - witness.x[1])[:-1]
    return min(proof.error, rows.norm(difference) + rows.norm_error(difference) + witness.error)


def place_offset(task: Task, candidate: Candidate, best: Proof) -> tuple[float, Any]:
    """The optimal change to the proof's t that is nearest the candidate, and `offset_interval`."""
    x, (low, high) = candidate.x, best.shifts
    shift = min(max(float(x[-1] - best.x[0, -1] - best.x[1, -1]), low), high)
    base = float(best.x[0, -1])
    if candidate.rounds_witness:  # then the interval is rounded along with the offset
        base, low, high = float(x[-1]), low - shift, high - shift
    ends = sorted(task.program.offset_sign * (base + end) + 0.0 for end in (low, high))
    return shift, tuple(ends) if task.form.has_offset else None


def row_sets(task: Task, alpha: Array, inside: Mask, outside: Mask) -> dict[str, Index]:
    return {
        "support": where(task.expand((alpha > 0) & ~outside)),
        "on_margin": where(task.expand(~(inside | outside))),
        "violators": where(task.expand(inside)),
    }


def classifier_at(task: Task, x: Array) -> Classifier:
    return Classifier.of(task.data, x[:-1], float(x[-1]) - task.form.q * task.program.one_class)


def _describe(task: Task, candidate: Candidate, proof: Proof, witness: Proof) -> dict[str, Any]:
    form, x = task.form, candidate.x
    best = witness if witness.error <= proof.error else proof
    shift, offset_interval = place_offset(task, candidate, best)
    low, high = best.shifts
    is_shown_as_point = offset_interval is not None and offset_interval[0] == offset_interval[1]
    inside, outside = best.sides(shift, high - low if is_shown_as_point else 0.0)

    alpha, v = candidate.shown_alpha if candidate.alpha is None else candidate.alpha, None
    if alpha is None:
        alpha, v = form.kappa * witness.gamma[0], form.kappa * witness.dual.moment[0, :-1]
        # At a tie, rounding leaves a trace of a multiplier on a row that is off the margin.
        off = where((outside & (alpha > 0)) | (inside & (witness.gamma[0] < form.caps)))
        if len(off):
            bounds = np.where(inside[off] & form.has_slack, form.kappa * form.caps[off], 0.0)
            if np.abs(alpha[off] - bounds).sum() <= 1e-12 * alpha.sum():
                alpha[off], v = bounds, None
    xi, beta = candidate.xi, candidate.beta
    if not form.has_slack:
        xi = beta = np.zeros(form.n)
    if xi is None:
        xi = np.maximum(proof.r, 0.0)
    if beta is None:
        beta = form.kappa * form.caps
        beta -= alpha

    classifier = classifier_at(task, x)
    return {
        "w_error": w_error(x, proof, witness),
        "kkt": kkt.residuals(form, x, proof.r, xi, alpha, beta, v),
        "offset_interval": offset_interval,
        "degenerate": is_degenerate(task, best),
        "classifier": classifier,
        "scores": row_scores(task, classifier, x, proof.r),
        **row_sets(task, alpha, inside, outside),
        **_named(task, x, xi, alpha, beta),
    }


def _named(task: Task, x: Array, xi: Array, alpha: Array, beta: Array) -> dict[str, Any]:
    alphas = list(task.expand(alpha).reshape(task.copies, -1))
    return by_name(task, x, task.expand(xi), alphas, task.expand(beta))


def by_name(task: Task, x: Array, xi: Any, alphas: Sequence[Any], beta: Any) -> dict[str, Any]:
    """A Solution's primal and dual, from values on the caller's rows; one α for each copy."""
    program = task.program
    primal: dict[str, Any] = {"w": x[:-1].copy()} if task.data.kernel is None else {}
    dual = dict(zip(program.margin_labels, alphas, strict=True))
    if program.offset:
        primal[program.offset] = program.offset_sign * float(x[-1]) + 0.0
    if task.form.has_slack:
        primal["xi"], dual["slack"] = xi, beta
    return {"_primal": primal, "_dual": dual}


def row_scores(task: Task, classifier: Classifier, x: Array, r: Array) -> Array:
    """The decision function on the caller's rows; for a paired program, on x_i and then −x_i."""
    form, program, data = task.form, task.program, task.data
    if program.labelled and isinstance(data.kept, slice):
        scores = 1 - r
        scores *= form.sign
        # Near 0 they must agree with `decision_function`, as they decide the prediction.
        if not len(within(scores, 4 * SCORE_ACCURACY + 32 * EPS * form.margin_size(x))):
            return scores
    if data.kernel is None:
        scores = classifier.scores(data.points)
    else:
        scores, errors = data.all_rows.accurate_scores(x[:-1], classifier.offset)
        scores[np.abs(scores) <= 8 * (errors + EPS * abs(classifier.offset))] = 0.0
    return np.append(scores, 2 * classifier.offset - scores) if program.paired else scores


def is_degenerate(task: Task, best: Proof, mean: Array | None = None) -> bool | None:
    """Whether w = 0, or None if that is not known. `mean` is the rows' weighted mean, if that is known."""
    form, rows = task.form, task.data.rows
    if task.program.labelled:
        return False
    if form.q == 0:
        w = best.x[0, :-1]
        if best.error <= 1e-6 * rows.extent.radius and rows.vanishes(w):
            return True
        return False if rows.norm(w) > best.error else None
    # In the C programs w = 0 exactly when the rows' mean is, however small a large C makes w.
    if mean is None:
        weights = task.data.weights[task.data.kept]
        mean = rows.combine(weights / weights.sum())
    return rows.vanishes(mean)
