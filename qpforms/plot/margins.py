"""Each row's score and multiplier. These pictures need no X, and work in any dimension."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpforms.data.types import TableLike
from qpforms.plot import box, layers, style, tube
from qpforms.plot.lettering import finish
from qpforms.plot.view import View
from qpforms.results.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LANE_HEIGHT = 1.8  # lanes are centred on their labels, ±1, and must not touch


def scores(
    solution: Solution,
    ax: "Axes | None" = None,
    *,
    X: TableLike | None = None,
    y: ArrayLike | None = None,
) -> "Axes":
    """Every row's score, in one lane for each class, sorted so that the slacks lie side by side.

    Regression shows each row's residual, against the tube.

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
    at = np.column_stack([view.scores, np.full(view.size, np.nan)])
    if view.program.regression:
        return tube.residuals(view, style.axes(ax, 4.2))
    for sign in view.class_names:
        lane = view.kept & (view.signs == sign)
        at[lane, 1] = sign + LANE_HEIGHT * (layers.ranks(view.scores[lane]) - 0.5)
    ax = style.axes(ax, 4.2)
    layers.rows(ax, view, at)
    for level, look in layers.levels(ax, view):
        ax.axvline(level, **look)
    layers.slacks_along(ax, at, view.signs * view.slacks, axis=0)
    if view.program.one_class:
        ax.set_yticks(1 + LANE_HEIGHT * (np.array(list(style.SHARES)) - 0.5), style.SHARES.values())
    else:
        ax.set_yticks([-1, 1], ["−1", "+1"])
    lanes = "share of rows, by score" if view.program.one_class else "label; rows sorted by score"
    return finish(ax, view.title, layers.score_name(view), lanes, columns=4)


def duals(
    solution: Solution,
    ax: "Axes | None" = None,
    *,
    X: TableLike | None = None,
    y: ArrayLike | None = None,
) -> "Axes":
    """α against the margin. At an optimum every row lies on the step that the KKT cases form.

    Where weights give the rows different caps, α is drawn as a share of its cap. Regression
    shows α above − α below against the residual.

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
    margins = view.signs * view.scores
    if view.program.regression:
        return tube.duals(view, style.axes(ax, 4.4))
    ax = style.axes(ax, 4.4)
    level = view.level
    drawn = box.draw(ax, view, margins, view.alpha, (level, level), view.margin_span)
    left, right, top = drawn.left, drawn.right, drawn.top
    steps = [[left, top], [level, top]], [[level, 0], [level, top]], [[level, 0], [right, 0]]
    names = f"violators{{}}: α = {drawn.cap_name}", "on the margin{}: α free", "outside{}: α = 0"
    box.cases(ax, view, [[np.array(step)] for step in steps], names)
    along = layers.score_name(view) if view.program.one_class else "margin y · score"
    height = "α as a share of its cap" if drawn.is_share else "multiplier α"
    return finish(ax, view.title, along, height, columns=2)
