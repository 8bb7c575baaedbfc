"""What the browser draws, as JSON in the data's own coordinates.

One column is drawn in a strip from y = −1 to 1, with a lane for each class.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qpforms.explorer.axis import axis
from qpforms.explorer.framing import Frame
from qpforms.form.programs import Program
from qpforms.numerics.arrays import Array
from qpforms.plot.field import on_sheet
from qpforms.plot.plane import Window
from qpforms.plot.view import View, title
from qpforms.results.row_results import CASES
from qpforms.results.solution import Solution, Status

Scene = dict[str, Any]

HALVINGS = 4  # of a curved field's cells, which makes them no wider than a pixel
LANE = 0.35  # the height of label +1 in the strip
DUALS_PAD = 0.08  # of each axis of the picture of α
OFFSET_NOISE = 1e-12  # of the scores: an offset below this is written as 0

INFEASIBLE = (
    "No boundary separates the classes. The ringed points prove it: a weighted mean of those of "
    "one class equals a weighted mean of those of the other. Move one, or choose soft_margin."
)
NO_CLASSIFIER = (
    "w = 0, so there is no classifier: the origin lies amid the points. "
    "Drag them to one side of it{remedy}, or choose the RBF kernel."
)
CLASSES_CANCEL = (
    "w = 0, so there is no classifier: the classes overlap too much for so small a ν. Raise ν, or "
    "drag them apart."
)
UNCERTIFIED = (
    "The solver stopped without proof of optimality. This is where it got to, and which rows are "
    "support vectors is not known."
)
NO_POINT = "The solver stopped without an answer, so there is nothing to draw."


def describe(
    program: Program,
    frame: Frame,
    names: Sequence[str],
    solution: Solution | None,
    refusal: str | None,
) -> Scene:
    window = frame.window
    is_strip = len(names) == 1
    scene: Scene = {
        "axes": list(map(axis, window.low, window.high, names)),
        "lane": LANE if is_strip and (program.labelled or frame.shows_mirrors) else 0.0,
        "labelled": program.labelled,
        "mirrored": frame.shows_mirrors,
        "paired": program.paired,
        "title": program.name,
        "note": refusal,
    }
    if solution is None:
        return scene
    view = View(solution)
    scene["title"] = title(solution)
    if view.overlap is not None:
        return scene | _overlap(view, view.overlap)
    if solution.classifier is None:
        return scene | {"note": NO_POINT}

    residuals = vars(solution.kkt) | {"gap": solution.gap}
    scene["residuals"] = {name: f"{value:.0e}" for name, value in residuals.items()}
    if solution.degenerate:
        remedy = ", raise ν" if program.parameter == "nu" else ""
        note = CLASSES_CANCEL if program.labelled else NO_CLASSIFIER.format(remedy=remedy)
        return scene | {"note": note}
    scene |= _geometry(view, window, scene["lane"])
    scene["values"] = _values(view)
    if solution.status != Status.OPTIMAL:
        return scene | {"note": UNCERTIFIED}
    if not scene["boundary"]:
        scene["note"] = view.no_boundary_note
    return scene | _row_sets(view) | {"duals": _duals(view)}


def _overlap(view: View, weights: Array) -> Scene:
    common = [] if view.has_kernel else on_sheet(weights[None] @ view.points).tolist()
    return {"note": INFEASIBLE, "ringed": np.flatnonzero(weights).tolist(), "starred": common}


def _geometry(view: View, window: Window, lane: float) -> Scene:
    field = view.field(window, [0.0, *view.margin_levels], HALVINGS)
    region = [] if view.hides_mirrors else field.region(0.0)
    margins = [curve for level in view.margin_levels for curve in field.curves(level)]
    slacks = np.stack([on_sheet(ends) for ends in view.slack_strokes(window)], axis=1)
    if lane and len(slacks):
        slacks[:, :, 1] = lane * view.signs[view.slacks > 0, None]
    centre = view.solution.w
    return {
        "region": [outline.tolist() for outline in region],
        "boundary": [curve.tolist() for curve in field.curves(0.0)],
        "margins": [curve.tolist() for curve in margins],
        "slacks": slacks.tolist(),
        "starred": on_sheet(centre[None]).tolist() if view.is_ball and centre is not None else [],
    }


def _row_sets(view: View) -> Scene:
    rows = view.solution.rows
    assert rows is not None
    return {
        "support": np.flatnonzero(view.is_support).tolist(),
        "ringed": np.flatnonzero(view.is_on_margin).tolist(),
        "cases": [CASES[case] for case in rows.sets.cases(view.size, None)],
    }


def _duals(view: View) -> Scene:
    margins = view.signs * view.scores
    cap = float(view.caps.max())
    top = cap if cap < np.inf else 1.1 * (float(view.alpha.max()) or 1.0)
    low = min(margins.min(), view.level)
    high = max(margins.max(), view.level)
    pad = DUALS_PAD * (view.margin_span or 1.0)
    along = "score" if view.program.one_class else "margin y · score"
    return {
        "axes": [
            axis(low - pad, high + pad, along),
            axis(-DUALS_PAD * top, (1 + DUALS_PAD) * top, "α"),
        ],
        "rows": np.column_stack([margins, view.alpha, view.signs]).tolist(),
        "level": view.level,
        "top": top,
        "capped": cap < np.inf,
    }


def _values(view: View) -> str:
    solution = view.solution
    values = [f"objective {solution.objective:.5g}"]
    if solution.w is not None:
        name = "centre w (green)" if view.is_ball else "w"
        values.append(f"{name} = ({', '.join(f'{entry:.3g}' for entry in solution.w)})")
    if solution.radius is not None:
        values.append(f"radius {solution.radius:.3g}")
    if solution.b is not None and solution.rho is not None:
        values.append(f"ρ = {solution.rho:.3g}")
    if not view.has_row_sets:
        return "; ".join(values)
    if solution.offset_interval is not None:
        name = "ρ" if solution.b is None else "b"
        noise = OFFSET_NOISE * np.abs(view.scores).max()
        low, high = (f"{end if abs(end) > noise else 0:.3g}" for end in solution.offset_interval)
        values.append(f"{name} = {low}" if low == high else f"{name} ∈ [{low}, {high}]")
    support = f"{view.among(solution.support).sum()} support vectors"
    return "; ".join([*values, support + ", mirror images included" * view.hides_mirrors])
