"""Gather the rows near the margin, solve those in memory, and lift the proof to all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qpforms.blocks.locating import Zone, zones
from qpforms.blocks.parts import AllMultipliers, Batch, Block
from qpforms.blocks.passes import Passes
from qpforms.blocks.survey import add_double_doubles
from qpforms.certificate.multipliers import Dual, misplaced
from qpforms.certificate.proof import DEFAULT_TOL, Overlap, Proof, RowSums, conclude, prove
from qpforms.certificate.shortfalls import Shortfalls
from qpforms.data.rows import SCORE_ACCURACY
from qpforms.form.form import Form
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, DoubleDouble, Index, where
from qpforms.numerics.clock import Clock
from qpforms.solvers import routes
from qpforms.solvers.routes import Route

MAX_GROWTHS = 12  # of the working rows, before another zone is tried
# A zone is given up if this many budgets of rows violate its first solution, or one a later one.
FIRST_VIOLATORS = 4
# Working rows with this share of all γ would cancel if their moment were taken from the whole.
NEARLY_ALL = 0.99
# A held row is excused up to this many times the working rows' worst shortfall, and this share of
# a score.
WORKING_NOISE, SCORE_NOISE = 64, 1e-13


@dataclass(frozen=True, eq=False)
class Lifted:
    """A witness whose arrays cover the working rows, and whose bounds hold for all rows."""

    witness: Proof | Overlap
    multipliers: AllMultipliers
    is_final: bool  # no held row violates it
    route: tuple[Route, ...] = ()  # of the last solve in memory

    @property
    def gap(self) -> float:
        return self.witness.gap if isinstance(self.witness, Proof) else 0.0


def solve(rows: Passes, clock: Clock) -> Lifted:
    best = None
    for zone in zones(rows, clock):
        found = _solve_zone(rows, zone, clock)
        if found.is_final:
            return found
        best = min(found, best or found, key=lambda tried: tried.gap)
        if clock.expired:
            break
    assert best is not None
    return best


def on_all_rows(rows: Passes, inner: Proof, x: DoubleDouble, sums: RowSums) -> Proof:
    """The proof at x, from all rows' sums and the working rows' multipliers."""
    return conclude(Shortfalls.at(inner.form, x), inner.dual, sums, rows.n)


def _solve_zone(rows: Passes, zone: Zone, clock: Clock) -> Lifted:
    """Solve on a zone's rows, and on those that violate the answer, unless too many do."""
    budget, held = rows.budget, zone.held
    moment, mass, near, edges = rows.reduce(
        partial(_gather, zone, 2 * budget),
        add_double_doubles,
        sum,
        partial(Batch.join, limit=2 * budget),
        _nearest_edges,
    )
    batch = _united(near, edges)
    growth = 1
    while True:
        form, size = _restricted(rows, held, batch, moment, mass)
        is_solvable = _can_balance(form)
        route = ()
        if is_solvable:
            inner, route, _ = routes.solve(form, clock)
        else:
            inner = prove(form, held.x, Dual.of(form, batch.held))
        if isinstance(inner, Overlap):
            weights = replace(held, ids=batch.ids, gamma=precise.widen(inner.weights))
            return Lifted(inner, weights, True, route)

        inner = _with_rounding(rows, inner, size + abs(form.demand[0, 0]))
        multipliers = replace(held, ids=batch.ids, gamma=inner.gamma)
        shifts = [end.item() for end in inner.shifts] if is_solvable and form.has_slack else []
        sums, count, violators = rows.reduce(
            partial(_lift, multipliers, inner.x, _doubt(inner), shifts, budget),
            RowSums.merged,
            sum,
            partial(Batch.join, limit=budget),
        )
        is_hopeless = (
            held.level is None and count > (FIRST_VIOLATORS if growth == 1 else 1) * budget
        )
        if not (count and is_solvable) or is_hopeless or clock.expired or growth == MAX_GROWTHS:
            is_final = is_solvable and _are_rounding(inner, violators)
            return Lifted(on_all_rows(rows, inner, inner.x, sums), multipliers, is_final, route)
        batch = _united(batch, violators)
        growth += 1


def _united(*batches: Batch) -> Batch:
    batch = Batch.join(batches)
    return batch.take(np.unique(batch.ids, return_index=True)[1])


def _restricted(
    rows: Passes, held: AllMultipliers, batch: Batch, moment: DoubleDouble, mass: float
) -> tuple[Form, float]:
    """The program on a batch, given the moment and Σγ of all rows; and the size of that moment."""
    sample = rows.sample.form
    gamma = precise.widen(batch.held)
    if batch.held.sum() > NEARLY_ALL * mass:
        others = replace(held, ids=batch.ids, gamma=np.zeros_like(gamma))
        moment, mass = rows.reduce(partial(_moment, others), add_double_doubles, sum)
    else:
        own = batch.form(sample, np.zeros_like(moment)).precise_moment(gamma)
        moment = precise.add(moment, -own)
    return batch.form(sample, precise.add(moment, sample.constant)), mass


def _are_rounding(inner: Proof, violators: Batch) -> bool:
    """Many rows may violate where ties hold only to rounding, with nothing left to gain."""
    form = inner.form
    score_size = min(form.q_size or np.inf, form.spread @ np.abs(inner.w))
    return bool(-violators.rank.min(initial=0.0) <= 16 * EPS * score_size)


def _with_rounding(rows: Passes, inner: Proof, size: float) -> Proof:
    """Allow for rounding in the held rows' moment, whose terms add up to `size` at most."""
    counts = rows.survey.source.counts
    roundings = 2 * len(counts) + 4 + 2 * precise.error_factor(2 * int(counts.max())) / EPS**2
    return replace(inner, dual=replace(inner.dual, rounded=inner.dual.rounded + roundings * size))


def _doubt(inner: Proof) -> float:
    """The shortfall below which a held row is no worse placed than the working rows are."""
    form = inner.form
    # A poor solve excuses no row, and more rows may mend it. But (1) may be 0 at its optimum.
    if not form.is_homogeneous and inner.relative_gap() > DEFAULT_TOL:
        return 0.0
    worst = np.abs(inner.r[misplaced(form, inner.gamma, inner.r, 0.0)]).max(initial=0.0)
    unit = form.q_size or form.rows.extent.radius**2
    return min(inner.uncertainty, WORKING_NOISE * worst + SCORE_NOISE * unit)


def _can_balance(form: Form) -> bool:
    """Whether the working rows can meet aᵀα = δ, whatever the held rows leave to them."""
    if not (form.has_offset and form.has_slack):
        return True
    needed = form.needed.item()
    up, down = form.caps @ (form.a > 0), form.caps @ (form.a < 0)
    if form.fixes_mass:
        return bool(0 < needed <= up * (1 + form.n * EPS))
    return bool(-down < needed < up)


def _gather(zone: Zone, limit: int, block: Block) -> tuple[DoubleDouble, float, Batch, Batch]:
    form = block.form
    r = zone.held.shortfalls(form)
    held = zone.held.held(form, r)
    index = where(np.abs(r) <= zone.reach)
    rank = np.random.default_rng(block.number).random(len(index))
    near = Batch.of(block, index[rank < zone.share], held, rank[rank < zone.share], limit)
    index = _edges(form.a, r)
    edges = Batch.of(block, index, held, r[index], limit)
    return form.precise_moment(precise.widen(held)), float(held.sum()), near, edges


def _moment(multipliers: AllMultipliers, block: Block) -> tuple[DoubleDouble, float]:
    gamma = multipliers.of(block)
    return block.form.precise_moment(gamma), float(gamma[0].sum())


def _edges(a: Array, r: Array) -> Index:
    """For each sign of a, the nearest row on each side of the margin: they bound the offset."""
    kinds = (where(sign & side) for sign in (a > 0, a <= 0) for side in (r > 0, r <= 0))
    return np.array([rows[np.abs(r[rows]).argmin()] for rows in kinds if len(rows)])


def _nearest_edges(batches: Sequence[Batch]) -> Batch:
    batch = Batch.join(batches)
    return batch.take(_edges(batch.a, batch.rank))


def _lift(
    multipliers: AllMultipliers,
    x: DoubleDouble,
    doubt: float,
    shifts: Sequence[float],
    limit: int,
    block: Block,
) -> tuple[RowSums, int, Batch]:
    """The certificate's sums, and the held rows that violate x or an end of t's interval."""
    form = block.form
    gamma = multipliers.of(block)
    shortfalls = Shortfalls.at(form, x)
    violation = np.zeros(form.n)
    for shift in (0.0, *(end for end in shifts if doubt < abs(end) < np.inf)):
        moved = shortfalls.r - form.a * shift if shift else shortfalls.r
        wrong = misplaced(form, gamma, moved, doubt + 2 * SCORE_ACCURACY * abs(shift))
        violation[wrong] = np.maximum(violation[wrong], np.abs(moved[wrong]))
    violation[multipliers.working(block)[0]] = 0.0
    wrong = where(violation > 0)
    batch = Batch.of(block, wrong, gamma[0], -violation[wrong], limit)
    return RowSums.of(shortfalls, gamma), len(wrong), batch
