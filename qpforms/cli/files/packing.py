"""The bytes inside a compressed file."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

from qpforms.cli.files.table import listed
from qpforms.errors import InputError

ZIP = b"PK\x03\x04"
# Real tables shrink by less than MAX_RATIO. A file that shrank by more could fill the memory
# unawares, so it may unpack to ALWAYS_UNPACKED bytes only, which takes a second or two.
MAX_RATIO = 100
ALWAYS_UNPACKED = 2**29
PIECE = 2**24  # bytes at a time, so that Ctrl-C is heard

_OPENERS: dict[str, tuple[bytes, Callable[[io.BytesIO], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}
_UNREAD_ARCHIVES = {
    "tar": rb"(?s).{257}ustar[ \x00]",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "7-Zip": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a",
}
# zipfile raises RuntimeError for a password, or for a method that it lacks.
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def unpack(content: bytes) -> tuple[bytes, list[str]]:
    """The content without its compression, and the names of the layers that were taken off."""
    limit = max(ALWAYS_UNPACKED, MAX_RATIO * len(content))
    layers = []
    try:
        for name, (signature, opener) in _OPENERS.items():
            if re.match(signature, content):
                content = _read_at_most(opener(io.BytesIO(content)), limit)
                layers.append(name)
        if content.startswith(ZIP):
            archive = zipfile.ZipFile(io.BytesIO(content))
            _require_within(sum(member.file_size for member in archive.infolist()), limit)
            if member := _only_table(archive):
                content = _read_at_most(archive.open(member), limit)
                layers.append("zip")
    except _DAMAGE as error:
        raise InputError(f"The compressed file is damaged or cut short: {error}") from None
    for name, signature in _UNREAD_ARCHIVES.items():
        if re.match(signature, content):
            raise InputError(f"This is a {name} archive. Unpack it, and name the table in it.")
    return content, layers


def _read_at_most(stream: IO[bytes], limit: int) -> bytes:
    unpacked = io.BytesIO()
    with stream:
        while piece := stream.read(PIECE):
            unpacked.write(piece)
            _require_within(unpacked.tell(), limit)
    return unpacked.getvalue()


def _require_within(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"The file is too large: it unpacks to over {limit // 2**20:,} MiB, and over "
            f"{MAX_RATIO} times its own size. If that is right, store it uncompressed."
        )


def _only_table(archive: zipfile.ZipFile) -> str | None:
    """The name of a zip's one file, or None for NumPy's archive, which NumPy opens itself."""
    # Folders end in a slash, and macOS adds a folder of its own.
    names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
    if all(name.endswith(".npy") for name in names):
        return None
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        raise InputError("This is a workbook. Save the table as CSV.")
    if len(names) > 1:
        raise InputError(f"This zip archive holds {listed(names)}. Unpack it, and name one.")
    return names[0]
