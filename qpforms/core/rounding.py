"""Round a 32-digit optimum to the float64 point that loses least of its objective."""

import numpy as np

from qpforms.core import offsets, precise
from qpforms.core.arrays import EPS, Array, Mask, join, where
from qpforms.core.certificate import Proof
from qpforms.core.form import Form

# Rounding t may shift the margin by this much before a better rounding is searched for.
OFFSET_ROUNDING = 1e-10


def to_floats(proof: Proof) -> Array:
    """x = (w, t), with t central in its interval and the margin rows on their feasible side.

    A row that is short by one ulp costs C·eps, which can be more than the whole objective.
    """
    form, shift = proof.form, offsets.central(*proof.shifts)
    x = precise.add(proof.x, join(np.zeros(form.rows.d), shift))
    x[:, _noise(proof, x[0])] = 0.0

    r = proof.r - form.a * shift if abs(shift) > proof.uncertainty else proof.r
    scale = form.q or form.margin_size(x[0])
    near = where(np.abs(r) < 1e-6 * scale)
    tight = near[form.caps[near] - proof.gamma[0, near] > proof.gamma[1, near]]
    rounded, push = _round(form, x, 0.0), 0.0
    if len(tight):
        margin_rows = form.take(tight)
        r = (proof.r + proof.r_error)[tight] if np.ndim(proof.r_error) else proof.r[tight]
        for _ in range(8):
            if form.rows.explicit:  # the rounding is so small that its effect needs few digits
                short = float((r - margin_rows.margins((rounded - proof.x[0]) - proof.x[1])).max())
            else:
                short = float(
                    np.add(*margin_rows.accurate_shortfalls(precise.as_pair(rounded))).max()
                )
            if not 1e-26 * scale < short < 1e-7 * scale:
                break
            push = max(2 * (push + short), 2 * EPS * (form.q or abs(x[0, -1])))
            rounded = _round(form, x, push)
    return rounded


def _noise(proof: Proof, x: Array) -> Mask:
    """Entries that the proof cannot tell from zero, and that no score depends on."""
    form, w = proof.form, np.abs(x[:-1])
    if form.q == 0 and form.rows.norm(x[:-1]) <= proof.error <= 1e-6 * form.rows.extent.radius:
        return np.full(len(x), True)
    unfelt = w * form.rows.extent.magnitude <= 1e-20 * (form.q or abs(x[-1]))
    unfelt &= (w <= EPS / 4 * w.max()) | (w.max() <= proof.error)
    return np.append(unfelt & (w <= proof.error), abs(x[-1]) <= 4 * EPS * form.q)


def _round(form: Form, x: Array, push: float) -> Array:
    """Round the pair x after raising the margin rows' scores by `push`."""
    if form.q == 0:
        return np.append(x[0, :-1], x[0, -1] + push)
    coarseness = EPS * abs(x[0, -1]) / OFFSET_ROUNDING
    if coarseness < 1 or not form.offset_absorbs_shifts:
        return x[0] + (x[1] + push * x[0])
    # Far from the origin, as with timestamps, neighbouring floats t are far apart. Try stretching
    # x by a few thousand ulps, and keep the one where the roundings of w and t cancel.
    tries = int(min(16 * coarseness, 2**20, 2**23 / len(x[0])))
    exact_change = x[1] + (push + EPS * np.arange(tries))[:, None] * x[0]
    rounded = x[0] + exact_change
    error = ((rounded - x[0]) - exact_change) @ np.append(form.rows.extent.centre, 1.0)
    offset = rounded[:, -1] - error
    error += offset - rounded[:, -1]
    best = int(np.argmin(np.abs(error) + EPS * np.arange(tries)))
    return np.append(rounded[best, :-1], offset[best])
