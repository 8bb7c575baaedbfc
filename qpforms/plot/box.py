"""Multipliers in their box, and the steps on which the KKT cases put them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qpforms.numerics.arrays import Array
from qpforms.plot import layers, style
from qpforms.plot.view import View
from qpforms.results.solution import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PAD = 0.06  # of the horizontal axis
HEADROOM = 1.1  # over the largest α, where there is no cap
SAME_CAP = 1e-9  # relative: caps that are read from α + β differ by rounding
CASE_COLORS = (style.ORANGE, style.GREEN, style.PURPLE)


class Box(NamedTuple):
    left: float
    right: float
    top: float
    cap_name: str
    is_share: bool  # whether each α is drawn over its own cap


def draw(
    ax: "Axes", view: View, along: Array, alpha: Array, edges: tuple[float, float], span: float
) -> Box:
    """Each row at (along, α), in a picture that also holds the `edges` of the margin."""
    caps = view.caps[view.kept]
    at = np.column_stack([along, alpha])[view.kept]
    cap = float(caps.max())
    is_share = not np.allclose(caps, cap, rtol=SAME_CAP, atol=0)
    if is_share:
        at[:, 1] /= caps
        cap = 1.0
    cap_name = _cap_name(view)
    style.classes(ax, at, view.signs[view.kept], view.class_names)
    if cap < np.inf:
        bottom = -cap if view.program.regression else 0.0
        ax.axhspan(bottom, cap, color=style.GREY, alpha=0.1, lw=0, label=f"box 0 ≤ α ≤ {cap_name}")

    pad = PAD * (span or 1.0)
    left = min(at[:, 0].min(), edges[0]) - pad
    right = max(at[:, 0].max(), edges[1]) + pad
    ax.set_xlim(left, right)
    top = cap if cap < np.inf else HEADROOM * (at[:, 1].max() or 1.0)
    return Box(left, right, top, cap_name, is_share)


def cases(ax: "Axes", view: View, steps: Sequence[list[Array]], names: Sequence[str]) -> None:
    """The bands of the violators, the margin and the rest. Each name has {} for its count."""
    solution = view.solution
    violators = view.among(solution.violators)
    on_margin = view.is_on_margin & ~violators
    members = violators, on_margin, view.kept & ~(violators | on_margin)
    for pieces, name, rows, color in zip(steps, names, members, CASE_COLORS, strict=True):
        if rows is violators and np.isinf(view.caps).any():
            continue
        # The row sets are the optimum's, so they count these marks only if this is the optimum.
        count = f" ({rows.sum():,})" if solution.status == Status.OPTIMAL else ""
        look = {"color": color, "lw": 9, "alpha": 0.35, "solid_capstyle": "butt"}
        layers.curves(ax, pieces, label=name.format(count), **look)


def _cap_name(view: View) -> str:
    data = view.solution.data
    if data is None or (data.weights[data.kept] != 1).any():
        return "its cap"
    if "C" in view.program.parameters:
        return "C"
    return "1/n" if view.program.labelled else "1/(νn)"
