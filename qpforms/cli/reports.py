"""What the command prints: what it read and what it found, as text or JSON."""

import json
import math
from typing import Any

import numpy as np

from qpforms.checks.verdicts import Check, Report
from qpforms.cli.files.dataset import Dataset
from qpforms.cli.files.table import listed
from qpforms.results import text
from qpforms.results.solution import Solution

_BRIEF = (
    "status",
    "objective",
    "dual_objective",
    "gap",
    "w_error",
    "solver",
    "iterations",
    "seconds",
)
_FULL = (
    *("b", "rho", "offset_interval", "degenerate", "infeasibility"),
    *("xi", "alpha", "beta", "support", "on_margin", "violators"),
)


def describe(source: str, dataset: Dataset, kernel: Any) -> dict[str, Any]:
    """What was read. Columns go by name, or by position if they have none."""
    table, labels = dataset.table, dataset.labels
    return {
        "file": source,
        "format": table.format,
        "rows": dataset.X.shape[0],
        "columns": dataset.X.shape[1],
        "features": table.names and [table.name(k) for k in dataset.features],
        "label": None if dataset.label is None else table.name(dataset.label),
        "positive": labels and labels.positive,
        "negative": labels and labels.negative,
        "positive_rows": labels and int((labels.signs > 0).sum()),
        "weights": None if dataset.weight is None else table.name(dataset.weight),
        "ignored": [table.name(column) for column in dataset.ignored],
        "kernel": kernel and repr(kernel),
        "notes": table.notes,
    }


def solution_text(read: dict[str, Any], solution: Solution) -> str:
    return f"{_read_text(read)}\n\n{solution}"


def solution_json(read: dict[str, Any], solution: Solution) -> str:
    values = {name: getattr(solution, name) for name in _FULL}
    return _json({"input": read, **_brief(solution), "w": solution.primal.get("w"), **values})


def checks_text(read: dict[str, Any], reports: dict[str, Report]) -> str:
    """The first solver's report, and then every solver's verdicts side by side."""
    names = ({"auto": "native", "clarabel": "Clarabel"}.get(name, name) for name in reports)
    lines = [["", *(cell for name in names for cell in (name, "worst KKT"))]]
    for checks in zip(*reports.values(), strict=True):
        cells = ((c.verdict, f"{max(s.kkt.worst for s in c.solutions):.0e}") for c in checks)
        lines.append([checks[0].name, *(cell for pair in cells for cell in pair)])
    return f"{_read_text(read)}\n\n{next(iter(reports.values()))}\n\n{text.table(lines)}"


def checks_json(read: dict[str, Any], reports: dict[str, Report]) -> str:
    first, *others = ([_check(check) for check in report] for report in reports.values())
    return _json({"input": read, "checks": first, "comparison": others[0] if others else None})


def _read_text(read: dict[str, Any]) -> str:
    lines = [("format", read["format"]), ("features", listed(read["features"] or ()))]
    if read["label"] is not None:
        use = "left out, as no labels are needed"
        if positives := read["positive_rows"]:
            use = f"+1 is {listed(read['positive'])} ({positives:,} rows), "
            use += f"-1 is {listed(read['negative'])} ({read['rows'] - positives:,} rows)"
        lines.append(("label", f"column {read['label']!r}: {use}"))
    if read["weights"] is not None:
        lines.append(("weights", f"column {read['weights']!r}"))
    lines += [("left out", listed(read["ignored"])), ("kernel", read["kernel"])]
    lines += [("note", note) for note in read["notes"]]
    details = text.table([line for line in lines if line[1]], indent="  ")
    return (
        f"{read['file']}: {read['rows']:,} rows, {read['columns']:,} columns.\n{details}".rstrip()
    )


def _check(check: Check) -> dict[str, Any]:
    values = {
        key: getattr(check, key) for key in ("name", "verdict", "reason", "distance", "bound")
    }
    return {**values, "solutions": [_brief(solution) for solution in check.solutions]}


def _brief(solution: Solution) -> dict[str, Any]:
    return {
        "program": solution.program and solution.program.name,
        "parameter": solution.parameter,
        **{name: getattr(solution, name) for name in _BRIEF},
        "kkt": {**vars(solution.kkt), "worst": solution.kkt.worst},
    }


def _json(document: dict[str, Any]) -> str:
    return json.dumps(_plain(document), allow_nan=False)


def _plain(value: Any) -> Any:
    """Python's own types, with null for infinity and NaN, which JSON lacks."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else _plain(value.tolist())
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
