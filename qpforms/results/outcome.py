"""The one way from a solver's point to a Solution. Every judgement is made here, by proof."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from qpforms.certificate import indefinite, kkt, rounding
from qpforms.certificate.kkt import KKTSums, Residuals
from qpforms.certificate.multipliers import Dual
from qpforms.certificate.proof import Overlap, Proof, prove
from qpforms.data.data import Data
from qpforms.form import offsets
from qpforms.form.programs import offset_signs
from qpforms.form.task import Task
from qpforms.numerics.arrays import EPS, Array, DoubleDouble, frozen, ratio
from qpforms.numerics.clock import Clock
from qpforms.results import degeneracy
from qpforms.results.candidate import Candidate, without_traces
from qpforms.results.classifier import Classifier
from qpforms.results.placing import Placing, classifier_at, row_results_of
from qpforms.results.row_results import RowResults, RowSets
from qpforms.results.solution import Solution, Status, by_label, read_only
from qpforms.results.worst_place import worst_place
from qpforms.solvers import overlap
from qpforms.solvers.dual.steps import Steps

INDEFINITE_ADVICE = (
    "Rounding may have left the Gram matrix indefinite, and at this C or nu that could move the "
    "optimum. Compute it in float64 from standardised columns, or name the kernel."
)
ROUNDED_ADVICE = (
    "X has numbers that float64 cannot hold. Subtract a common offset from long integers, or use "
    "exact=True."
)
SHIFTED_ADVICE = "Floats cannot place the offset finely enough this far from 0. Centre {}."
CLOSE_FIT_ADVICE = (
    "The fit is so close that, at this C, rounding w to floats costs more than tol. `w_error` "
    "still holds. Lower C, raise epsilon, or standardise X's columns."
)
FAR_SHIFT = 1e5  # of q over its spread, from which the offset's rounding can show in the gap


@dataclass(frozen=True)
class Run:
    """What ran."""

    solver: str
    iterations: int = 0
    seconds: float = 0.0
    is_limited: bool = False  # stopped by a time or iteration limit
    route: tuple[str, ...] = ()
    steps: Steps | None = None
    remaining: float = np.inf  # seconds of the time limit

    @classmethod
    def of(
        cls, solver: str, clock: Clock, route: Sequence[str] = (), steps: Steps | None = None
    ) -> "Run":
        names = tuple(map(str, route))
        return cls(
            solver, clock.iterations, clock.seconds, clock.expired, names, steps, clock.remaining
        )


class Evaluation(NamedTuple):
    """A candidate on all rows."""

    proof: Proof
    sums: KKTSums
    v: Array  # Zᵀα
    rows: RowResults


@dataclass(frozen=True, eq=False)
class Outcome:
    """A candidate, beside the *witness*: the best evidence there is about the optimum.

    The witness never alters a candidate. It locates the optimum, and so sharpens `w_error`, the
    offset interval and the row sets.
    """

    task: Task
    witness: Proof | Overlap
    candidate: Candidate | None
    run: Run

    @classmethod
    def of_witness(cls, task: Task, witness: Proof | Overlap, run: Run) -> "Outcome":
        """The outcome whose candidate is the witness, rounded."""
        form = task.form
        if isinstance(witness, Proof):
            return cls(task, indefinite.charged(witness), Candidate.rounding(task, witness), run)
        if not overlap.survives_rounding(task, witness.weights):
            origin = np.zeros((2, form.d + form.groups))
            witness = prove(form, origin, Dual.of(form, np.zeros(form.n)))
        return cls(task, witness, None, run)

    def solution(self, tol: float) -> Solution:
        with self.task.data.blas_limit():
            if isinstance(self.witness, Overlap):
                weights = self._overlap_weights(self.witness)
                return self._solution(
                    status=Status.INFEASIBLE, objective=np.inf, infeasibility=weights
                )
            if self.candidate is None:
                return self._without_point()
            return self._judged(self.candidate, self.witness, tol)

    def proof_of(self, candidate: Candidate) -> Proof:
        assert isinstance(self.witness, Proof)
        return candidate.proof(self.witness)

    def objective_at(self, x: DoubleDouble) -> float:
        form = self.task.form
        return form.objective(x, form.slack(form.accurate_shortfalls(x)[0]))

    def _judged(self, candidate: Candidate, witness: Proof, tol: float) -> Solution:
        task = self.task
        form = self.task.form
        classifier = classifier_at(task, candidate, witness)
        own, best = self._proofs(candidate, witness)
        placing = Placing.of(task, candidate, best)
        proof, sums, v, rows = self._evaluate(candidate, own, best, placing, classifier)
        residuals = kkt.residuals(form, candidate.x[0], v, sums)
        if not rows.is_lazy:
            residuals = residuals.at(worst_place(task, residuals, proof, v, sums, rows))

        objective, gap = _as_shown(candidate, proof, sums, residuals, tol)
        variables = _variables(task, candidate.x)
        if task.data.kernel is not None:
            spanned_gap = _spanned_gap(proof, task.contract(rows.alpha), tol)
            if spanned_gap <= tol or not form.rows.explicit:
                gap = max(gap, spanned_gap)
            else:  # no floats α give this w, so it is shown too
                variables = {"w": proof.w.copy(), **variables}
        slacks, multipliers = by_label(task.program, rows.xi, rows.alpha, rows.beta)

        is_degenerate = self._is_degenerate(best)
        advice = None if gap <= tol else _advice(task, proof)
        if is_degenerate:
            advice = degeneracy.remedy(task, self._mean(), Clock(self.run.remaining))
        return self._solution(
            status=Status.OPTIMAL if gap <= tol else self._uncertified,
            objective=objective,
            dual_objective=proof.objective - proof.gap,
            gap=gap,
            w_error=_w_error(proof, witness),
            kkt=residuals,
            primal=read_only(variables | slacks),
            dual=read_only(multipliers),
            offset_interval=placing.interval,
            degenerate=is_degenerate,
            advice=advice,
            classifier=classifier,
            rows=rows,
        )

    def _proofs(self, candidate: Candidate, witness: Proof) -> tuple[Proof | None, Proof]:
        """The candidate's proof, if it is cheap to have early, and the sharpest one there is."""
        own = candidate.proof(witness)
        return own, witness if witness.error <= own.error else own

    def _evaluate(
        self,
        candidate: Candidate,
        own: Proof | None,
        best: Proof,
        placing: Placing,
        classifier: Classifier,
    ) -> Evaluation:
        task = self.task
        form = self.task.form
        witness = self.witness
        assert own is not None and isinstance(witness, Proof)
        inside, outside = best.shortfalls.sides(best.uncertainty + placing.doubt, placing.shift)
        alpha = candidate.alpha
        is_own = True
        if alpha is None:
            alpha, is_own = without_traces(form, witness.gamma[0], inside, outside)
        if is_own:
            v = form.rows.combine(form.sign * alpha)
        else:
            v = form.kappa * witness.dual.moment[0, : form.d]
        values = candidate.row_values(form, own.r, alpha)
        sets = RowSets.of(task, alpha, inside, outside)
        rows = row_results_of(task, classifier, own.shortfalls, values, sets)
        return Evaluation(own, KKTSums.of(form, own.r, values), v, rows)

    def _overlap_weights(self, witness: Overlap) -> Array:
        return frozen(self.task.expand(witness.weights))

    def _mean(self) -> Array:
        """The rows' weighted mean."""
        data = self.task.data
        weights = data.weights[data.kept]
        return data.rows.combine(weights / weights.sum())

    def _is_degenerate(self, best: Proof) -> bool | None:
        """Whether w = 0 leaves no classifier, or None if that is not known."""
        form = self.task.form
        rows = self.task.data.rows
        if not form.is_homogeneous:
            # Without labels, w = 0 exactly when the mean is, however small a large C makes w.
            is_unlabelled = form.has_unit_margin and not self.task.program.labelled
            return is_unlabelled and rows.vanishes(self._mean())
        is_sharp = best.error <= rounding.ZERO_W * form.mass * form.radius
        if is_sharp and form.vanishes(best.w):
            return True
        return False if rows.norm(best.w) > best.error else None

    @property
    def _uncertified(self) -> Status:
        return Status.LIMIT if self.run.is_limited else Status.INACCURATE

    def _without_point(self) -> Solution:
        task = self.task
        form = self.task.form
        unknown = task.expand(np.full(form.n, np.nan))
        slack = unknown if form.has_slack else None
        slacks, multipliers = by_label(task.program, slack, unknown, slack)
        variables = _variables(task, np.full((2, form.d + form.groups), np.nan))
        return self._solution(
            status=self._uncertified,
            objective=np.nan,
            gap=np.inf,
            w_error=np.inf,
            primal=read_only(variables | slacks),
            dual=read_only(multipliers),
            advice=_advice(task, None),
        )

    @property
    def _solution(self) -> "partial[Solution]":
        """The constructor, with what every Solution of this outcome shares."""
        task = self.task
        run = self.run
        data = self._callers_data()
        return partial(
            Solution,
            solver=run.solver,
            iterations=run.iterations,
            seconds=run.seconds,
            route=run.route,
            steps=run.steps,
            program=task.program,
            parameters=MappingProxyType(task.parameters),
            data=data,
            index=data and data.index,
        )

    def _callers_data(self) -> Data | None:
        return self.task.data.fresh()


def _as_shown(
    candidate: Candidate, proof: Proof, sums: KKTSums, residuals: Residuals, tol: float
) -> tuple[float, float]:
    """The objective and the relative gap, with the candidate's own slacks and multipliers."""
    form = proof.form
    objective = proof.objective
    gap = proof.relative_gap(tol)
    breach = 0.0
    if candidate.alpha is not None and not candidate.rounds_witness:
        breach = max(residuals.dual, sums.imbalance(form))
    if candidate.xi is not None and form.has_slack:
        excess = candidate.xi - np.maximum(proof.r, 0.0)
        unit = max(form.score_unit(candidate.x[0]), form.least_objective(tol))
        breach = max(breach, ratio(sums.violation, unit))
        # Too little slack is charged as much as too much.
        gap += ratio(form.kappa * float(form.caps @ np.abs(excess)), proof.objective_size(tol))
        if candidate.is_held:
            objective += form.kappa * float(form.caps @ excess)
    # A gap of tol proves values to √tol, so no value may be further than that from feasible.
    return objective, max(gap, breach * breach)


def _spanned_gap(proof: Proof, alpha: Array, tol: float) -> float:
    """The relative gap of the model that α and the offset make, with w = Zᵀα exactly."""
    form = proof.form
    x = rounding.spanned(form, alpha, proof.x[:, form.d :])
    if np.array_equal(x, proof.x):
        return proof.relative_gap(tol)
    return indefinite.charged(prove(form, x, proof.dual)).relative_gap(tol)


def _w_error(proof: Proof, witness: Proof) -> float:
    """The distance from a point's w to the optimum, by its own proof or by way of the witness."""
    rows = proof.form.rows
    difference = proof.w - witness.w - witness.x[1, : rows.d]
    return min(proof.error, rows.norm(difference) + rows.norm_error(difference) + witness.error)


def _variables(task: Task, x: DoubleDouble) -> dict[str, Any]:
    """The entries of `primal` that are not per row."""
    program, data, d = task.program, task.data, task.form.d
    variables: dict[str, Any] = {"w": data.callers_w(x[0, :d])} if data.kernel is None else {}
    values = offset_signs(program) * offsets.shown(x[:, d:]) + 0.0
    return variables | dict(zip(program.offsets, values.tolist(), strict=False))


def _advice(task: Task, proof: Proof | None) -> str | None:
    """What stands in the way of a proof, where the caller can mend that."""
    if proof is not None and 2 * proof.charge >= proof.gap > 0:
        return INDEFINITE_ADVICE
    if task.data.points.low is not None:
        return ROUNDED_ADVICE
    form = task.form
    if form.q_size > FAR_SHIFT * form.unit:
        return SHIFTED_ADVICE.format("y" if task.program.regression else "X's columns")
    if proof is not None and task.program.regression and _pays_for_rounding(proof):
        return CLOSE_FIT_ADVICE
    return None


def _pays_for_rounding(proof: Proof) -> bool:
    """Whether the gap is no more than the cost of moving every score by its rounding."""
    form = proof.form
    return proof.gap <= 64 * EPS * form.margin_size(proof.x[0]) * form.kappa * form.caps.sum()
