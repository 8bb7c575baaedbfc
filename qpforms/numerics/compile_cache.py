"""A disk cache for compiled functions that follows all of their source, not just one file."""

import contextlib
import functools
import hashlib
import inspect
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache

PACKAGE = __name__.partition(".")[0]
# The folder that holds the package, however deep in it this module lies.
ROOT = Path(sys.modules[PACKAGE].__path__[0]).parent
STARTED = time.time()
STAMP_LENGTH = 16  # 64 bits tell versions apart, and keep paths short enough for Windows
# An import statement: what follows `from`, and its names. A syntax tree would slow every start.
IMPORT = re.compile(r"\n *(?:from ([\w.]+) )?import (\((?:#.*|[^)#])*|.*)")


class _StampedNames(CompileResultCacheImpl):
    """Puts the stamp in each file's name, so that another version's files are never opened."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.stamp = _stamp(inspect.getfile(function))
        self.prefix = ""
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        self.prefix = f"{fullname}-"
        return super().get_filename_base(self.prefix + self.stamp, abiflags)


class StampedCache(FunctionCache):
    """numba's own cache watches one file, and so misses helpers and constants from any other."""

    _impl_class = _StampedNames

    def save_overload(self, sig: object, data: object) -> None:
        super().save_overload(sig, data)
        names: Any = self._impl
        with contextlib.suppress(OSError):  # another process may be tidying up too
            for path in Path(self.cache_path).glob(f"{names.prefix}*.nb[ci]"):
                if names.stamp not in path.name:
                    path.unlink()


def _stamp(file: str) -> str:
    """A digest of a module and of all that it imports from the package, directly or not."""
    sources = _sources(file)
    for source in sources:
        status = os.stat(source)
        # After an upgrade or an edit under a running process, files no longer tell what it runs.
        if STARTED < max(status.st_mtime, status.st_ctime) <= time.time():
            raise RuntimeError(f"{source} has changed since this process imported {PACKAGE}.")
    return _digest(sources)


@functools.cache
def _digest(sources: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for source in sources:
        name = source.removeprefix(str(ROOT))  # compiled code refers to its modules by name
        digest.update(f"{name}\0{_text(source)}\0".encode())
    return digest.hexdigest()[:STAMP_LENGTH]


@functools.cache
def _sources(file: str) -> tuple[str, ...]:
    found = {file}
    unread = [file]
    while unread:
        new = _imported_files(unread.pop()) - found
        found |= new
        unread += new
    return tuple(sorted(found))


@functools.cache
def _imported_files(file: str) -> frozenset[str]:
    candidates = []
    for path in _imported_paths(file):
        candidates += [f"{path}.py", os.path.join(path, "__init__.py")]
    return frozenset(filter(_is_file, candidates))


def _imported_paths(file: str) -> Iterator[str]:
    """Where each name that a file imports from the package would lie, if it were a module."""
    for origin, listed in IMPORT.findall("\n" + _text(file)):
        names = re.findall(r"[\w.]+", listed)
        if origin:
            names = [origin, *(f"{origin.removesuffix('.')}.{name}" for name in names)]
        for name in names:
            dots = len(name) - len(name.lstrip("."))
            parts = filter(None, name.split("."))
            if dots:
                yield os.path.join(Path(file).parents[dots - 1], *parts)
            elif name.partition(".")[0] == PACKAGE:
                yield os.path.join(ROOT, *parts)


_is_file = functools.cache(os.path.isfile)


@functools.cache
def _text(file: str) -> str:
    return Path(file).read_text("utf-8")
