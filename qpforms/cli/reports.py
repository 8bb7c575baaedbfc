"""What the command prints: what it read and what it found, as text or JSON."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from qpforms.checks.verdicts import Check, Report
from qpforms.cli.files.dataset import Dataset
from qpforms.cli.files.numerals import Label
from qpforms.cli.files.table import Column, counted, listed
from qpforms.cli.predictions import Prediction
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
    *("b", "rho", "epsilon", "radius", "offset_interval", "degenerate", "infeasibility"),
    *("xi", "alpha", "beta", "support", "on_margin", "violators"),
)


SHOWN_PREDICTIONS = 10
CONSTANT_ADVICE = {
    "soft_margin": "Try a larger --C, a --kernel, or --weights that favour the rarer class.",
    "svr": "Try a smaller --epsilon, a larger --C or a --kernel.",
}

Facts = dict[str, Any]


def describe(source: str, dataset: Dataset, kernel: Any = None) -> Facts:
    """What was read. Columns go by name, or by position if they have none."""
    table = dataset.table
    columns = dataset.columns
    labels = dataset.labels

    def name(column: Column | None) -> Column | None:
        return None if column is None else table.name(column)

    return {
        "file": source,
        "format": table.format,
        "rows": dataset.X.shape[0],
        "columns": dataset.X.shape[1],
        "features": dataset.names,
        "label": name(columns.label),
        "regression": dataset.targets is not None,
        "positive": labels and labels.positive,
        "negative": labels and labels.negative,
        "positive_rows": labels and int((labels.signs > 0).sum()),
        "weights": name(columns.weight),
        "id": name(columns.id),
        "ignored": list(map(name, columns.ignored)),
        "dropped_rows": np.delete(np.arange(table.height), dataset.rows),
        "kernel": kernel and repr(kernel),
        "notes": table.notes,
    }


def describe_prediction(source: str, prediction: Prediction) -> Facts:
    return {
        "input": describe(source, prediction.dataset),
        "predicted": prediction.predicted.tolist(),
        "scores": prediction.scores,
        "counts": prediction.counts,
        "judged": prediction.judged,
        "accuracy": prediction.accuracy,
        "rmse": prediction.rmse,
    }


def solution_text(
    read: Facts, solution: Solution, constant: Label | None, predicted: Facts | None
) -> str:
    parts = [_read_text(read, _label_use(read)), str(solution)]
    if constant is not None:
        parts.append(_constant_text(solution, constant))
    if predicted:
        parts.append(_prediction_text(predicted))
    return "\n\n".join(parts)


def solution_json(
    read: Facts, solution: Solution, constant: Label | None, predicted: Facts | None
) -> str:
    values = {name: getattr(solution, name) for name in _FULL}
    model = {"w": solution.primal.get("w"), **values, "constant": constant is not None}
    return _json({"input": read, **_brief(solution), **model, "prediction": predicted})


def checks_text(read: Facts, reports: dict[str, Report]) -> str:
    """The first solver's report, and then every solver's verdicts side by side."""
    names = ({"auto": "native", "clarabel": "Clarabel"}.get(name, name) for name in reports)
    lines = [["", *(cell for name in names for cell in (name, "worst KKT"))]]
    for checks in zip(*reports.values(), strict=True):
        cells = ((c.verdict, f"{max(s.kkt.worst for s in c.solutions):.0e}") for c in checks)
        lines.append([checks[0].name, *(cell for pair in cells for cell in pair)])
    first = next(iter(reports.values()))
    return f"{_read_text(read, _label_use(read))}\n\n{first}\n\n{text.table(lines)}"


def checks_json(read: Facts, reports: dict[str, Report]) -> str:
    first, *others = ([_check(check) for check in report] for report in reports.values())
    return _json({"input": read, "checks": first, "comparison": others[0] if others else None})


def _read_text(read: Facts, label_use: str, results: Iterable[tuple[str, str]] = ()) -> str:
    lines = [("format", read["format"]), ("features", listed(read["features"] or ()))]
    if read["label"] is not None:
        lines.append(("label", f"column {read['label']!r}: {label_use}"))
    lines += [(key, f"column {read[key]!r}") for key in ("weights", "id") if read[key] is not None]
    lines += [("left out", listed(read["ignored"])), ("kernel", read["kernel"])]
    lines += [("note", note) for note in read["notes"]]
    details = text.table([line for line in (*lines, *results) if line[1]], indent="  ")
    size = f"{counted(read['rows'], 'row')}, {counted(read['columns'], 'column')}"
    return f"{read['file']}: {size}.\n{details}".rstrip()


def _label_use(read: Facts) -> str:
    if read["regression"]:
        return "the numbers to predict"
    if not (positives := read["positive_rows"]):
        return "left out, as no labels are needed"
    return (
        f"+1 is {listed(read['positive'])} ({counted(positives, 'row')}), "
        f"-1 is {listed(read['negative'])} ({counted(read['rows'] - positives, 'row')})"
    )


def _constant_text(solution: Solution, constant: Label) -> str:
    assert solution.program is not None
    advice = CONSTANT_ADVICE.get(solution.program.name, "Try other parameters, or a --kernel.")
    if solution.program.regression:
        return f"The model is constant: it predicts {constant:.6g} for every row. {advice}"
    return f"The classifier is constant: it predicts {constant!r} for every training row. {advice}"


def _prediction_text(facts: Facts) -> str:
    values = facts["predicted"]
    if facts["counts"]:
        counts = facts["counts"].items()
        totals = (f"{label!r:.60} ({counted(count, 'row')})" for label, count in counts)
        results = [("predicted", listed(values, SHOWN_PREDICTIONS)), ("in all", ", ".join(totals))]
    else:
        results = [("predicted", text.numbers(values))]
    judged = f"on {counted(facts['judged'], 'row')}"
    if facts["accuracy"] is not None:
        results.append(("accuracy", f"{facts['accuracy']:.2%} {judged}"))
    if facts["rmse"] is not None:
        results.append(("rmse", f"{facts['rmse']:.6g} {judged}"))
    use = "compared with the predictions" if facts["judged"] else "left out"
    return _read_text(facts["input"], use, results)


def _check(check: Check) -> Facts:
    values = {
        key: getattr(check, key) for key in ("name", "verdict", "reason", "distance", "bound")
    }
    return {**values, "solutions": [_brief(solution) for solution in check.solutions]}


def _brief(solution: Solution) -> Facts:
    return {
        "program": solution.program and solution.program.name,
        "parameter": solution.parameter,
        "parameters": dict(solution.parameters),
        **{name: getattr(solution, name) for name in _BRIEF},
        "kkt": {**vars(solution.kkt), "worst": solution.kkt.worst},
    }


def _json(document: Facts) -> str:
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
