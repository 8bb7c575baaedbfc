"""Pictures of the propositions."""

from typing import TYPE_CHECKING, Any

import numpy as np

from qpforms.checks.verdicts import Check
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array
from qpforms.plot import layers, style
from qpforms.plot.lettering import finish
from qpforms.plot.plane import Window
from qpforms.plot.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The range of b in `offset`. The margin is at 1, so these need no units.
LONE_REACH = 0.5  # where every row is on the margin
LEAST_REACH = 0.05  # of a V, however near the other rows are
REACH_MARGIN = 1.15
NEAREST_ROWS = 8  # are always in view, and a quarter of the rows if that is more

CASE_LOOKS = {
    "II": ("both tight", style.ORANGE, "s"),
    "IIIb": ("excluded by the proof", style.RED, "X"),
    "IIIa": ("(6) tight, no slack", style.GREEN, "D"),
    "I": ("neither tight", style.PURPLE, "^"),
}
# The programs whose classifier is <w, x> = 1, once scaled. The separable case adds a hard margin.
MIRRORED = ("one_class_nu", "one_class_c", "paired", "paired_no_offset")


def pairing(check: Check, ax: "Axes | None" = None) -> "Axes":
    """The paired data, with the classifiers of a check's two sides on top of each other.

    Both are scaled as in (2), so each is drawn as <w, x> = 1 and its mirror image.

    Parameters
    ----------
    check : Check
        One check, such as ``report[0]``.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    views = _sides(check)
    first, second = views
    if first.program.name not in MIRRORED or second.program.name not in (*MIRRORED, "hard_margin"):
        raise InputError(
            "check must compare one-class or paired programs, but is of "
            f"{first.program.name} and {second.program.name}. Draw each with boundary."
        )
    n = views[0].table[0].shape[0]
    kept = first.kept[:n]
    ax = style.axes(ax, 5.4)
    band = {"color": style.ORANGE, "linewidth": 6, "alpha": 0.55, "zorder": 2}
    dashes = {"color": style.ink(ax), "linewidth": 1.3, "linestyle": "--", "zorder": 3.5}
    sides = [_Scaled(check, *pair) for pair in zip(views, (band, dashes), strict=True)]

    if first.is_planar:
        at = _paired_rows(ax, first.points[:n][kept], first.has_kernel)
        window = Window.around(at)
        unseen = []
        for side in sides:
            levels = list(map(side.score, [1.0] if first.has_kernel else [1.0, -1.0]))
            field = side.view.field(window, levels)
            pieces = [piece for level in levels for piece in field.curves(level)]
            layers.curves(ax, pieces, **side.look)
            if not pieces:
                unseen.append(side)
        if not first.has_kernel:
            through_origin = views[1].field(window, []).curves(sides[1].score(0.0))
            layers.curves(ax, through_origin, color=style.GREY, lw=1, label="⟨w, x⟩ = 0")
        layers.frame(ax, window, with_origin=not first.has_kernel)
        note = _unseen_note(unseen)
        return finish(ax, _title(check), *first.axis_names[:2], columns=2, note=note)

    along, name = layers.abscissa(first)
    places = [np.column_stack([along[:n], side.height(side.view.scores[:n])]) for side in sides]
    at = _paired_rows(ax, places[1][kept], first.has_kernel)
    if first.is_spatial:
        x = layers.line_samples(at[:, 0])
        for side in sides:
            ax.plot(x, side.height(side.view.solution.decision_function(x)), **side.look)
    else:
        under = places[0][kept] if first.has_kernel else _both(places[0][kept])
        size = 2 * style.mark_size(len(at))
        disc = {"marker": "o", "markersize": size, "markeredgewidth": 0, "color": style.ORANGE}
        style.dots(ax, under, f"discs: {first.title}", alpha=0.4, zorder=2, **disc)
        ax.plot([], [], " ", label=f"marks: {views[1].title}")
    for height, label in [(1, "margin"), (-1, None)][: 2 - first.has_kernel]:
        ax.axhline(height, color=style.GREY, linewidth=1, label=label)
    height_name = f"{first.product_name}, scaled as in (2)"
    return finish(ax, _title(check), name, height_name, columns=2)


def offset(check: Check, ax: "Axes | None" = None) -> "Axes":
    """The objective of (4) against b at the optimal w, from a check of Proposition 2.

    Each row is drawn at b = <w, x> − 1, where its slack in (6) begins, in the mark of its case
    in the proof. The objective is flat out to the nearest row.

    Parameters
    ----------
    check : Check
        From `check_proposition_2`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    view = _sides(check)[0]
    solution = view.solution
    if check.cases is None or check.b is None or solution.offset_interval is None:
        raise InputError(f"check must come from check_proposition_2, but is of {check.name}.")
    kept = view.kept[: len(check.cases)]
    kinks = view.scores[: len(kept)][kept] - (solution.b or 0.0) - 1
    caps = view.caps[: len(kept)][kept]
    cases = check.cases[kept]

    low, high = solution.offset_interval
    reach = _reach(kinks[~view.is_on_margin[: len(kept)][kept]], high if check.b else 0.0)
    shown = np.abs(kinks) <= reach
    b = np.unique(np.concatenate([[-reach, reach], kinks[shown], -kinks[shown]]))

    def objective(b: Any) -> Array:
        return solution.objective + _penalty(kinks, caps, b) - _penalty(kinks, caps, solution.b)

    ax = style.axes(ax, 4.6)
    ax.plot(b, objective(b), color=style.ink(ax), linewidth=1.3, label="objective of (4)")
    flat = f"optimal b: [{low:.3g}, {high:.3g}]" if check.b else "optimal b: 0 alone"
    ax.axvspan(low, high, color=style.BLUE, alpha=0.12 if check.b else 0.6, label=flat)
    tried = np.unique([0.0, check.b])
    label = f"tested: b = 0 and {check.b:.3g}" if check.b else "tested: b = 0"
    layers.ring(ax, np.column_stack([tried, objective(tried)]), label)
    for case, (meaning, color, marker) in CASE_LOOKS.items():
        here = kinks[shown & (cases == case)]
        count = (cases == case).sum()
        look = {"color": color, "marker": marker, "markersize": style.mark_size(shown.sum())}
        label = f"{count:,} in case {case}: {meaning}"
        if count:  # a case is counted even if all its rows lie beyond the picture
            crowded = len(here) > style.CROWD
            ax.plot(here, objective(here), ls="", label=label, rasterized=crowded, **look)
    xlabel = "offset b; each row is drawn at b = ⟨w, x⟩ − 1"
    return finish(ax, f"{_title(check)}\n{view.title}", xlabel, "objective", columns=2)


def _reach(kinks: Array, flat_end: float) -> float:
    """How far to draw b: past the nearest rows, of those whose kinks are not 0 but for rounding."""
    if not len(kinks):
        return LONE_REACH
    nearby = np.sort(np.abs(kinks))[: max(NEAREST_ROWS, len(kinks) // 4 + 1)][-1]
    return REACH_MARGIN * max(nearby, 2 * flat_end or LEAST_REACH)


def _penalty(kinks: Array, caps: Array, b: Any) -> Array:
    """Σ cap·ξ over (5) and (6): their slacks are (−b − kink)⁺ and (b − kink)⁺."""
    order = np.argsort(kinks)
    mass, moment = (np.append(0, np.cumsum(terms[order])) for terms in (caps, caps * kinks))
    ends = np.array([b, np.negative(b)])
    passed = np.searchsorted(kinks[order], ends)
    return (ends * mass[passed] - moment[passed]).sum(axis=0)


class _Scaled:
    """One side of a check. Its height is <w, x>, over ρ in (1), so that the margin is at 1."""

    def __init__(self, check: Check, view: View, look: dict[str, Any]) -> None:
        classifier = view.solution.classifier
        assert classifier is not None
        self.view = view
        self.look: dict[str, Any] = look | {"label": view.title}
        self._offset = classifier.offset
        self._scale = (check.rho or 1.0) if view.program.parameter == "nu" else 1.0

    def height(self, score: Array) -> Array:
        return (score - self._offset) / self._scale

    def score(self, height: float) -> float:
        return height * self._scale + self._offset


def _sides(check: Any) -> list[View]:
    if not isinstance(check, Check):
        raise InputError(f"check must be one check, such as report[0], not {type(check).__name__}.")
    if np.isnan(check.distance):
        raise InputError(f"check compared no two classifiers, so there are none: {check.reason}")
    return [View(solution) for solution in check.solutions]


def _unseen_note(sides: list[_Scaled]) -> str | None:
    """Why some sides have no curve in the picture."""
    if not sides:
        return None
    names = " or ".join(f"({side.view.program.equations[0]})" for side in sides)
    view = sides[0].view
    heights = sides[0].height(view.scores[: view.table[0].shape[0]])
    reach = f"{view.product_name} is at most {np.abs(heights).max():.2g} on the rows"
    return f"No boundary of {names} in view: it is at 1, and {reach}."


def _paired_rows(ax: "Axes", at: Array, has_kernel: bool) -> Array:
    """Draw the rows and their mirror images, which with a kernel have no place in the picture."""
    both = at if has_kernel else _both(at)
    signs = np.where(np.arange(len(both)) < len(at), 1.0, -1.0)
    style.classes(ax, both, signs, {1: "x, label +1", -1: "−x, label −1"})
    return both


def _both(at: Array) -> Array:
    return np.concatenate([at, -at])


def _title(check: Check) -> str:
    return f"{check.name}: {check.verdict}"
