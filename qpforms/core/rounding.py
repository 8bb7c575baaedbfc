"""Round a 32-digit optimum to the float64 point that loses least of its objective."""

from dataclasses import replace

import numpy as np

from qpforms.core import offsets, precise
from qpforms.core.arrays import EPS, Array, Mask, join, where
from qpforms.core.certificate import Proof
from qpforms.core.form import Form
from qpforms.core.kernels.space import KernelRows

# Rounding may move the margin rows by this much before a better rounding is searched for.
COARSE = 5e-10
SEARCHED = 24  # the most entries of w that this search may change


def to_floats(proof: Proof) -> Array:
    """x = (w, t), with t central in its interval and the margin rows on their feasible side.

    A row that is short by one ulp costs C·eps, which can be more than the whole objective.
    """
    form, shift = proof.form, offsets.central(*proof.shifts)
    x = precise.add(proof.x, join(np.zeros(form.rows.d), shift))
    x[:, _noise(proof, x[0])] = 0.0

    r = proof.r - form.a * shift if abs(shift) > proof.uncertainty else proof.r
    size = form.margin_size(x[0])
    scale = form.q or size
    near = where(np.abs(r) < max(1e-6 * scale, 4 * EPS * size))
    if not len(near):
        return x[0]
    margin_rows, r, base = form.take(near), r[near], proof.r[near]
    # With a kernel each trial costs a pass over the support rows, so take a good start as it is.
    if (
        isinstance(rows := margin_rows.rows, KernelRows)
        and proof.relative_gap(1e-8) <= 2 * rows.matrix.budget.accuracy
        and not proof.x[1].any()
    ):
        return x[0]
    tight = form.caps[near] - proof.gamma[0, near] > proof.gamma[1, near]
    tight &= r <= proof.uncertainty  # at a tie, a violator's multiplier may round below its cap

    def shortfalls(point: Array) -> Array:
        if form.rows.explicit and not form.rows.entry_error:  # a step this small needs few digits
            return base - margin_rows.margins((point - proof.x[0]) - proof.x[1])
        return margin_rows.accurate_shortfalls(precise.as_pair(point))[0]

    # Whether slack costs more than scaling x up to remove it.
    is_dear = (
        not form.has_slack or form.q * form.kappa * form.caps[near].max() > 2 * proof.objective
    )
    rounded, push, error = x[0], 0.0, proof.r_error[near] if np.ndim(proof.r_error) else 0.0
    for _ in range(8):
        rounded = x[0] + (x[1] + push * x[0]) if form.q else join(x[0, :-1], x[0, -1] + push)
        now = shortfalls(rounded)
        if form.q and EPS * size > COARSE and np.abs(miss := now - r + push).max() > COARSE:
            rounded = _search(margin_rows, rounded, miss)
            now = shortfalls(rounded)
        short = float((now + error).max(where=tight, initial=0.0))
        if not 1e-26 * scale < short < (0.1 if is_dear else 1e-7) * scale:
            break
        push = max(
            push + (1.2 if short > COARSE else 2) * short,
            2 * push,
            2 * EPS * (form.q or abs(x[0, -1])),
        )
    return rounded


def _noise(proof: Proof, x: Array) -> Mask:
    """Entries that the proof cannot tell from zero, and that no score depends on."""
    form, w = proof.form, np.abs(x[:-1])
    if form.q == 0 and form.rows.norm(x[:-1]) <= proof.error <= 1e-6 * form.rows.extent.radius:
        return np.full(len(x), True)
    unfelt = w * form.rows.extent.magnitude <= 1e-20 * (form.q or abs(x[-1]))
    unfelt &= (w <= EPS / 4 * w.max()) | (w.max() <= proof.error)
    return np.append(unfelt & (w <= proof.error), abs(x[-1]) <= 4 * EPS * form.q)


def _search(form: Form, x: Array, miss: Array) -> Array:
    """Floats near x that raise the rows' margins by `miss`.

    Where scores are differences of large terms, as with timestamps, one ulp of x moves them far,
    but steps of many ulps can nearly cancel. Such steps form a lattice, which LLL searches.
    """
    import flint  # slow to import, and seldom needed

    rows, ulps = form.rows, np.spacing(np.abs(x))
    magnitude = rows.extent.magnitude * (rows.combine(np.sqrt(np.arange(form.n) + 2)) != 0)
    # Small entries have steps too fine to matter, so theirs are widened.
    fine = np.minimum(1e-12 / (magnitude + 1e-200), ulps[:-1].max())
    ulps[:-1] = np.maximum(ulps[:-1], 2.0 ** np.floor(np.log2(fine)))
    effects = ulps[:-1] * magnitude
    moving = np.argsort(-effects)[: min(SEARCHED, np.count_nonzero(effects > EPS))]
    moving = np.append(moving, rows.d) if form.has_offset else moving
    probe, m = replace(form, rows=rows.fresh()), len(moving)
    steps = [probe.margins(np.eye(1, len(x), j)[0]) * ulps[j] for j in moving]
    changes = np.linalg.qr(np.column_stack([*steps, miss]) / form.n**0.5).R.T
    # An ulp of change to x is as bad as EPS of miss. The heavy last column keeps `miss` in once.
    counts = np.diag([8.0] * m + [2.0**100])
    basis = np.hstack([changes * (8 / EPS), counts]).round()
    reduced = flint.fmpz_mat([list(map(int, row)) for row in basis.tolist()]).lll()
    *taken, heavy = map(float, reduced.tolist()[-1][-m - 1 :])
    x = x.copy()
    x[moving] -= np.sign(heavy) * np.array(taken) / 8 * ulps[moving]
    return x
