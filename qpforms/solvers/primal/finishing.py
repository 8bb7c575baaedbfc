"""From a point near the optimum to a sharp proof.

Pivoting is exact, and quickest if the free rows are the right ones. But it mends one row at a time,
so where many tie the augmented Lagrangian takes over.
"""

import numpy as np

from qpforms.certificate.multipliers import free_rows
from qpforms.certificate.proof import Proof
from qpforms.form.form import Form, Point
from qpforms.numerics.arrays import largest
from qpforms.numerics.clock import Clock
from qpforms.solvers import accuracy, active_set
from qpforms.solvers.accuracy import FINAL_ACCURACY, GOOD_ACCURACY
from qpforms.solvers.active_set import Pivoted
from qpforms.solvers.primal import lagrangian

# The cost of factoring the free rows, in multiplications: one that is too small to matter, what a
# trial of pivoting may spend in all, and the most that is ever worth it.
CHEAP_BASIS, TRIAL_COST, DEAREST_BASIS = 1e6, 3e8, 2e9
TRIAL_STEPS = (5, 30)  # the least and the most
# Rows tie if this many times more are free than can be independent.
TIED = 1.2
NOISE_FACTOR = 64  # shortfalls up to this many times those of the free rows mean nothing


def solve(form: Form, start: Point, clock: Clock) -> Pivoted:
    free = len(free_rows(form, start.gamma[0]))
    cost = _cost(form, free)
    has_ties = free > TIED * (form.d + form.groups)
    if cost <= CHEAP_BASIS or (cost <= DEAREST_BASIS and not has_ties):
        steps = min(max(TRIAL_COST / (cost + 1), TRIAL_STEPS[0]), TRIAL_STEPS[1])
        found = active_set.pivot(form, start, clock, steps)
        if clock.expired or not found.is_cut_short:
            return found
        start = found.proof.point

    proof = lagrangian.solve(lagrangian.proven(form, start), clock, FINAL_ACCURACY)
    cost = basis_cost(form, proof.point)
    enough = FINAL_ACCURACY if cost <= CHEAP_BASIS else GOOD_ACCURACY
    if accuracy.is_sharp_or_zero(proof, enough) or clock.expired or cost > DEAREST_BASIS:
        return _with_noise(proof)
    found = active_set.solve(form, proof.point, clock)
    return _with_noise(proof) if proof.error < found.proof.error else found


def _with_noise(proof: Proof) -> Pivoted:
    free = free_rows(proof.form, proof.gamma[0])
    noise = NOISE_FACTOR * float(np.abs(proof.r[free]).max(initial=0.0))
    return Pivoted(proof, min(noise + largest(proof.shortfalls.error), proof.uncertainty))


def basis_cost(form: Form, point: Point) -> float:
    """Of a QR factorisation of the free rows, on the columns that they use."""
    return _cost(form, len(free_rows(form, point.gamma[0])))


def _cost(form: Form, free: int) -> float:
    columns = min(form.d, free * form.rows.extent.terms)
    return float(free * columns * min(free, columns))
