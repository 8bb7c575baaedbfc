"""Whole-number combinations of vectors that come near a target."""

import numpy as np

from qpforms.numerics.arrays import EPS, Array

# The lattice is scaled so that EPS is this many units, which rounding it to integers then spares.
UNITS = 8.0
# A weight so heavy that no reduced vector but the last can afford to hold the target.
HEAVY = 2.0**100


def nearest_counts(steps: Array, target: Array) -> Array:
    """How many of each column of `steps` add up to nearly `target`.

    Where scores are differences of large terms, as with timestamps, one ulp of an entry moves them
    far, but steps of many ulps can nearly cancel. Such steps form a lattice, which LLL searches.
    Each step that is taken counts as much as missing the target by EPS.
    """
    import flint  # slow to import, and seldom needed

    m = steps.shape[1]
    shortened = np.linalg.qr(np.column_stack([steps, target]) / len(target) ** 0.5).R.T
    counts = np.diag([UNITS] * m + [HEAVY])
    basis = np.hstack([shortened * (UNITS / EPS), counts]).round()
    reduced = flint.fmpz_mat([list(map(int, row)) for row in basis.tolist()]).lll()
    *taken, heavy = map(float, reduced.tolist()[-1][-m - 1 :])
    return -np.sign(heavy) * np.array(taken) / UNITS
