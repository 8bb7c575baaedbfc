"""Read a file by what it holds, whatever it is called."""

import codecs
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from bs4.dammit import UnicodeDammit

from qpforms import extras
from qpforms.cli.files.delimited import Layout, read_delimited
from qpforms.cli.files.table import Table, listed
from qpforms.errors import InputError

ENCODINGS = ["utf-8", "windows-1252"]  # for a file without a byte-order mark
_LIBSVM_ROW = re.compile(r"\s*[^\s:,;#]+\s+(qid:\d+\s+)?\d+:[^\s:,;]+(\s+\d+:|\s*#|\s*$)")
_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def read_table(path: Path, layout: Layout) -> Table:
    content = path.read_bytes()
    if not content.removeprefix(codecs.BOM_UTF8):
        raise InputError("The file is empty.")
    binary = {b"PAR1": _parquet, b"\x93NUM": _npy, b"PK\x03\x04": _npz}.get(content[:4])
    if binary is None:
        return _text(content, layout)
    if layout != Layout():
        raise InputError("--encoding, --delimiter, --skip and --header are for text files only.")
    try:
        return binary(io.BytesIO(content))
    except (InputError, MemoryError, ModuleNotFoundError):
        raise
    except Exception as error:  # the readers have no common error for a damaged file
        raise InputError(f"The file is damaged, or holds more than plain arrays: {error}") from None


def _text(content: bytes, layout: Layout) -> Table:
    given = [layout.encoding] if layout.encoding else []
    decoded = UnicodeDammit(content, given, user_encodings=ENCODINGS)
    text = decoded.unicode_markup or ""
    encoding = decoded.original_encoding
    if given and [encoding] != given:
        raise InputError(f"The file is not in the --encoding {layout.encoding}.")
    if "\0" in text or decoded.contains_replacement_characters:
        raise InputError(
            "The file is not Parquet, NumPy or plain text. If it is text, name its --encoding or "
            "remove its NUL characters; otherwise save it as CSV."
        )
    lines = [line.rstrip("\n") for line in io.StringIO(text.removeprefix("\ufeff"), newline=None)]
    lines[: layout.skip] = [""] * min(layout.skip, len(lines))
    is_libsvm = not layout.delimiter and any(map(_LIBSVM_ROW.match, lines[layout.skip :][:100]))
    table = _libsvm(lines) if is_libsvm else read_delimited(lines, layout)
    if encoding != "utf-8":
        table.format += f", {encoding}"
    return table


def _libsvm(lines: list[str]) -> Table:
    from sklearn.datasets import load_svmlight_file

    def load(part: list[str]) -> Any:
        return load_svmlight_file(io.BytesIO("\n".join(part).encode()))

    try:
        X, y = load(lines)
    except (ValueError, OverflowError) as error:
        low = 0
        high = len(lines)  # the reader names no line, so halve the file until one is left
        while high - low > 1:
            middle = (low + high) // 2
            try:
                load(lines[low:middle])
                low = middle
            except (ValueError, OverflowError):
                high = middle
        raise InputError(
            f"Line {low + 1} is no LIBSVM row: {lines[low]!r:.60} ({error})."
        ) from None
    numbers = np.flatnonzero([line.strip()[:1] not in ("", "#") for line in lines]) + 1
    return Table("LIBSVM", scipy.sparse.csr_array(X), None, numbers, {"label": y}, "label")


def _parquet(file: io.BytesIO) -> Table:
    import pandas

    extras.require("pyarrow", "parquet")
    frame = pandas.read_parquet(file)
    table = Table("Parquet", frame, list(map(str, frame.columns)))
    if not isinstance(frame.index, pandas.RangeIndex):
        table.notes.append("left out the dataframe's index")
    return table


def _npy(file: io.BytesIO) -> Table:
    return _array("NumPy array", np.load(file))


def _npz(file: io.BytesIO) -> Table:
    arrays = dict(np.load(file))
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise InputError("This is a workbook or a zip archive. Save the table as CSV.")
    file.seek(0)
    if "format" in arrays:
        X = scipy.sparse.csr_array(scipy.sparse.load_npz(file))
        arrays = {}
    elif all(part in arrays for part in _SPARSE_PARTS):
        *parts, shape = (arrays.pop(part) for part in _SPARSE_PARTS)
        X = scipy.sparse.csr_array(tuple(parts), shape=tuple(shape))
        X.check_format()
    else:
        keys = [key for key in arrays if key.lower() == "x"]
        keys = keys or [key for key in arrays if arrays[key].ndim == 2] or list(arrays)
        if len(keys) != 1:
            raise InputError(f"The archive holds {listed(arrays)}. Call the rows X, the labels y.")
        X = arrays.pop(keys[0])
    table = _array("NumPy archive", X)
    n = table.cells.shape[0]
    table.vectors = {key: a.ravel() for key, a in arrays.items() if a.shape in ((n,), (n, 1))}
    named = [key for key in arrays if key.lower() == "y"] or list(table.vectors)
    if len(named) == 1:
        if (label := named[0]) not in table.vectors:
            raise InputError(f"{label} has the shape {arrays[label].shape}, but X has {n} rows.")
        table.label = label
    if others := [key for key in arrays if key not in table.vectors]:
        table.notes.append(f"left out the arrays {listed(others)}")
    return table


def _array(kind: str, array: Any) -> Table:
    if array.dtype.names:
        import pandas

        return Table(kind, pandas.DataFrame(array), list(array.dtype.names))
    if array.ndim not in (1, 2):
        raise InputError(f"The array must have rows and columns, but its shape is {array.shape}.")
    return Table(kind, array[:, None] if array.ndim == 1 else array)
