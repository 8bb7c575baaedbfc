"""Multipliers in their box, and the steps on which the KKT cases put them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qpforms.numerics.arrays import Array, Mask
from qpforms.plot.view import RESIDUAL_NAME, View

PAD = 0.06  # of the horizontal axis
HEADROOM = 1.1  # over the largest α, where there is no cap
SAME_CAP = 1e-9  # relative: caps that are read from α + β differ by rounding


@dataclass(frozen=True, eq=False)
class Case:
    """One of the three places that the KKT conditions allow a row."""

    name: str
    place: str
    rule: str
    members: Mask
    steps: list[Array]


@dataclass(frozen=True, eq=False)
class Box:
    """α against y·score. In regression, α above − α below against the residual."""

    view: View

    @cached_property
    def is_share(self) -> bool:
        """Whether the caps differ, so that each α is drawn over its own."""
        caps = self.view.caps[self.view.kept]
        return not np.allclose(caps, caps.max(), rtol=SAME_CAP, atol=0)

    @property
    def is_capped(self) -> bool:
        return bool(np.isfinite(self.view.caps).all())

    @cached_property
    def rows(self) -> Array:
        view = self.view
        if view.program.regression:
            above, below = view.alpha.reshape(2, -1)
            rows = np.column_stack([view.residuals, above - below])
        else:
            rows = np.column_stack([view.signs * view.scores, view.alpha])
        if self.is_share:
            rows[view.kept, 1] /= view.caps[view.kept]
        return rows

    @cached_property
    def ends(self) -> tuple[float, float]:
        """Of the horizontal axis, which holds the rows and the margin."""
        view = self.view
        edges = [-view.epsilon, view.epsilon] if view.program.regression else [view.level]
        places = np.append(self.rows[view.kept, 0], edges)
        span = float(np.ptp(places))
        # Rows that all lie on one edge differ only by rounding.
        is_flat = np.ptp(edges) == 0 and view.has_row_sets and view.is_on_margin[view.kept].all()
        pad = PAD * (1.0 if is_flat or not span else span)
        return places.min() - pad, places.max() + pad

    @cached_property
    def top(self) -> float:
        if not self.is_capped:
            return HEADROOM * (float(self.rows[:, 1].max()) or 1.0)
        return 1.0 if self.is_share else float(self.view.caps.max())

    @property
    def bottom(self) -> float:
        return -self.top if self.view.program.regression else 0.0

    @property
    def cap_name(self) -> str:
        data = self.view.solution.data
        if data is None or (data.weights[data.kept] != 1).any():
            return "its cap"
        if "C" in self.view.program.parameters:
            return "C"
        return "1/n" if self.view.program.labelled else "1/(νn)"

    @property
    def axis_names(self) -> tuple[str, str]:
        view = self.view
        share = ", as a share of its cap" if self.is_share else ""
        if view.program.regression:
            return RESIDUAL_NAME, f"α above − α below{share}"
        along = view.score_name if view.program.one_class else "margin y · score"
        return along, f"multiplier α{share}"

    @property
    def cases(self) -> list[Case]:
        """A program without slack has no violators, and so no case for them."""
        view = self.view
        violators = view.among(view.solution.violators)
        on_margin = view.is_on_margin & ~violators
        rest = view.kept & ~(violators | on_margin)
        capped, free, idle = ([np.array(step) for step in steps] for steps in self._steps())
        cases = [
            Case("capped", view.places.violator, f"α = {self.cap_name}", violators, capped),
            Case("free", view.places.edge, "α free", on_margin, free),
            Case("idle", view.places.rest, "α = 0", rest, idle),
        ]
        return cases if self.is_capped else cases[1:]

    def _steps(self) -> list[list[list[tuple[float, float]]]]:
        """For each case, the strokes on which its rows lie."""
        left, right = self.ends
        top = self.top
        if not self.view.program.regression:
            level = self.view.level
            return [
                [[(left, top), (level, top)]],
                [[(level, 0), (level, top)]],
                [[(level, 0), (right, 0)]],
            ]
        edge = self.view.epsilon
        return [
            [[(left, -top), (-edge, -top)], [(edge, top), (right, top)]],
            [[(-edge, -top), (-edge, 0)], [(edge, 0), (edge, top)]],
            [[(-edge, 0), (edge, 0)]],
        ]
