"""Solve on a few *working* rows, with the others held at a bound, until no held row violates.

The interior-point method solves the working rows, and the active-set method makes that exact.
The three entries differ in where the first working rows come from.
"""

import numpy as np

from qpforms.certificate.multipliers import balanced, free_rows, misplaced
from qpforms.certificate.proof import Overlap, Proof
from qpforms.certificate.restriction import Restriction
from qpforms.form.form import Form, Point
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, Index, where
from qpforms.numerics.clock import Clock
from qpforms.solvers import accuracy, active_set, overlap
from qpforms.solvers.primal import finishing, interior, lagrangian, smoothing
from qpforms.solvers.primal.interior import Estimate
from qpforms.solvers.primal.smoothing import Ending

# A working set has room for the d + 1 rows that hold the margin, as many again, and some to spare.
SPARE_ROWS = 100
# This many sparse rows for each entry of a d × d matrix cost no more than factoring it.
SPARSE_ROWS_PER_ENTRY = 1 / 32
# A shortfall this large, without slack, suggests that the classes overlap.
INFEASIBLE_SHORTFALL = 1e-3
# Held rows are checked before the exact step if that costs under this many d² operations.
CHEAP_PASS = 100
# A held row violates its bound if it does so by this many times the free rows' own shortfalls.
NOISE_FACTOR = 10
# If the margin was not located, up to this many working sets are quicker to solve at once.
MODEST_WORKING_SETS = 150


def dense_width(d: int) -> int:
    return SPARE_ROWS + 2 * d


def width(form: Form) -> int:
    """How many rows may still be undecided when the interior-point method takes over."""
    if form.rows.is_sparse:
        return max(dense_width(form.d), int(SPARSE_ROWS_PER_ENTRY * form.d**2))
    return dense_width(form.d)


def origin(form: Form) -> Array:
    """A point as far out as the optimum, so that steps from it keep their digits."""
    if form.q_low is not None:
        return smoothing.cold_start(form, smoothing.representatives(form, SPARE_ROWS))
    x = np.zeros(form.d + form.groups)
    if form.has_unit_margin and form.has_offset and form.has_slack:
        x[-1] = np.sign(form.a.dot(form.caps))
    return x


def on_all_rows(form: Form, clock: Clock, warm: Point | None) -> Proof | Overlap:
    start = Estimate(origin(form), np.zeros(form.n))
    if warm and form.has_slack:
        start = Estimate(warm.x[0], balanced(form.capped(), warm.gamma[0]))
    return _solve(form, start, np.arange(form.n), clock, is_near=bool(start.gamma.any()))


def on_worst_violators(form: Form, clock: Clock, warm: Point | None) -> Proof | Overlap:
    """Where few rows have a multiplier, start from a sample and collect those that it misses."""
    working = smoothing.representatives(form, 2 * width(form)).rows
    return _solve(form, Estimate(origin(form), np.zeros(form.n)), working, clock, is_near=False)


def near_the_margin(form: Form, clock: Clock, warm: Point | None) -> Proof | Overlap:
    """Locate the margin first, and work on the rows that it leaves undecided."""
    count = width(form)
    located = smoothing.locate(form, count, clock, warm.x[0] if warm else None)
    if located.ending == Ending.CUT_SHORT and _can_take_all_rows(form, clock):
        return on_all_rows(form, clock, None)
    # A share of the ties can stand for all, unless they are sparse and leave rare columns out.
    if located.ending == Ending.TIED and form.rows.is_sparse:
        start = lagrangian.proven(form, Point.of(located.x, located.gamma))
        proof = lagrangian.solve(start, clock, accuracy.GOOD_ACCURACY)
        if clock.expired or accuracy.is_sharp_or_zero(proof, accuracy.GOOD_ACCURACY):
            return proof
    near, r = located.near, located.r
    own = located.gamma[near]
    is_undecided = (own > 0) & (own < form.caps[near])
    undecided = where(is_undecided)
    movable = near[undecided]
    if len(undecided) > 3 * count:
        # Copies of a row cost the interior point nothing. Other ties may stay as they are.
        _, copy_of = np.unique(r[undecided], return_inverse=True)
        stride = max(1, int(copy_of.max()) // (2 * count))
        undecided = undecided[copy_of % stride == 0]
    is_working = np.zeros(len(near), dtype=np.bool_)
    is_working[undecided] = True
    is_working[smoothing.nearest(np.where(is_undecided, np.inf, r), count)] = True
    working = near[is_working]
    if form.groups > 1:
        working = np.union1d(working, around_each_offset(form, form.shortfalls(located.x)))
        movable = np.union1d(movable, working)
    gamma = balanced(form, located.gamma, movable)
    return _solve(form, Estimate(located.x, gamma), working, clock, is_near=True)


def _can_take_all_rows(form: Form, clock: Clock) -> bool:
    is_modest = form.n <= MODEST_WORKING_SETS * width(form)
    return is_modest and not clock.expired and clock.allows(form.n * form.rows.extent.terms**2)


def around_each_offset(form: Form, r: Array) -> Index:
    """In each group, the nearest rows on both sides. Without those its offset could run away."""
    chosen = []
    for group in range(form.groups):
        for is_on_side in (r > 0, r <= 0):
            rows = where(is_on_side & (form.group == group))
            if len(rows):
                chosen.append(rows[smoothing.nearest(r[rows], SPARE_ROWS // 4)])
    return np.concatenate(chosen)


def _solve(
    form: Form, start: Estimate, working: Index, clock: Clock, *, is_near: bool
) -> Proof | Overlap:
    """`is_near` says that the start is close to the optimum. Its γ is overwritten."""
    x, gamma = start.x, start.gamma
    # Making a point exact is wasted if held rows violate it. So look first, if they may.
    looks_first = not is_near or form.n * form.rows.extent.terms < CHEAP_PASS * form.d**2
    while True:
        part = Restriction.of(form, working, gamma)
        estimate = interior.solve(part.form.capped(), x, clock, gamma[working] if is_near else None)
        if (weights := _overlap(part.form, estimate, clock)) is not None:
            gamma[working] = weights
            return Overlap(gamma)
        gamma[working] = estimate.gamma

        violators = working[:0]
        r = np.empty(0)
        if looks_first and len(working) < form.n and not clock.expired:
            violators, r = _rough_violators(part, estimate, gamma)
        if not len(violators):
            found = finishing.solve(part.form, Point.of(estimate.x, estimate.gamma), clock)
            proof, violators = active_set.lifted(part, found, clock)
            if not len(violators):
                return proof
            r = proof.r.copy()
            gamma[working] = proof.gamma[0, working]

        if not is_near:
            added = _least_margins(r, working)
        elif len(violators) > len(working) // 2:  # the margin was further off than it seemed
            worst = violators[np.argsort(-np.abs(r[violators]))[: len(working) // 2 + 1]]
            added = np.append(worst, smoothing.nearest(form.shortfalls(x), 2 * len(working)))
        else:  # the rows that were nearly wrong would be the next to violate
            r[working] = np.inf
            added = np.append(violators, smoothing.nearest(r, len(working) // 4))
            x = estimate.x
        working = np.union1d(working, added)
        looks_first = True


def _overlap(form: Form, estimate: Estimate, clock: Clock) -> Array | None:
    """A proof of infeasibility, if the estimate suggests that there is one."""
    if form.has_slack or not form.has_unit_margin:
        return None
    falls_short = form.shortfalls(estimate.x).max() > INFEASIBLE_SHORTFALL
    return overlap.find(form, clock) if falls_short else None


def _rough_violators(part: Restriction, estimate: Estimate, gamma: Array) -> tuple[Index, Array]:
    """The held rows that are clearly on the wrong side of an estimate, and all shortfalls."""
    form = part.whole
    r = form.shortfalls(estimate.x)
    free = part.index[free_rows(part.form, estimate.gamma)]
    noise = NOISE_FACTOR * float(np.abs(r[free]).mean()) if len(free) else 0.0
    noise += 8 * EPS * form.margin_size(estimate.x)
    r[part.index] = 0.0
    return misplaced(form, precise.widen(gamma), r, noise), r


def _least_margins(r: Array, working: Index) -> Index:
    """As many held rows again as are working, with the largest shortfalls. This overwrites r."""
    r[working] = -np.inf
    count = min(len(working), len(r) - len(working))
    return np.argpartition(-r, count - 1)[:count]
