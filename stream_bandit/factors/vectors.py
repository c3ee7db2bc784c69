"""Arithmetic on whole vectors of factors, since numba leaves loops this short unvectorised.

A vector is named by a contiguous `float32` array and its number among that array's last axes.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stream_bandit.factors.layout import WIDTH

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


def _address(context: Any, builder: Any, kind: Any, array: Any, number: Any) -> Any:
    assert (kind.dtype, kind.layout) == (types.float32, "C")
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [number])


def _load(builder: Any, address: Any) -> Any:
    return builder.load(address, align=4, typ=_VECTOR)


def _lanes(builder: Any, vector: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, mask)


def _dot(_: Any, a: Any, i: Any, b: Any, j: Any) -> Any:
    """dot(a, i, b, j) is a[i]·b[j]."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        left = _load(builder, _address(context, builder, a, *arguments[:2]))
        right = _load(builder, _address(context, builder, b, *arguments[2:]))
        sums, lanes = builder.fmul(left, right), list(range(WIDTH))
        while half := len(lanes) // 2:
            low, high = _lanes(builder, sums, lanes[:half]), _lanes(builder, sums, lanes[half:])
            sums, lanes = builder.fadd(low, high), lanes[:half]
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(a, types.intp, b, types.intp), generate


def _add_scaled(_: Any, a: Any, i: Any, scale: Any, b: Any, j: Any) -> Any:
    """add_scaled(a, i, scale, b, j) is a[i] += scale·b[j]."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        target = _address(context, builder, a, *arguments[:2])
        source = _load(builder, _address(context, builder, b, *arguments[3:]))
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[2], ir.IntType(32)(0))
        product = builder.fmul(_lanes(builder, first, [0] * WIDTH), source)
        builder.store(builder.fadd(_load(builder, target), product), target, align=4)

    return types.void(a, types.intp, types.float32, b, types.intp), generate


def _prefetch(_: Any, a: Any, i: Any) -> Any:
    """prefetch(a, i) starts to bring a[i] into the cache."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, a, *arguments), pointer)
        builder.call(function, [address, word(0), word(3), word(1)])  # read, keep, data

    return types.void(a, types.intp), generate


dot, add_scaled, prefetch = intrinsic(_dot), intrinsic(_add_scaled), intrinsic(_prefetch)
