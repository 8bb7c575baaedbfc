"""The one visual language. Colours are safe for colour-blind readers, and shapes repeat them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from qpforms import extras
from qpforms.numerics.arrays import Array
from qpforms.results import text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RED, BLUE, GREEN, ORANGE, PURPLE = "#D53E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7"
YELLOW, GREY = "#F0D722", "#888888"

# The lecture's marks, by label.
MARKS: dict[int, dict[str, Any]] = {
    -1: {"marker": "o", "color": RED, "markerfacecolor": "none", "linestyle": "none"},
    1: {"marker": "x", "color": BLUE, "linestyle": "none"},
}
TINT: dict[str, Any] = {"color": BLUE, "alpha": 0.12, "linewidth": 0, "zorder": 0}
# For series that are not classes.
SERIES = [(GREEN, "o"), (ORANGE, "s"), (PURPLE, "^"), (GREY, "D")]
SHARES = {0.0: "0", 0.25: "25%", 0.5: "50%", 0.75: "75%", 1.0: "100%"}  # ticks for ranks
WIDTH, USUAL_FONT = 6.4, 10  # matplotlib's own, in inches and points
CROWD = 2000  # from this many marks on, vector files hold them as a bitmap


def axes(ax: "Axes | None", height: float = 5.0) -> "Axes":
    if ax is not None:
        return ax
    pyplot = extras.require("matplotlib.pyplot", "notebook")
    zoom = max(1.0, pyplot.rcParams["font.size"] / USUAL_FONT)  # larger text needs more paper
    return pyplot.subplots(figsize=(zoom * WIDTH, zoom * height), layout="compressed")[1]


def ink(ax: "Axes") -> Any:
    """Black, or white in a dark style."""
    return ax.xaxis.label.get_color()


def literal(words: Any) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return text.clip(words).replace("$", r"\$")


def mark_size(count: int) -> float:
    return float(np.clip(6.5 * (60 / max(count, 1)) ** 0.25, 1.5, 6.5))


def dots(ax: "Axes", at: Array, label: str | None, **look: Any) -> None:
    """Unjoined marks at the rows of `at`."""
    if len(at):
        look = {"linestyle": "none", "rasterized": len(at) > CROWD} | look
        ax.plot(at[:, 0], at[:, 1], label=label, **look)


def classes(ax: "Axes", at: Array, signs: Array, names: dict[int, str]) -> None:
    size = mark_size(len(at))
    look = {"markersize": size, "markeredgewidth": size / 4.5, "zorder": 3}
    look["alpha"] = 1.0 if len(at) <= CROWD else max(0.2, (CROWD / len(at)) ** 0.5)
    # In a crowd the classes take turns, so that the last one drawn does not bury the other.
    turns = 1 if len(at) <= CROWD else 16
    members = {sign: at[signs == sign] for sign in names}
    for turn in range(turns):
        for sign, name in names.items():
            part = members[sign][turn::turns]
            dots(ax, part, None if turn else name, rasterized=turns > 1, **MARKS[sign], **look)


def segments(ax: "Axes", start: Array, end: Array, label: str | None, **look: Any) -> None:
    """Separate strokes, as one artist."""
    if len(start):
        path = np.stack([start, end, np.full(start.shape, np.nan)], axis=1).reshape(-1, 2)
        ax.plot(path[:, 0], path[:, 1], label=label, **look)
