"""The classifier among its data."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpforms.data.types import TableLike
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array
from qpforms.plot import layers, style, tube
from qpforms.plot.lettering import finish
from qpforms.plot.plane import Window, main_direction, onto_sphere
from qpforms.plot.view import View
from qpforms.results.solution import Solution, require_classifier

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ARC_SAMPLES = 181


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
    Regression shows its tube, and `svdd` its ball.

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
    if view.overlap is not None:
        return _overlap(view, view.overlap, ax)
    require_classifier(solution)
    is_spatial = view.is_spatial  # this may refuse X, which should leave no empty figure
    if view.program.regression:
        return tube.fit(view, style.axes(ax))
    if view.is_planar:
        return _plane(view, style.axes(ax, 5.4))
    if view.is_ball and not (is_spatial or view.has_kernel):
        return _half_ball(view, style.axes(ax))
    return _profile(view, style.axes(ax))


def _plane(view: View, ax: "Axes") -> "Axes":
    solution = view.solution
    at = view.points
    shown = at[view.kept]
    if solution.w is not None and solution.radius is not None:
        shown = np.vstack([shown, solution.w - solution.radius, solution.w + solution.radius])
        layers.star(ax, solution.w, "centre w")
    window = Window.around(shown, with_origin=view.shows_origin)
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
    layers.frame(ax, window, with_origin=view.shows_origin)
    return finish(ax, view.title, *view.axis_names[:2], columns=4, note=note)


def _profile(view: View, ax: "Axes") -> "Axes":
    along, name = layers.abscissa(view)
    at = np.column_stack([along, view.scores])
    layers.rows(ax, view, at)
    if not view.solution.degenerate:
        for level, look in layers.levels(ax, view):
            ax.axhline(level, **look)
        layers.slacks_along(ax, at, view.moves, axis=1)
    if view.is_spatial:
        x = layers.line_samples(along[view.kept])
        ax.plot(x, view.solution.decision_function(x), color=style.GREEN, lw=1, label="score")
        layers.rug(ax, view)
    return finish(ax, view.title, name, view.score_name, columns=4)


def _half_ball(view: View, ax: "Axes") -> "Axes":
    """Many columns, turned about the main direction, so that distances from w are true."""
    X = view.table[0]
    centre = view.solution.w
    radius = view.solution.radius
    assert centre is not None and radius is not None
    direction = main_direction(X, None)
    along = X @ direction - centre @ direction
    square_distances = radius**2 - 2 * view.scores
    at = np.column_stack([along, np.sqrt(np.maximum(square_distances - along**2, 0.0))])
    angles = np.linspace(0, np.pi, ARC_SAMPLES)
    arc = radius * np.column_stack([np.cos(angles), np.sin(angles)])

    layers.rows(ax, view, at)
    layers.shade(ax, [np.vstack([arc, arc[0]])])
    layers.curves(ax, [arc], **layers.solid(ax, "boundary"))
    layers.star(ax, np.zeros(2), "centre w")
    outside = at[view.slacks > 0]
    layers.slacks(ax, outside, onto_sphere(outside, np.zeros(2), radius))
    layers.frame(ax, Window.around(np.vstack([at[view.kept], arc]), pad=0.05), with_origin=False)
    names = "x − w along the main direction of X", "length of the rest of x − w"
    return finish(ax, view.title, *names, columns=4)


def _overlap(view: View, weights: Array, ax: "Axes | None") -> "Axes":
    """The rows whose weighted means, one for each class, are the same point."""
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
        layers.star(ax, common[0], "in both convex hulls")
    return finish(ax, view.title, *names[:2], columns=2)
