"""The files that `qpforms solve` writes: the per-row table and the plot."""

import csv
import io
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from qpforms import extras
from qpforms.cli.files.dataset import Dataset
from qpforms.errors import InputError
from qpforms.results.solution import Solution

PICTURES = (".png", ".svg", ".pdf")


def require_writable(source: Path, table: Path | None, plot: Path | None) -> None:
    """Refuse before the solve whatever would stop the files from being written after it."""
    if plot and plot.suffix.lower() not in PICTURES:
        raise InputError(f"--plot {plot} must end in one of {', '.join(PICTURES)}.")
    if plot:
        extras.require("matplotlib", "notebook")
    if table and table.suffix.lower() in (".parquet", ".xlsx", ".json", ".npy", ".npz"):
        raise InputError(f"--table writes CSV, so {table} would mislead. End it in .csv.")
    if table and plot and table.resolve() == plot.resolve():
        raise InputError("--table and --plot must be different files.")
    for path in filter(None, (table, plot)):
        folder = path.resolve().parent
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"Cannot write {path}: its folder is missing or read-only.")
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise InputError(f"Cannot write {path}: it is read-only, or not a plain file.")
        if path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"Cannot write {path}: it is the input file.")


def write(solution: Solution, dataset: Dataset, table: Path | None, plot: Path | None) -> None:
    """No file is replaced until all are complete."""
    contents = {}
    if table:
        contents[table.resolve()] = _table(solution, dataset)
    if plot:
        contents[plot.resolve()] = _picture(solution, plot.suffix[1:].lower())
    with ExitStack() as cleanup:
        drafts = {}
        for path, content in contents.items():
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(dir=path.parent))
            drafts[path] = draft = Path(folder, path.name)
            draft.write_bytes(content)
            if path.exists():
                shutil.copymode(path, draft)
        for path, draft in drafts.items():
            draft.replace(path)


def _table(solution: Solution, dataset: Dataset) -> bytes:
    frame = solution.to_frame()
    labels = dataset.labels
    frame = frame.drop(columns=["label", "prediction"], errors="ignore")
    if labels:
        for name, values in (("predicted", solution.predict(dataset.X)), ("label", labels.values)):
            frame.insert(0, name, np.array([_inert(value) for value in values], dtype=object))
    if dataset.table.lines is not None:  # a paired program has each line twice
        frame.insert(0, "line", np.resize(dataset.table.lines, len(frame)))
    content = frame.to_csv(quoting=csv.QUOTE_NONNUMERIC)
    return content.encode("ascii" if content.isascii() else "utf-8-sig")  # Excel needs the mark


def _inert(label: Any) -> Any:
    """Text behind an apostrophe, if a spreadsheet would take it for a formula, date or number."""
    return f"'{label}" if isinstance(label, str) and not label[:1].isalpha() else label


def _picture(solution: Solution, kind: str) -> bytes:
    from matplotlib.figure import Figure

    from qpforms import plot

    figure = Figure(layout="constrained")
    picture = io.BytesIO()
    plot.boundary(solution, ax=figure.subplots())
    figure.savefig(picture, format=kind, dpi=150)
    return picture.getvalue()
