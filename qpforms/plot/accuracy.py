"""How near to optimal a Solution is, and how SMO got there."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from qpforms.certificate.proof import DEFAULT_TOL
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array
from qpforms.plot import style
from qpforms.plot.view import require_solution, title
from qpforms.results.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FLOOR, CEILING = 1e-18, 1e2  # a logarithmic axis has no place for 0 or ∞


def kkt(solution: Solution | Sequence[Solution], ax: "Axes | None" = None) -> "Axes":
    """The four KKT residuals and the proven gap, of one Solution or of several side by side.

    Parameters
    ----------
    solution : Solution or list of Solution
        Of any QP.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    given = solution if isinstance(solution, list | tuple) and solution else [solution]
    drawn = list(map(require_solution, given))
    names = ["stationarity", "primal", "dual", "complementarity", "gap"]
    ax = style.axes(ax, 3.2 + 0.5 * len(drawn))
    for i, each in enumerate(drawn):
        values = [*vars(each.kkt).values(), *([] if each.gap is None else [each.gap])]
        places: Array = np.fmin(np.maximum(values, FLOOR), CEILING)
        lanes = np.arange(len(values), dtype=np.float64) + 0.8 * ((i + 0.5) / len(drawn) - 0.5)
        color, marker = style.SERIES[i % len(style.SERIES)]
        label = f"{style.literal(each.solver)}: {each.status}"
        ax.hlines(lanes, FLOOR, places, color=color, linewidth=1.5)
        style.dots(ax, np.column_stack([places, lanes]), label, color=color, marker=marker)
        for value, place, lane in zip(values, places, lanes, strict=True):
            beside = {"xytext": (7, 0), "textcoords": "offset points", "va": "center"}
            ax.annotate(f"{value:.0e}" if value else "0", (place, lane), size="small", **beside)
    ax.axvline(DEFAULT_TOL, color=style.GREY, ls=":", label=f"default tol, {DEFAULT_TOL:g}")
    ax.set(xscale="log", xlim=(FLOOR / 3, 100 * CEILING), xticks=10.0 ** np.arange(-16, 1, 4))
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    heading = "\n".join(dict.fromkeys(each.title for each in drawn))
    return style.finish(ax, heading, "relative size; 0 at the optimum", "condition", columns=2)


def convergence(solution: Solution, ax: "Axes | None" = None) -> "Axes":
    """SMO's duality gap at each step, and how far its dual objective then was from the optimum.

    Parameters
    ----------
    solution : Solution
        From ``solver="smo", solver_options={"record": True}``.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require_solution(solution)
    if solution.steps is None:
        raise InputError(
            'solution has no recorded steps: use solver="smo", solver_options={"record": True}.'
        )
    ax = style.axes(ax, 4.2)
    steps = solution.steps
    series = {"duality gap: primal − dual": steps.gap}
    if np.isfinite(solution.objective):
        series["optimum − dual"] = solution.objective - steps.objective
    floor = np.finfo(float).eps * (np.abs(steps.objective).max() or 1.0)
    for (label, values), (color, marker) in zip(series.items(), style.SERIES, strict=False):
        look = {"color": color, "marker": marker if len(steps) <= 60 else "", "markersize": 4}
        ax.plot(np.maximum(values, floor), label=label, **look)
    ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True)
    return style.finish(ax, title(solution), "SMO step", "difference of objectives")
