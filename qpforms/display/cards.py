"""Solutions and checks as short HTML. Colours are inherited or translucent, for any theme."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from qpforms import text
from qpforms.core.arrays import Array, Index

if TYPE_CHECKING:
    from qpforms.solution import Solution
    from qpforms.verdicts import Check

SUPPORT_ROWS = 8
PROOF_CASES = ("I", "II", "IIIa", "IIIb")

_GOOD, _BAD, _UNSURE = ("✓", "0,158,115"), ("✗", "213,94,0"), ("?", "230,159,0")
_BADGES = {
    "optimal": _GOOD,
    "holds": _GOOD,
    "fails": _BAD,
    "infeasible": _BAD,
    "unbounded": _BAD,
    "not_applicable": ("–", "128,128,128"),
}
_GREEK = {"xi": "ξ", "alpha": "α", "beta": "β"}


def solution(solution: "Solution") -> str:
    lines, parts = [(name, _plain_zeros(value)) for name, value in solution.summary()[1:]], []
    if solution.classifier is not None and solution.support is not None:
        assert solution.on_margin is not None and solution.violators is not None
        values = {k: v for k, v in lines if k not in ("support", "on_margin", "violators")}
        values["rows"] = (
            f"{len(solution.support):,} support vectors of {len(solution.alpha):,}; "
            f"{len(solution.on_margin):,} on the margin, "
            f"{len(solution.violators):,} violators"
        )
        if solution.w is not None and solution.classifier.columns:
            values["w"] = _named(solution.classifier.columns, solution.w)
        lines, parts = list(values.items()), [_support(solution)]
    ran = f"{solution.solver}, {solution.seconds:.2g} s"
    return _card(solution.title, solution.status, ran, _table(None, lines), *parts)


def check(check: "Check") -> str:
    header, *sides = [list(map(_plain_zeros, line)) for line in check.sides()]
    evidence = ""
    if not np.isnan(check.distance):
        evidence = _plain_zeros(f"distance {check.distance:.1e}, error bound {check.bound:.1e}")
    parts = [_line(check.reason), _table(header, sides, numeric=range(2, len(header)))]
    if check.cases is not None and check.solutions[0].lists_rows:
        counts = {case: np.count_nonzero(check.cases == case) for case in PROOF_CASES}
        listed = ", ".join(f"{count:,} in case {case}" for case, count in counts.items() if count)
        parts.append(_line(f"Rows in the proof: {listed}.", faint=True))
    return _card(check.name, check.verdict, evidence, *parts)


def _support(solution: "Solution") -> str:
    """The rows that hold the classifier in place: those on the margin, then the worst violators."""
    support, values = solution.support, solution._row_columns()
    assert support is not None and solution.classifier is not None
    if not (len(support) and solution.lists_rows):
        return ""
    violates = np.zeros(len(values["alpha"]), dtype=bool)
    violates[solution.violators] = True
    capped, free = support[violates[support]], support[~violates[support]]
    free = _largest(values["alpha"], free, max(SUPPORT_ROWS - len(capped), SUPPORT_ROWS // 2))
    capped = _largest(values.get("xi", values["alpha"]), capped, SUPPORT_ROWS - len(free))
    shown = np.append(free, capped)

    columns: dict[str, Any] = {"row": solution.row_names(shown)}
    if solution.signs is not None:
        labels = solution.classifier.classes[(solution.signs[shown] > 0).astype(int)]
        columns["label"] = [text.clip(label) for label in labels]
    for name, column in values.items():
        columns[_GREEK.get(name, name)] = [f"{value + 0.0:.4g}" for value in column[shown]]
    numeric = [i for i, name in enumerate(columns) if name != "label"]
    reasons = ["on the margin"] * len(free) + ["violates the margin"] * len(capped)
    columns["why it is a support vector"] = reasons
    table = _table(list(columns), zip(*columns.values(), strict=True), numeric)
    if more := len(support) - len(shown):
        table += _line(f"{more:,} more in to_frame()", faint=True)
    if solution.status != "optimal":
        table += _line("The numbers are this point's; the reasons are the optimum's.", faint=True)
    return table


def _largest(values: Array, rows: Index, count: int) -> Index:
    """Those of the rows with the largest values, in falling order."""
    if len(rows) > count:
        rows = np.sort(rows[np.argpartition(-values[rows], count)[:count]])
    return rows[np.argsort(-values[rows], kind="stable")]


def _plain_zeros(words: str) -> str:
    return re.sub(r"(?<![\d.])0(\.0)?e\+00", "0", words)


def _named(columns: Sequence[str], w: Any) -> str:
    pairs = zip(columns[: text.SHOWN], w, strict=False)
    shown = ", ".join(f"{text.clip(name)}: {value:.6g}" for name, value in pairs)
    return shown + (f", ... {len(w):,} in all" if len(w) > text.SHOWN else "")


def _card(title: str, state: str, aside: str, *parts: str) -> str:
    sign, rgb = _BADGES.get(state, _UNSURE)
    badge = f"background:rgba({rgb},.25);border-radius:1em;padding:.1em .7em;margin:0 .6em"
    frame = f"border-left:3px solid rgb({rgb});padding:.1em .8em;margin:.6em 0;overflow-x:auto"
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="{frame}">'
        f'<div style="margin-bottom:.4em"><strong>{_escape(title)}</strong> '
        f'<span style="{badge}">{sign} {_escape(state)}</span> '
        f'<span style="opacity:.75">{_escape(aside)}</span></div>{"".join(parts)}</div>'
    )


def _line(words: str, faint: bool = False) -> str:
    return f'<div style="margin:.3em 0;opacity:{0.75 if faint else 1}">{_escape(words)}</div>'


def _table(
    header: Sequence[str] | None, lines: Iterable[Sequence[Any]], numeric: Sequence[int] = ()
) -> str:
    """Without a header, the first column names each line."""

    def row(cells: Sequence[Any], headings: int) -> str:
        written = []
        for i, cell in enumerate(cells):
            tag, side = "th" if i < headings else "td", "right" if i in numeric else "left"
            style = f"text-align:{side};padding:.15em .6em;max-width:none"
            written.append(f'<{tag} style="{style}">{_escape(cell)}</{tag}>')
        return f'<tr style="background:none">{"".join(written)}</tr>'

    head = f"<thead>{row(header, len(header))}</thead>" if header else ""
    body = "".join(row(cells, 0 if header else 1) for cells in lines)
    style = "margin:.3em 0;table-layout:auto;width:auto;font-variant-numeric:tabular-nums"
    return f'<table style="{style}">{head}<tbody>{body}</tbody></table>'


def _escape(value: Any) -> str:
    # Not every front end honours the ignore classes, but none finds TeX across an element's edge.
    escaped = html.escape(str(value))
    return escaped.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
