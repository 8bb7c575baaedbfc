"""A solution path: how w, α and the link between ν and C change along it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from qpforms import extras
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array
from qpforms.paths.solution_path import Path
from qpforms.plot import style
from qpforms.plot.lettering import finish
from qpforms.plot.view import View
from qpforms.results.degeneracy import DEGENERATE
from qpforms.results.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

VALUES = 200  # at most this many points on a curve
MOST_ROWS = 60  # and this many curves of α
SHORT_RANGE = 100  # an axis of C with a smaller ratio may hold only one power of ten
DASHES = ("-", "--", ":")


def path(path: Path, ax: "Axes | None" = None, *, show: str = "w") -> "Axes":
    """A path against its C or ν, with its breakpoints marked along the bottom.

    Parameters
    ----------
    path : Path
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.
    show : {"w", "alpha", "nu"}, default "w"
        w (with a kernel, its norm), α as shares of their caps, or ν against C.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(path, Path):
        raise InputError(f"path must come from qpforms.path, but is a {type(path).__name__}.")
    drawers = {"w": _w, "alpha": _alpha, "nu": _nu}
    if show not in drawers:
        raise InputError(f"show must be 'w', 'alpha' or 'nu', not {show!r}.")
    values = path.grid(VALUES)
    values = values[values > 0]
    bends = path.breakpoints
    ax = style.axes(ax, 4.4)
    label = drawers[show](ax, path, values, path.sweep(values))
    against_nu = path.program.parameter == "nu" and show != "nu"
    if against_nu or path.program.parameter == "C":
        rug = {"marker": "|", "color": style.GREY, "transform": ax.get_xaxis_transform()}
        at = np.column_stack([bends, np.full(len(bends), 0.015)])
        style.dots(ax, at, f"breakpoints ({len(bends):,})", **rug)
    if ax.lines and not against_nu:
        ax.set_xscale("log")
        _label_few_ticks(ax)
    # If w = 0 at the top of a path, then it is all along it.
    top = path.at(values[-1])
    note = f"{DEGENERATE}. {top.advice or ''}" if top.degenerate else None
    return finish(ax, f"Path of {path.title}", "ν" if against_nu else "C", label, note=note)


def _label_few_ticks(ax: "Axes") -> None:
    """Within a short range matplotlib labels every minor tick, and the labels run together."""
    ticker = extras.require("matplotlib.ticker", "notebook")
    low, high = ax.get_xlim()
    if high < SHORT_RANGE * low:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())


def _w(ax: "Axes", path: Path, values: Array, solutions: Iterator[Solution]) -> str:
    if path.data.kernel is not None:
        # Primal and dual objectives meet, and the dual is q·Σα − ½|w|².
        q = path.program.parameter == "C"
        squares = [2 * (q * View(each).alpha.sum() - each.objective) for each in solutions]
        ax.plot(values, np.sqrt(np.maximum(squares, 0.0)), color=style.GREEN, label="‖w‖")
        return "‖w‖ in feature space"
    w = np.array([each.w for each in solutions])
    names = path.data.columns
    by_size = np.argsort(-np.abs(w).max(axis=0), kind="stable")
    colors = [color for color, _ in style.SERIES[:3]]
    named = len(colors) * len(DASHES)
    for rank, j in enumerate(np.sort(by_size[:named]).tolist()):
        label = f"w[{style.literal(names[j]) if names else j}]"
        dashes, color = divmod(rank, len(colors))
        ax.plot(values, w[:, j], color=colors[color], linestyle=DASHES[dashes], label=label)
    rest = w[:, by_size[named : named + MOST_ROWS]]
    _bundle(ax, values, rest, f"the next {rest.shape[1]} by size", color=style.GREY, zorder=1)
    return "w"


def _alpha(ax: "Axes", path: Path, values: Array, solutions: Iterator[Solution]) -> str:
    kept = np.flatnonzero(np.tile(path.data.weights, 1 + path.program.paired))
    rows = kept[np.linspace(0, len(kept) - 1, min(len(kept), MOST_ROWS)).round().astype(int)]
    alpha, beta = np.stack(
        [np.array([each.alpha, each.beta])[:, rows] for each in solutions], axis=1
    )
    shares = alpha / (alpha + beta)
    sample = f", {len(rows)} of {len(kept):,} rows" if len(rows) < len(kept) else ""
    signs = path.data.signs
    n = len(path.data.weights)
    positive = rows < n if signs is None else signs[rows] > 0
    classes = [-1, 1] if path.data.classes is None else path.data.classes.tolist()
    for name, chosen, color in zip(
        classes, (~positive, positive), (style.RED, style.BLUE), strict=True
    ):
        label = "one row" if path.program.one_class else f"label {style.literal(name)}"
        _bundle(ax, values, shares[:, chosen], label, color=color)
    return f"α as a share of its cap{sample}"


def _nu(ax: "Axes", path: Path, values: Array, solutions: Iterator[Solution]) -> str:
    total = path.data.weights.sum() * (1 + path.program.paired)
    if path.program.parameter == "C":
        C = values
        nu = np.array([View(each).alpha.sum() for each in solutions]) / (values * total)
    else:  # each ν has an interval of ρ, and so of C
        rho = np.array([(0, 0) if each.degenerate else each.offset_interval for each in solutions])
        real = np.isfinite(rho) & (rho > 0)
        nu = np.column_stack([values, values])[real]
        C = 1 / (nu * total * rho[real])
    if len(C):
        ax.plot(C, nu, color=style.GREEN, label="ν = Σα / (Cn)")
    else:
        ax.set_xticks([])
    ax.set_ylim(-0.03, 1.03)
    return "ν"


def _bundle(ax: "Axes", values: Array, curves: Array, label: str, **look: Any) -> None:
    """The columns of `curves` as thin lines, with one entry in the legend."""
    if curves.shape[1]:
        ax.plot(values, curves, linewidth=0.9, alpha=0.7, **look)[0].set_label(label)
