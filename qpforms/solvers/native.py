"""The native linear solver: locate the margin, solve the rows near it, then make that exact.

Each stage works on fewer rows, holding the others at their multipliers, and is checked on all.
"""

from dataclasses import replace

import numpy as np

from qpforms.core import precise
from qpforms.core.arrays import EPS, Array, Index, join, where
from qpforms.core.certificate import Overlap, Proof, Restriction, misplaced, repair
from qpforms.core.form import Form, Point
from qpforms.solvers import active_set, farkas, interior, smoothing, wide
from qpforms.solvers.clock import Clock
from qpforms.solvers.smoothing import nearest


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
    if form.rows.is_sparse:  # then many rows cost no more than one factorisation
        width = max(width, form.rows.d**2 // 32)
    if form.n <= 3 * width:
        x, gamma = _origin(form), np.zeros(form.n)
        if warm and form.has_slack:
            x, gamma = warm.x[0], repair(form.capped(), warm.gamma[0])
        return _solve_rows(form, x, gamma, np.arange(form.n), clock, bool(gamma.any()))
    if not form.has_slack or (form.q == 0 and mass <= 2 * form.caps.max()):
        # Few rows have a multiplier, so collect them from the worst violators.
        working = smoothing.representatives(form, 2 * width)[0]
        return _solve_rows(form, _origin(form), np.zeros(form.n), working, clock)
    return _solve_near(form, warm and warm.x[0], width, clock)


def working_width(d: int) -> int:
    """How many rows may still be undecided when the interior-point method takes over."""
    return 100 + 2 * d


def _origin(form: Form) -> Array:
    """w = 0 with its best offset."""
    x = np.zeros(form.rows.d + 1)
    if form.has_offset and form.has_slack:
        x[-1] = form.q * np.sign(form.a.dot(form.caps))
    return x


def _largest_score(form: Form) -> float:
    """A bound on how much any feasible multipliers make the scores differ."""
    return form.kappa * float(form.caps.sum()) * float(form.spread @ form.spread)


def _solve_scaled(form: Form, factor: float, clock: Clock) -> Proof:
    """While no score reaches 1, γ does not depend on C. So solve at a C that floats resolve."""
    larger = solve(replace(form, cost=(form.kappa * factor, 0.0)), clock)
    assert isinstance(larger, Proof)
    x = _origin(form) + (larger.x[0] - _origin(form)) / factor
    part = Restriction(form, nearest(larger.r, working_width(form.rows.d)), larger.gamma)
    return active_set.finish(part, Point(precise.as_pair(x), larger.gamma), clock)


def _solve_near(form: Form, start: Array | None, width: int, clock: Clock) -> Proof | Overlap:
    located = smoothing.locate(form, width, clock, start)
    near, r = located.near, located.r
    share = located.gamma[near] / form.caps[near]
    is_undecided = (share > 0) & (share < 1)
    undecided, is_working = where(is_undecided), np.zeros(len(near), dtype=np.bool_)
    gamma = _balanced(form, located.gamma, near[undecided])
    if len(undecided) > 3 * width:
        # Copies of a row cost the interior point nothing. Other ties may stay as they are.
        _, group = np.unique(r[undecided], return_inverse=True)
        undecided = undecided[group % max(1, int(group.max()) // (2 * width)) == 0]
    is_working[undecided] = True
    is_working[nearest(np.where(is_undecided, np.inf, r), width)] = True
    return _solve_rows(form, located.x, gamma, near[is_working], clock, is_near=True)


def _solve_rows(
    form: Form, x: Array, gamma: Array, working: Index, clock: Clock, is_near: bool = False
) -> Proof | Overlap:
    """Solve on a growing working set, with the other rows held at γ, until none of them objects.

    `is_near` says that x and γ are close to the optimum. This overwrites γ.
    """
    # Making a point exact is wasted if rows object. So ask first, if they may or that is cheap.
    asks_first = not is_near or form.n * form.rows.extent.terms < 100 * form.rows.d**2
    while True:
        part = Restriction(form, working, gamma)
        estimate = interior.solve(part.form.capped(), x, clock, gamma[working] if is_near else None)
        falls_short = not form.has_slack and part.form.shortfalls(estimate.x).max() > 1e-3
        if form.q and falls_short and (weights := farkas.overlap(part.form, clock)) is not None:
            gamma[working] = weights
            return Overlap(gamma)

        gamma[working], wrong, r = estimate.gamma, working[:0], np.empty(0)
        if asks_first and len(working) < form.n and not clock.expired:
            r = form.shortfalls(estimate.x)
            free = working[(estimate.gamma > 0) & (estimate.gamma < part.form.caps)]
            noise = 10 * float(np.abs(r[free]).mean()) if len(free) else 0.0
            noise, r[working] = noise + 8 * EPS * form.margin_size(estimate.x), 0.0
            wrong = misplaced(form, precise.as_pair(gamma), r, noise)
        if not len(wrong):
            proof, wrong = active_set.try_on(part, Point.of(estimate.x, estimate.gamma), clock)
            if not len(wrong):
                return proof
            r, gamma[working] = proof.r.copy(), proof.gamma[0, working]

        if not is_near:  # the next to object are those with the least margin
            r[working], count = -np.inf, min(len(working), form.n - len(working))
            wrong = np.argpartition(-r, count - 1)[:count]
        elif len(wrong) > len(working) // 2:  # the margin was further off than it seemed
            wrong = wrong[np.argsort(-np.abs(r[wrong]))[: len(working) // 2 + 1]]
            wrong = np.append(wrong, nearest(form.shortfalls(x), 2 * len(working)))
        else:  # the rows that were nearly wrong would be the next to object
            r[working], x = np.inf, estimate.x
            wrong = np.append(wrong, nearest(r, len(working) // 4))
        working, asks_first = np.union1d(working, wrong), True


def _balanced(form: Form, gamma: Array, undecided: Index) -> Array:
    """Multipliers that meet aᵀα = δ, by moving only the undecided ones if they suffice."""
    if not form.has_offset:
        return gamma
    excess = float(form.a @ gamma + form.fixed[0, -1])
    a, part = form.a[undecided], gamma[undecided]
    movable = np.where(a * excess > 0, part, form.caps[undecided] - part)
    if movable.sum() <= abs(excess):
        return repair(form, gamma)
    gamma[undecided] -= a * excess * movable / movable.sum()
    return gamma
