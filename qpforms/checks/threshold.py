"""The ν up to which the one-class SVM has no classifier."""

from __future__ import annotations

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from qpforms import engine
from qpforms.data.data import Data
from qpforms.data.extent import Extent
from qpforms.data.kernels.functions import RBF, Kernel
from qpforms.data.types import TableLike
from qpforms.engine import Settings
from qpforms.form.programs import TABLE
from qpforms.form.task import Task
from qpforms.results.solution import warn_unless_certified

# For columns of size 1, a total cost at which the slack in (2) is as small as it can be.
HUGE_COST = 1e20


def nu_threshold(
    X: TableLike, *, weights: ArrayLike | None = None, kernel: Kernel | None = None
) -> float:
    """The ν₀ up to which (1) has w = 0.

    Parameters
    ----------
    X : table, shape (n, d)
    weights : array_like, shape (n,), optional
    kernel : RBF, Polynomial, Precomputed or callable, optional

    Returns
    -------
    float
        0 if the origin lies outside the rows' convex hull, and 1 if their mean is 0.

    Examples
    --------
    >>> round(nu_threshold([-1, 1, 2]), 12)
    0.666666666667
    """
    data = Data.read(X, None, weights, labelled=False, kernel=kernel, copy=False)
    if isinstance(kernel, RBF):  # positive kernel values keep the origin out of the hull
        return 0.0
    # ν₀ is the least mean slack in (2), whatever the columns' units.
    features = data.coordinates
    s = data.weights[data.kept]
    _, exponents = np.frexp(Extent.of(features).magnitude)
    scaled = features @ scipy.sparse.diags_array(np.ldexp(1.0, -exponents))
    task = Task(
        TABLE["one_class_c"], Data.read(scaled, None, s, labelled=False), HUGE_COST / s.sum()
    )
    solution = engine.solve(task, Settings())
    warn_unless_certified(solution)
    assert solution.xi is not None
    return 1.0 if solution.degenerate else min(float(s @ solution.xi / s.sum()), 1.0)
