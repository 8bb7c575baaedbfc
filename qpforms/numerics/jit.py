"""Compilation of scalar loops, and the few instructions that numba does not offer."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from qpforms.numerics.compile_cache import StampedCache

REORDERED: Any = {"fastmath": {"reassoc", "contract"}}
# For helpers inside compiled loops. Counting references to a short row would cost more than its
# sum, so they count none: they may allocate nothing, and return an array only as `borrowed`.
INNER: Any = {"_nrt": False, "error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first call, keeping IEEE arithmetic, and cache on disk where that is possible."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    # No cache if numba finds no writable folder, or if the source is unreadable or has changed.
    with contextlib.suppress(RuntimeError, OSError):
        compiled._cache = StampedCache(function)
    return compiled


def jit_reordered(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `jit`, but sums may be reordered so that they vectorise."""
    return jit(function, **REORDERED)


def jit_helper(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """As `jit`, for what only compiled code may call. A way in from Python is slow to compile."""
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def jit_helper_reordered(function: Callable[..., Any]) -> Callable[..., Any]:
    return jit_helper(function, **REORDERED)


def jit_finite(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `jit_reordered`, for loops that meet no NaN, so that maxima vectorise too."""
    return jit(function, fastmath={"nnan", "nsz", "reassoc", "contract"})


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
def _stretch(_context: Any, array: Any, start: Any, stop: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        count = builder.sub(args[2], args[1])
        view.meminfo = view.meminfo.type(None)
        view.data = builder.gep(view.data, [args[1]])
        view.nitems = count
        view.shape = builder.insert_value(view.shape, count, 0)
        return view._getvalue()

    return array(array, numba.intp, numba.intp), emit


# vector[start:stop], borrowed, and without the checks that cost as much as summing a short row.
stretch: Any = _stretch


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
