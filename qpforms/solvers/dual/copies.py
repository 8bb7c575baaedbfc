"""Kernel rows that are the same constraint, as categories and counts often give."""

import numpy as np

from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.form.form import Form
from qpforms.form.merging import LEAST_ROWS, LEAST_SHARE, Copies
from qpforms.numerics.arrays import Array, where


def find(form: Form) -> Copies | None:
    """The copies, or None unless there are enough for merging to pay."""
    rows = form.rows.distinct
    if not isinstance(rows, KernelRows) or form.n < LEAST_ROWS:
        return None
    if np.count_nonzero(np.bincount(rows.index)) > (1 - LEAST_SHARE) * rows.n:
        return None
    keys = np.resize(rows.index, form.n)
    for feature in (np.resize(rows.flip, form.n) * form.sign, form.a):
        keys = 2 * keys + (feature > 0)
    if len(form.q) > 1:
        keys = keys * form.n + np.unique(form.q, return_inverse=True)[1]
    copies = Copies.by_key(keys)
    return copies if len(copies.first) <= (1 - LEAST_SHARE) * form.n else None


def spread(copies: Copies, totals: Array, caps: Array) -> Array:
    """The merged rows' γ, given to each one's copies in turn, so that at most one is free."""
    is_capped = totals >= copies.total(caps)
    gamma = np.where(is_capped[copies.sets], caps, 0.0)
    rows = where(((totals > 0) & ~is_capped)[copies.sets])
    left = totals.tolist()
    taken = []
    for own, cap in zip(copies.sets[rows].tolist(), caps[rows].tolist(), strict=True):
        taken.append(min(left[own], cap))
        left[own] -= taken[-1]
    gamma[rows] = taken
    return gamma
