"""Round a 32-digit optimum to the float64 point that loses least of its objective."""

import numpy as np

from qpforms.core import offsets, precise
from qpforms.core.arrays import EPS, Array, Index, Mask, join, where
from qpforms.core.certificate import Proof, prove, room
from qpforms.core.form import Form
from qpforms.core.kernels.space import KernelRows

# Rounding may move the margin rows by this much before a better rounding is searched for.
COARSE = 5e-10
SEARCHED = 24  # the most entries of w or α that this search may change
FINE_GAP = 1e-10  # of rounded multipliers that need no search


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
    tight = form.caps[near] - proof.gamma[0, near] > proof.gamma[1, near]
    tight &= r <= proof.uncertainty  # at a tie, a violator's multiplier may round below its cap

    def shortfalls(point: Array) -> Array:
        if not form.rows.entry_error:  # a step this small needs few digits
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


def to_multipliers(proof: Proof, fixed_t: float | None = None) -> tuple[Array, float]:
    """α and t in floats, such that w = Zᵀα loses least. A kernel's model is those alone."""
    form = proof.form
    shift = offsets.central(*proof.shifts)
    caps = form.kappa * form.caps
    alpha = precise.weighted_sum(np.tile(proof.gamma, (2, 1)), np.repeat(form.cost, 2))[0]
    alpha = np.where(room(form, proof.gamma) > 0, np.minimum(alpha, caps), caps)
    t = float(proof.x[0, -1] + (proof.x[1, -1] + shift))
    if form.q and abs(t) <= 4 * EPS:
        t = 0.0
    t = t if fixed_t is None else fixed_t
    free = where((alpha > 0) & (alpha < caps))
    optimal_r = proof.r[free] - form.a[free] * shift

    def gap(tried: Proof) -> float:
        return tried.relative_gap(1e-8)

    def attempt(alpha: Array, t: float) -> tuple[Proof, Array, float]:
        t = t if fixed_t is None else fixed_t
        if isinstance(rows, KernelRows):  # equal points' multipliers must add up without rounding
            coordinates = np.resize(rows.index, form.n)
            ulps = np.spacing(np.bincount(coordinates, alpha))[coordinates[free]]
            alpha = alpha.copy()
            alpha[free] = np.minimum(np.round(alpha[free] / ulps) * ulps, caps[free])
        return prove(form, spanned(form, alpha, t), proof.dual), alpha, t

    rows = getattr(form.rows, "once", form.rows)
    enough = max(FINE_GAP, 2 * rows.matrix.budget.accuracy if isinstance(rows, KernelRows) else 0)
    is_dear = not form.has_slack or form.q * caps.max() > 2 * proof.objective
    is_coarse = form.q and EPS * form.rows.extent.radius**2 * alpha.sum() > FINE_GAP
    tries, push = [attempt(alpha, t)], 0.0
    for _ in range(6):
        if gap(tries[-1][0]) <= enough or not len(free):
            break
        tried, last_alpha, last_t = tries[-1]
        if is_coarse:
            stepped = _search_multipliers(form, last_alpha, free, tried.r[free] - optimal_r + push)
            tries.append(attempt(np.clip(stepped, 0.0, caps), last_t))
            if gap(tries[-1][0]) <= enough:
                break
        # A margin row that is short costs its cap, and one that is clear only its multiplier.
        short = float((tries[-1][0].r + tries[-1][0].r_error).max(where=alpha < caps, initial=0.0))
        if not 0 < short < (0.1 if is_dear else 1e-7) * (form.q or abs(t)):
            break
        push += 1.5 * short
        if form.q:
            tries.append(attempt(np.minimum(alpha * (1 + push), caps), t * (1 + push)))
        else:
            tries.append(attempt(alpha, t + push))
    return min(tries, key=lambda found: gap(found[0]))[1:]


def spanned(form: Form, alpha: Array, t: float) -> Array:
    """The pair x = (Zᵀα, t)."""
    support = where(alpha != 0)
    x = np.zeros((2, form.rows.d + 1))
    x[:, :-1] = form.rows.precise_combine((form.sign * alpha)[support], support)
    x[0, -1] = t
    return x


def _noise(proof: Proof, x: Array) -> Mask:
    """Entries that the proof cannot tell from zero, and that no score depends on."""
    form, w = proof.form, np.abs(x[:-1])
    if form.q == 0 and form.rows.norm(x[:-1]) <= proof.error <= 1e-6 * form.rows.extent.radius:
        return np.full(len(x), True)
    unfelt = w * form.rows.extent.magnitude <= 1e-20 * (form.q or abs(x[-1]))
    unfelt &= (w <= EPS / 4 * w.max()) | (w.max() <= proof.error)
    return np.append(unfelt & (w <= proof.error), abs(x[-1]) <= 4 * EPS * form.q)


def _search(form: Form, x: Array, miss: Array) -> Array:
    """Floats near x that raise the rows' margins by `miss`."""
    rows, ulps = form.rows, np.spacing(np.abs(x))
    magnitude = rows.extent.magnitude * (rows.combine(np.sqrt(np.arange(form.n) + 2)) != 0)
    # Small entries have steps too fine to matter, so theirs are widened.
    fine = np.minimum(1e-12 / (magnitude + 1e-200), ulps[:-1].max())
    ulps[:-1] = np.maximum(ulps[:-1], 2.0 ** np.floor(np.log2(fine)))
    effects = ulps[:-1] * magnitude
    moving = np.argsort(-effects)[: min(SEARCHED, np.count_nonzero(effects > EPS))]
    moving = np.append(moving, rows.d) if form.has_offset else moving
    steps = [form.margins(np.eye(1, len(x), j)[0]) * ulps[j] for j in moving]
    x = x.copy()
    x[moving] += _lattice_counts(np.column_stack(steps), miss) * ulps[moving]
    return x


def _search_multipliers(form: Form, alpha: Array, free: Index, miss: Array) -> Array:
    """Floats near α that raise the free rows' margins by `miss`."""
    gram = np.empty((len(free), len(free)))
    form.rows.gram(free, form.sign[free], gram)
    ulp = np.spacing(alpha[free].max())
    chosen = np.argsort(-alpha[free])[:SEARCHED]
    alpha = alpha.copy()
    alpha[free[chosen]] += _lattice_counts(gram[:, chosen] * ulp, miss) * ulp
    return alpha


def _lattice_counts(steps: Array, miss: Array) -> Array:
    """Whole numbers of the columns of `steps` that add up to nearly `miss`.

    Where scores are differences of large terms, as with timestamps, one ulp moves them far, but
    steps of many ulps can nearly cancel. Such steps form a lattice, which LLL searches.
    """
    import flint  # slow to import, and seldom needed

    m = steps.shape[1]
    changes = np.linalg.qr(np.column_stack([steps, miss]) / len(miss) ** 0.5).R.T
    # One step is as bad as EPS of miss. The heavy last column keeps `miss` in once.
    counts = np.diag([8.0] * m + [2.0**100])
    basis = np.hstack([changes * (8 / EPS), counts]).round()
    reduced = flint.fmpz_mat([list(map(int, row)) for row in basis.tolist()]).lll()
    *taken, heavy = map(float, reduced.tolist()[-1][-m - 1 :])
    return -np.sign(heavy) * np.array(taken) / 8
