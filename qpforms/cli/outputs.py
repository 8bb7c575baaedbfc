"""The files that `qpforms solve` writes: the per-row table and the plot."""

import io
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from qpforms import extras
from qpforms.errors import InputError
from qpforms.results.solution import Solution

PICTURES = (".png", ".svg", ".pdf")
NOT_CSV = (".parquet", ".xlsx", ".json", ".npy", ".npz", ".arff", ".gz", ".bz2", ".xz", ".zip")


def require_writable(sources: list[Path], table: Path | None, plot: Path | None) -> None:
    """Refuse before the solve whatever would stop the files from being written after it."""
    if plot and plot.suffix.lower() not in PICTURES:
        raise InputError(f"--plot {plot} must end in one of {', '.join(PICTURES)}.")
    if plot:
        extras.require("matplotlib", "notebook")
    if table and table.suffix.lower() in NOT_CSV:
        raise InputError(f"--table writes CSV, so {table} would mislead. End it in .csv.")
    if table and plot and table.resolve() == plot.resolve():
        raise InputError("--table and --plot must be different files.")
    for path in filter(None, (table, plot)):
        folder = path.resolve().parent
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"Cannot write {path}: its folder is missing or read-only.")
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise InputError(f"Cannot write {path}: it is read-only, or not a plain file.")
        for source in filter(Path.exists, sources):
            if path.exists() and path.samefile(source):
                raise InputError(f"Cannot write {path}: it is the input file.")
            if folder.is_relative_to(source.resolve()):
                raise InputError(f"Cannot write {path}: it is inside the input directory.")


def write(contents: dict[Path, bytes]) -> None:
    """No file is replaced until all are complete."""
    with ExitStack() as cleanup:
        drafts = {}
        for given, content in contents.items():
            path = given.resolve()
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(dir=path.parent))
            drafts[path] = draft = Path(folder, path.name)
            draft.write_bytes(content)
            if path.exists():
                shutil.copymode(path, draft)
        for path, draft in drafts.items():
            draft.replace(path)


def picture(solution: Solution, path: Path) -> bytes:
    from matplotlib.figure import Figure

    from qpforms import plot

    figure = Figure(layout="constrained")
    content = io.BytesIO()
    plot.boundary(solution, ax=figure.subplots())
    figure.savefig(content, format=path.suffix[1:].lower(), dpi=150)
    return content.getvalue()
