"""The classifier among its data."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpforms.data.types import TableLike
from qpforms.errors import InputError
from qpforms.plot import layers, style
from qpforms.plot.lettering import finish
from qpforms.plot.plane import Window
from qpforms.plot.view import View
from qpforms.results.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def boundary(
    solution: Solution,
    ax: "Axes | None" = None,
    *,
    X: TableLike | None = None,
    y: ArrayLike | None = None,
) -> "Axes":
    """The data with the boundary, margins, slacks and support vectors.

    Two columns are drawn as a plane. Otherwise the score is drawn against the one column, or
    against the main direction orthogonal to w. An infeasible hard margin shows its proof.

    Parameters
    ----------
    solution : Solution
        Of a named program.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.
    X : table, optional
        The training rows, for a Solution that does not keep them, such as an estimator's.
    y : array_like, optional
        Their labels. Only a model that qpforms 0.1 saved can need them.

    Returns
    -------
    matplotlib.axes.Axes
    """
    view = View(solution, X, y)
    if solution.infeasibility is not None:
        return _overlap(view, ax)
    if view.is_planar:
        return _plane(view, style.axes(ax, 5.4))
    return _profile(view, style.axes(ax))


def _plane(view: View, ax: "Axes") -> "Axes":
    solution, at = view.solution, view.points
    with_origin = not (view.program.labelled or view.has_kernel)
    window = Window.around(at[view.kept], with_origin=with_origin)
    layers.rows(ax, view, at)
    note = None
    if not solution.degenerate:
        field = view.field(window, [0.0, *view.margin_levels])
        if not view.hides_mirrors:
            layers.shade(ax, field.region(0.0))
        for level, look in layers.levels(ax, view):
            layers.curves(ax, field.curves(level), **look)
        layers.slacks(ax, *view.slack_strokes(window))
        if not field.curves(0.0):
            note = view.no_boundary_note
    layers.frame(ax, window, with_origin=with_origin)
    return finish(ax, view.title, *view.axis_names[:2], columns=4, note=note)


def _profile(view: View, ax: "Axes") -> "Axes":
    along, name = layers.abscissa(view)
    at = np.column_stack([along, view.scores])
    layers.rows(ax, view, at)
    if not view.solution.degenerate:
        for level, look in layers.levels(ax, view):
            ax.axhline(level, **look)
        layers.score_slacks(ax, view, at, axis=1)
    if view.is_spatial:
        x = layers.line_samples(along[view.kept])
        ax.plot(x, view.solution.decision_function(x), color=style.GREEN, lw=1, label="score")
        layers.rug(ax, view)
    return finish(ax, view.title, name, layers.score_name(view), columns=4)


def _overlap(view: View, ax: "Axes | None") -> "Axes":
    """The rows whose weighted means, one for each class, are the same point."""
    weights = view.solution.infeasibility
    assert weights is not None
    if view.is_planar:
        at, names = view.points, view.axis_names
    else:
        along, name = layers.abscissa(view)
        at = np.column_stack([along, view.signs])
        names = [name, "label"]
    if not np.isfinite(at).all():
        raise InputError("solution is infeasible in feature space, which cannot be drawn.")
    ax = style.axes(ax)
    used = weights > 0
    layers.rows(ax, view, at, support=False)
    layers.ring(ax, at[used], "row in the proof")
    if not view.has_kernel:
        common = np.tile(weights @ at, (used.sum(), 1))
        style.segments(ax, at[used], common, None, color=style.GREY, linewidth=0.8)
        star = {"marker": "*", "markersize": 14, "color": style.GREEN, "zorder": 5}
        style.dots(ax, common[:1], "in both convex hulls", **star)
    return finish(ax, view.title, *names[:2], columns=2)
