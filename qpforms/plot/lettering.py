"""A picture's title, axis labels and legend, fitted to its share of the figure at any font size."""

import textwrap
from typing import TYPE_CHECKING, Any

from qpforms import extras

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

# Sizes are in points.
POINTS_PER_INCH = 72
SMALLEST_FONT = 8.0  # below this, text is no longer worth the room that it saves
FONT_STEP = 0.88
LETTER_WIDTH = 0.56  # of the font size, on average
LINE_HEIGHT = 1.3  # of the font size
LEGEND_SHARE = 0.2  # of a panel's height
TITLE_LINES = 2  # that are left free for the panel below
AXIS_LETTERS = 7  # the width of the vertical axis' labels
TICK_GAP = 2  # letters between the labels of two ticks
SMALLEST_KEY, KEY_SIZE = 5, 6  # a crowd's marks are too faint to serve as a key


def finish(
    ax: "Axes", title: str, xlabel: str, ylabel: str, *, columns: int = 3, note: str | None = None
) -> "Axes":
    """Label the axes, and put the legend under them, where it covers nothing."""
    width, height = _room(ax)
    size = _size("medium")
    ax.spines[["top", "right"]].set_visible(False)
    heading, heading_size = _fitted(title if note is None else f"{title}\n{note}", width, size)
    ax.set_title(heading, fontsize=heading_size)
    for axis, words, length in ((ax.xaxis, xlabel, width), (ax.yaxis, ylabel, height / 2)):
        wrapped, label_size = _fitted(words, length, float(axis.label.get_fontsize()))
        axis.set_label_text(wrapped, fontsize=label_size)
    _thin_ticks(ax, width)
    if ax.get_legend_handles_labels()[1]:
        _make_room(ax, _legend(ax, columns, width, LEGEND_SHARE * height))
    return ax


def _thin_ticks(ax: "Axes", width: float) -> None:
    """matplotlib leaves room for labels of about five letters, so longer ones run together."""
    ticker = extras.require("matplotlib.ticker", "notebook")
    labels = ax.get_xticklabels()
    if not labels or not isinstance(ax.xaxis.get_major_locator(), ticker.AutoLocator):
        return
    letters = max(len(label.get_text()) for label in labels) + TICK_GAP
    room = int(width / (letters * LETTER_WIDTH * float(labels[0].get_fontsize())))
    if room < len(labels):
        ax.locator_params(axis="x", nbins=max(room - 1, 2))


def _room(ax: "Axes") -> tuple[float, float]:
    """The width that the panel's frame can have, and the height of its share of the figure."""
    figure: Any = ax.figure
    width, height = figure.bbox.size * POINTS_PER_INCH / figure.dpi
    if (spec := ax.get_subplotspec()) is None:
        box = ax.get_position(original=True)
        return width * box.width, height * box.height
    rows, columns = spec.get_gridspec().get_geometry()
    height *= len(spec.rowspan) / rows
    if figure.get_layout_engine() is None:
        return width * spec.get_position(figure).width, height
    labels = AXIS_LETTERS * LETTER_WIDTH * _size("medium")
    return width * len(spec.colspan) / columns - labels, height


def _size(name: Any) -> float:
    fonts = extras.require("matplotlib.font_manager", "notebook")
    return fonts.FontProperties(size=name).get_size_in_points()


def _fitted(words: str, length: float, size: float) -> tuple[str, float]:
    """Text wrapped to a length, in a font that is reduced until that adds at most one line."""

    def lines(font: float) -> list[str]:
        letters = max(1, int(length / (LETTER_WIDTH * font)))
        wrapper = textwrap.TextWrapper(letters, break_long_words=False)
        return [part for line in words.splitlines() for part in wrapper.wrap(line)]

    sizes = _sizes_from(size)
    most = len(words.splitlines()) + 1
    fitting = next((font for font in sizes if len(lines(font)) <= most), sizes[-1])
    return "\n".join(lines(fitting)), fitting


def _sizes_from(size: float) -> list[float]:
    """This size, and then smaller ones down to the smallest."""
    sizes = [size]
    while sizes[-1] > SMALLEST_FONT:
        sizes.append(max(FONT_STEP * sizes[-1], SMALLEST_FONT))
    return sizes


def _legend(ax: "Axes", most_columns: int, width: float, height: float) -> "Legend":
    """The legend in the largest font, and then the most columns, with which it fits."""
    figure: Any = ax.figure
    transforms = extras.require("matplotlib.transforms", "notebook")
    drop = transforms.ScaledTranslation(0, -_depth(ax) / POINTS_PER_INCH, figure.dpi_scale_trans)
    place = {"bbox_to_anchor": (0.5, 0), "bbox_transform": ax.transAxes + drop}
    look = {"loc": "upper center", "frameon": False, "columnspacing": 1, "borderaxespad": 0}
    choices = [
        (size, n) for size in _sizes_from(_size("small")) for n in range(most_columns, 0, -1)
    ]
    for size, columns in choices:
        legend = ax.legend(ncols=columns, fontsize=size, **place, **look)
        across, up = legend.get_window_extent().size * POINTS_PER_INCH / figure.dpi
        if across <= width and (up <= height or size <= SMALLEST_FONT):
            break
    legend = ax.get_legend()
    assert legend is not None
    for handle in legend.legend_handles:
        key: Any = handle
        if hasattr(key, "get_markersize") and key.get_markersize() < SMALLEST_KEY:
            key.set(markersize=KEY_SIZE, markeredgewidth=1.2, alpha=1)
    return legend


def _depth(ax: "Axes") -> float:
    """How far the horizontal axis' ticks and label reach below the frame."""
    settings = extras.require("matplotlib", "notebook").rcParams
    label = ax.xaxis.label
    label_height = len(label.get_text().splitlines()) * float(label.get_fontsize())
    gaps = settings["xtick.major.size"] + settings["xtick.major.pad"] + ax.xaxis.labelpad
    return gaps + LINE_HEIGHT * (_size(settings["xtick.labelsize"]) + label_height)


def _make_room(ax: "Axes", legend: "Legend") -> None:
    """Without a layout engine, nothing else keeps the lettering off the other panels."""
    figure: Any = ax.figure
    spec = ax.get_subplotspec()
    if figure.get_layout_engine() is not None or spec is None:
        return
    box = spec.get_position(figure)
    point = figure.dpi / POINTS_PER_INCH / figure.bbox.height  # as a share of the figure
    _, tops, _, rights = spec.get_gridspec().get_grid_positions(figure)
    floor = 0.0
    if not spec.is_last_row():
        floor = tops[spec.rowspan.stop] + TITLE_LINES * LINE_HEIGHT * _size("medium") * point
    bottom = floor + _depth(ax) * point + legend.get_window_extent().height / figure.bbox.height
    wall = 0.0 if spec.is_first_col() else rights[spec.colspan.start - 1]
    labels: Any = ax.yaxis.get_tightbbox()
    left = wall + (ax.bbox.x0 - labels.x0) / figure.bbox.width
    x0 = left if box.x0 < left < box.x1 else box.x0
    y0 = bottom if box.y0 < bottom < box.y1 else box.y0
    ax.set_position((x0, y0, box.x1 - x0, box.y1 - y0))
    ax.set_in_layout(True)  # set_position opts out, but a later tight_layout should still work
