"""When each method has done its part, on data with too many columns to factor at once.

Coordinate descent is quickest where it works. The augmented Lagrangian mends what it leaves, and a
method that factors matrices is the last resort. Costs are in visits to a sparse entry.
"""

import numpy as np

from qpforms.certificate.proof import Proof
from qpforms.form.form import Form
from qpforms.numerics import cholesky
from qpforms.numerics.arrays import OPERATIONS_PER_VISIT
from qpforms.numerics.clock import Clock
from qpforms.solvers import accuracy
from qpforms.solvers.primal import finishing

# The accuracies of w and of the rows' sides that iteration must reach to go without the exact step,
# and the gap beyond which it has failed.
SHARP_W, SHARP_ROWS, FAILED_GAP = 2e-6, 1e-4, 1e-6
MODEST_BASIS = 1e8  # the cost of an exact step that is worth sharp rows
MAX_SIDE = 6000  # of a matrix that is worth factoring
# The interior point's usual number of steps, and its fixed cost.
INTERIOR_STEPS, INTERIOR_OVERHEAD = 25, 3e7


def factoring_cost(form: Form, clock: Clock) -> float:
    """Of the interior point. It is infinite if one step is too large, or too long for the clock."""
    side = min(form.n, form.d)
    is_product_dense = not form.rows.is_sparse or form.d > 2 * form.n
    products = form.n * side**2 if is_product_dense else 0
    if side > MAX_SIDE or not clock.allows(side**3 / 3 + products):
        return np.inf
    step = cholesky.cost(side) + products / OPERATIONS_PER_VISIT
    return INTERIOR_STEPS * step + INTERIOR_OVERHEAD


def has_failed(proof: Proof) -> bool:
    return not (proof.relative_gap() <= FAILED_GAP or accuracy.is_zero(proof, SHARP_W))


def needs_lagrangian(proof: Proof, can_factor: bool) -> bool:
    """On dense rows a pass is dear, and the interior point needs the fewest."""
    if has_failed(proof):
        return proof.form.rows.is_sparse or not can_factor
    return not (_is_modest(proof) or _is_enough(proof))


def finished(proof: Proof, clock: Clock) -> Proof:
    """The proof after the exact step, if that is needed or costs next to nothing."""
    if accuracy.is_zero(proof, SHARP_W):
        return proof
    cost = finishing.basis_cost(proof.form, proof.point)
    is_dear = cost > finishing.CHEAP_BASIS and (has_failed(proof) or _is_enough(proof))
    if is_dear or cost > finishing.DEAREST_BASIS:
        return proof
    return finishing.solve(proof.form, proof.point, clock).proof


def _is_modest(proof: Proof) -> bool:
    return finishing.basis_cost(proof.form, proof.point) < MODEST_BASIS


def _is_enough(proof: Proof) -> bool:
    row_accuracy = SHARP_ROWS if _is_modest(proof) else np.inf
    return accuracy.is_sharp(proof, SHARP_W, row_accuracy) or accuracy.is_zero(proof, SHARP_W)
