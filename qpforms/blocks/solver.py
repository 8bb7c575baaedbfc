"""Gather the rows near the margin, give them to the native solver, and lift its proof to all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qpforms.blocks.block import Batch, Block, Multipliers
from qpforms.blocks.dataset import add_pairs
from qpforms.blocks.locating import Zone, zones
from qpforms.blocks.operator import Operator
from qpforms.core import certificate, precise
from qpforms.core.arrays import EPS, Array, Index, where
from qpforms.core.certificate import Dual, Overlap, Proof, Sums
from qpforms.core.form import Form
from qpforms.core.rows import SCORE_ACCURACY
from qpforms.solvers import native
from qpforms.solvers.clock import Clock

MAX_GROWTHS = 12


@dataclass(frozen=True, eq=False)
class Found:
    """A witness whose arrays cover the working rows, and whose bounds hold for all rows."""

    witness: Proof | Overlap
    multipliers: Multipliers
    is_final: bool  # no row objects

    @property
    def gap(self) -> float:
        return self.witness.gap if isinstance(self.witness, Proof) else 0.0


def solve(rows: Operator, clock: Clock) -> Found:
    best = None
    for zone in zones(rows, clock):
        found = _settle(rows, zone, clock)
        if found.is_final:
            return found
        best = min(found, best or found, key=lambda tried: tried.gap)
        if clock.expired:
            break
    assert best is not None
    return best


def conclude(rows: Operator, inner: Proof, x: Array, sums: Sums) -> Proof:
    """The proof over all rows at x, from their sums and the working rows' multipliers."""
    form = inner.form
    return certificate.conclude(form, x, inner.dual, *form.accurate_shortfalls(x), sums, rows.n)


def _settle(rows: Operator, zone: Zone, clock: Clock) -> Found:
    """Solve on a zone's rows, and on those that object, unless too many do."""
    sample, budget, held = rows.sample.form, rows.budget, zone.held
    moment, mass, near, edges = rows.reduce(
        partial(_gather, zone, 2 * budget),
        add_pairs,
        sum,
        partial(Batch.join, limit=2 * budget),
        _nearest_edges,
    )
    batches, growth = [near, edges], 1
    while True:
        batch = Batch.join(batches)
        batch = batch.take(np.unique(batch.ids, return_index=True)[1])
        gamma = precise.as_pair(batch.held)
        if batch.held.sum() > 0.99 * mass:  # taking their moment from that of all would cancel
            others = replace(held, ids=batch.ids, gamma=0 * gamma)
            fixed, size = rows.reduce(partial(_moment, others), add_pairs, sum)
        else:
            own = batch.form(sample, 0 * moment).precise_moment(gamma)
            fixed, size = precise.add(moment, -own), mass
        form = batch.form(sample, precise.add(fixed, sample.fixed))
        if solvable := _can_balance(form):
            inner = native.solve(form, clock)
        else:
            inner = certificate.prove(form, held.x, Dual.of(form, gamma))
        if isinstance(inner, Overlap):
            weights = precise.as_pair(inner.weights)
            return Found(inner, replace(held, ids=batch.ids, gamma=weights), is_final=True)

        inner = _with_rounding(rows, inner, size + abs(sample.fixed[0, -1]))
        multipliers = replace(held, ids=batch.ids, gamma=inner.gamma)
        shifts = inner.shifts if solvable and form.has_slack else ()
        sums, count, objectors = rows.reduce(
            partial(_lift, multipliers, inner.x, _doubt(inner), shifts, budget),
            certificate.merge_sums,
            sum,
            partial(Batch.join, limit=budget),
        )
        hopeless = held.level is None and count > (4 * budget if growth == 1 else budget)
        if not (count and solvable) or hopeless or clock.expired or growth == MAX_GROWTHS:
            proof = conclude(rows, inner, inner.x, sums)
            # Many rows may object where ties hold only to rounding, with nothing left to gain.
            rounding = 16 * EPS * min(form.q or np.inf, form.spread @ np.abs(inner.x[0, :-1]))
            agreed = -objectors.rank.min(initial=0.0) <= rounding
            return Found(proof, multipliers, is_final=solvable and bool(agreed))
        batches, growth = [batch, objectors], growth + 1


def _with_rounding(rows: Operator, inner: Proof, size: float) -> Proof:
    """Allow for rounding in the held rows' moment, whose terms add up to `size` at most."""
    roundings = 2 * len(rows.dataset.source.counts) + 4
    roundings += 2 * precise.error_factor(2 * int(rows.dataset.source.counts.max())) / EPS**2
    return replace(inner, dual=replace(inner.dual, rounded=inner.dual.rounded + roundings * size))


def _doubt(inner: Proof) -> float:
    """The shortfall below which a held row is no worse placed than the working rows are."""
    form = inner.form
    # A poor solve excuses no row, and more rows may mend it. But (1) may be 0 at its optimum.
    if form.q and inner.relative_gap(1e-8) > 1e-8:
        return 0.0
    worst = np.abs(inner.r[certificate.misplaced(form, inner.gamma, inner.r, 0.0)]).max(initial=0.0)
    return min(inner.uncertainty, 64 * worst + 1e-13 * (form.q or form.rows.extent.radius**2))


def _can_balance(form: Form) -> bool:
    """Whether the working rows can meet aᵀα = δ, whatever the held rows leave to them."""
    if not (form.has_offset and form.has_slack):
        return True
    needed, up, down = -form.fixed[0, -1], form.caps @ (form.a > 0), form.caps @ (form.a < 0)
    if form.q == 0:
        return bool(0 < needed <= up * (1 + form.n * EPS))
    return bool(-down < needed < up)


def _gather(zone: Zone, limit: int, block: Block) -> tuple[Array, float, Batch, Batch]:
    form = block.form
    r = zone.held.shortfalls(form)
    held, index = zone.held.held(form, r), where(np.abs(r) <= zone.reach)
    rank = np.random.default_rng(block.number).random(len(index))
    near = Batch.of(block, index[rank < zone.share], held, rank[rank < zone.share], limit)
    index = _edges(form.a, r)
    edges = Batch.of(block, index, held, r[index], limit)
    return form.precise_moment(precise.as_pair(held)), float(held.sum()), near, edges


def _moment(multipliers: Multipliers, block: Block) -> tuple[Array, float]:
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
    multipliers: Multipliers,
    x: Array,
    doubt: float,
    shifts: Sequence[float],
    limit: int,
    block: Block,
) -> tuple[Sums, int, Batch]:
    """The certificate's sums, and the held rows that object at x or at an end of t's interval."""
    form, gamma = block.form, multipliers.of(block)
    r, errors = form.accurate_shortfalls(x)
    objection = np.zeros(form.n)
    for shift in (0.0, *(end for end in shifts if doubt < abs(end) < np.inf)):
        moved = r - form.a * shift if shift else r
        wrong = certificate.misplaced(form, gamma, moved, doubt + 2 * SCORE_ACCURACY * abs(shift))
        objection[wrong] = np.maximum(objection[wrong], np.abs(moved[wrong]))
    objection[multipliers.working(block)[0]] = 0.0
    wrong = where(objection > 0)
    batch = Batch.of(block, wrong, gamma[0], -objection[wrong], limit)
    return certificate.row_sums(form, gamma, r, errors), len(wrong), batch
