"""A Solution as text and as a card."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from qpforms.data import inputs
from qpforms.numerics.arrays import Array, Index
from qpforms.results import cards, text
from qpforms.results.constraints import Constraint
from qpforms.results.degeneracy import DEGENERATE
from qpforms.results.exact_answer import spell
from qpforms.results.row_results import RowResults, row_names
from qpforms.results.support_table import support_table

if TYPE_CHECKING:
    from qpforms.results.solution import Solution

SHOWN_VARIABLES, SHOWN_CONSTRAINTS = 8, 20
NOT_PROVEN = "not proven"


def as_text(solution: "Solution", constraints: Mapping[str, Constraint]) -> str:
    lines = [("status", f"{status_of(solution)} ({_ran(solution)})"), *_summary(solution).items()]
    for name, rows in solution.rows.sets._asdict().items() if solution.rows else ():
        lines.append((name, f"{len(rows):,}{_listed(solution, ': ', rows)}"))
    lines += _duals(solution, constraints)
    return f"Solution of {solution.title}\n{text.table([*lines, *_notes(solution)], indent='  ')}"


def as_card(solution: "Solution", constraints: Mapping[str, Constraint]) -> str:
    values = {name: cards.plain_zeros(value) for name, value in _summary(solution).items()}
    rows, classifier = solution.rows, solution.classifier
    parts = []
    if rows is not None and classifier is not None:
        values["rows"] = _row_counts(rows)
        if solution.w is not None and (classifier.columns or len(solution.w) > text.SHOWN):
            values["w"] = text.largest_numbers(classifier.columns, solution.w)
        has_own_labels = classifier.classes.tolist() != [-1, 1]
        if solution.program and solution.program.labelled and has_own_labels:
            negative, positive = map(text.clip, classifier.classes.tolist())
            values["labels"] = f"{positive} is +1, and {negative} is −1"
        if len(rows.sets.support) and not rows.is_lazy:
            parts.append(
                support_table(rows, classifier.classes, solution.index, _weights(solution))
            )
        if parts and solution.status != "optimal":
            note = "The numbers are this point's; the reasons are the optimum's."
            parts.append(cards.line(note, faint=True))
    summary = cards.table(
        None, [*values.items(), *_duals(solution, constraints), *_notes(solution)]
    )
    aside = f"{NOT_PROVEN}; " * _is_unproven(solution) + _ran(solution)
    return cards.card(solution.title, solution.status, aside, summary, *parts)


def _is_unproven(solution: "Solution") -> bool:
    return solution.status == "optimal" and solution.gap is None


def status_of(solution: "Solution") -> str:
    return f"{solution.status}, {NOT_PROVEN}" if _is_unproven(solution) else solution.status


def _ran(solution: "Solution") -> str:
    return f"{solution.solver}, {solution.seconds:.2g} s"


def _summary(solution: "Solution") -> dict[str, str]:
    if (weights := solution.infeasibility) is not None:
        return {"proof": _infeasibility(solution, weights)}
    lines = {"objective": f"{solution.objective:.10g}"}
    if solution.gap is not None:
        lines["gap"] = f"{solution.gap:.1e}"
    for name, bound in list(solution.error_bounds.items())[:SHOWN_VARIABLES]:
        lines[f"{text.clip(name)}_error"] = f"{bound:.1e}"
    if (exact := solution.exact) is not None and exact.objective is not None:
        lines["exact"] = f"objective {spell(exact.objective)}, gap {exact.gap}"
    names = [name for name in solution.primal if name != "xi" or not solution.program]
    for name in names[:SHOWN_VARIABLES]:
        key = f"{name} (variable)" if name in (*lines, "kkt") else text.clip(name)
        lines[key] = text.numbers(solution.primal[name])
    if solution.radius is not None:
        lines["radius"] = text.numbers(solution.radius)
    if (interval := solution.offset_interval) and len(set(map(text.numbers, interval))) > 1:
        lines["offset_interval"] = f"[{text.numbers(interval[0])}, {text.numbers(interval[1])}]"
    kkt = solution.kkt
    residuals = ", ".join(f"{name} {value:.0e}" for name, value in vars(kkt).items())
    if kkt.where and solution.status != "optimal":
        residuals += f"; worst at {_entry(*kkt.where)}"
    return lines | {"kkt": residuals}


def _infeasibility(solution: "Solution", weights: Any) -> str:
    if not isinstance(weights, Mapping):
        rows: Any = weights if inputs.is_dask(weights) else np.flatnonzero(weights)
        return "the class hulls meet" + _listed(solution, ", in a point made of rows ", rows)
    named = []
    for label, multipliers in weights.items():
        places = np.argwhere(multipliers).tolist()
        shown = ", ".join(
            str(each[0] if len(each) == 1 else tuple(each)) for each in places[: text.SHOWN] if each
        )
        more = f", ... {len(places):,} in all" if len(places) > text.SHOWN else ""
        named += [text.clip(label) + (f" [{shown}{more}]" if shown else "")] if places else []
    more = len(named) - SHOWN_CONSTRAINTS
    listed = "; ".join(named[:SHOWN_CONSTRAINTS]) + (f"; and {more:,} more" if more > 0 else "")
    return f"these constraints conflict: {listed}"


def _entry(name: str, index: object) -> str:
    return text.clip(name) if index == () else f"{text.clip(name)}[{text.clip(index).strip('()')}]"


def _duals(solution: "Solution", constraints: Mapping[str, Constraint]) -> list[tuple[str, str]]:
    """Each constraint's multipliers, and how much of it is active."""
    per_row = ("slack", *solution.program.margin_labels) if solution.program else ()
    lines = []
    for label, (dual, _, active) in list(constraints.items())[:SHOWN_CONSTRAINTS]:
        values = text.numbers(dual)
        if np.size(dual) > text.SHOWN and label in per_row:  # which to_frame() lists
            values = f"up to {np.max(dual):.6g}"
        elif np.size(dual) > text.SHOWN and np.ndim(dual) == 1:
            values = text.largest_numbers(None, dual)
        if active is not None and np.ndim(active):
            values += f"; {np.count_nonzero(active):,} of {np.size(active):,} active"
        elif active is not None:
            values += "; active" if active else "; inactive"
        lines.append((f"dual {text.clip(label)}", values))
    if more := len(constraints) - len(lines):
        lines.append(("duals", f"{more:,} more in constraint_frame()"))
    return lines


def _row_counts(rows: RowResults) -> str:
    support, on_margin, violators = map(len, rows.sets)
    size = len(rows.scores)
    absent = ""
    if not rows.is_lazy and rows.is_absent is not None:
        count = np.count_nonzero(np.resize(rows.is_absent, size))
        absent = f", {count:,} of them of weight 0"
    return (
        f"{support:,} support vectors of {size:,}{absent}; "
        f"{on_margin:,} on the margin, {violators:,} violators"
    )


def _weights(solution: "Solution") -> Array | None:
    """The rows' weights, where some are not 1."""
    data = solution.data
    return None if data is None or (data.weights == 1).all() else data.weights


def _notes(solution: "Solution") -> list[tuple[str, str]]:
    notes = {"degenerate": solution.degenerate and DEGENERATE, "advice": solution.advice}
    return [(name, note) for name, note in notes.items() if note]


def _listed(solution: "Solution", lead: str, rows: Index) -> str:
    """The names of the first few rows, unless reading them would cost a pass over the data."""
    if not len(rows) or inputs.is_dask(rows):
        return ""
    shown = rows[: 2 * text.SHOWN]
    more = ", ..." if len(shown) < len(rows) else ""
    return lead + ", ".join(row_names(shown, solution.index, solution.rows)) + more
