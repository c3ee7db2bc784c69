"""LANES numbers as one value, which a kernel can keep in vector registers across a loop.

numba vectorises only innermost loops, so its running sums for many rows would pass through memory.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16
_VECTOR, _WORD = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    assert (kind.dtype, kind.layout) == (types.float64, "C")
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


def _repeat(_: Any, number: Any) -> Any:
    """repeat(number) has it in every lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], _WORD(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_WORD, LANES)(None))

    return _lanes(types.float64), generate


def _load(_: Any, array: Any, row: Any) -> Any:
    """load(array, row) is a row of an array that has LANES columns."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=8, typ=_VECTOR)

    return _lanes(array, types.intp), generate


def _store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """store(array, row, lanes) is the reverse of `load`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=8)

    return types.void(array, types.intp, _lanes), generate


def _add_product(_: Any, total: Any, a: Any, b: Any) -> Any:
    """add_product(total, a, b) is total + a·b."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f64")
        return builder.call(function, [*arguments[1:], arguments[0]])

    return _lanes(_lanes, _lanes, _lanes), generate


repeat, load, store, add_product = map(intrinsic, (_repeat, _load, _store, _add_product))
