"""The rows that hold a classifier in place, as a table for its card."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qpforms.numerics.arrays import Array, Index
from qpforms.results import cards, text
from qpforms.results.row_results import RowResults, row_names

if TYPE_CHECKING:
    import pandas

SHOWN_ROWS = 8


def support_table(
    rows: RowResults, classes: NDArray, index: "pandas.Index | None", weights: Array | None
) -> str:
    """Those on the margin with the largest multipliers, and then the worst violators."""
    support = rows.sets.support
    violates = np.zeros(len(rows.alpha), dtype=bool)
    violates[rows.sets.violators] = True
    capped = support[violates[support]]
    free = support[~violates[support]]
    free = _largest(rows.alpha, free, max(SHOWN_ROWS - len(capped), SHOWN_ROWS // 2))
    capped = _largest(rows.alpha if rows.xi is None else rows.xi, capped, SHOWN_ROWS - len(free))
    shown = np.append(free, capped)

    columns = {"row": row_names(shown, index, rows)}
    if rows.signs is not None:
        labels = classes[(rows.signs[shown] > 0).astype(np.intp)]
        columns["label"] = [text.clip(label) for label in labels]
    for name, values in (
        ("weight", weights),
        ("target", rows.targets),
        ("score", rows.scores),
        ("ξ", rows.xi),
        ("α", rows.alpha),
        ("β", rows.beta),
    ):
        if values is not None:
            columns[name] = [f"{value + 0.0:.4g}" for value in values[shown % len(values)]]
    numeric = [k for k, name in enumerate(columns) if name != "label"]
    reasons = ["on the margin"] * len(free) + ["violates the margin"] * len(capped)
    columns["why it is a support vector"] = reasons
    written = cards.table(list(columns), zip(*columns.values(), strict=True), numeric)
    if weights is not None:
        note = "A row's α is capped at its weight times the cost of slack, and α + β is that cap."
        written += cards.line(note, faint=True) if rows.xi is not None else ""
    if more := len(support) - len(shown):
        written += cards.line(f"{more:,} more in to_frame()", faint=True)
    return written


def _largest(values: Array, rows: Index, count: int) -> Index:
    """Those of the rows with the largest values, in falling order."""
    if len(rows) > count:
        rows = np.sort(rows[np.argpartition(-values[rows], count)[:count]])
    return rows[np.argsort(-values[rows], kind="stable")]
