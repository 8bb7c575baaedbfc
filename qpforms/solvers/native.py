"""The native linear solver: locate the margin, solve the rows near it, then make that exact.

Each stage works on fewer rows, holding the others at their multipliers, and is checked on all.
"""

from dataclasses import replace

import numpy as np

from qpforms.core import precise
from qpforms.core.arrays import EPS, Array, Index, join, where
from qpforms.core.certificate import Overlap, Proof, Restriction, misplaced, repair
from qpforms.core.form import Form, Point
from qpforms.solvers import active_set, interior, smoothing, wide
from qpforms.solvers.clock import Clock
from qpforms.solvers.smoothing import nearest, origin

# Rows in a trial solve.
PROBE = 250


def solve(form: Form, clock: Clock, warm: Point | None = None) -> Proof | Overlap:
    mass = -form.fixed[0, -1]
    if form.q == 0 and form.has_slack and mass >= form.caps.sum() * (1 - 4 * EPS):
        # ν = 1 leaves the multipliers no interior: they are all at their caps.
        point = Point.of(join(form.kappa * form.moment(form.caps)[:-1], 0.0), form.caps)
        highest = np.array([np.argmax(form.margins(point.x[0]))])
        return active_set.finish(Restriction(form, highest, point.gamma), point, clock)
    if form.q and form.has_slack and form.has_offset and 0 < (size := _largest_score(form)) < 1e-8:
        return _solve_scaled(form, 1e-2 / size, clock)
    if wide.applies(form) and (proof := wide.solve(form, clock, warm)) is not None:
        return proof

    width = working_width(form.rows.d)
    if (working := _few_supports(form, width, clock)) is not None:
        return _solve_rows(form, origin(form), np.zeros(form.n), working, None, clock)
    if form.n <= 3 * width:
        return _solve_rows(form, origin(form), np.zeros(form.n), np.arange(form.n), None, clock)
    if not form.has_slack or (form.q == 0 and mass <= 2 * form.caps.max()):
        # Few rows have a multiplier, so collect them from the worst violators.
        working = np.unique(smoothing.representatives(form, width)[0])
        return _solve_rows(form, origin(form), np.zeros(form.n), working, None, clock)
    x, reach = (warm.x[0], np.inf) if warm else smoothing.guess(form, width, clock)
    if reach < np.inf and form.n > 40 * width:
        proof = _solve_band(form, x, reach, width, clock)
        if proof is not None:
            return proof
    return _solve_from(form, x, width, clock)


def working_width(d: int) -> int:
    """How many rows may still be undecided when the interior-point method takes over."""
    return 150 + 4 * d


def _few_supports(form: Form, width: int, clock: Clock) -> Index | None:
    """Rows to grow a working set from, if d is large and few of them have a multiplier."""
    if form.fixed.any() or not (form.rows.d > PROBE and 3 * PROBE < form.n <= 10 * width):
        return None
    probe = np.unique(smoothing.representatives(form, PROBE)[0])
    gamma = interior.solve(form.take(probe).capped(), origin(form), 1e-4, clock).gamma
    return probe if np.count_nonzero(gamma) < len(probe) / 4 else None


def _largest_score(form: Form) -> float:
    """A bound on how much any feasible multipliers make the scores differ."""
    return form.kappa * float(form.caps.sum()) * float(form.spread @ form.spread)


def _solve_scaled(form: Form, factor: float, clock: Clock) -> Proof:
    """While no score reaches 1, γ does not depend on C. So solve at a C that floats resolve."""
    larger = solve(replace(form, cost=(form.kappa * factor, 0.0)), clock)
    assert isinstance(larger, Proof)
    x = origin(form) + (larger.x[0] - origin(form)) / factor
    part = Restriction(form, nearest(larger.r, working_width(form.rows.d)), larger.gamma)
    return active_set.finish(part, Point(precise.as_pair(x), larger.gamma), clock)


def _solve_band(form: Form, x: Array, reach: float, width: int, clock: Clock) -> Proof | None:
    """Solve on the rows within reach of the margin at x, if that is few of them and works."""
    r = form.shortfalls(x)
    band = where(np.abs(r) <= max(reach, smoothing.width_holding(r, 8 * width)))
    if len(band) > form.n // 2:
        return None
    part = Restriction(form, band, precise.as_pair(form.caps * (r > 0)))
    del r
    a, caps, needed = part.form.a, part.form.caps, -part.form.fixed[0, -1]
    if form.has_offset and not -0.95 * (caps @ (a < 0)) < needed < 0.95 * (caps @ (a > 0)):
        return None
    inner = _solve_from(part.form, x, width, clock)
    proof = part.lift(inner)
    wrong = misplaced(form, proof.gamma, proof.r, inner.uncertainty)
    if not len(wrong) or clock.expired:
        return proof
    if len(wrong) > width:
        return None
    working = np.union1d(wrong, nearest(proof.r, width))
    return _solve_soft(form, proof.x[0], proof.gamma[0], working, proof.r, clock)


def _solve_from(form: Form, x: Array, width: int, clock: Clock) -> Proof:
    located = smoothing.locate(form, x, width, clock)
    gamma = _balanced(form, located.gamma)
    undecided = where((gamma > 0) & (gamma < form.caps))
    if len(undecided) > 3 * width:
        # Copies of a row cost the interior point nothing. Other ties may stay as they are.
        _, group = np.unique(located.r[undecided], return_inverse=True)
        undecided = undecided[group % max(1, int(group.max()) // (2 * width)) == 0]
    near = nearest(np.where((gamma > 0) & (gamma < form.caps), np.inf, located.r), width // 2)
    return _solve_soft(form, located.x, gamma, np.union1d(undecided, near), located.r, clock)


def _solve_soft(
    form: Form, x: Array, gamma: Array, working: Index, r: Array, clock: Clock
) -> Proof:
    proof = _solve_rows(form, x, gamma, working, r, clock)
    assert isinstance(proof, Proof), "only a hard margin can be infeasible"
    return proof


def _solve_rows(
    form: Form, x: Array, gamma: Array, working: Index, r: Array | None, clock: Clock
) -> Proof | Overlap:
    """Run the interior-point method on a growing working set until no other row objects.

    The other rows are held at γ. If the shortfalls r at x are given, they say where to grow.
    """
    while True:
        solved = precise.as_pair(gamma)
        part = Restriction(form, working, solved)
        estimate = interior.solve(part.form.capped(), x, 1e-8, clock)
        if not form.has_slack and form.q and part.form.shortfalls(estimate.x).max() > 1e-3:
            from qpforms.solvers import farkas  # slow to import, and seldom needed

            if (weights := farkas.overlap(part.form, clock)) is not None:
                gamma[working] = weights
                return Overlap(gamma)
        solved[0, working] = estimate.gamma
        point = Point(precise.as_pair(estimate.x), solved)
        if len(working) == form.n or clock.expired:
            return active_set.finish(part, point, clock)

        new_r = form.shortfalls(estimate.x)
        free = working[(estimate.gamma > 0) & (estimate.gamma < part.form.caps)]
        noise = 10 * float(np.abs(new_r[free]).mean()) if len(free) else 0.0
        new_r[working] = 0.0
        wrong = misplaced(form, solved, new_r, noise + 8 * EPS * form.margin_size(estimate.x))
        if not len(wrong):
            return active_set.finish(part, point, clock)
        if r is None:  # the next to object are those with the least margin
            new_r[working], count = -np.inf, min(len(working), form.n - len(working))
            wrong = np.argpartition(-new_r, count - 1)[:count]
        elif len(wrong) > len(working) // 2:  # the margin was further off than it seemed
            wrong = wrong[np.argsort(-np.abs(new_r[wrong]))[: len(working) // 2 + 1]]
            wrong = np.append(wrong, nearest(r, 2 * len(working)))
        else:  # the rows that were nearly wrong would be the next to object
            new_r[working] = np.inf
            wrong = np.append(wrong, nearest(new_r, len(working) // 8))
        working = np.union1d(working, wrong)


def _balanced(form: Form, gamma: Array) -> Array:
    """Multipliers that meet aᵀα = δ, by moving only the undecided ones if they suffice."""
    if not form.has_offset:
        return gamma
    undecided = where((gamma > 0) & (gamma < form.caps))
    excess = float(form.a @ gamma + form.fixed[0, -1])
    a, part = form.a[undecided], gamma[undecided]
    movable = np.where(a * excess > 0, part, form.caps[undecided] - part)
    if movable.sum() <= abs(excess):
        return repair(form, gamma)
    gamma[undecided] -= a * excess * movable / movable.sum()
    return gamma
