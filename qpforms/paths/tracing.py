"""Follow a C program's path in stretches, each of which starts and ends at a proven point."""

from dataclasses import dataclass, replace

import numpy as np

from qpforms.certificate import rounding
from qpforms.certificate.proof import DEFAULT_TOL, Proof, prove
from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.form.form import Form
from qpforms.numerics.arrays import Array, Mask
from qpforms.numerics.clock import Clock
from qpforms.paths import pieces
from qpforms.paths.elbow import empty_elbow
from qpforms.paths.walk import (
    CAPPED,
    FREE,
    LAMBDA,
    LOG_COLUMNS,
    LOGGED,
    MASS,
    ZERO,
    advance,
    empty_walk,
    seat,
)

# A stretch covers at most this factor in C, since rounding is relative to the λ at its start.
WIDEST, NARROWEST = 1e3, 1.3
# One that ends with its shortfalls further than this from the proven ones is redone, shorter.
DRIFT = 1e-8
# A tie that rounding makes cycle is stepped over by this factor.
STEP_OVER = 1.001
# As shares of the λ at which the narrowest column comes into play: where the path may be taken to
# have ended, and where rounding alone can still be producing breakpoints.
PAST_FINEST, FAR_PAST_FINEST = 0.1, 1e-24
# A multiplier within this share of its cap is capped.
AT_CAP = 1e-14
SPARE_GAP = DEFAULT_TOL / 10  # leaves room for points between the proven ones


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
    tracer = _Tracer(form, start, clock)
    first_sides = tracer.sides.copy()
    finest = _finest(form) if form.rows.explicit else np.inf
    goes_on_for_ever = False
    while tracer.lam > end and tracer.proof.gamma[0].sum() > least_mass:
        clock.tick(f"path at C = {1 / tracer.lam:.3g}")
        has_ended = tracer.sees_no_breakpoint and tracer.lam <= PAST_FINEST * finest
        goes_on_for_ever = has_ended or not _is_capped(tracer.proof).any()
        is_rounding = tracer.lam <= FAR_PAST_FINEST * finest < np.inf
        if goes_on_for_ever or is_rounding or not tracer.take_stretch(end):
            break
    proof = tracer.proof
    return Trace(
        first_sides,
        np.concatenate(tracer.logs),
        0.0 if goes_on_for_ever else tracer.lam,
        float(proof.gamma[0].sum()),
        float(form.caps @ np.where(_is_capped(proof), proof.r, 0.0)),
        tracer.drift,
    )


class _Tracer:
    """The last proven point, at λ = `lam`, and the log of the path up to there."""

    def __init__(self, form: Form, start: float, clock: Clock) -> None:
        self.clock = clock
        self.elbow = elbow = empty_elbow(form)
        if not form.rows.explicit:  # the proofs along the way need not compute the kernel again
            halfspaces = form.halfspaces._replace(sign=np.ones(form.n))
            form = replace(form, rows=KernelRows.of_gram(elbow.table), halfspaces=halfspaces)
        self.form = form
        self.walk = empty_walk(form.caps)
        # Before this λ every margin violation is as it is at C = 0.
        size = elbow.magnitude @ elbow.magnitude if elbow.explicit else elbow.eta**2
        self.lam = min(start, 4 * float(size * form.caps.sum()) or 1.0)
        self._restart(pieces.solve(self._at(self.lam), clock))
        self.proof = self._proof_at(self.lam)
        self.sides = self.walk.logged.copy()
        self.logs = [np.empty((0, LOG_COLUMNS))]
        self.span = WIDEST
        self.drift = 0.0
        self.sees_no_breakpoint = False

    def take_stretch(self, end: float) -> bool:
        """Try one stretch, which is kept or else shortens the next. False if proofs give out."""
        walk, lam = self.walk, self.lam
        walk.logged[:] = self.sides
        walk.now[LOGGED] = 0
        self._restart(self.proof)
        sees_no_breakpoint = advance(self.elbow, walk, max(end, lam / self.span))
        reached = float(walk.now[LAMBDA])
        if not reached < lam:
            reached = max(end, lam / STEP_OVER)
            walk.shortfall[:] = np.inf

        proof = self._proof_at(reached)
        drift = _drift(proof, walk.shortfall / reached)
        is_proven = _is_proven(proof)
        if (drift > DRIFT or not is_proven) and lam / reached > NARROWEST:
            self.span = (lam / reached) ** 0.5
            self.sees_no_breakpoint = False
            return True
        if not is_proven:
            return False

        self.logs.append(walk.log[: int(walk.now[LOGGED])].copy())
        self.sides = walk.logged.copy()
        self.lam = reached
        self.proof = proof
        self.drift = max(self.drift, drift)
        self.sees_no_breakpoint = sees_no_breakpoint
        if drift < DRIFT / 10:
            self.span = min(self.span**2, WIDEST)
        return True

    def _at(self, lam: float) -> Form:
        return replace(self.form, cost=(1 / lam, 0.0))

    def _restart(self, proof: Proof) -> None:
        """Put the walk at a proven point, with a new factorisation."""
        elbow, walk, form = self.elbow, self.walk, self.form
        gamma = proof.gamma[0]
        r = proof.r
        walk.side[:] = np.select([_is_capped(proof), gamma > 0], [CAPPED, FREE], ZERO)
        walk.gamma[:] = np.where(walk.side == CAPPED, form.caps, gamma)
        walk.now[LAMBDA] = self.lam
        walk.now[MASS] = gamma.sum()
        seat(elbow, walk)
        if form.has_offset and not elbow.size[0]:  # hold t at an end of its interval
            anchor = int(np.argmin(np.where(walk.side * form.a > 0, form.a * r, np.inf)))
            r = r - form.a * (form.a[anchor] * r[anchor])
            walk.side[anchor] = FREE
            seat(elbow, walk)
        walk.shortfall[:] = self.lam * walk.side * np.maximum(walk.side * r, 0.0)

    def _proof_at(self, lam: float) -> Proof:
        """The proven point at which the walk stands."""
        form = self._at(lam)
        elbow = self.elbow
        gamma = np.clip(np.nan_to_num(self.walk.gamma), 0.0, form.caps)
        point = pieces.on_elbow(form, gamma, np.sort(elbow.rows[: elbow.size[0]]))
        return pieces.certified(form, point, self.clock)


def _is_proven(proof: Proof) -> bool:
    """Whether the point, or its rounding to the feasible side, is optimal with room to spare."""
    if proof.relative_gap() <= SPARE_GAP:
        return True
    if proof.form.rows.explicit:
        rounded = prove(proof.form, rounding.rounded_point(proof), proof.dual)
    else:
        rounded = rounding.rounded_multipliers(proof).proof
    return rounded.relative_gap() <= SPARE_GAP


def _is_capped(proof: Proof) -> Mask:
    return proof.gamma[0] >= proof.form.caps * (1 - AT_CAP)


def _finest(form: Form) -> float:
    """About the λ at which the lightest row can act through the narrowest column."""
    extent = form.rows.extent
    widths = np.where(extent.span > 0, extent.span, extent.magnitude)
    return float(widths[widths > 0].min() ** 2 * form.caps.min()) if widths.any() else 1.0


def _drift(proof: Proof, r: Array) -> float:
    """How far shortfalls are from the proven ones, at the nearest offset."""
    if not np.isfinite(r).all():
        return np.inf
    a = proof.form.a
    difference = r - proof.r
    nearest = np.argmin(np.abs(r))
    difference -= a * (a[nearest] * difference[nearest])
    return float((np.abs(difference) / (1 + np.abs(proof.r))).max())
