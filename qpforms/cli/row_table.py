"""The CSV that --table writes: a line for each row, safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable

import numpy as np
import pandas
from numpy.typing import NDArray

from qpforms.cli.files import numerals
from qpforms.cli.files.columns import INDEX_NAMES
from qpforms.cli.files.dataset import Dataset
from qpforms.cli.predictions import Prediction
from qpforms.results.solution import Solution

# A spreadsheet drops leading zeros, and keeps 15 digits.
_SAFE_INTEGER = re.compile(r"0|-?[1-9]\d{0,14}")


def of_solution(solution: Solution, dataset: Dataset) -> bytes:
    frame = solution.to_frame()
    if dataset.labels:
        frame["label"] = _inert(dataset.labels.values)
        if "prediction" in frame:
            frame["prediction"] = _inert(frame["prediction"])
    elif dataset.targets is None:  # the ±1 of a one-class or paired program is the score's sign
        frame = frame.drop(columns=["label", "prediction"], errors="ignore")
    return _csv(frame.rename(columns={"prediction": "predicted"}), dataset)


def of_prediction(prediction: Prediction) -> bytes:
    dataset = prediction.dataset
    frame = pandas.DataFrame(index=pandas.Index(dataset.rows))
    if dataset.labels:
        frame["label"] = _inert(dataset.labels.values)
    if dataset.targets is not None:
        frame["target"] = dataset.targets
    if prediction.counts is None:
        frame["predicted"] = prediction.predicted
    else:
        frame["predicted"] = _inert(prediction.predicted.tolist())
        frame["score"] = prediction.scores
    if dataset.targets is not None:
        frame["residual"] = dataset.targets - prediction.scores
    return _csv(frame, dataset)


def _csv(frame: pandas.DataFrame, dataset: Dataset) -> bytes:
    """The frame, behind the columns that say which row of the file each line is."""
    table = dataset.table
    rows = np.resize(dataset.rows, len(frame))  # a paired program has each row twice
    frame = frame.rename_axis("row").reset_index()
    if table.lines is not None:
        frame.insert(1, "line", table.lines[rows])
    if (column := dataset.columns.id) is not None:
        name = table.name(column)
        is_free = isinstance(name, str) and name not in frame and name not in INDEX_NAMES
        frame.insert(0, _inert([name])[0] if is_free else "id", _ids(table.column(column)[rows]))
    content = frame.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    return content.encode("ascii" if content.isascii() else "utf-8-sig")  # Excel needs the mark


def _ids(cells: NDArray) -> NDArray:
    names = cells.astype(numerals.TEXT).tolist()
    if cells.dtype.kind == "f":
        names = [name.removesuffix(".0") for name in names]
    return _inert(int(name) if _SAFE_INTEGER.fullmatch(name) else name for name in names)


def _inert(values: Iterable[object]) -> NDArray:
    """An apostrophe before any text that a spreadsheet would take for a formula, date or number."""
    marked = [f"'{v}" if isinstance(v, str) and v and not v[0].isalpha() else v for v in values]
    return np.array(marked, dtype=object)
