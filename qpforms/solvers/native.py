"""The native linear solver: locate the margin, solve the rows near it, then make that exact."""

from dataclasses import replace

import numpy as np

from qpforms.core import precise
from qpforms.core.arrays import EPS, Array, Index
from qpforms.core.certificate import Dual, Overlap, Proof, misplaced, prove, repair
from qpforms.core.form import Form, Point
from qpforms.solvers import active_set, interior, smoothing
from qpforms.solvers.clock import Clock
from qpforms.solvers.interior import Estimate
from qpforms.solvers.smoothing import nearest, origin


def solve(form: Form, clock: Clock, warm: Point | None = None) -> Proof | Overlap:
    if form.q == 0 and form.has_slack and -form.fixed[0, -1] >= form.caps.sum() * (1 - 4 * EPS):
        # ν = 1 leaves the multipliers no interior: they are all at their caps.
        x = np.append(form.kappa * form.moment(form.caps)[:-1], 0.0)
        highest = np.array([np.argmax(form.margins(x))])
        return finish(form, Estimate(x, form.caps), highest, clock)
    found = _solve_near_margin(form, clock)
    return found if isinstance(found, Overlap) else finish(form, *found, clock)


def _solve_near_margin(form: Form, clock: Clock) -> tuple[Estimate, Index] | Overlap:
    """Run the interior-point method on a growing working set until no other row objects."""
    width = max(400, 6 * form.rows.d)
    if form.n <= 2 * width:
        x, gamma, working = origin(form), np.zeros(form.n), np.arange(form.n)
        r = gamma
    else:
        if form.has_slack and (form.q or -form.fixed[0, -1] > 2 * form.caps.max()):
            rough = smoothing.locate(form, width, clock)
            x, gamma = rough.x, _balanced(form, rough.gamma)
            r = form.shortfalls(x)
            working = np.sort(nearest(r, 3 * width // 2))
        else:  # few rows have a multiplier, so collect them from the worst violators
            x, gamma, r = origin(form), np.zeros(form.n), np.zeros(form.n)
            working = smoothing.representatives(form, width)[0]

    while True:
        part = form.restrict(working, precise.as_pair(gamma))
        estimate = interior.solve(with_finite_caps(part), x, 1e-9, clock)
        if not form.has_slack and form.q and part.shortfalls(estimate.x).max() > 1e-3:
            from qpforms.solvers import farkas  # slow to import, and seldom needed

            if (weights := farkas.overlap(part, clock)) is not None:
                gamma[working] = weights
                return Overlap(gamma)
        solved = gamma.copy()
        solved[working] = estimate.gamma
        if len(working) == form.n or clock.expired:
            return Estimate(estimate.x, solved), working

        new_r = form.shortfalls(estimate.x)
        free = working[(estimate.gamma > 0) & (estimate.gamma < part.caps)]
        rounding = 8 * EPS * float(form.rows.extent.magnitude @ np.abs(estimate.x[:-1]))
        tolerance = rounding + (10 * float(np.median(np.abs(new_r[free]))) if len(free) else 0.0)
        wrong = misplaced(form, precise.as_pair(solved), new_r, tolerance)
        wrong = np.setdiff1d(wrong, working, assume_unique=True)
        if not len(wrong):
            return Estimate(estimate.x, solved), working
        if len(wrong) > len(working) // 2:
            wrong = wrong[np.argsort(-np.abs(new_r[wrong]))[: len(working) // 2]]
            if gamma.any():  # the margin was further off than it seemed
                wrong = np.append(wrong, nearest(r, 2 * len(working)))
        working = np.union1d(working, wrong)


def _balanced(form: Form, gamma: Array) -> Array:
    """Multipliers that meet aᵀα = δ, by moving only the undecided ones if they suffice."""
    undecided = np.flatnonzero((gamma > 0) & (gamma < form.caps))
    if not form.has_offset:
        return gamma
    excess = float(form.a @ gamma + form.fixed[0, -1])
    a, part = form.a[undecided], gamma[undecided]
    movable = np.where(a * excess > 0, part, form.caps[undecided] - part)
    if movable.sum() <= abs(excess):
        return repair(form, gamma)
    gamma[undecided] -= a * excess * movable / movable.sum()
    return gamma


def with_finite_caps(form: Form) -> Form:
    """The form with caps that the interior-point method can start from, and should not meet."""
    if form.q == 0:  # no multiplier can exceed their fixed sum
        return replace(form, caps=np.minimum(form.caps, max(-2 * form.fixed[0, -1], EPS**2)))
    if form.has_slack:
        return form
    finest = form.spread[form.spread > 0].min(initial=np.inf) if form.spread.any() else 1.0
    return replace(form, caps=np.full(form.n, 1e12 / finest**2))


def finish(form: Form, estimate: Estimate, working: Index, clock: Clock) -> Proof:
    """Run the active-set method on the working set, and widen that until the proof covers all."""
    point = Point.of(estimate.x, estimate.gamma)
    while True:
        part = form.restrict(working, point.gamma)
        solved, noise = active_set.solve(part, Point(point.x, point.gamma[:, working]), clock)
        point.gamma[:, working] = solved.gamma
        point = Point(solved.x, point.gamma)
        proof = prove(form, point.x, Dual.of(form, point.gamma))
        wrong = np.setdiff1d(misplaced(form, point.gamma, proof.r, noise), working, True)
        if not len(wrong) or clock.expired:
            return proof
        working = np.union1d(working, wrong)
