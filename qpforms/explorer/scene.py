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
from qpforms.plot.box import Box
from qpforms.plot.field import on_sheet
from qpforms.plot.layers import line_samples
from qpforms.plot.plane import Window
from qpforms.plot.view import View, title
from qpforms.results.degeneracy import DEGENERATE
from qpforms.results.solution import Solution, Status

Scene = dict[str, Any]

HALVINGS = 4  # of a curved field's cells, which makes them no wider than a pixel
LANE = 0.35  # the height of label +1 in the strip
DUALS_PAD = 0.08  # of the axis of α
OFFSET_NOISE = 1e-12  # of the scores: an offset below this is written as 0

INFEASIBLE = (
    "No boundary separates the classes. The ringed points prove it: a weighted mean of those of "
    "one class equals a weighted mean of those of the other. Move one, or choose soft_margin."
)
COMMON_POINT = " The green dot is that mean."
NO_CLASSIFIER = (
    f"{DEGENERATE}: the origin lies amid the points. "
    "Drag them to one side of it, or choose svdd or the RBF kernel."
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
        note = f"{DEGENERATE}. {solution.advice}" if program.labelled else NO_CLASSIFIER
        return scene | {"note": note}
    scene |= _tube(view, window) if program.regression else _geometry(view, window, scene["lane"])
    scene["values"] = _values(view)
    if solution.status != Status.OPTIMAL:
        return scene | {"note": UNCERTIFIED}
    if not scene["boundary"]:
        scene["note"] = view.no_boundary_note
    return scene | _row_sets(view) | {"duals": _duals(view)}


def _overlap(view: View, weights: Array) -> Scene:
    common = [] if view.has_kernel else on_sheet(weights[None] @ view.points).tolist()
    note = INFEASIBLE + COMMON_POINT if common else INFEASIBLE
    return {"note": note, "ringed": np.flatnonzero(weights).tolist(), "starred": common}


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


def _tube(view: View, window: Window) -> Scene:
    x = line_samples(view.points[:, 0], window)
    middle = np.column_stack([x, view.solution.decision_function(x)])
    rise = np.array([0.0, view.epsilon])
    upper = middle + rise
    lower = middle - rise
    rows = np.column_stack([view.points, view.targets])
    feet = np.column_stack([view.points, view.targets + view.moves])
    return {
        "region": [np.vstack([upper, lower[::-1]]).tolist()],
        "boundary": [middle.tolist()],
        "margins": [upper.tolist(), lower.tolist()],
        "slacks": np.stack([rows, feet], axis=1)[view.slacks > 0].tolist(),
    }


def _row_sets(view: View) -> Scene:
    return {
        "support": np.flatnonzero(view.is_support).tolist(),
        "ringed": np.flatnonzero(view.is_on_margin).tolist(),
        "edge": view.places.edge,
    }


def _duals(view: View) -> Scene:
    box = Box(view)
    pad = DUALS_PAD * (box.top - box.bottom)
    across, up = box.axis_names
    return {
        "axes": [axis(*box.ends, across), axis(box.bottom - pad, box.top + pad, up)],
        "rows": np.column_stack([box.rows, view.signs]).tolist(),
        "slacks": view.slacks.tolist(),
        "cases": [
            {
                "name": case.name,
                "place": case.place,
                "members": np.flatnonzero(case.members).tolist(),
                "steps": [step.tolist() for step in case.steps],
            }
            for case in box.cases
        ],
    }


def _values(view: View) -> list[str]:
    solution = view.solution
    values = [f"objective {solution.objective:.5g}"]
    if solution.w is not None:
        name = "centre w (green)" if view.is_ball else "w"
        values.append(f"{name} = ({', '.join(f'{entry:.3g}' for entry in solution.w)})")
    if solution.radius is not None:
        values.append(f"radius {solution.radius:.3g}")
    if solution.b is not None and solution.rho is not None:
        values.append(f"ρ = {solution.rho:.3g}")
    if "epsilon" in solution.primal:
        values.append(f"ε = {view.epsilon:.3g}")
    if not view.has_row_sets:
        return values
    if solution.offset_interval is not None and not view.is_ball:  # the radius stands for ρ
        name = "ρ" if solution.b is None else "b"
        noise = OFFSET_NOISE * np.abs(view.scores).max()
        low, high = (f"{end if abs(end) > noise else 0:.3g}" for end in solution.offset_interval)
        values.append(f"{name} = {low}" if low == high else f"{name} ∈ [{low}, {high}]")
    support = f"{view.among(solution.support).sum()} support vectors"
    return [*values, f"{support}, mirror images included" if view.hides_mirrors else support]
