"""The processor's vectors of doubles, as a type for kernels.

LLVM vectorises one long loop by itself, but does not keep a tile of sums in registers, and spends
most of a short loop on its ends. Each function's body says what it means, and runs only where
kernels are interpreted. Nothing checks bounds, and arrays are flat and contiguous. What is
compiled `_in_both` precisions also takes singles, of which a vector has twice as many.
"""

import operator
from collections.abc import Callable
from itertools import chain, product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from stream_bandit.compiled import inner
from stream_bandit.features.matrices import emit_prefetch, transposed
from stream_bandit.model.layout import Floats, Ints, Offsets

# numba files machine code under the same features. LLVM splits a vector that is too wide.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
#: The most columns of a tile whose sums, with its factors, fit in the registers.
WIDEST_TILE = 3 * LANES
PACE_UNIT = 2**16

Vector = Floats


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        super().__init__(f"vector of {element}")
        self.element = element


def _vector_of(element: Any) -> Any:
    return ir.VectorType(element, LANES if element == _DOUBLES.element else 2 * LANES)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _vector_of(manager[kind.element].get_value_type()))


_VECTOR, _FLAT = _VectorType(types.float64), types.float64[::1]
_SINGLE = {_VECTOR: _VectorType(types.float32), _FLAT: types.float32[::1]}


def _compiled_as[F: Callable[..., Any]](
    emit: Callable[..., Any], result: Any, *kinds: Any
) -> Callable[[F], F]:
    """`emit` takes LLVM's builder and the arguments, of which an array is its data's address."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = (
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(kinds, arguments, strict=True)
        )
        emitted = emit(builder, *values)
        return context.get_dummy_value() if result == types.none else emitted

    def register(function: F) -> F:
        template = {"key": function, "cases": [result(*kinds)], "unsafe_casting": False}
        infer_global(function, types.Function(type("Typing", (ConcreteTemplate,), template)))
        lower_builtin(function, *kinds)(lower)
        return function

    return register


def _in_both[F: Callable[..., Any]](emit: Callable[..., Any], *kinds: Any) -> Callable[[F], F]:
    single = _compiled_as(emit, *(_SINGLE.get(kind, kind) for kind in kinds))
    return lambda function: single(_compiled_as(emit, *kinds)(function))


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments, **options)


def _address(builder: Any, data: Any, at: Any) -> Any:
    return builder.bitcast(builder.gep(data, [at]), _vector_of(data.type.pointee).as_pointer())


def _load(builder: Any, data: Any, at: Any) -> Any:
    return builder.load(_address(builder, data, at), align=4)


def _first_lanes(builder: Any, count: Any) -> Any:
    lanes = ir.VectorType(count.type, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", lanes, _splat(builder, count))


def _load_first(builder: Any, data: Any, at: Any, count: Any) -> Any:
    arguments = _address(builder, data, at), ir.IntType(32)(8), _first_lanes(builder, count)
    return _call(builder, f"masked.load.v{LANES}f64.p0", _DOUBLES, *arguments, _DOUBLES(None))


def _store_first(builder: Any, data: Any, at: Any, count: Any, vector: Any) -> None:
    arguments = _address(builder, data, at), ir.IntType(32)(8), _first_lanes(builder, count)
    _call(builder, f"masked.store.v{LANES}f64.p0", ir.VoidType(), vector, *arguments)


def _store(builder: Any, data: Any, at: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, data, at), align=4)


def _splat(builder: Any, value: Any) -> Any:
    return emit_splat(builder, value, 2 * LANES if value.type == ir.FloatType() else LANES)


def emit_splat(builder: Any, value: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), lanes)(None))


def _splat_like(builder: Any, data: Any, value: Any) -> Any:
    return _splat(builder, builder.fptrunc(value, data.type.pointee))


def _lanes_of(builder: Any, data: Any) -> Any:
    return cgutils.intp_t(_vector_of(data.type.pointee).count)


def _turn(builder: Any, out: Any, at: Any, step: Any, data: Any, starts: Any, left: Any) -> None:
    lanes, whole = _vector_of(data.type.pointee).count, step.type
    firsts = (builder.load(builder.gep(starts, [whole(lane)])) for lane in range(lanes))
    rows = [_load(builder, data, builder.add(first, left)) for first in firsts]
    for lane, row in enumerate(transposed(builder, rows)):
        _store(builder, out, builder.add(at, builder.mul(step, whole(lane))), row)


def _splat_at(builder: Any, data: Any, at: Any) -> Any:
    return _splat(builder, builder.load(builder.gep(data, [at])))


def _total(builder: Any, vector: Any) -> Any:
    zero, name = ir.DoubleType()(-0.0), f"vector.reduce.fadd.v{LANES}f64"
    return _call(builder, name, zero.type, zero, vector, fastmath=("reassoc",))


def _if_less(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


def _magnitude(builder: Any, vector: Any) -> Any:
    return _call(builder, f"fabs.v{LANES}f64", _DOUBLES, vector)


def _tile(builder: Any, shape: tuple[int, int], *arguments: Any) -> None:
    """`shape` is in rows and vectors."""
    out, out_at, out_step, out_apart, left, left_at, right, right_at, apart, depth = arguments[:10]
    whole, (rows, vectors) = depth.type, map(range, shape)
    starts = [builder.add(out_at, builder.mul(out_step, whole(row))) for row in rows]
    offsets = [builder.mul(out_apart, whole(each)) for each in vectors]
    places = [[builder.add(start, offset) for offset in offsets] for start in starts]
    sums = [[cgutils.alloca_once_value(builder, _DOUBLES(None)) for _ in row] for row in places]
    with cgutils.for_range(builder, depth) as loop:
        if wanted := arguments[10:]:
            values, coming, asked, pace = wanted
            at = builder.udiv(builder.add(asked, builder.mul(loop.index, pace)), whole(PACE_UNIT))
            emit_prefetch(builder, values, builder.load(builder.gep(coming, [at])), cache=2)
        down = builder.mul(loop.index, whole(LANES))
        lefts = builder.gep(left, [builder.add(left_at, down)])
        rights = builder.gep(right, [builder.add(right_at, down)])
        loaded = [_load(builder, rights, builder.mul(apart, whole(each))) for each in vectors]
        for row, cells in enumerate(sums):
            factor = _splat_at(builder, lefts, whole(row))
            for cell, vector in zip(cells, loaded, strict=True):
                terms = factor, vector, builder.load(cell)
                builder.store(_call(builder, f"fmuladd.v{LANES}f64", _DOUBLES, *terms), cell)
    for at, cell in zip(chain(*places), chain(*sums), strict=True):
        _store(builder, out, at, builder.fadd(_load(builder, out, at), builder.load(cell)))


def _add_tile(builder: Any, rows: Any, width: Any, *arguments: Any) -> None:
    whole = rows.type
    is_low = builder.icmp_signed("<=", rows, whole(LANES // 2))
    height = builder.select(is_low, whole(LANES // 2), whole(LANES))
    for shape in product((LANES, LANES // 2), range(1, WIDEST_TILE // LANES + 1)):
        as_high = builder.icmp_signed("==", height, whole(shape[0]))
        as_wide = builder.icmp_signed("==", width, whole(shape[1] * LANES))
        with builder.if_then(builder.and_(as_high, as_wide)):
            _tile(builder, shape, *arguments)


_TILE = (
    types.intp,
    types.intp,
    _FLAT,
    *[types.intp] * 3,
    *(_FLAT, types.intp) * 2,
    *[types.intp] * 2,
)


@_compiled_as(_add_tile, types.none, *_TILE)
@_compiled_as(_add_tile, types.none, *_TILE, _FLAT, types.intp[::1], types.intp, types.intp)
def add_tile(rows: int, width: int, *arguments: Any) -> None:
    """out += leftᵀ·right, for at least `rows` columns of `left`, and whole vectors of `right`.

    The factors have `depth` rows, in panels that are `apart`. If `values`, `coming`, `asked` and
    `pace` follow, row i also prefetches values[coming[(asked + i · pace) // PACE_UNIT]].
    """
    out, out_at, out_step, out_apart, left, left_at, right, right_at, apart, depth = arguments[:10]
    panel, lanes = LANES * np.arange(depth)[:, None], np.arange(LANES)
    lefts, starts = left[left_at + panel + lanes[:rows]], out_step * lanes[:rows, None]
    for each in range(width // LANES):
        rights = right[right_at + each * apart + panel + lanes]
        out[out_at + each * out_apart + starts + lanes] += lefts.T @ rights


@_in_both(emit_prefetch, types.none, _FLAT, types.intp)
@_compiled_as(emit_prefetch, types.none, types.int32[::1], types.intp)
@_compiled_as(emit_prefetch, types.none, types.int64[::1], types.intp)
def prefetch(array: Floats | Ints | Offsets, at: int) -> None:
    """Start to bring an entry into the cache. It may lie outside the array."""


@_in_both(_lanes_of, types.intp, _FLAT)
def lanes_of(array: Floats) -> int:
    return LANES * 8 // array.itemsize


@_in_both(_turn, types.none, _FLAT, types.intp, types.intp, _FLAT, types.intp[::1], types.intp)
def turn(out: Floats, at: int, step: int, array: Floats, starts: Offsets, left: int) -> None:
    """Transpose the vectors at `left` past the first `starts`, into rows that are `step` apart."""
    lanes = np.arange(lanes_of(array))
    out[at + step * lanes[:, None] + lanes] = array[starts[lanes] + left + lanes[:, None]]


@_in_both(_load, _VECTOR, _FLAT, types.intp)
def load(array: Floats, at: int) -> Vector:
    return array[at + np.arange(lanes_of(array))]


@_compiled_as(_load_first, _VECTOR, _FLAT, types.intp, types.intp)
def load_first(array: Floats, at: int, count: int) -> Vector:
    """The lanes from `count` on are zero, and are not read."""
    return np.array([array[at + lane] if lane < count else 0.0 for lane in range(LANES)])


@_in_both(_store, types.none, _FLAT, types.intp, _VECTOR)
def store(array: Floats, at: int, vector: Vector) -> None:
    array[at + np.arange(len(vector))] = vector


@_compiled_as(_store_first, types.none, _FLAT, types.intp, types.intp, _VECTOR)
def store_first(array: Floats, at: int, count: int, vector: Vector) -> None:
    store(array, at, vector[: max(count, 0)])


@_compiled_as(_splat, _VECTOR, types.float64)
def splat(value: float) -> Vector:
    return np.full(LANES, value)


@_in_both(_splat_like, _VECTOR, _FLAT, types.float64)
def splat_like(array: Floats, value: float) -> Vector:
    return np.full(lanes_of(array), value, array.dtype)


@_in_both(_splat_at, _VECTOR, _FLAT, types.intp)
def splat_at(array: Floats, at: int) -> Vector:
    return splat_like(array, array[at])


@_compiled_as(_total, types.float64, _VECTOR)
def total(vector: Vector) -> float:
    return float(vector.sum())


@_compiled_as(_if_less, _VECTOR, *[_VECTOR] * 4)
def if_less(left: Vector, right: Vector, then: Vector, otherwise: Vector) -> Vector:
    return np.where(left < right, then, otherwise)


@_compiled_as(_magnitude, _VECTOR, _VECTOR)
def magnitude(vector: Vector) -> Vector:
    return np.abs(vector)


for _name in ("add", "sub", "mul", "truediv"):
    _emit = getattr(ir.IRBuilder, "f" + _name.removeprefix("true"))
    for _operator in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _in_both(_emit, _VECTOR, _VECTOR, _VECTOR)(_operator)


@inner
def padded(length: int) -> int:
    """Rounded up to whole vectors."""
    return (length + LANES - 1) // LANES * LANES


@inner
def row_step(length: int) -> int:
    """Whole vectors, but no round number, at which the entries of a column evict each other."""
    step = padded(length)
    return step if step % (4 * LANES) else step + LANES


@inner
def aligned_zeros(length: int) -> Floats:
    """A vector that lies across two cache lines takes twice as long to load."""
    room = np.zeros(length + LANES)
    first = (LANES - room.ctypes.data // 8 % LANES) % LANES
    return room[first : first + length]
