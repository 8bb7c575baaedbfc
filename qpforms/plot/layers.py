"""The parts that several pictures share: rows, slacks, margins and the frame around them."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from qpforms import extras
from qpforms.numerics.arrays import Array
from qpforms.plot import style
from qpforms.plot.plane import Window, main_direction
from qpforms.plot.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SLACKS = 300
RING_CROWD = 100  # this many rings would bury the marks, so they go faintly under them
CURVE_SAMPLES = 400
RUG_ROWS = 100  # fewer marks than this can be told apart
RUG_LANES = {-1: 0.02, 1: 0.055}  # heights, as shares of the picture's


def rows(ax: "Axes", view: View, at: Array, *, support: bool = True) -> None:
    """Every row in its class' mark, on a disc if it is a support vector."""
    shown = view.kept & np.isfinite(at).all(axis=1)
    style.classes(ax, at[shown], view.signs[shown], view.class_names)
    if support and view.has_row_sets:
        size = 2 * style.mark_size(shown.sum())
        disc = {"marker": "o", "markersize": size, "markeredgewidth": 0, "color": style.YELLOW}
        chosen = shown & view.is_support
        style.dots(ax, at[chosen], "support vector", alpha=0.55, zorder=1.5, **disc)
        chosen = shown & view.is_on_margin
        if chosen.sum() < RING_CROWD:
            ring(ax, at[chosen], view.places.edge, max(size, 8))
        else:
            ring(ax, at[chosen], view.places.edge, size, zorder=2, alpha=0.4)


def ring(ax: "Axes", at: Array, label: str, size: float = 13, **look: Any) -> None:
    look = {"markerfacecolor": "none", "markeredgewidth": size / 13, "zorder": 4} | look
    style.dots(ax, at, label, marker="o", markersize=size, color=style.ink(ax), **look)


def slacks(ax: "Axes", starts: Array, feet: Array) -> None:
    """A stroke from each violator to its margin, or from an even sample of a crowd."""
    count = len(starts)
    shown = np.arange(0, count, max(1, math.ceil(count / MAX_SLACKS)))
    label = "slack ξ" + (f" ({len(shown)} of {count:,})" if len(shown) < count else "")
    look = {"color": style.GREY, "linewidth": 0.8, "zorder": 3.2}
    style.segments(ax, starts[shown], feet[shown], label, **look)


def slacks_along(ax: "Axes", at: Array, moves: Array, axis: int) -> None:
    """The slacks in a picture in which each row reaches its margin by a move along one axis."""
    short = (moves != 0) & np.isfinite(at).all(axis=1)
    feet = at[short]
    feet[:, axis] += moves[short]
    slacks(ax, at[short], feet)


def levels(ax: "Axes", view: View) -> list[tuple[float, dict[str, Any]]]:
    """The scores of the boundary and the margins, each with its line's look."""
    name = "margin" if view.solution.rho is None else f"margin ±ρ = ±{view.level:.3g}"
    margins = zip(view.margin_levels, (name, None), strict=False)
    return [(0.0, solid(ax, "boundary")), *((level, dashed(ax, label)) for level, label in margins)]


def solid(ax: "Axes", label: str | None) -> dict[str, Any]:
    return {"color": style.ink(ax), "linewidth": 1.5, "zorder": 3.5, "label": label}


def dashed(ax: "Axes", label: str | None) -> dict[str, Any]:
    return solid(ax, label) | {"linewidth": 1.0, "linestyle": "--"}


def star(ax: "Axes", at: Array, label: str) -> None:
    """A point that is no row."""
    style.dots(ax, at[None], label, marker="*", markersize=14, color=style.GREEN, zorder=5)


def curves(ax: "Axes", pieces: list[Array], **look: Any) -> None:
    if pieces:
        path = np.concatenate([np.vstack([piece, [np.nan, np.nan]]) for piece in pieces])
        ax.plot(path[:, 0], path[:, 1], **look)


def shade(ax: "Axes", outlines: list[Array]) -> None:
    """Tint the region that is predicted +1."""
    if outlines:
        Path = extras.require("matplotlib.path", "notebook").Path
        patches = extras.require("matplotlib.patches", "notebook")
        path = Path.make_compound_path(*(Path(outline, closed=True) for outline in outlines))
        ax.add_patch(patches.PathPatch(path, **style.TINT))


def frame(ax: "Axes", window: Window, *, with_origin: bool) -> None:
    if with_origin and window.holds(np.zeros(2)):
        look = {"marker": "P", "markersize": 7, "markeredgewidth": 0, "zorder": 4}
        style.dots(ax, np.zeros((1, 2)), "origin", color=style.ink(ax), **look)
    ax.set(xlim=(window.low[0], window.high[0]), ylim=(window.low[1], window.high[1]))
    if window.is_to_scale:
        ax.set_aspect("equal")


def abscissa(view: View) -> tuple[Array, str]:
    """What a score is drawn against where the rows are not points of a plane, and its name."""
    if view.is_spatial:
        return view.points[:, 0], view.axis_names[0]
    X = view.table[0]
    w = None if view.has_kernel else view.solution.primal.get("w")
    name = "main direction of X" if w is None else "main direction orthogonal to w"
    return view.mirrored(X @ main_direction(X, w)), name


def line_samples(along: Array, window: Window | None = None) -> Array:
    """Where to sample a curve, so that it passes through the rows however sharply it turns."""
    window = window or Window.around(along[:, None], pad=0.05)
    even = np.linspace(window.low[0], window.high[0], CURVE_SAMPLES)
    rows = along[np.isfinite(along)]
    return np.union1d(even, rows[:: math.ceil(len(rows) / style.CROWD)])


def rug(ax: "Axes", view: View) -> None:
    """Each class in a lane of its own, since on one curve a crowd of one buries the other."""
    if not view.program.labelled or view.kept.sum() < RUG_ROWS:
        return
    for sign, height in RUG_LANES.items():
        x = view.points[view.kept & (view.signs == sign), 0]
        look = {"color": style.MARKS[sign]["color"], "transform": ax.get_xaxis_transform()}
        at = np.column_stack([x, np.full(len(x), height)])
        style.dots(ax, at, None, marker="|", markeredgewidth=0.6, **look)
    ax.margins(y=0.12)


def ranks(values: Array) -> Array:
    """Each value's place among them, as a share from 0 to 1."""
    return (values.argsort().argsort() + 0.5) / len(values)
