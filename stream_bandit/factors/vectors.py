"""Arithmetic on whole vectors of factors, since numba leaves loops this short unvectorised.

A vector is named by a contiguous `float32` array and its number among that array's last axes.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stream_bandit.factors.layout import WIDTH
from stream_bandit.model.vectors import emit_splat

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


def _address(context: Any, builder: Any, kind: Any, array: Any, number: Any) -> Any:
    assert (kind.dtype, kind.layout) == (types.float32, "C")
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [number])


def _load(builder: Any, address: Any) -> Any:
    return builder.load(address, align=4, typ=_VECTOR)


def _lanes(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(first, second, mask)


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """Lane k is the sum of the lanes of `vectors[k]`. Each step halves two vectors into one."""
    run = WIDTH
    while half := run // 2:
        lows = [lane for lane in range(2 * WIDTH) if lane % run < half]
        highs, pairs = [lane + half for lane in lows], zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [
            builder.fadd(_lanes(builder, *pair, lows), _lanes(builder, *pair, highs))
            for pair in pairs
        ]
        run = half
    return vectors[0]


def _product(builder: Any, left: Any, right: Any) -> Any:
    sums, lanes = builder.fmul(left, right), list(range(WIDTH))
    while half := len(lanes) // 2:
        low, high = (_lanes(builder, sums, sums, part) for part in (lanes[:half], lanes[half:]))
        sums, lanes = builder.fadd(low, high), lanes[:half]
    return builder.extract_element(sums, ir.IntType(32)(0))


def _image(builder: Any, matrix: Any, vector: Any) -> Any:
    """The product of the WIDTH vectors from the address `matrix` on with `vector`."""
    rows = (_load(builder, builder.gep(matrix, [ir.IntType(32)(k)])) for k in range(WIDTH))
    return _totals(builder, [builder.fmul(row, vector) for row in rows])


def _dot(_: Any, a: Any, i: Any, b: Any, j: Any) -> Any:
    """dot(a, i, b, j) is a[i]·b[j]."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        left = _load(builder, _address(context, builder, a, *arguments[:2]))
        right = _load(builder, _address(context, builder, b, *arguments[2:]))
        return _product(builder, left, right)

    return types.float32(a, types.intp, b, types.intp), generate


def _squared_image(_: Any, a: Any, i: Any, b: Any, j: Any) -> Any:
    """squared_image(a, i, b, j) is |M·b[j]|², where the rows of M begin at a[i]."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector = _load(builder, _address(context, builder, b, *arguments[2:]))
        image = _image(builder, _address(context, builder, a, *arguments[:2]), vector)
        return _product(builder, image, image)

    return types.float32(a, types.intp, b, types.intp), generate


def _quadratic(_: Any, a: Any, b: Any, j: Any) -> Any:
    """quadratic(a, b, j) is b[j]ᵀ·a·b[j]."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector = _load(builder, _address(context, builder, b, *arguments[1:]))
        matrix = _address(context, builder, a, arguments[0], ir.IntType(32)(0))
        return _product(builder, _image(builder, matrix, vector), vector)

    return types.float32(a, b, types.intp), generate


def _add_scaled(_: Any, a: Any, i: Any, scale: Any, b: Any, j: Any) -> Any:
    """add_scaled(a, i, scale, b, j) is a[i] += scale·b[j]."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        target = _address(context, builder, a, *arguments[:2])
        source = _load(builder, _address(context, builder, b, *arguments[3:]))
        product = builder.fmul(emit_splat(builder, arguments[2], WIDTH), source)
        builder.store(builder.fadd(_load(builder, target), product), target, align=4)

    return types.void(a, types.intp, types.float32, b, types.intp), generate


def _add_gram(_: Any, a: Any, scale: Any, b: Any, j: Any) -> Any:
    """add_gram(a, scale, b, j) is a += scale·MᵀM, where the rows of M begin at b[j]."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        lanes = list(map(ir.IntType(32), range(WIDTH)))
        targets = [_address(context, builder, a, arguments[0], lane) for lane in lanes]
        sums = [cgutils.alloca_once_value(builder, _load(builder, each)) for each in targets]
        matrix = _address(context, builder, b, *arguments[2:])
        with cgutils.for_range(builder, cgutils.intp_t(WIDTH)) as loop:
            row = builder.gep(matrix, [loop.index])
            scaled = builder.fmul(emit_splat(builder, arguments[1], WIDTH), _load(builder, row))
            entries = builder.bitcast(row, _VECTOR.element.as_pointer())
            for lane, cell in zip(lanes, sums, strict=True):
                entry = emit_splat(builder, builder.load(builder.gep(entries, [lane])), WIDTH)
                builder.store(builder.fadd(builder.load(cell), builder.fmul(entry, scaled)), cell)
        for target, cell in zip(targets, sums, strict=True):
            builder.store(builder.load(cell), target, align=4)

    return types.void(a, types.float32, b, types.intp), generate


dot, add_scaled, add_gram = intrinsic(_dot), intrinsic(_add_scaled), intrinsic(_add_gram)
squared_image, quadratic = intrinsic(_squared_image), intrinsic(_quadratic)
