"""Round a 32-digit optimum to the floats that lose least of its objective.

A margin row that is short by one ulp costs C·eps, which can be more than the whole objective. So
the point is *pushed* until such rows are on their feasible side.
"""

from typing import NamedTuple

import numpy as np

from qpforms.certificate.multipliers import room
from qpforms.certificate.proof import DEFAULT_TOL, SHARP_GAP, Proof, prove
from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.form import offsets
from qpforms.form.basis import Basis
from qpforms.form.form import Form
from qpforms.numerics import lattice, precise
from qpforms.numerics.arrays import EPS, Array, DoubleDouble, Index, Mask, length, where
from qpforms.numerics.halfspaces import FINEST_GRID

# Rounding may move the margin rows by this share of a score before a better one is searched for.
COARSE = 5e-10
SEARCHED = 24  # the most entries of w or α that the search may change, as LLL's cost is steep
MAX_PUSHES = 8
GRAM_ROWS = 200  # at a time, where only a few columns of their Gram matrix are wanted
MANY_MARGIN_ROWS = 300  # from which factoring them takes longer than most solves
# As shares of a score: rows this near the margin may be pushed across it by rounding; a shortfall
# this small is lost in 32 digits; and the longest push, where slack is cheap and where it is dear.
NEAR_MARGIN, UNFELT_SHORTFALL, CHEAP_PUSH, DEAR_PUSH = 1e-6, 1e-26, 1e-7, 0.1
# An entry of w that moves no score by this share may be 0, if the proof allows that.
UNFELT_ENTRY = 1e-20
# A w that is proven to this share of the rows' length, and may be 0, is taken to be.
ZERO_W = 1e-6
# Steps of the search move a score by at least this, as finer ones would only lengthen it.
FINEST_STEP = 1e-12
# Rounding α may move a score by this share before a better rounding is searched for.
COARSE_SCORE = 1e-10


class Rounded(NamedTuple):
    """Multipliers in floats, and the proof at their w = Zᵀα."""

    proof: Proof
    alpha: Array

    @property
    def is_fine(self) -> bool:
        rows = self.proof.form.rows.distinct
        accuracy = rows.matrix.budget.accuracy if isinstance(rows, KernelRows) else 0.0
        return self.proof.relative_gap() <= max(SHARP_GAP, 2 * accuracy)


def rounded_point(proof: Proof) -> DoubleDouble:
    """x = (w, t) for explicit rows, with t central and the margin rows on their feasible side."""
    form = proof.form
    shift = proof.shifts.central()
    x = precise.add(proof.x, form.point(np.zeros(form.d), shift))
    x[:, _is_noise(proof, x[0])] = 0.0

    has_moved = max(map(abs, shift.tolist())) > proof.uncertainty
    r = proof.r - form.offset_terms(shift) if has_moved else proof.r
    size = form.margin_size(x[0])
    unit = _unit(form, x[0]) or size
    near = where(np.abs(r) < max(NEAR_MARGIN * unit, 4 * EPS * size))
    if not len(near):
        return _exactly(form, _floats(form, x))
    part = form.take(near)
    optimal_r = r[near]
    r_error = proof.shortfalls.error
    r_error = r_error[near] if isinstance(r_error, np.ndarray) else 0.0
    # At a tie, a violator's multiplier may round below its cap.
    is_tight = (room(part, proof.gamma[:, near]) > 0) & (optimal_r <= proof.uncertainty)
    is_coarse = EPS * size > COARSE * unit
    longest_push = _longest_push(proof, part.caps) * unit

    def shortfalls(floats: Array) -> Array:
        point = _exactly(form, floats)
        if form.rows.entry_error:
            return part.accurate_shortfalls(point)[0]
        step = (point[0] - proof.x[0]) + (point[1] - proof.x[1])  # so small that floats suffice
        return proof.r[near] - part.margins(step)

    floats = x[0]
    push = 0.0
    for _ in range(MAX_PUSHES):
        floats = _floats(form, pushed(part, x, push, is_tight))
        now = shortfalls(floats)
        if is_coarse and np.abs(miss := now - optimal_r + push).max() > COARSE * unit:
            searched = _search_point(part, floats, miss, unit)
            # A w that has gone too far to be certified is worse than the nearest one.
            if length((searched - floats)[: form.d]) ** 2 / 2 <= DEFAULT_TOL * abs(proof.objective):
                floats = searched
                now = shortfalls(floats)
        short = float((now + r_error).max(where=is_tight, initial=0.0))
        if not UNFELT_SHORTFALL * unit < short < longest_push:
            break
        overshoot = 1.2 if short > COARSE * unit else 2.0  # a long push is itself dear
        push = max(push + overshoot * short, 2 * push, 2 * EPS * form.score_unit(x[0]))
    return _exactly(form, floats)


def rounded_multipliers(proof: Proof, t: DoubleDouble | None = None) -> Rounded:
    """α and t, such that w = Zᵀα loses least. A kernel's model is those alone.

    A given t is kept.
    """
    form = proof.form
    shift = proof.shifts.central()
    caps = form.kappa * form.caps
    alpha = np.minimum(precise.scaled(proof.gamma, form.cost)[0], caps)
    alpha = np.where(room(form, proof.gamma) > 0, alpha, caps)
    free = where((alpha > 0) & (alpha < caps))
    optimal_r = (proof.r - form.offset_terms(shift))[free]
    best_t = proof.t + (proof.x[1, form.d :] + shift)
    best_t[np.abs(best_t) <= 4 * EPS * form.has_unit_margin] = 0.0
    unit = form.score_unit(form.point(proof.w, best_t))
    score_rounding = EPS * form.rows.extent.radius**2 * alpha.sum()
    is_coarse = score_rounding > COARSE_SCORE * _unit(form, form.point(proof.w, best_t)) > 0

    def attempt(alpha: Array, own_t: Array) -> Rounded:
        alpha = _with_exact_sums(form, alpha, free)
        in_floats = offsets.from_shown(offsets.shown(precise.widen(own_t)))
        x = spanned(form, alpha, in_floats if t is None else t)
        return Rounded(prove(form, x, proof.dual), alpha)

    attempts = [attempt(alpha, best_t)]
    push = 0.0
    for _ in range(MAX_PUSHES if len(free) else 0):
        last = attempts[-1]
        if is_coarse and not last.is_fine:
            miss = last.proof.r[free] - optimal_r + push
            searched = _search_multipliers(form, last.alpha, free, miss, unit)
            attempts.append(last := attempt(np.clip(searched, 0.0, caps), last.proof.t))
        worst_r = last.proof.r + last.proof.shortfalls.error
        short = float(worst_r.max(where=alpha < caps, initial=0.0))
        if last.is_fine or not 0 < short < _longest_push(proof, form.caps) * unit:
            break
        push += 1.5 * short
        if form.has_unit_margin:
            attempts.append(attempt(np.minimum(alpha * (1 + push), caps), best_t * (1 + push)))
        elif form.fixes_mass:
            attempts.append(attempt(alpha, best_t + push * np.sign(form.delta)))
        else:
            raised = alpha.copy()
            raised[free] += push * np.linalg.lstsq(_gram(form, free), np.ones(len(free)))[0]
            attempts.append(attempt(np.clip(raised, 0.0, caps), best_t))
    return (
        min(attempts, key=lambda each: each.proof.relative_gap()) if attempts[1:] else attempts[0]
    )


def spanned(form: Form, alpha: Array, t: DoubleDouble) -> DoubleDouble:
    """x = (Zᵀα, t)."""
    support = where(alpha != 0)
    return np.hstack([form.rows.precise_combine((form.sign * alpha)[support], support), t])


def pushed(form: Form, x: DoubleDouble, push: float, is_tight: Mask | None = None) -> DoubleDouble:
    """x, with the margins that are tight raised by `push`."""
    if form.has_unit_margin:
        direction = x[0]
    elif form.fixes_mass:
        direction = form.point(np.zeros(form.d), np.sign(form.delta))
    elif push and is_tight is not None:
        # In regression no one direction helps all rows, so find one for these.
        index = where(is_tight)
        basis = Basis.among(form, index, np.ones(len(index)))
        direction, _ = basis.newton(np.ones(form.n), np.zeros(form.d + 1))
    else:
        return x
    return precise.add(x, push * direction) if push else x


def _floats(form: Form, x: DoubleDouble) -> Array:
    """The numbers that a Solution shows for x."""
    return x[0] if form.groups == 1 else form.point(x[0, : form.d], offsets.shown(x[:, form.d :]))


def _exactly(form: Form, floats: Array) -> DoubleDouble:
    x = precise.widen(floats)
    if form.groups > 1:
        x[:, form.d :] = offsets.from_shown(floats[form.d :])
    return x


def _unit(form: Form, x: Array) -> float:
    """The size of a score, or 0 in (1), where the objective is as large as a score's terms."""
    return 0.0 if form.is_homogeneous and form.groups == 1 else form.score_unit(x)


def _longest_push(proof: Proof, caps: Array) -> float:
    """As a share of a score."""
    form = proof.form
    if form.has_slack and not (form.has_unit_margin or form.fixes_mass):
        # A regression's push factors its margin rows, which must be worth the time.
        loss = EPS * form.margin_size(proof.x[0]) * form.kappa * caps.sum()
        if len(caps) > MANY_MARGIN_ROWS and loss <= DEFAULT_TOL / 2 * abs(proof.objective):
            return 0.0
    if not form.has_slack or form.kappa * caps.max() * form.unit > 2 * abs(proof.objective):
        return DEAR_PUSH
    return CHEAP_PUSH if form.has_unit_margin or form.fixes_mass else 0.0


def _is_noise(proof: Proof, x: Array) -> Mask:
    """Entries that the proof cannot tell from zero, and that no score depends on."""
    form = proof.form
    extent = form.rows.extent
    w, t = np.abs(x[: form.d]), np.abs(x[form.d :])
    if form.is_homogeneous and length(w) <= proof.error <= ZERO_W * form.mass * form.radius:
        return np.full(len(x), True)
    is_unfelt = w * extent.magnitude <= UNFELT_ENTRY * form.score_unit(x)
    is_unfelt &= (w <= EPS / 4 * w.max()) | (w.max() <= proof.error)
    is_unfelt &= w <= proof.error
    return np.concatenate([is_unfelt, t <= (4 * EPS if form.has_unit_margin else 0.0)])


def _with_exact_sums(form: Form, alpha: Array, free: Index) -> Array:
    """α, rounded so that the entries of equal points, which share a coordinate, add up exactly."""
    rows = form.rows.distinct
    if not isinstance(rows, KernelRows):
        return alpha
    coordinates = np.resize(rows.index, form.n)
    ulps = np.spacing(np.bincount(coordinates, alpha))[coordinates[free]]
    alpha = alpha.copy()
    alpha[free] = np.minimum(np.round(alpha[free] / ulps) * ulps, form.kappa * form.caps[free])
    return alpha


def _search_point(form: Form, x: Array, miss: Array, unit: float) -> Array:
    """Floats near x that raise the rows' margins by `miss`."""
    rows, d = form.rows, form.d
    is_used = rows.combine(np.sqrt(np.arange(form.n) + 2)) != 0  # irrational weights do not cancel
    magnitude = rows.extent.magnitude * is_used / unit
    ulps = np.spacing(np.abs(x))
    least_step = np.minimum(FINEST_STEP / (magnitude + FINEST_GRID), ulps[:d].max())
    ulps[:d] = np.maximum(ulps[:d], 2.0 ** np.floor(np.log2(least_step)))
    effects = ulps[:d] * magnitude
    moving = np.argsort(-effects)[: min(SEARCHED, np.count_nonzero(effects > EPS))]
    if form.has_offset:
        moving = np.append(moving, np.arange(d, len(x)))
    directions = (_exactly(form, np.eye(1, len(x), j)[0])[0] for j in moving.tolist())
    steps = [form.margins(direction) / unit for direction in directions]
    x = x.copy()
    if steps:
        x[moving] += (
            lattice.nearest_counts(np.column_stack(steps) * ulps[moving], miss / unit)
            * ulps[moving]
        )
    return x


def _search_multipliers(form: Form, alpha: Array, free: Index, miss: Array, unit: float) -> Array:
    """Floats near α that raise the free rows' margins by `miss`."""
    ulp = np.spacing(alpha[free].max())
    moving = np.argsort(-alpha[free])[:SEARCHED]
    # Only the moving rows' columns are needed, and the whole Gram matrix may be huge.
    parts = np.array_split(free, 1 + len(free) // GRAM_ROWS)
    grams = (_gram(form, np.concatenate([free[moving], part])) for part in parts)
    columns = np.vstack([gram[len(moving) :, : len(moving)] / unit for gram in grams])
    alpha = alpha.copy()
    alpha[free[moving]] += lattice.nearest_counts(columns * ulp, miss / unit) * ulp
    return alpha


def _gram(form: Form, index: Index) -> Array:
    gram = np.empty((len(index), len(index)))
    form.rows.gram(index, form.sign[index], gram)
    return gram
