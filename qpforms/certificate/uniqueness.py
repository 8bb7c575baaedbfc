"""Whether an optimum has only one set of multipliers."""

from typing import Any

import numpy as np
import scipy.linalg

from qpforms.numerics import definite, inward
from qpforms.numerics.arrays import Array, Mask, dense
from qpforms.numerics.clock import Clock

MAX_SIDE = 2000  # of a matrix whose null space is worth finding
# Rows are dependent if a singular value is below this share of the largest. An entry of a unit
# direction counts if it is above the second number.
DEPENDENT, MOVING = 1e-13, 1e-7


def are_unique(rows: Any, sides: Array, is_shown: Mask) -> bool | None:
    """Whether no change to the tight rows' multipliers keeps their sum and alters a shown one.

    `sides` is 1 or −1 where a multiplier may only rise or fall, and otherwise 0.
    """
    if not is_shown.any():
        return True
    M, _ = definite.with_unit_columns(definite.with_unit_columns(rows)[0].T)
    is_affordable = M.shape[1] <= MAX_SIDE or not isinstance(M, np.ndarray)
    if is_affordable and definite.least_singular_value(M):
        return True
    is_free = sides == 0
    if (is_free & is_shown).sum() > M.shape[0]:
        return False
    if is_free.sum() > MAX_SIDE or M.shape[0] > 10 * MAX_SIDE:
        return None
    if is_free.any():
        null = scipy.linalg.null_space(np.linalg.qr(dense(M[:, is_free]), "r"), DEPENDENT)
        if (np.abs(null[is_shown[is_free]]) > MOVING).any():
            return False
    if is_free.all():
        return True
    if (step := inward.direction(M, sides, Clock())) is None:
        return None
    if not step[~is_free].any():
        return True
    return False if (np.abs(step[is_shown]) > MOVING * np.abs(step).max()).any() else None
