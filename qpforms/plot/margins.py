"""Each row's score and multiplier. These pictures need no X, and work in any dimension."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpforms.data.types import TableLike
from qpforms.plot import layers, style, tube
from qpforms.plot.box import Box
from qpforms.plot.lettering import finish
from qpforms.plot.view import View
from qpforms.results.solution import Solution, Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LANE_HEIGHT = 1.8  # lanes are centred on their labels, ±1, and must not touch
CASE_COLORS = {"capped": style.ORANGE, "free": style.GREEN, "idle": style.PURPLE}
BAND = {"linewidth": 9, "alpha": 0.35, "solid_capstyle": "butt"}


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
    layers.slacks_along(ax, at, view.moves, axis=0)
    if view.program.one_class:
        ax.set_yticks(1 + LANE_HEIGHT * (np.array(list(style.SHARES)) - 0.5), style.SHARES.values())
    else:
        ax.set_yticks([-1, 1], ["−1", "+1"])
    lanes = "share of rows, by score" if view.program.one_class else "label; rows sorted by score"
    return finish(ax, view.title, view.score_name, lanes, columns=4)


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
    box = Box(view)
    at = box.rows[view.kept]
    ax = style.axes(ax, 4.4)
    style.classes(ax, at, view.signs[view.kept], view.class_names)
    if box.is_capped:
        label = f"box 0 ≤ α ≤ {box.cap_name}"
        ax.axhspan(box.bottom, box.top, color=style.GREY, alpha=0.1, lw=0, label=label)
    for case in box.cases:
        # The row sets are the optimum's, so they count these marks only if this is the optimum.
        count = f" ({case.members.sum():,})" if solution.status == Status.OPTIMAL else ""
        label = f"{case.place}{count}: {case.rule}"
        layers.curves(ax, case.steps, label=label, color=CASE_COLORS[case.name], **BAND)
    ax.set_xlim(box.ends)
    return finish(ax, view.title, *box.axis_names, columns=2)
