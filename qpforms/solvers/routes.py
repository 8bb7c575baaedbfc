"""Which of qpforms' solvers a form goes to. `choose` is the one place that decides."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from qpforms.certificate.multipliers import free_rows
from qpforms.certificate.proof import Overlap, Proof
from qpforms.certificate.restriction import Restriction
from qpforms.form.form import Form, Point
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array
from qpforms.numerics.clock import Clock
from qpforms.solvers import active_set, overlap, wide
from qpforms.solvers.dual import by_descent, by_smo, growing
from qpforms.solvers.dual.steps import Steps
from qpforms.solvers.primal import finishing, lagrangian, smoothing, working_set

# If no multipliers can make the scores differ by this much, floats cannot resolve the margin, and
# the program is solved at the C that makes them differ by RESOLVED_SCORE.
UNRESOLVED_SCORE, RESOLVED_SCORE = 1e-8, 1e-2
# Up to this many working sets' worth of rows, locating the margin first would save nothing.
FEW_WORKING_SETS, FEW_SPARSE_SETS = 3, 1.5  # those of sparse rows may be far larger
# Nor would it up to this many entries, where a row counts for so many more than it has.
FEW_ENTRIES, ROW_ENTRIES = 18_000, 10
# If this many capped rows hold all of a ν program's mass, few rows have a multiplier.
FEW_CAPS = 2
# A group that must be at its caps is first solved with this share less mass, which gives it room.
RELAXATION = 1e-6


class Route(StrEnum):
    SMO = "SMO"
    GROWING = "growing block"
    ALL_CAPPED = "all capped"
    ONE_CAPPED = "one class capped"
    RESCALED = "rescaled"
    DESCENT = "coordinate descent"
    LAGRANGIAN = "augmented Lagrangian"
    ALL_ROWS = "interior point"
    VIOLATORS = "worst violators"
    SMOOTHING = "smoothing"


@dataclass(frozen=True)
class Request:
    """What a caller asks of a solver, beside the form."""

    warm: Point | None = None
    wants_smo: bool = False
    enough_gap: float = 0.0  # at which SMO may stop; 0 asks for the exact active set
    record: bool = False  # SMO's steps
    expects_few_support: bool = False


class Found(NamedTuple):
    witness: Proof | Overlap
    routes: tuple[Route, ...]  # all that ran, in order
    steps: Steps | None = None


def choose(form: Form, *, wants_smo: bool = False, may_iterate: bool = True) -> Route:
    if wants_smo or not form.rows.explicit:
        return Route.SMO
    if _is_all_capped(form):
        return Route.ALL_CAPPED
    if form.groups > 1 and _has_capped_group(form):
        return Route.ONE_CAPPED
    if _is_unresolved(form):
        return Route.RESCALED
    # The dual solvers know nothing of rows that a restriction holds.
    if may_iterate and form.held is None and by_descent.is_wide(form):
        return Route.LAGRANGIAN if by_descent.has_raw_columns(form) else Route.DESCENT
    if _has_few_rows(form) or not form.rows.extent.radius:  # zero rows have no margin to locate
        return Route.ALL_ROWS
    if not form.has_slack or (form.fixes_mass and _has_few_multipliers(form)):
        return Route.VIOLATORS
    return Route.SMOOTHING


def solve(form: Form, clock: Clock, request: Request | None = None) -> Found:
    request = request or Request()
    route = choose(form, wants_smo=request.wants_smo)
    if request.expects_few_support and request.warm is None and growing.suits(form):
        return _solve_growing(form, clock, request)
    if route == Route.SMO:
        witness, steps = by_smo.solve(form, clock, request.enough_gap, request.warm, request.record)
        return Found(witness, (route,), steps)
    if route == Route.ALL_CAPPED:
        return Found(_solve_all_capped(form, clock), (route,))
    if route == Route.ONE_CAPPED:
        return _solve_one_capped(form, clock)
    if route == Route.RESCALED:
        return _solve_rescaled(form, clock)
    if route in _PRIMAL:
        return Found(_PRIMAL[route](form, clock, request.warm), (route,))
    return _solve_wide(form, clock, request.warm, route)


def _solve_wide(form: Form, clock: Clock, warm: Point | None, first: Route) -> Found:
    """Iterate, but for little longer than a method that factors matrices would take."""
    may_overlap = form.has_unit_margin and not form.has_slack
    if may_overlap and (weights := overlap.contradiction(form)) is not None:
        return Found(Overlap(weights), (first,))
    factoring = wide.factoring_cost(form, clock)
    can_factor = factoring < np.inf

    ran = []
    if first == Route.DESCENT:
        ran.append(first)
        proof = by_descent.solve(form, clock, warm, budget=factoring / 2)
    else:
        proof = lagrangian.proven(
            form, warm or Point.of(working_set.origin(form), np.zeros(form.n))
        )
    if not ran or (wide.needs_lagrangian(proof, can_factor) and not clock.expired):
        ran.append(Route.LAGRANGIAN)
        proof = lagrangian.solve(proof, clock, wide.SHARP_W, budget=factoring)

    if clock.expired:
        return Found(proof, tuple(ran))
    if can_factor and wide.has_failed(proof):
        last = choose(form, may_iterate=False)
        found = _PRIMAL[last](form, clock, warm)
        # It starts afresh, so it may not have caught up when the time runs out.
        is_worse = isinstance(found, Proof) and found.relative_gap() > proof.relative_gap()
        return Found(proof if is_worse else found, (*ran, last))
    return Found(wide.finished(proof, clock), tuple(ran))


_PRIMAL = {
    Route.ALL_ROWS: working_set.on_all_rows,
    Route.VIOLATORS: working_set.on_worst_violators,
    Route.SMOOTHING: working_set.near_the_margin,
}


def _solve_growing(form: Form, clock: Clock, request: Request) -> Found:
    grown = growing.solve(form, clock)
    if isinstance(grown, Proof):
        return Found(grown, (Route.GROWING,))
    witness, routes, _ = solve(form, clock, replace(request, warm=grown))
    return Found(witness, (Route.GROWING, *routes))


def _mass(form: Form) -> float:
    return sum(map(abs, form.needed.tolist()))


def _has_few_rows(form: Form) -> bool:
    is_small = form.n * (form.d + ROW_ENTRIES) <= FEW_ENTRIES
    few_sets = FEW_WORKING_SETS * working_set.dense_width(form.d)
    return is_small or form.n <= max(few_sets, FEW_SPARSE_SETS * working_set.width(form))


def _has_few_multipliers(form: Form) -> bool:
    """Whether the usual row can hold much of a ν program's mass. One heavy row says nothing."""
    return 2 * int(np.count_nonzero(FEW_CAPS * form.caps >= _mass(form))) >= form.n


def _is_all_capped(form: Form) -> bool:
    """As at ν = 1, which leaves the multipliers no interior."""
    return form.fixes_mass and form.has_slack and _mass(form) >= form.caps.sum() * (1 - 4 * EPS)


def _solve_all_capped(form: Form, clock: Clock) -> Proof:
    point = Point.of(form.point(form.kappa * form.moment(form.caps)[: form.d]), form.caps)
    r = form.shortfalls(point.x[0])
    rows = np.arange(form.n)
    groups = map(form.members, range(form.groups))
    least_short = np.sort([rows[members][np.argmin(r[members])] for members in groups])
    return active_set.finish(Restriction.of(form, least_short, point.gamma), point, clock)


def _has_capped_group(form: Form) -> bool:
    """As at the largest ν of two classes, where the smaller one's multipliers have no interior."""
    room = np.abs(form.group_sums(form.caps)) - np.abs(form.needed)
    return bool((room < RELAXATION / 2 * np.abs(form.needed)).any())


def _solve_one_capped(form: Form, clock: Clock) -> Found:
    relaxed, routes, _ = solve(replace(form, demand=form.demand * (1 - RELAXATION)), clock)
    assert isinstance(relaxed, Proof)
    return Found(_finish_near(form, relaxed, relaxed.x[0], clock), (Route.ONE_CAPPED, *routes))


def _finish_near(form: Form, similar: Proof, x: Array, clock: Clock) -> Proof:
    """Go from the solution of a similar form to this one's."""
    near = smoothing.nearest(similar.r, working_set.dense_width(form.d))
    if form.groups > 1:
        near = np.union1d(near, free_rows(form, similar.gamma[0]))
        near = np.union1d(near, working_set.around_each_offset(form, similar.r))
    part = Restriction.of(form, near, similar.gamma)
    return active_set.finish(part, Point(precise.widen(x), similar.gamma), clock, finishing.solve)


def _largest_score(form: Form) -> float:
    """A bound on how much any feasible multipliers make the scores differ."""
    return form.kappa * float(form.caps.sum()) * float(form.spread @ form.spread)


def _is_unresolved(form: Form) -> bool:
    if not (form.has_unit_margin and form.has_slack and form.has_offset):
        return False
    return 0 < _largest_score(form) < UNRESOLVED_SCORE


def _solve_rescaled(form: Form, clock: Clock) -> Found:
    """While no score reaches 1, γ does not depend on C, and w is proportional to it."""
    factor = RESOLVED_SCORE / _largest_score(form)
    larger, routes, _ = solve(replace(form, cost=(form.kappa * factor, 0.0)), clock)
    assert isinstance(larger, Proof)
    origin = working_set.origin(form)
    x = origin + (larger.x[0] - origin) / factor
    return Found(_finish_near(form, larger, x, clock), (Route.RESCALED, *routes))
