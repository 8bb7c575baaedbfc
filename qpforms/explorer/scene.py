"""What the browser draws, as JSON in the data's own coordinates. One column lies along y = 0."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from qpforms.form.programs import Program
from qpforms.numerics.arrays import Array
from qpforms.plot.plane import Field, Window
from qpforms.plot.view import View, title
from qpforms.results.solution import Solution, Status

KERNEL_GRID = 48

INFEASIBLE = (
    "No boundary separates the classes. The ringed points prove it: a weighted mean of those of "
    "one class equals a weighted mean of those of the other. Move one, or choose soft_margin."
)
NO_CLASSIFIER = (
    "w = 0, so there is no classifier: the origin lies amid the points. "
    "Drag them to one side of it{remedy}, or choose the RBF kernel."
)
UNCERTIFIED = "The solver stopped without proof of optimality, so this picture may be inexact."


def describe(
    program: Program, window: Window, solution: Solution | None, refusal: str | None
) -> dict[str, Any]:
    scene: dict[str, Any] = {
        "axes": [_axis(*ends) for ends in zip(window.low, window.high, strict=True)],
        "labelled": program.labelled,
        "title": program.name,
        "note": refusal,
    }
    if solution is None:
        return scene
    view = View(solution)
    scene |= {"title": title(solution), "mirrored": program.paired and not view.has_kernel}
    if solution.infeasibility is not None:
        common = [] if view.has_kernel else [solution.infeasibility @ view.points]
        ringed = np.flatnonzero(solution.infeasibility).tolist()
        return scene | {"note": INFEASIBLE, "ringed": ringed, "common": _planar(common)}
    if solution.classifier is None:
        return scene | {"note": UNCERTIFIED}

    residuals = vars(solution.kkt) | {"gap": solution.gap}
    scene["residuals"] = {name: f"{value:.0e}" for name, value in residuals.items()}
    if solution.degenerate:
        remedy = ", raise ν" if program.parameter == "nu" else ""
        return scene | {"note": NO_CLASSIFIER.format(remedy=remedy)}
    if solution.status != Status.OPTIMAL:
        scene["note"] = UNCERTIFIED
    return scene | _geometry(view, window) | _duals(view) | {"values": _values(view)}


def _geometry(view: View, window: Window) -> dict[str, Any]:
    solution = view.solution
    d = len(window.low)
    sheet = window if d == 2 else Window(np.append(window.low, -1), np.append(window.high, 1), True)
    side = KERNEL_GRID if view.has_kernel else 2
    field = Field(lambda at: solution.decision_function(at[:, :d]), sheet, side)
    slacks = []
    if solution.w is not None and solution.w.any():
        short = view.slacks > 0
        start = view.points[short]
        rises = (view.signs * view.slacks)[short]
        ends = _planar(start), _planar(window.feet(start, solution.w, rises))
        slacks = list(zip(*ends, strict=True))
    shaded = not (view.has_kernel and view.program.paired)
    margins = [*field.curves(1.0), *field.curves(-1.0)] if view.level else []
    return {
        "region": [outline.tolist() for outline in field.region(0.0)] if shaded else [],
        "boundary": [curve.tolist() for curve in field.curves(0.0)],
        "margins": [curve.tolist() for curve in margins],
        "slacks": slacks,
    }


def _duals(view: View) -> dict[str, Any]:
    solution = view.solution
    margins = view.signs * view.scores
    cap = float(view.caps.max())
    top = cap if cap < np.inf else 1.1 * (float(view.alpha.max()) or 1.0)
    low, high = min(margins.min(), view.level), max(margins.max(), view.level)
    pad = 0.08 * (high - low or 1.0)
    return {
        "support": np.flatnonzero(view.is_support).tolist(),
        "ringed": np.flatnonzero(view.among(solution.on_margin)).tolist(),
        "duals": {
            "axes": [_axis(low - pad, high + pad), _axis(-0.08 * top, 1.08 * top)],
            "rows": np.column_stack([margins, view.alpha, view.signs]).tolist(),
            "level": view.level,
            "top": top,
            "capped": cap < np.inf,
        },
    }


def _values(view: View) -> str:
    solution = view.solution
    values = [f"objective {solution.objective:.5g}"]
    if solution.w is not None:
        values.append(f"w = ({', '.join(f'{entry:.3g}' for entry in solution.w)})")
    if solution.offset_interval is not None:
        name = "ρ" if solution.b is None else "b"
        noise = 1e-12 * np.abs(view.scores).max()
        low, high = (f"{end if abs(end) > noise else 0:.3g}" for end in solution.offset_interval)
        values.append(f"{name} = {low}" if low == high else f"{name} ∈ [{low}, {high}]")
    return "; ".join([*values, f"{view.among(solution.support).sum()} support vectors"])


def _axis(low: float, high: float) -> dict[str, Any]:
    ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high))
    inside = ticks[(low <= ticks) & (ticks <= high)]
    return {"low": float(low), "high": float(high), "ticks": inside.tolist()}


def _planar(points: Array | list[Array]) -> list[list[float]]:
    return [[*point, 0.0][:2] for point in np.asarray(points).tolist()]
