"""Directions that leave as many bounds as they can."""

from typing import Any

import numpy as np
import scipy  # which loads scipy.optimize on first use
import scipy.sparse as sp

from qpforms.numerics import definite
from qpforms.numerics.arrays import Array, squared_lengths, where
from qpforms.numerics.clock import Clock


def direction(M: Any, sides: Array, clock: Clock) -> Array | None:
    """A v with Mv ≈ 0 and sides·v ≥ 0, in which sides·v is positive wherever it can be.

    A side of 0 leaves its entry free. It is a linear program, solved in floats.
    """
    M, factors = definite.with_unit_columns(sp.csr_array(M))
    M = sp.csc_array(definite.scaled(M, definite.unit_factors(squared_lengths(M)), None))
    signed = where(sides != 0)
    # v is a part that is counted, up to 1, plus a part that is not.
    lower = np.append(np.where(sides > 0, 0.0, -np.inf), np.minimum(sides[signed], 0.0))
    upper = np.append(np.where(sides < 0, 0.0, np.inf), np.maximum(sides[signed], 0.0))
    bounds: Any = np.column_stack([lower, upper])
    found = scipy.optimize.linprog(
        np.append(np.zeros(len(sides)), -sides[signed]),
        A_eq=sp.hstack([M, M[:, signed]]),
        b_eq=np.zeros(M.shape[0]),
        bounds=bounds,
        options={"time_limit": max(clock.remaining, 0.0)},
    )
    if found.x is None:
        return None
    v, counted = found.x[: len(sides)], found.x[len(sides) :]
    v[signed] = np.where(np.abs(counted) > 0.5, v[signed] + counted, 0.0)
    return v * factors
