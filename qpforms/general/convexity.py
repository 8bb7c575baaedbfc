"""cvxpy takes `psd_wrap` on trust, so the quadratic form is checked here."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from qpforms.errors import InputError
from qpforms.general.canonical import Entries
from qpforms.numerics import definite
from qpforms.numerics.arrays import EPS, Matrix, where

# On a unit diagonal, rounding a Gram matrix leaves its eigenvalues above −(this times its side).
ROUNDING = 100 * EPS
# The size of a defect is found to within this factor.
STEP = 2.0
WELL_FILLED = 0.2  # the share of entries from which a dense factorisation is the quicker


def checked(P: sp.csc_array) -> sp.csc_array:
    """P's symmetric part, unless that is further from semidefinite than rounding explains."""
    rows, columns, values = Entries.of(P)
    if (rows == columns).all() and (values > 0).all():
        return P
    is_dense = P.shape[0] <= definite.DENSE_SIDE or WELL_FILLED * P.shape[0] ** 2 < len(values)
    M: Any = P.toarray() if is_dense else P
    if (M != M.T).sum():
        M = (M + M.T) / 2
        P = sp.csc_array(M)
    used = where(abs(M).sum(axis=0) > 0)
    if len(used):
        sizes = np.abs(M.diagonal()[used])
        factors = np.where(sizes > 0, sizes, sizes.max() or np.abs(values).max()) ** -0.5
        block = M if len(used) == M.shape[0] else M[used][:, used]
        _require_semidefinite(definite.scaled(block, factors, factors))
    return P


def _require_semidefinite(unit: Matrix) -> None:
    allowed = ROUNDING * unit.shape[0]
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
