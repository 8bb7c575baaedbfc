"""Short vectors that compiled loops keep in registers.

numba vectorises only innermost loops, so a sum over columns and then an exp would pass through
memory between the two. *Lanes* are a fixed number of floats that act like one: they have +, − and
×, and a scalar beside them stands for its copies.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from qpforms.numerics.processor import REGISTER_BYTES

# Two sets of four registers hide the latency of a multiply-add, and leave room for its operands.
LANE_BYTES = 4 * REGISTER_BYTES
# `exp2` is 0 below this exponent, so that its products stay clear of slow subnormal numbers.
LEAST_EXPONENT = -65
# For each width of float: the degree at which `exp2` is good to 2 ulps.
_DEGREES = {32: 5, 64: 11}


def count(dtype: Any) -> int:
    """The number of lanes."""
    return LANE_BYTES // np.dtype(dtype).itemsize


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 8 * LANE_BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        entry = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(entry, lanes.count))


def _operands(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """The arguments, with each scalar spread over the lanes of the result."""
    lanes = signature.return_type
    vector = context.get_value_type(lanes)
    first_lane = ir.Constant(ir.VectorType(ir.IntType(32), lanes.count), None)
    operands = []
    for kind, value in zip(signature.args, args, strict=True):
        if not isinstance(kind, _Lanes):
            scalar = context.cast(builder, value, kind, lanes.dtype)
            value = builder.insert_element(vector(ir.Undefined), scalar, ir.IntType(32)(0))
            value = builder.shuffle_vector(value, value, first_lane)
        operands.append(value)
    return operands


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def _(_context: Any) -> Any:
        return lambda a, b: a if isinstance(a, _Lanes) else None

    @lower_builtin(operation, _Lanes, types.Any)
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*_operands(context, builder, signature, args))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _address(context: Any, builder: Any, array: Any, args: Any) -> Any:
    data = context.make_array(array)(context, builder, args[0]).data
    vector = context.get_value_type(_Lanes(array.dtype))
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _emit_mul_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}"
    kind = ir.FunctionType(a.type, [a.type] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a, b, c])


def _series(degree: int) -> list[float]:
    """A polynomial for 2^r on |r| ≤ ½: Taylor's, with its tail folded in by Chebyshev's."""
    terms = np.array([math.log(2) ** k / math.factorial(k) for k in range(degree + 5)])
    while len(terms) > degree + 1:
        small = Chebyshev.basis(len(terms) - 1, domain=[-0.5, 0.5]).convert(kind=Polynomial).coef
        terms = (terms - terms[-1] / small[-1] * small)[:-1]
    return terms.tolist()


@intrinsic
def _zeros(_context: Any, array: Any) -> Any:
    lanes = _Lanes(array.dtype)
    return lanes(array), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def _load(_context: Any, array: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args), align=1)

    return _Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def _store(_context: Any, array: Any, position: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args), align=1)

    return types.void(array, types.intp, _Lanes(array.dtype)), emit


@intrinsic
def _mul_add(_context: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_mul_add(builder, *_operands(context, builder, signature, args))

    return a(a, b, c), emit


@intrinsic
def _exp2(_context: Any, lanes: Any) -> Any:
    bits = lanes.dtype.bitwidth
    info = np.finfo(f"float{bits}")

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        (x,) = args
        vector = x.type
        integers = ir.VectorType(ir.IntType(bits), lanes.count)
        # Adding this leaves the nearest whole number in the low bits, with an exponent's bias.
        rounder = vector(1.5 * 2**info.nmant + info.maxexp - 1)
        rounded = builder.fadd(x, rounder)
        rest = builder.fsub(x, builder.fsub(rounded, rounder))
        power = builder.shl(builder.bitcast(rounded, integers), integers(info.nmant))
        value, *terms = map(vector, reversed(_series(_DEGREES[bits])))
        for term in terms:
            value = _emit_mul_add(builder, value, rest, term)
        is_felt = builder.fcmp_ordered(">", x, vector(float(LEAST_EXPONENT)))
        value = builder.fmul(value, builder.bitcast(power, vector))
        return builder.select(is_felt, value, vector(None))

    return lanes(lanes), emit


# Lanes of zeros, of an array's type.
zeros: Any = _zeros
# The lanes that start at a flat position of a C-ordered array. No bounds are checked.
load: Any = _load
store: Any = _store
# a·b + c, rounded once or twice, whichever is quicker.
mul_add: Any = _mul_add
# 2^x for x ≤ 0.
exp2: Any = _exp2
