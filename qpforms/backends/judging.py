"""From what was found about any QP to a Solution: at the optimum, or at values from elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution as CvxpySolution
from numpy.typing import NDArray
from scipy.sparse.linalg import lsqr

from qpforms.backends.compiled import Compiled, NamedPart, on_callers_rows
from qpforms.certificate import uniqueness
from qpforms.certificate.kkt import Residuals
from qpforms.general import measures
from qpforms.general.form import ROUNDED, Pair
from qpforms.general.reduction import Reduction, Restored
from qpforms.general.search import Finding
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, Mask, frozen, length, ratio, where
from qpforms.programs.values import CVXPY_STATUS
from qpforms.results.general_results import GeneralResults
from qpforms.results.outcome import Run
from qpforms.results.solution import Solution, Status, read_only

# A constraint is active at an optimum if its slack is below this share of its terms.
ACTIVE = 64 * EPS
# Refinement and the proof's nudges leave a value of 0 within this share of the largest.
NOISE = 1e-18
MAX_FITTING_STEPS = 500  # of least squares for the hidden multipliers


@dataclass(frozen=True, eq=False)
class _Shown:
    """Canonical values, and their objective, as one to be minimised, with its error."""

    values: Restored
    objective: float
    error: float
    is_optimum: bool = True  # whether x is the optimum that was found


@dataclass(frozen=True, eq=False)
class Judge:
    compiled: Compiled
    reduction: Reduction
    finding: Finding
    tol: float

    def own_values(self, ran: Run) -> Solution:
        """The Solution at the optimum that was found, rounded. The Problem gets its values."""
        compiled, finding = self.compiled, self.finding
        if finding.pair is None:
            compiled.store(None, finding.conflict)
            solution = self._without_point(ran)
        else:
            compiled.store(*self._own.values[:2])
            solution = self._judged(self._own, ran)
        return self._recorded(solution)

    def given_values(self, x: Array, z: Array, ran: Run) -> Solution:
        """As `own_values`, at a solver's canonical values if there is an optimum."""
        if self.finding.has_no_optimum:
            return self.own_values(ran)
        self.compiled.store(x, z)
        return self._recorded(self.held_values(ran))

    def _recorded(self, solution: Solution) -> Solution:
        problem = self.compiled.problem
        values = {variable.id: variable.value for variable in problem.variables()}
        duals = {constraint.id: constraint.dual_value for constraint in problem.constraints}
        status = CVXPY_STATUS[solution.status]
        problem._solution = CvxpySolution(status, solution.objective, values, duals, {})
        return solution

    def held_values(self, ran: Run) -> Solution:
        """The Solution at the values that the Problem holds."""
        x = self.compiled.held_primal()
        if x is None or self.finding.has_no_optimum:
            return self._without_point(ran)
        return self._judged(self._completed(x, self.compiled.held_dual()), ran)

    def scales(self, name: str) -> tuple[float, float]:
        """Of a strongly convex variable: the terms that cancel in it, and what moves a row."""
        form, pair = self.reduction.form, self._pair
        places = next(each.places for each in self.compiled.variables if each.name == name)
        is_wanted = np.isin(self.reduction.columns, places)
        if not is_wanted.any():
            return 0.0, np.inf
        curvature = measures.curvatures(form, is_wanted)[is_wanted]
        terms = length(form.column_terms(pair.x[0], pair.alpha[0])[is_wanted] / curvature)
        constants = np.abs(form.losses.b[pair.alpha[0] != 0]).max(initial=0.0)
        return terms, ratio(constants, length(form.magnitudes[is_wanted])) or np.inf

    @cached_property
    def _pair(self) -> Pair:
        form = self.reduction.form
        return self.finding.pair or Pair.of(np.zeros(form.n), np.zeros(form.m))

    @cached_property
    def _rounded(self) -> tuple[Array, Array]:
        """The optimum in floats, and the r of the form's rows there."""
        form, finding = self.reduction.form, self.finding

        def at(x: Array) -> tuple[Array, Array]:
            wide = precise.widen(x)
            return wide, form.residuals(wide)[0]

        nearest = at(self._pair.x[0])
        if not (form.losses.is_hard | form.losses.is_curved).all():
            cost = measures.objective(form, *nearest)[0]
            if cost - finding.value > self.tol / 2 * finding.size:  # as when C is huge
                safe = at(measures.safely_rounded(form, self._pair))
                return safe if measures.objective(form, *safe)[0] < cost else nearest
        return nearest

    @cached_property
    def _own(self) -> _Shown:
        x, r = self._rounded
        values = self.reduction.restored(x, self._pair.alpha[0], r)
        return _Shown(values, *measures.objective(self.reduction.form, x, r))

    def _completed(self, x: Array, z: Array) -> _Shown:
        """With suitable values where these have NaN."""
        reduction, qp, own = self.reduction, self.compiled.qp, self._own
        has_x, has_z = ~np.isnan(x), ~np.isnan(z)
        is_own_x = np.array_equal(x[has_x], own.values.x[has_x])
        values = own.values
        if not is_own_x:
            wide = precise.widen(np.where(has_x, x, own.values.x))
            point = reduction.reduced(wide, precise.widen(own.values.z)).x
            r = reduction.form.residuals(point)[0]
            alpha = reduction.form.losses.multipliers(r, self._pair.alpha[0])
            values = reduction.restored(point, alpha, r)
            x = np.where(has_x, x, values.x)
            values = Restored(x, values.z, qp.b - qp.A @ x)
        if not np.array_equal(z[has_z], values.z[has_z]):
            values = self._with_hidden(values._replace(z=np.where(has_z, z, values.z)), ~has_z)
        if is_own_x:
            return _Shown(values, own.objective, own.error)
        objective = float(np.asarray(self.compiled.problem.objective.value).item())
        return _Shown(values, self.compiled.sense * objective, EPS * abs(objective), False)

    def _with_hidden(self, values: Restored, is_hidden: Mask) -> Restored:
        """The hidden multipliers moved to suit the others, which may be another optimum's."""
        qp = self.compiled.qp
        rows = where(is_hidden & self._is_active)
        gradient, terms = measures.gradient(qp, values.x, values.z)
        if not len(rows) or (np.abs(gradient) <= self.tol * terms).all():
            return values
        weights = 1 / np.where(terms > 0, terms, np.inf)
        M: Any = (qp.written_out().A[rows] * weights).T
        z = values.z.copy()
        z[rows] += lsqr(M, -gradient * weights, atol=EPS, btol=EPS, iter_lim=MAX_FITTING_STEPS)[0]
        z[rows] = np.where(qp.signed[rows], np.maximum(z[rows], 0.0), z[rows])
        return values._replace(z=z)

    def _judged(self, shown: _Shown, ran: Run) -> Solution:
        compiled, proof = self.compiled, self.finding.proof
        x, z, _ = values = shown.values._replace(slack=self._true_slack(shown.values.slack))
        optimum = self.finding.value
        size = self.finding.size
        kkt = self._residuals(values, size)

        # A broken constraint is charged at its price, unless only the optimum's rounding breaks it.
        broken = np.where(compiled.qp.signed, np.maximum(-values.slack, 0.0), np.abs(values.slack))
        if shown.is_optimum:
            broken[compiled.is_own_row] = 0.0
        distance = abs(shown.objective - optimum) + float(np.abs(self._own.values.z) @ broken)
        distance += shown.error + (proof.error if proof else self.finding.doubt)
        # A gap of tol proves values to √tol, so no multiplier may be further off than that.
        breach = np.max([kkt.stationarity, kkt.dual, kkt.complementarity])
        gap = float(np.max([ratio(distance, size), kkt.primal, breach * breach]))
        status = Status.OPTIMAL if gap <= self.tol else self._uncertified(ran)

        bounds = self._error_bounds(x)
        is_active = self._is_active if self.finding.is_settled else values.slack <= 0
        hinges = compiled.hinge_rows
        general = GeneralResults(
            _by_name(compiled.constraints, values.slack, np.inf),
            _by_name(compiled.constraints, is_active, False),
            read_only(bounds),
            frozen(z[hinges]) if len(hinges) else None,
            self._uniqueness() if status == Status.OPTIMAL else None,
        )
        return self._solution(
            ran,
            status=status,
            objective=compiled.sense * shown.objective + 0.0,
            dual_objective=proof and compiled.sense * (proof.value - proof.error) + 0.0,
            gap=gap if proof else None,
            w_error=bounds.get("w"),
            kkt=kkt,
            primal=_by_name(compiled.variables, x, 0.0),
            dual=_by_name(compiled.constraints, z, 0.0),
            general=general,
        )

    def _true_slack(self, slack: Array) -> Array:
        """cvxpy states |w| ≤ 1 through a t ≥ |w|, which an inactive constraint leaves loose."""
        padded = np.append(slack, 0.0)
        if not self.compiled.is_own_column.all():
            for _, rows, constraint in self.compiled.constraints:
                if constraint is not None and not constraint.expr.is_affine():
                    sign = 1 if isinstance(constraint, cp.NonNeg) else -1
                    padded[rows] = sign * constraint.expr.value
        return padded[:-1]

    @cached_property
    def _is_active(self) -> Mask:
        qp = self.compiled.qp
        x, z, slack = self._own.values
        terms = qp.A_entries.sizes.times(np.abs(x), len(qp.b)) + np.abs(qp.b)
        return (slack <= ACTIVE * terms) | (z > 0) | ~qp.signed

    def _residuals(self, values: Restored, size: float) -> Residuals:
        compiled = self.compiled
        each = measures.residuals(compiled.qp, values, size)
        own = compiled.is_own_column, *[compiled.is_own_row] * 3
        entries = [sizes * is_own for sizes, is_own in zip(each, own, strict=True)]
        worst = [float(sizes.max(initial=0.0)) for sizes in entries]
        kind = int(np.argmax(worst))
        place = None
        for block in (compiled.constraints if kind else compiled.variables) if worst[kind] else ():
            is_worst = np.asarray(block.places == entries[kind].argmax())
            if is_worst.any():
                index = np.argwhere(on_callers_rows(block.owner, is_worst))[0].tolist()
                place = block.name, index[0] if len(index) == 1 else tuple(index)
                break
        return Residuals(*worst).at(place)

    def _error_bounds(self, x: Array) -> dict[str, float]:
        """By the optimum that was found, which is itself within √(2·gap/curvature) of the true."""
        proof, reduction = self.finding.proof, self.reduction
        if proof is None:
            return {}
        qp, form, kept = reduction.qp, reduction.form, reduction.columns
        is_caller = kept < len(x)
        kept = kept[is_caller]
        is_wanted = np.zeros(form.n, dtype=np.bool_)
        is_wanted[is_caller] = self.compiled.is_own_column[kept]
        curvature, apart = np.zeros(len(x)), np.zeros(len(x))
        squared = reduction.shrunk.squared
        is_gone = ~reduction.shrunk.has_column[squared]
        if (is_gone & self.compiled.is_own_column[squared]).any():
            # An eliminated variable follows from r, and shares the gap with the others.
            curvature[squared[is_gone]] = reduction.shrunk.curvatures[is_gone]
            best = reduction.restored(proof.pair.x, proof.pair.alpha[0]).x
            reach = proof.drift + 2 * ROUNDED * np.abs(proof.pair.x[0])
            apart = np.abs(x - best) + 2 * ROUNDED * np.abs(best) + form.magnitudes @ reach
            apart += 2 * ROUNDED * np.abs(qp.b[~qp.is_far]).max(initial=0.0)
        share = 0.5 if curvature.any() else 1.0
        curvature[kept] = measures.curvatures(form, is_wanted)[is_caller]
        high, low = proof.pair.x[:, is_caller]
        apart[kept] = np.abs((x[kept] - high) - low) + proof.drift[is_caller]

        bounds = {}
        for block in self.compiled.variables:
            least = share * float(block.of(np.append(curvature, np.inf)).min(initial=np.inf))
            if least > 0:
                copies = 2 if block.owner.attributes["symmetric"] else 1
                own = length(block.of(np.append(apart, 0.0)).ravel())
                bounds[block.name] = (own + (2 * copies * proof.gap / least) ** 0.5) * (1 + 1e-9)
        return bounds

    def _uniqueness(self) -> "partial[bool | None] | bool | None":
        """To be run if someone asks."""
        compiled, reduction, form = self.compiled, self.reduction, self.reduction.form
        is_shown = np.zeros(len(reduction.shrunk.has_row), dtype=np.bool_)
        is_shown[: len(compiled.qp.b)] = compiled.is_own_row
        if is_shown[compiled.qp.opposites[0]].any():  # both multipliers can rise together
            return False
        if is_shown[reduction.shrunk.repeats].any():
            return None
        b, lower, upper, stiffness, _ = form.losses
        x, alpha = np.abs(self._pair.x[0]), self._pair.alpha[0]
        r = self._rounded[1]
        noise = NOISE * np.abs(alpha).max(initial=0.0)
        at_lower, at_upper = alpha - lower <= noise, upper - alpha <= noise
        is_free = ~(at_lower | at_upper)
        doubt = ACTIVE * x + NOISE * x.max(initial=0.0)
        excess = np.abs(r) - ACTIVE * np.abs(b)
        is_near = is_free | (excess <= form.magnitudes @ doubt)
        rows = where(is_near & (stiffness == np.inf) & (lower < upper))
        A = form.A[rows]
        is_tight = is_free[rows] | (excess[rows] <= abs(A) @ doubt)
        rows = rows[is_tight]
        is_shown[compiled.hinge_rows] = True
        sides = at_lower[rows].astype(float) - at_upper[rows]
        return partial(uniqueness.are_unique, A[is_tight], sides, is_shown[reduction.rows[rows]])

    def _without_point(self, ran: Run) -> Solution:
        compiled, finding = self.compiled, self.finding
        if finding.conflict is not None:
            conflict = _by_name(compiled.constraints, finding.conflict, 0.0)
            worst = compiled.sense * np.inf
            return self._solution(
                ran, status=Status.INFEASIBLE, objective=worst, infeasibility=conflict
            )
        if finding.is_unbounded:
            return self._solution(ran, status=Status.UNBOUNDED, objective=-compiled.sense * np.inf)
        return self._solution(ran, status=self._uncertified(ran), objective=np.nan)

    def _uncertified(self, ran: Run) -> Status:
        return Status.LIMIT if ran.is_limited else Status.INACCURATE

    def _solution(self, ran: Run, **values: Any) -> Solution:
        return Solution(
            solver=ran.solver,
            iterations=ran.iterations,
            seconds=ran.seconds,
            route=ran.route,
            **values,
        )


def _by_name(blocks: list[NamedPart], values: NDArray, missing: float) -> Mapping[str, Any]:
    padded = np.append(values, missing)
    shown = {block.name: on_callers_rows(block.owner, block.of(padded)) for block in blocks}
    return read_only({name: each if each.ndim else each.item() for name, each in shown.items()})
