"""A vector of floats for Numba, which compiled loops keep in registers.

LLVM vectorises only an innermost loop, and a kernel's innermost loop is its sum over
features. With explicit vectors that loop carries many kernel values at once. Arithmetic,
`abs`, `exp` and `tanh` take vectors, so a formula that was written for arrays compiles as it is.
"""

import operator
from collections.abc import Callable
from math import e, log2
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_jitable, register_model
from scipy.special import exprel

from skkernel._runtime import arrays

#: Four vectors and an operand must fit in the registers: 32 of 64 bytes, or 16 of 32.
VECTOR_BYTES = 256 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 64
# Fused multiply-adds, but no reassociation, which would cancel the rounding step of `exp`.
# So the loops that call it must compile with `reassociates=False`.
_FLAGS = ("contract",)
# The degree at which a Chebyshev fit of 2ʳ on ±½ is right to rounding, by the bits in a float.
_EXP_DEGREE = {32: 5, 64: 11}

# Callers leave out an intrinsic's first argument, which its signature cannot say.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic

#: Lets compiled code call a plain function, which stays plain for everyone else.
compilable = register_jitable(error_model="numpy", fastmath=False, forceinline=True)


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _constant(like: ir.Value, value: float) -> ir.Constant:
    return like.type([value] * like.type.count)


def _lanes(builder: ir.IRBuilder, vector: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _lower(function: Callable, build: Callable[..., ir.Value]) -> None:
    """Give `function` a meaning on vectors. A scalar among its arguments fills every lane."""

    def typed(*kinds: Any) -> Any:
        vector = next(kind for kind in kinds if isinstance(kind, _Vector))

        def generate(context: Any, builder: ir.IRBuilder, _: Any, values: list) -> ir.Value:
            def widened(value: ir.Value, kind: types.Type) -> ir.Value:
                if kind == vector:
                    return value
                scalar = context.cast(builder, value, kind, vector.dtype)
                empty = context.get_value_type(vector)(ir.Undefined)
                first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
                return _lanes(builder, first, [0] * vector.lanes)

            return build(builder, *map(widened, values, kinds, strict=True))

        return vector(*kinds), generate

    unary, binary = intrinsic(lambda _, a: typed(a)), intrinsic(lambda _, a, b: typed(a, b))

    def implementation(a, b=None):  # type: ignore[no-untyped-def]  # Numba compares signatures
        if not (isinstance(a, _Vector) or isinstance(b, _Vector)):
            return None
        return (lambda a, b=None: unary(a)) if b is None else (lambda a, b=None: binary(a, b))

    overload(function, inline="always")(implementation)


def _abs(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    name = f"llvm.fabs.v{x.type.count}{x.type.element.intrinsic_name}"
    kind = ir.FunctionType(x.type, [x.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [x])


def _exp(builder: ir.IRBuilder, x: ir.Value, _: ir.Value | None = None) -> ir.Value:
    """2ⁿ·2ʳ with n + r = x·log₂e: a polynomial in r, and n added to its exponent bits."""
    bits, mantissa = (32, 23) if isinstance(x.type.element, ir.FloatType) else (64, 52)
    floor = _constant(x, arrays.EXPONENT_FLOOR[bits // 8])
    x = builder.select(builder.fcmp_ordered(">", x, floor), x, floor)
    x = builder.fmul(x, _constant(x, log2(e)), flags=_FLAGS)
    # Adding this number rounds to an integer, and leaves that in the lowest bits.
    shifter = _constant(x, 1.5 * 2**mantissa)
    shifted = builder.fadd(x, shifter, flags=_FLAGS)
    r = builder.fsub(x, builder.fsub(shifted, shifter), flags=_FLAGS)
    # As 1 + r·q(r), which makes exp(0) exactly 1.
    fit = np.polynomial.Chebyshev.interpolate(
        lambda r: exprel(r / log2(e)) / log2(e), _EXP_DEGREE[bits] - 1, [-0.5, 0.5]
    )
    *lower, highest = 1.0, *fit.convert(kind=np.polynomial.Polynomial).coef.tolist()
    power = _constant(x, highest)
    for coefficient in reversed(lower):
        power = builder.fmul(power, r, flags=_FLAGS)
        power = builder.fadd(power, _constant(x, coefficient), flags=_FLAGS)
    integers = ir.VectorType(ir.IntType(bits), x.type.count)
    exponent = builder.shl(builder.bitcast(shifted, integers), integers([mantissa] * x.type.count))
    return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), x.type)


def _tanh(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    one, small = (
        _constant(x, 1.0),
        _exp(builder, builder.fmul(_abs(builder, x), _constant(x, -2.0))),
    )
    size = builder.fdiv(builder.fsub(one, small), builder.fadd(one, small))
    return builder.select(builder.fcmp_ordered("<", x, _constant(x, 0.0)), builder.fneg(size), size)


def _arithmetic(instruction: str) -> Callable[..., ir.Value]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FLAGS)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _lower(getattr(operator, _name), _arithmetic(_instruction))
    _lower(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
_lower(abs, _abs)
_lower(arrays.exp, _exp)
_lower(arrays.tanh, _tanh)


def _address(context: Any, builder: ir.IRBuilder, kind: types.Array, values: list) -> ir.Value:
    array, vector = context.make_array(kind)(context, builder, values[0]), _Vector(kind.dtype)
    index = cgutils.unpack_tuple(builder, values[1])
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(vector.lanes - 1))]
        cgutils.get_item_pointer(context, builder, kind, array, last, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at `array[index]`, and runs along the last axis."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: list) -> ir.Value:
        return builder.load(_address(context, builder, array, values), align=1)

    return _Vector(array.dtype)(array, types.UniTuple(types.intp, array.ndim)), generate


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: list) -> None:
        builder.store(values[2], _address(context, builder, array, values), align=1)

    return types.none(array, types.UniTuple(types.intp, array.ndim), vector), generate


@_intrinsic
def zeros(_: Any, like: Any) -> Any:
    """In the precision of the array `like`."""
    vector = _Vector(like.dtype)
    return vector(like), lambda context, *_: context.get_value_type(vector)(None)


@_intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, by halves."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: list) -> ir.Value:
        (rest,) = values
        while (half := rest.type.count // 2) > 0:
            parts = (_lanes(builder, rest, list(range(at, at + half))) for at in (0, half))
            rest = builder.fadd(*parts, flags=_FLAGS)
        return builder.extract_element(rest, ir.IntType(32)(0))

    return vector.dtype(vector), generate
