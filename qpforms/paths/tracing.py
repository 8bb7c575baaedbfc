"""Follow a C program's path in stretches, each of which starts and ends at a proven point."""

from dataclasses import dataclass, replace

import numpy as np

from qpforms.core import precise, rounding
from qpforms.core.arrays import Array, Mask
from qpforms.core.certificate import Proof, prove
from qpforms.core.form import Form
from qpforms.core.kernels.space import KernelRows
from qpforms.paths import settling
from qpforms.paths.elbow import Elbow, empty_elbow
from qpforms.paths.walk import CAPPED, FREE, ZERO, Walk, advance, empty_walk, seat
from qpforms.solvers.clock import Clock

# A stretch covers at most this factor in C, since rounding is relative to the λ at its start.
WIDEST, NARROWEST = 1e3, 1.3
# One that ends with its shortfalls further than this from the proven ones is redone, shorter.
DRIFT = 1e-8


@dataclass(frozen=True, eq=False)
class Trace:
    sides: Array  # at the start
    log: Array
    end: float  # the last λ, or 0 if the last piece goes on for ever
    mass: float  # Σγ at the last proven point
    slack: float  # Σ s_i ξ_i there
    drift: float  # the most that a proof corrected a shortfall by


def trace(form: Form, start: float, end: float, least_mass: float, clock: Clock) -> Trace:
    """Lower λ from `start` until it reaches `end`, Σγ falls to `least_mass`, or proofs give out."""
    elbow, n = empty_elbow(form), form.n
    if not form.rows.explicit:  # the proofs along the way need not compute the kernel again
        rows = KernelRows.of_gram(elbow.table)
        form = replace(form, rows=rows, sign=np.ones(n), fixed=np.zeros((2, n + 1)))
    walk = empty_walk(form.caps)
    # Before this λ every margin violation is as it is at C = 0.
    size = elbow.magnitude @ elbow.magnitude if elbow.explicit else elbow.eta**2
    lam = min(start, 4 * float(size * form.caps.sum()) or 1.0)
    fine = _finest(form) if form.rows.explicit else np.inf
    _restart(elbow, walk, settling.solve(_at(form, lam), clock), lam)
    proof = _settled(_at(form, lam), elbow, walk, clock)
    sides = walk.logged.copy()
    logged, logs, span, worst, ended = sides.copy(), [np.empty((0, 5))], WIDEST, 0.0, False

    while lam > end and proof.dual.gamma[0].sum() > least_mass:
        clock.tick(f"path at C = {1 / lam:.3g}")
        if (ended and lam <= 1e-1 * fine) or not _capped(proof).any():
            end = 0.0
            break
        if lam <= 1e-24 * fine < np.inf:
            end = lam
            break
        walk.logged[:], walk.now[2] = logged, 0
        _restart(elbow, walk, proof, lam)
        ended = advance(elbow, walk, max(end, lam / span))
        reached = float(walk.now[0])
        if not reached < lam:  # rounding has made a tie cycle: step over it
            reached, walk.shortfall[:] = max(end, lam / 1.001), np.inf
        found = _settled(_at(form, reached), elbow, walk, clock)
        drift = _drift(found, walk.shortfall / reached)
        proven = _is_proven(found)
        if (drift > DRIFT or not proven) and lam / reached > NARROWEST:
            span, ended = (lam / reached) ** 0.5, False
        elif not proven:
            end = lam
        else:
            logs.append(walk.log[: int(walk.now[2])].copy())
            logged, lam, proof, worst = walk.logged.copy(), reached, found, max(worst, drift)
            span = min(span**2, WIDEST) if drift < DRIFT / 10 else span
    else:
        end = lam
    slack = float(form.caps @ np.where(_capped(proof), proof.r, 0.0))
    return Trace(sides, np.concatenate(logs), end, float(proof.dual.gamma[0].sum()), slack, worst)


def _at(form: Form, lam: float) -> Form:
    return replace(form, cost=(1 / lam, 0.0))


def _is_proven(proof: Proof) -> bool:
    """Whether the point, or its rounding to the feasible side, is optimal with room to spare."""
    tol = settling.TOL
    if proof.relative_gap(tol) > tol / 10:
        if proof.form.rows.explicit:
            x = precise.as_pair(rounding.to_floats(proof))
        else:
            x = rounding.spanned(proof.form, *rounding.to_multipliers(proof))
        proof = prove(proof.form, x, proof.dual)
    return proof.relative_gap(tol) <= tol / 10


def _capped(proof: Proof) -> Mask:
    return proof.dual.gamma[0] >= proof.form.caps * (1 - 1e-14)


def _finest(form: Form) -> float:
    """About the λ at which the lightest row can act through the narrowest column."""
    extent = form.rows.extent
    widths = np.where(extent.span > 0, extent.span, extent.magnitude)
    return float(widths[widths > 0].min() ** 2 * form.caps.min()) if widths.any() else 1.0


def _restart(elbow: Elbow, walk: Walk, proof: Proof, lam: float) -> None:
    """Put the walk at a proven point, with a new factorisation."""
    form, gamma, r = proof.form, proof.dual.gamma[0], proof.r
    side = np.select([_capped(proof), gamma > 0], [CAPPED, FREE], ZERO)
    walk.gamma[:], walk.side[:] = np.where(side == CAPPED, form.caps, gamma), side
    walk.now[:2] = lam, gamma.sum()
    seat(elbow, walk)
    if form.has_offset and not elbow.size[0]:  # hold t at an end of its interval
        anchor = int(np.argmin(np.where(walk.side * form.a > 0, form.a * r, np.inf)))
        r = r - form.a * (form.a[anchor] * r[anchor])
        walk.side[anchor] = FREE
        seat(elbow, walk)
    walk.shortfall[:] = lam * walk.side * np.maximum(walk.side * r, 0.0)


def _settled(form: Form, elbow: Elbow, walk: Walk, clock: Clock) -> Proof:
    """The proven point at which the walk stands."""
    gamma = np.clip(np.nan_to_num(walk.gamma), 0.0, walk.caps)
    point = settling.on_elbow(form, gamma, np.sort(elbow.rows[: elbow.size[0]]))
    return settling.certified(form, point, clock)


def _drift(proof: Proof, r: Array) -> float:
    """How far shortfalls are from the proven ones, at the nearest offset."""
    if not np.isfinite(r).all():
        return np.inf
    a, difference = proof.form.a, r - proof.r
    nearest = np.argmin(np.abs(r))
    difference -= a * (a[nearest] * difference[nearest])
    return float((np.abs(difference) / (1 + np.abs(proof.r))).max())
