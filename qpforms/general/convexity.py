"""cvxpy takes `psd_wrap` on trust, so the quadratic form is checked here."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from qpforms.errors import InputError
from qpforms.general.canonical import Entries
from qpforms.numerics import definite
from qpforms.numerics.arrays import EPS, dense, where

# On a unit diagonal, rounding a Gram matrix leaves its eigenvalues above −(this times its side).
ROUNDING = 100 * EPS
# The size of a defect is found to within this factor.
STEP = 2.0


def symmetric(P: sp.csc_array) -> sp.csc_array:
    rows, columns, _ = Entries.of(P)
    return P if (rows == columns).all() else sp.csc_array((P + P.T) / 2)


def require(P: sp.csc_array) -> None:
    """Refuse a matrix that is further from semidefinite than float64's rounding explains."""
    rows, columns, values = Entries.of(P)
    if (rows == columns).all() and (values > 0).all():
        return
    used = where(np.bincount(rows) > 0)
    sizes = np.abs(P.diagonal()[used])
    factors = np.where(sizes > 0, sizes, sizes.max() or np.abs(values).max()) ** -0.5
    block: Any = P if len(used) == P.shape[0] else P[used][:, used]
    is_dense = len(used) <= definite.DENSE_SIDE or 5 * len(values) > len(used) ** 2
    unit = definite.scaled(dense(block) if is_dense else block, factors, factors)
    allowed = ROUNDING * len(used)
    if definite.defect(unit, allowed) < np.inf:
        return
    low, high = allowed, STEP * float(abs(unit).sum(axis=0).max())
    while high > STEP * low:
        middle = (low * high) ** 0.5
        low, high = (low, middle) if definite.defect(unit, middle) < np.inf else (middle, high)
    raise InputError(
        "problem is not a convex QP: its quadratic form is indefinite. Scaled to a unit diagonal, "
        f"it has an eigenvalue of about {-((low * high) ** 0.5):.1e}, and rounding in float64 "
        f"explains only {-allowed:.0e}. Compute the matrix in float64, write the term as "
        f"sum_squares(F @ x), or add {high:.1e} times its diagonal to it."
    )
