"""Solve a canonical QP with a cvxpy solver, changing its units until the residuals are small."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from qpforms.backends import calls
from qpforms.backends.canonical import ROUNDING, CanonicalQP
from qpforms.certificate.kkt import Residuals
from qpforms.engine import Settings
from qpforms.numerics.arrays import Array, Mask
from qpforms.numerics.clock import Clock

ATTEMPTS = 5
CLARABEL = Settings("clarabel")


@dataclass(frozen=True, eq=False)
class Answer:
    qp: CanonicalQP
    x: Array
    z: Array
    limited: bool = False  # an iteration or time limit has stopped every run so far

    @cached_property
    def kkt(self) -> Residuals:
        return self.qp.residuals(self.x, self.z)


def answers(qp: CanonicalQP, settings: Settings, clock: Clock) -> Iterator[Answer]:
    """The solver's answers: to the QP as given, then in the units of its previous answer."""
    scaled = qp
    units = 1.0
    z_units = 1.0
    limits = 0
    for attempt in range(ATTEMPTS):
        x, z, limited = calls.solve(scaled, settings, clock, attempt)
        limits += limited
        if (np.abs(np.append(x, z)) < 1e100).all():
            x, z = x * units, z * z_units
            yield Answer(qp, x, z, limits > attempt)
        elif attempt > 1:
            return
        else:
            x = np.zeros(len(x))
        if clock.expired or limits >= (1 if settings.solver_options else 3):
            return
        scales = qp.scales(x)
        units = np.maximum(np.abs(x), scales.variables)
        scaled, z_units = qp.rescaled(units, scales.objective)


def best(found: Iterable[Answer], tol: float) -> Answer | None:
    """The first answer that is well within the tolerance, or else the best."""
    chosen = None
    for answer in found:
        if chosen is None or answer.kkt.worst < chosen.kkt.worst:
            chosen = answer
        if chosen.kkt.worst <= tol / 10:
            break
    return chosen


def complete(qp: CanonicalQP, x: Array, z: Array, clock: Clock) -> Answer | None:
    """Choose the entries of x and z that are NaN as well as they can be, and keep the others."""
    hidden, unknown = np.isnan(x), np.isnan(z)
    x, z = np.nan_to_num(x), np.nan_to_num(z)
    if hidden.any():
        # cvxpy's variables bound expressions from above, so the least values suit every constraint.
        defining = unknown & (abs(qp.A) @ hidden > 0)
        A = qp.A[:, hidden]
        cost = (qp.P @ x + qp.c + (qp.signed & ~unknown) @ qp.A)[hidden]
        rhs = qp.b - qp.A @ x
        equalities = int(defining[: qp.equalities].sum())
        rhs[np.abs(rhs) <= ROUNDING * (abs(qp.A) @ np.abs(x))] = 0.0
        part = CanonicalQP(qp.P[hidden][:, hidden], cost, A[defining], rhs[defining], equalities)
        if (found := best(answers(part, CLARABEL, clock), CLARABEL.tol)) is None:
            return None
        x[hidden] = found.x
    if not unknown.any():
        return Answer(qp, x, z)

    def completed(found: Answer) -> Answer:
        full = z.copy()
        full[unknown] = found.x[: unknown.sum()]
        return Answer(qp, x, full)

    program = _multiplier_program(qp, x, z, unknown)
    return best(map(completed, answers(program, CLARABEL, clock)), CLARABEL.tol)


def _multiplier_program(qp: CanonicalQP, x: Array, z: Array, unknown: Mask) -> CanonicalQP:
    """The LP for the unknown z, and for bounds on the gradient, with the least residuals."""
    scales = qp.scales(x)
    signed = qp.signed[unknown]
    change = sp.diags_array(1 / scales.gradient) @ qp.A[unknown].T
    gradient = qp.gradient(x, z) / scales.gradient
    bound = -sp.eye_array(len(x))
    sign = -sp.eye_array(len(signed), format="csr")[signed]
    A = sp.block_array([[change, bound], [-change, bound], [sign, None]], format="csr")
    b = np.concatenate([-gradient, gradient, np.zeros(signed.sum())])
    slack = np.abs(qp.b - qp.A @ x)[unknown] * signed
    cost = np.append(slack / scales.objective, np.ones(len(x)))
    return CanonicalQP(sp.csr_array((len(cost), len(cost))), cost, A, b, 0)
