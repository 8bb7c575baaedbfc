"""Read a file by what it holds, whatever it is called."""

import codecs
import io
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from bs4.dammit import UnicodeDammit

from qpforms.cli.files import arff, arrays, libsvm, packing, parquet
from qpforms.cli.files.delimited import Layout, read_delimited
from qpforms.cli.files.table import Table
from qpforms.errors import InputError

ENCODINGS = ["utf-8", "windows-1252"]  # for a file without a byte-order mark
_BINARY = {b"PAR1": parquet.read_file, b"\x93NUM": arrays.read_npy, packing.ZIP: arrays.read_npz}

Source = TypeVar("Source")


def read_table(path: Path, layout: Layout) -> Table:
    """The layout is that of a text file, and means nothing to the other formats."""
    if path.is_dir():
        return _binary(parquet.read_folder, path)
    content, layers = packing.unpack(path.read_bytes())
    if not content.removeprefix(codecs.BOM_UTF8):
        raise InputError("The file is empty.")
    reader = _BINARY.get(content[:4])
    table = _binary(reader, io.BytesIO(content)) if reader else _text(content, layout)
    table.format = ", ".join([table.format, *layers])
    return table


def _binary(reader: Callable[[Source], Table], source: Source) -> Table:
    try:
        return reader(source)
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
    lines[: layout.skip] = [""] * min(layout.skip, len(lines))  # the others keep their numbers
    if arff.is_arff(lines):
        table = arff.read_arff(lines, layout.delimiter or ",")
    elif not layout.delimiter and libsvm.is_libsvm(lines):
        table = libsvm.read_libsvm(lines)
    else:
        table = read_delimited(lines, layout)
    if encoding != "utf-8":
        table.format += f", {encoding}"
    return table
