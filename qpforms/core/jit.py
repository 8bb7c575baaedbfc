"""Compilation of scalar loops, and a disk cache that follows all of their source."""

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

import numba
from llvmlite import ir
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.extending import intrinsic

REORDERED: Any = {"fastmath": {"reassoc", "contract"}}
# For helpers inside compiled loops. Counting references to a short row would cost more than its
# sum, so they count none: they may allocate nothing, and return an array only as `borrowed`.
INNER: Any = {"_nrt": False, "error_model": "numpy", "forceinline": True}

PACKAGE = __name__.partition(".")[0]
# The folder that holds the package, however deep in it this module lies.
ROOT = Path(sys.modules[PACKAGE].__path__[0]).parent
STARTED = time.time()
STAMP_LENGTH = 16  # 64 bits tell versions apart, and keep paths short enough for Windows
# An import statement: what follows `from`, and its names. A syntax tree would slow every start.
IMPORT = re.compile(r"\n *(?:from ([\w.]+) )?import (\((?:#.*|[^)#])*|.*)")


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first call, keeping IEEE arithmetic, and cache on disk where that is possible."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    # No cache if numba finds no writable folder, or if the source is unreadable or has changed.
    with contextlib.suppress(RuntimeError, OSError):
        compiled._cache = _StampedCache(function)
    return compiled


def jit_reordered(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `jit`, but sums may be reordered so that they vectorise."""
    return jit(function, **REORDERED)


def jit_finite(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `jit_reordered`, for loops that meet no NaN, so that maxima vectorise too."""
    return jit(function, fastmath={"nnan", "nsz", "reassoc", "contract"})


class _StampedNames(CompileResultCacheImpl):
    """Puts the stamp in each file's name, so that another version's files are never opened."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.stamp = _stamp(inspect.getfile(function))
        self.prefix = ""
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        self.prefix = f"{fullname}-"
        return super().get_filename_base(self.prefix + self.stamp, abiflags)


class _StampedCache(FunctionCache):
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


def _instruction(name: str) -> Any:
    def typed(_context: Any, a: Any, b: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            kind = ir.FunctionType(args[0].type, [args[0].type] * 2)
            function = builder.module.declare_intrinsic(name, [args[0].type], kind)
            return builder.call(function, args, fastmath=("nnan", "nsz"))

        return numba.float64(numba.float64, numba.float64), emit

    return intrinsic(typed)


# For compiled loops that meet no NaN. Unlike the built-in max and min, these vectorise.
larger, smaller = _instruction("llvm.maxnum"), _instruction("llvm.minnum")


@intrinsic
def _plus(_context: Any, a: Any, b: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=("reassoc", "nsz"))

    return numba.float64(numba.float64, numba.float64), emit


# An addition that may be reordered, and so vectorised, in a loop that is otherwise exact.
plus: Any = _plus


@intrinsic
def _borrowed(_context: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return array(array), emit


# The same array without an owner, so that nothing counts references to it.
borrowed: Any = _borrowed


@intrinsic
def _prefetch(_context: Any, array: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer())
        flags = [ir.Constant(ir.IntType(32), flag) for flag in (0, 3, 1)]  # read, keep, data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *flags])

    return numba.void(array, numba.intp), emit


# Start loading an entry of a C-ordered array. It is only a hint, so any position is safe.
prefetch: Any = _prefetch
