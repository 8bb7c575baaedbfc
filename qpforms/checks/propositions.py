"""Propositions 1–3 of Scott (2012) and Schölkopf's separable case, tested on the primal side.

Each side is solved and certified as written, with no knowledge of the other.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from qpforms.blocks.survey import Survey
from qpforms.checks.comparing import compare
from qpforms.checks.float_sides import InBlocks, InMemory
from qpforms.checks.sides import CONFIRMING, Objection, Rho, Side, Sides
from qpforms.checks.verdicts import Check, Report, Verdict
from qpforms.data import inputs, sources
from qpforms.data.data import Data, require_factorable
from qpforms.data.kernels.functions import Kernel
from qpforms.data.types import Number, TableLike
from qpforms.engine import OWN_SOLVERS, Settings
from qpforms.errors import InputError
from qpforms.results.degeneracy import AMID, DEGENERATE
from qpforms.results.solution import Status

UNDEFINED_C = "C = 1/(νnρ) is undefined at ν = 0; use check_separable for that limit."
UNPROVEN_RHO = "Neither ρ > 0 nor w = 0 could be proven in (1); try a larger nu or another solver."
NOT_SEPARABLE = "The data are not separable: the origin lies in their convex hull."


def check_proposition_1(
    X: TableLike,
    nu: Number,
    *,
    C: Number | None = None,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
    solver: str = "auto",
    exact: bool = False,
) -> Check:
    """Test that (1), and (2) at C = 1/(νnρ), give one classifier.

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a sparse matrix, a dataframe, or a Dask collection.
    nu : number
        From 0 to 1. The claim does not apply at 0, or up to `nu_threshold`, where w = 0.
    C : number, optional
        Replaces the derived C, and is compared at the optimal ρ that is nearest to 1/(νnC).
    weights : array_like, shape (n,), optional
        A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Pairing then takes −φ(x), and distances are in feature space.
    solver : str, default "auto"
        As in `solve`. A cvxpy solver gets the literal Problems.
    exact : bool, default False
        Solve both sides in fractions. The claim then holds with a distance of 0, or fails.

    Returns
    -------
    Check
    """
    inputs.read_nu(nu)
    if C is not None:
        inputs.read_cost(C)
    return _proposition_1(_sides(X, weights, kernel, solver, exact), nu, C)


def check_proposition_2(
    X: TableLike,
    C: Number,
    *,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
    solver: str = "auto",
    exact: bool = False,
) -> Check:
    """Test that if (w, b) solves (4) then so does (w, 0), at a b ≠ 0 whenever one is optimal.

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a sparse matrix, a dataframe, or a Dask collection.
    C : number
        The cost of slack.
    weights : array_like, shape (n,), optional
        A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Pairing then takes −φ(x), and distances are in feature space.
    solver : str, default "auto"
        As in `solve`. A cvxpy solver gets the literal Problems.
    exact : bool, default False
        Solve both sides in fractions. The claim then holds with a distance of 0, or fails.

    Returns
    -------
    Check
        With the offset `b` that was tried, and each row's case in the paper's proof.

    Examples
    --------
    >>> check = check_proposition_2([1, 5, 8], C=1 / 8)
    >>> check.verdict, check.b, check.cases.tolist()
    ('holds', 0.25, ['II', 'IIIa', 'I'])
    """
    inputs.read_cost(C)
    return _proposition_2(_sides(X, weights, kernel, solver, exact), C)


def check_proposition_3(
    X: TableLike,
    C: Number,
    *,
    paired_C: Number | None = None,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
    solver: str = "auto",
    exact: bool = False,
) -> Check:
    """Test that (2) at C and (7) at C/2 have one w.

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a sparse matrix, a dataframe, or a Dask collection.
    C : number
        The cost of slack in (2).
    paired_C : number, optional
        Replaces C/2 in (7).
    weights : array_like, shape (n,), optional
        A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Pairing then takes −φ(x), and distances are in feature space.
    solver : str, default "auto"
        As in `solve`. A cvxpy solver gets the literal Problems.
    exact : bool, default False
        Solve both sides in fractions. The claim then holds with a distance of 0, or fails.

    Returns
    -------
    Check
    """
    inputs.read_cost(C)
    if paired_C is not None:
        inputs.read_cost(paired_C, "paired_C")
    return _proposition_3(_sides(X, weights, kernel, solver, exact), C, paired_C)


def check_propositions(
    X: TableLike,
    *,
    nu: Number = 0.5,
    C: Number = 1.0,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
    solver: str = "auto",
    exact: bool = False,
) -> Report:
    """Test Propositions 1, 2 and 3.

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a sparse matrix, a dataframe, or a Dask collection.
    nu : number, default 0.5
        For Proposition 1.
    C : number, default 1
        For Propositions 2 and 3.
    weights : array_like, shape (n,), optional
        A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Pairing then takes −φ(x), and distances are in feature space.
    solver : str, default "auto"
        As in `solve`. A cvxpy solver gets the literal Problems.
    exact : bool, default False
        Solve both sides in fractions. The claim then holds with a distance of 0, or fails.

    Returns
    -------
    Report
        The three checks. It is truthy only if all hold.
    """
    inputs.read_nu(nu)
    inputs.read_cost(C)
    sides = _sides(X, weights, kernel, solver, exact)
    first = _proposition_1(sides, nu, None)
    return Report((first, _proposition_2(sides, C), _proposition_3(sides, C, None)))


def check_separable(
    X: TableLike,
    *,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
    solver: str = "auto",
    exact: bool = False,
) -> Check:
    """Test that the one-class SVM without slack is the hard margin on the paired data.

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a sparse matrix, a dataframe, or a Dask collection.
    weights : array_like, shape (n,), optional
        A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Pairing then takes −φ(x), and distances are in feature space.
    solver : str, default "auto"
        As in `solve`. A cvxpy solver gets the literal Problems.
    exact : bool, default False
        Solve both sides in fractions. The claim then holds with a distance of 0, or fails.

    Returns
    -------
    Check
        It is not applicable if the rows' convex hull contains the origin.
    """
    name = "Separable case"
    sides = _sides(X, weights, kernel, solver, exact)
    one_class = sides.solve("one_class_nu", sides.number(0))
    paired = sides.solve_paired_hard_margin()
    solutions = one_class.solution, paired.solution
    if paired.solution.status == Status.INFEASIBLE:
        return Check(name, Verdict.NOT_APPLICABLE, NOT_SEPARABLE, solutions)
    if (rho := one_class.optimal_rho(None)) is None:
        return Check(name, Verdict.INCONCLUSIVE, UNPROVEN_RHO, solutions)
    claim = "w/ρ of (1) at ν = 0 and w of the paired hard margin"
    return _unless(paired.nonzero_offset(), _compare(name, claim, one_class, paired, rho))


def _proposition_1(sides: Sides, given_nu: Number, given_C: Number | None) -> Check:
    name = "Proposition 1"
    nu = sides.number(given_nu)
    first = sides.solve("one_class_nu", nu)
    if nu == 0:
        return Check(name, Verdict.NOT_APPLICABLE, UNDEFINED_C, (first.solution,))
    if first.has_zero_w:
        advice = first.solution.advice or f"{AMID}."
        reason = f"At ν {sides.equals(nu)} ≤ ν₀, (1) has {DEGENERATE}. {advice}"
        return Check(name, Verdict.NOT_APPLICABLE, reason, (first.solution,))
    mass = nu * sides.total_weight
    C = None if given_C is None else sides.number(given_C)
    if (rho := first.optimal_rho(None if C is None else 1 / (mass * C))) is None:
        return Check(name, Verdict.INCONCLUSIVE, UNPROVEN_RHO, (first.solution,))
    C = 1 / (mass * rho.value) if C is None else C
    claim = f"w/ρ of (1) and w of (2) at C {sides.equals(C)}"
    return _compare(name, claim, first, sides.solve("one_class_c", C), rho)


def _proposition_2(sides: Sides, given_C: Number) -> Check:
    name = "Proposition 2"
    C = sides.number(given_C)
    claim = "w of (4) and w of (7), which is (4) with b = 0,"
    paired, no_offset = sides.solve("paired", C), sides.solve("paired_no_offset", C)
    # By symmetry solvers return b ≈ 0, which tests nothing: go to the end of b's interval.
    if (trial := paired.at_largest_offset()) is None:
        return _compare(name, claim, paired, no_offset)
    check = _unless(trial.objection, _compare(name, claim, trial.side, no_offset))
    tried = f"A row lies on the margin, {sides.only_zero_offset}"
    if trial.b:
        tried = f"(w, b {sides.equals(trial.b)}) and (w, 0) both solve (4)"
    reason = f"{tried}; {check.reason}" if check else check.reason
    return replace(check, reason=reason, b=float(trial.b), cases=trial.cases)


def _proposition_3(sides: Sides, given_C: Number, given_paired_C: Number | None) -> Check:
    C = sides.number(given_C)
    paired_C = C / 2 if given_paired_C is None else sides.number(given_paired_C)
    claim = f"w of (2) at C {sides.equals(C)} and w of (7) at C {sides.equals(paired_C)}"
    one_class, paired = sides.solve("one_class_c", C), sides.solve("paired_no_offset", paired_C)
    return _compare("Proposition 3", claim, one_class, paired)


def _compare(name: str, claim: str, first: Side, second: Side, rho: Rho | None = None) -> Check:
    """The first side's w, divided by ρ if it is (1), against the second's."""
    divisor, error = rho or (1, 0.0)
    scale = 1 / divisor if rho else 1
    found = compare(first.optimal_w(), second.optimal_w(), scale, error / float(divisor))
    check = found.as_check(name, claim, first.solution, second.solution)
    if np.isnan(found.distance):
        return check
    objectives = (
        (first.solution.objective, first.objective_at(second, divisor, -divisor if rho else 0)),
        (second.solution.objective, second.objective_at(first, scale, 0)),
    )
    return replace(check, objectives=objectives, rho=rho and float(rho.value))


def _unless(objection: Objection | None, check: Check) -> Check:
    if check and objection:
        return replace(check, verdict=objection.verdict, reason=objection.reason)
    return check


def _sides(
    X: TableLike, weights: ArrayLike | None, kernel: Kernel | None, solver: str, exact: bool
) -> Sides:
    settings = Settings.read(solver)
    exact = exact or CONFIRMING.get()
    is_plain = kernel is None and not exact and settings.solver in ("auto", "native")
    if is_plain and sources.is_blocked(X):
        survey = Survey.of(sources.open_source(X, None, weights), labelled=False)
        return InBlocks(survey.sample, settings, survey)
    if inputs.is_dask(X):
        raise InputError(
            "X is a Dask collection, but a kernel, a named solver and exact=True need all rows "
            "in memory. Leave those out, or pass X.compute()."
        )
    if exact:
        return _exact_sides(X, weights, kernel, settings)
    if callable(kernel) and settings.solver not in OWN_SOLVERS:  # before a Gram matrix is formed
        rows, _ = inputs.read_rows(X, copy=False)
        require_factorable(int(np.count_nonzero(inputs.read_weights(weights, rows.n))))
    data = Data.read(X, None, weights, labelled=False, kernel=kernel)
    return InMemory(data.written_out() or data, settings)


def _exact_sides(
    X: TableLike, weights: ArrayLike | None, kernel: Kernel | None, settings: Settings
) -> Sides:
    # Only exact checks pay for loading FLINT.
    from qpforms.checks.exact_sides import InFractions
    from qpforms.exact.space import Space, require_supported

    require_supported(kernel)  # before a Gram matrix is formed
    data = Data.read(X, None, weights, labelled=False, kernel=kernel)
    return InFractions(data, settings, Space(data))
