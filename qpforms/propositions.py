"""Propositions 1–3 of Scott (2012) and Schölkopf's separable case, tested on the primal side.

Each side is solved and certified as written, with no knowledge of the other. `solver` is as in
`qpforms.solve`; a cvxpy solver gets the literal Problems. With `exact`, both sides are solved in
rationals, and a check holds with a distance of exactly 0, or fails.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from qpforms.bench import Bench, Side
from qpforms.core import inputs, precise
from qpforms.core.arrays import EPS, Array
from qpforms.core.kernels.functions import RBF
from qpforms.core.rows import SCORE_ACCURACY, MatrixRows, Rows
from qpforms.core.task import Data
from qpforms.outcome import warn_unless_certified
from qpforms.solution import DEGENERATE
from qpforms.verdicts import ACCURACY, NOT_SEPARABLE, UNDEFINED_C, Check, Report, Verdict, decide


def check_proposition_1(
    X: Any,
    nu: float,
    *,
    C: float | None = None,
    weights: Any = None,
    kernel: Any = None,
    solver: str = "auto",
    exact: bool = False,
) -> Check:
    """Test that (1), and (2) at C = 1/(νnρ), give one classifier.

    A given C replaces the derived one, and is compared at the optimal ρ nearest 1/(νnC).
    """
    values = inputs.read_nu(nu), None if C is None else inputs.read_cost(C)
    bench = Bench.of(X, weights, kernel, solver, exact)
    return bench.prover().proposition_1(nu, C) if exact else _proposition_1(bench, *values)


def check_proposition_2(
    X: Any,
    C: float,
    *,
    weights: Any = None,
    kernel: Any = None,
    solver: str = "auto",
    exact: bool = False,
) -> Check:
    """Test that if (w, b) solves (4) then so does (w, 0), at a b ≠ 0 whenever one is optimal.

    >>> check = check_proposition_2([1, 5, 8], C=1 / 8)
    >>> check.verdict, check.b, check.cases.tolist()
    ('holds', 0.25, ['II', 'IIIa', 'I'])
    """
    bench, cost = Bench.of(X, weights, kernel, solver, exact), inputs.read_cost(C)
    return bench.prover().proposition_2(C) if exact else _proposition_2(bench, cost)


def check_proposition_3(
    X: Any,
    C: float,
    *,
    paired_C: float | None = None,
    weights: Any = None,
    kernel: Any = None,
    solver: str = "auto",
    exact: bool = False,
) -> Check:
    """Test that (2) at C and (7) at C/2, or at a given `paired_C`, have one w."""
    bench, cost = Bench.of(X, weights, kernel, solver, exact), inputs.read_cost(C)
    half = cost / 2 if paired_C is None else inputs.read_cost(paired_C, "paired_C")
    return bench.prover().proposition_3(C, paired_C) if exact else _proposition_3(bench, cost, half)


def check_propositions(
    X: Any,
    *,
    nu: float = 0.5,
    C: float = 1.0,
    weights: Any = None,
    kernel: Any = None,
    solver: str = "auto",
    exact: bool = False,
) -> Report:
    """Test Proposition 1 at ν, and Propositions 2 and 3 at C."""
    share, cost = inputs.read_nu(nu), inputs.read_cost(C)
    bench = Bench.of(X, weights, kernel, solver, exact)
    if exact:
        return bench.prover().propositions(nu, C)
    first = _proposition_1(bench, share, None)
    return Report((first, _proposition_2(bench, cost), _proposition_3(bench, cost, cost / 2)))


def check_separable(
    X: Any, *, weights: Any = None, kernel: Any = None, solver: str = "auto", exact: bool = False
) -> Check:
    """Test that the one-class SVM without slack is the hard margin on the paired data."""
    name, bench = "Separable case", Bench.of(X, weights, kernel, solver, exact)
    if exact:
        return bench.prover().separable()
    one_class = bench.solve("one_class_nu", 0.0)
    paired = bench.paired().solve("hard_margin", np.inf)
    solutions = (one_class.solution, paired.solution)
    if paired.solution.infeasibility is not None:
        return Check(name, Verdict.NOT_APPLICABLE, NOT_SEPARABLE, solutions)
    if (found := _optimal_rho(one_class, None)) is None:
        return Check(name, Verdict.INCONCLUSIVE, _UNPROVEN_RHO, solutions)
    claim = "w/ρ of (1) at ν = 0 and w of the paired hard margin"
    check = _compare(name, claim, one_class, paired, *found)
    if check and abs(paired.solution.b) > ACCURACY:
        return replace(check, verdict=Verdict.INCONCLUSIVE, reason="The solver's b is not 0.")
    return check


def nu_threshold(X: Any, *, weights: Any = None, kernel: Any = None) -> float:
    """The ν₀ up to which (1) has w = 0: 0 for separable data, and 1 for centred data.

    >>> round(nu_threshold([-1, 1, 2]), 12)
    0.666666666667
    """
    data = Data.read(X, None, weights, labelled=False, kernel=kernel, copy=False)
    if isinstance(kernel, RBF):  # positive kernel values keep the origin out of the hull
        return 0.0
    # ν₀ is the least mean slack in (2), which a large C attains. It ignores the columns' units.
    features, s = data.features, data.weights[data.kept]
    _, exponents = np.frexp(MatrixRows(features).extent.magnitude)
    scaled = features @ scipy.sparse.diags_array(np.ldexp(1.0, -exponents))
    side = Bench.of(scaled, s, None, "auto").solve("one_class_c", 1e20 / s.sum())
    warn_unless_certified(side.solution)
    return 1.0 if side.solution.degenerate else min(float(s @ side.solution.xi / s.sum()), 1.0)


_UNPROVEN_RHO = "Neither ρ > 0 nor w = 0 could be proven in (1); try a larger nu or another solver."


def _proposition_1(bench: Bench, nu: float, C: float | None) -> Check:
    name, first = "Proposition 1", bench.solve("one_class_nu", nu)
    if nu == 0:
        return Check(name, Verdict.NOT_APPLICABLE, UNDEFINED_C, (first.solution,))
    if first.solution.degenerate:
        reason = f"At ν = {nu:g} ≤ ν₀, (1) has {DEGENERATE}."
        return Check(name, Verdict.NOT_APPLICABLE, reason, (first.solution,))
    mass = nu * bench.total_weight
    if (found := _optimal_rho(first, None if C is None else 1 / (mass * C))) is None:
        return Check(name, Verdict.INCONCLUSIVE, _UNPROVEN_RHO, (first.solution,))
    rho, rho_error = found
    second = bench.solve("one_class_c", 1 / (mass * rho) if C is None else C)
    claim = f"w/ρ of (1) and w of (2) at C = {second.solution.parameter:.6g}"
    return _compare(name, claim, first, second, rho, rho_error)


def _optimal_rho(side: Side, wanted: float | None) -> tuple[float, float] | None:
    """The optimal ρ nearest the wanted one, or the solver's, and its error, if it is positive."""
    witness, form = side.witness, side.witness.form
    low, high = (-float(witness.x[0, -1] + shift) for shift in reversed(witness.shifts))
    rho = float(np.clip(-side.x[-1] if wanted is None else wanted, low, high))
    error = witness.uncertainty + 2 * SCORE_ACCURACY * abs(rho + witness.x[0, -1]) + 16 * EPS * rho
    w_norm = form.rows.norm(witness.x[0, :-1])
    if not (w_norm > witness.error and rho > 0):
        return None
    if high - low > error:  # νn may be whole only to within rounding, which moves w a little
        inner = low + min(high - low, low) / 2
        flagged = form.caps * (witness.r + witness.x[0, -1] + inner > 0)
        excess = form.kappa * abs(form.precise_moment(precise.as_pair(flagged))[0, -1])
        error += 2 * excess * rho * (form.rows.extent.radius / w_norm + 1)
    if wanted is None and side.outcome.candidate is not None:
        # Divided by ρ, a point with gap G has gap G/ρ² in (2), whatever the error in ρ.
        gap = witness.moved_to(np.append(side.x[:-1], -rho)).gap + witness.charge
        error = min(error, rho * (1.01 * (2 * gap) ** 0.5 / w_norm + 16 * EPS))
    return (rho, error) if rho > error else None


def _proposition_2(bench: Bench, C: float) -> Check:
    name, paired = "Proposition 2", bench.solve("paired", C)
    no_offset = bench.solve("paired_no_offset", C)
    claim, candidate = "w of (4) and w of (7), which is (4) with b = 0,", paired.outcome.candidate
    if candidate is None:
        return _compare(name, claim, paired, no_offset)

    # By symmetry solvers return b ≈ 0, which tests nothing: go to the end of b's interval.
    witness, w = paired.witness, paired.x[:-1]
    _, end = paired.solution.offset_interval or (0.0, 0.0)
    margin = paired.w_error * bench.data.rows.extent.radius
    b = 0.0
    if end > 2 * (margin + witness.uncertainty):
        b = end - margin if margin > 4 * EPS else end
    at_zero = replace(candidate, x=np.append(w, 0.0), xi=None, rounds_witness=False)
    zero_gap = paired.outcome.proof_of(at_zero).relative_gap(bench.settings.tol)
    if b:
        outcome = replace(paired.outcome, candidate=replace(at_zero, x=np.append(w, b)))
        paired = Side(outcome, outcome.solution(bench.settings.tol))

    check = _compare(name, claim, paired, no_offset)
    if check and not max(zero_gap, paired.solution.gap or 0.0) <= ACCURACY:
        reason = "The solver's (w, b) and (w, 0) could not both be certified in (4)."
        check = replace(check, verdict=Verdict.INCONCLUSIVE, reason=reason)
    elif check:
        tried = f"(w, b = {b:.6g}) and (w, 0) both solve (4)"
        tried = tried if b else "A row lies on the margin, so only b = 0 was tested"
        check = replace(check, reason=f"{tried}; {check.reason}")
    cases = bench.cases(partial(_proof_cases, w, b, 2 * margin + 2 * witness.uncertainty))
    return replace(check, b=b, cases=cases)


def _proof_cases(w: Array, b: float, tolerance: float, rows: Rows) -> Any:
    """Which of (5) and (6) are tight for each row, as the proof numbers them for b ≥ 0."""
    scores, tolerance = rows.scores(w), tolerance + 4 * EPS
    conditions = [
        scores <= 1 - b + tolerance,
        scores < 1 + b - tolerance,
        scores <= 1 + b + tolerance,
    ]
    return np.select(conditions, ["II", "IIIb", "IIIa"], "I")


def _proposition_3(bench: Bench, C: float, paired_C: float) -> Check:
    claim = f"w of (2) at C = {C:.6g} and w of (7) at C = {paired_C:.6g}"
    sides = bench.solve("one_class_c", C), bench.solve("paired_no_offset", paired_C)
    return _compare("Proposition 3", claim, *sides)


def _compare(
    name: str,
    claim: str,
    first: Side,
    second: Side,
    rho: float | None = None,
    rho_error: float = 0,
) -> Check:
    """Compare the first side's w, divided by ρ if it is (1), with the second side's."""
    solutions, task = (first.solution, second.solution), second.outcome.task
    if first.outcome.candidate is None or second.outcome.candidate is None:
        return Check(name, Verdict.INCONCLUSIVE, "The solver returned no point.", solutions)
    rows, divisor = task.form.rows, rho or 1.0
    w_first, w_second = first.x[:-1] / divisor, second.x[:-1]
    distance, size = rows.norm(w_first - w_second), rows.norm(w_second)
    bound = first.w_error / divisor + second.w_error + rho_error / divisor * (size + second.w_error)
    bound += rows.norm_error(w_first - w_second) + 2 * EPS * rows.unsigned_norm(w_first)
    radius = rows.extent.radius
    reach = task.value * float(task.data.weights.sum()) * radius
    scale = max(size, min(1 / radius, reach)) if radius else 1.0

    verdict = decide(distance, bound, scale)
    finding = {
        Verdict.HOLDS: f"are proven equal to {(distance + bound) / scale:.0e}, relative",
        Verdict.FAILS: f"differ by {distance:.3g}, more than their errors of {bound:.1e} allow",
        Verdict.INCONCLUSIVE: f"are too inexact to compare to {ACCURACY:g}; try solver='auto'",
    }[verdict]
    objectives = (
        (first.solution.objective, first.objective_at(w_second * divisor, -(rho or 0.0))),
        (second.solution.objective, second.objective_at(w_first, 0.0)),
    )
    return Check(name, verdict, f"{claim} {finding}.", solutions, distance, bound, objectives, rho)
