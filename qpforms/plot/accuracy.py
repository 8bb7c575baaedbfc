"""How near to optimal a Solution is, and how SMO got there."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from qpforms.certificate.proof import DEFAULT_TOL
from qpforms.errors import InputError
from qpforms.numerics.arrays import EPS, Array
from qpforms.plot import style
from qpforms.plot.lettering import finish
from qpforms.plot.view import program_name, require_solution, title
from qpforms.results.display import status_of
from qpforms.results.solution import Solution, Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FLOOR, CEILING = 1e-18, 1e2  # a logarithmic axis has no place for 0 or ∞
MARKED_STEPS = 60  # the marks of more would run together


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
        label = f"{style.literal(each.solver)}: {status_of(each)}"
        ax.hlines(lanes, FLOOR, places, color=color, linewidth=1.5)
        style.dots(ax, np.column_stack([places, lanes]), label, color=color, marker=marker)
        for value, place, lane in zip(values, places, lanes, strict=True):
            beside = {"xytext": (7, 0), "textcoords": "offset points", "va": "center"}
            ax.annotate(f"{value:.0e}" if value else "0", (place, lane), size="small", **beside)
    ax.axvline(DEFAULT_TOL, color=style.GREY, ls=":", label=f"default tol, {DEFAULT_TOL:g}")
    ax.set(xscale="log", xlim=(FLOOR / 3, 100 * CEILING), xticks=[1e-16, 1e-8, 1])
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    heading = "\n".join(dict.fromkeys(map(program_name, drawn)))
    return finish(ax, heading, "relative size; 0 at the optimum", "condition", columns=2)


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
    if solution.status == Status.OPTIMAL:
        series["optimum − dual"] = solution.objective - steps.objective
    floor = EPS * (np.abs(steps.objective).max() or 1.0)
    for (label, values), (color, marker) in zip(series.items(), style.SERIES, strict=False):
        mark = marker if len(steps) <= MARKED_STEPS else ""
        ax.plot(np.maximum(values, floor), label=label, color=color, marker=mark, markersize=4)
    # A logarithmic axis never reaches 0, and the optimum is itself known only to its proven gap.
    noise = max(floor, (solution.gap or 0.0) * abs(solution.objective))
    if solution.status == Status.OPTIMAL and any((v <= noise).any() for v in series.values()):
        ax.axhline(noise, color=style.GREY, linestyle=":", label="0, as far as can be told")
    if (is_infinite := np.isinf(steps.gap)).any():
        label = "gap ∞: w does not separate yet"
        edges = np.arange(len(steps) + 1) - 0.5
        band = {"color": style.GREY, "alpha": 0.2, "transform": ax.get_xaxis_transform()}
        ax.fill_between(edges, np.append(is_infinite, 0), step="post", lw=0, label=label, **band)
    ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    note = None
    if steps.is_cut:
        note = f"The record ends at step {len(steps) - 1:,}; the solve went on."
    return finish(ax, title(solution), "SMO step", "difference of objectives", note=note)
