"""Each row's score and multiplier. These pictures need no X, and work in any dimension."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpforms.data.types import TableLike
from qpforms.plot import layers, style
from qpforms.plot.lettering import finish
from qpforms.plot.view import View
from qpforms.results.solution import Solution, Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def scores(
    solution: Solution,
    ax: "Axes | None" = None,
    *,
    X: TableLike | None = None,
    y: ArrayLike | None = None,
) -> "Axes":
    """Every row's score, in one lane for each class, sorted so that the slacks lie side by side.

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
    for sign in view.class_names:
        lane = np.flatnonzero(view.kept & (view.signs == sign))
        ranks = (np.arange(len(lane)) + 0.5) / len(lane)
        at[lane[np.argsort(view.scores[lane])], 1] = sign + 1.8 * (ranks - 0.5)
    ax = style.axes(ax, 4.2)
    layers.rows(ax, view, at)
    for level, look in layers.levels(ax, view):
        ax.axvline(level, **look)
    layers.score_slacks(ax, view, at, axis=0)
    if view.program.one_class:
        ax.set_yticks(np.linspace(0.1, 1.9, 5), ["0", "25%", "50%", "75%", "100%"])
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

    Where weights give the rows different caps, α is drawn as a share of its cap.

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
    margins = (view.signs * view.scores)[view.kept]
    alpha = view.alpha[view.kept]
    caps = view.caps[view.kept]
    height = "multiplier α"
    cap = caps.max()
    cap_name = "1/(νn)" if view.program.parameter == "nu" else "C"
    if not np.allclose(caps, cap, rtol=1e-9, atol=0):
        alpha, cap, cap_name, height = alpha / caps, 1.0, "its cap", "α as a share of its cap"
    elif solution.data is None or (solution.data.weights[solution.data.kept] != 1).any():
        cap_name = "its cap"

    ax = style.axes(ax, 4.4)
    level = view.level
    pad = 0.06 * (view.margin_span or 1.0)
    left, right = min(margins.min(), level) - pad, max(margins.max(), level) + pad
    top = cap if cap < np.inf else 1.1 * (alpha.max() or 1.0)
    style.classes(ax, np.column_stack([margins, alpha]), view.signs[view.kept], view.class_names)
    if cap < np.inf:
        ax.axhspan(0, cap, color=style.GREY, alpha=0.1, lw=0, label=f"box 0 ≤ α ≤ {cap_name}")

    counts = [view.among(rows).sum() for rows in (solution.violators, solution.on_margin)]
    # The row sets are the optimum's, so they count these marks only if this is the optimum.
    violators, on_margin, outside = (
        f" ({count:,})" * (solution.status == Status.OPTIMAL)
        for count in (*counts, len(margins) - sum(counts))
    )
    cases = [
        ([left, level], [top, top], style.ORANGE, f"violators{violators}: α = {cap_name}"),
        ([level, level], [0, top], style.GREEN, f"on the margin{on_margin}: α free"),
        ([level, right], [0, 0], style.PURPLE, f"outside{outside}: α = 0"),
    ]
    for x, heights, color, label in cases[int(cap == np.inf) :]:
        ax.plot(x, heights, color=color, label=label, lw=9, alpha=0.35, solid_capstyle="butt")
    ax.set_xlim(left, right)
    along = layers.score_name(view) if view.program.one_class else "margin y · score"
    return finish(ax, view.title, along, height, columns=2)
