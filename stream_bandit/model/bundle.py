"""Arrays that cross into a kernel as one argument.

Handing an array to a kernel takes about as long as learning a small example. Calls for a single
event need eight or more, so they take a bundle that is made once.
"""

from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import numba
from numba.experimental import structref
from numba.extending import NativeValue, box, intrinsic, overload_attribute, unbox

from stream_bandit.compiled import kernel
from stream_bandit.features.objects import GIVEN

# Calling a kernel's machine code directly also spares numba's check of the argument types.
_machine_code: dict[Any, Callable[..., Any]] = {}


@structref.register
class BundleType(numba.types.StructRef):  # type: ignore[misc]
    pass


class Bundle:
    """Inside a kernel, `bundle.arrays` is the tuple that it was made from."""

    arrays: Any


structref.define_constructor(Bundle, BundleType, ["owners"])
_MEMORY = numba.types.MemInfoPointer(numba.types.voidptr)


# Python holds the bare memory: numba's own proxy would look it up by name in every call.
@box(BundleType)  # type: ignore[untyped-decorator]
def _box(kind: Any, value: Any, c: Any) -> Any:
    return c.box(_MEMORY, c.context.make_helper(c.builder, kind, value).meminfo)


@unbox(BundleType)  # type: ignore[untyped-decorator]
def _unbox(kind: Any, memory: Any, c: Any) -> Any:
    bundle = c.context.make_helper(c.builder, kind)
    bundle.meminfo = c.unbox(_MEMORY, memory).value
    return NativeValue(bundle._getvalue())


@intrinsic  # type: ignore[untyped-decorator]
def _borrowed(typing: Any, bundle: Any) -> Any:
    """The arrays with no owner, so that kernels count no references to them or their slices."""
    arrays = bundle.field_dict["owners"]

    def disown(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.BaseTuple):
            parts = (builder.extract_value(value, at) for at in range(len(kind)))
            disowned = list(map(partial(disown, context, builder), kind, parts, strict=True))
            return context.make_tuple(builder, kind, disowned)
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        memory = context.make_helper(builder, bundle, given[0]).meminfo
        payload = context.get_data_type(arrays).as_pointer()  # its only field
        start = builder.bitcast(context.nrt.meminfo_data(builder, memory), payload)
        return disown(context, builder, arrays, context.unpack_value(builder, arrays, start))

    return arrays(bundle), emit


@overload_attribute(BundleType, "arrays", inline="always")  # type: ignore[untyped-decorator]
def _arrays(bundle: Any) -> Any:
    def borrow(bundle: Any) -> Any:
        return _borrowed(bundle)

    return borrow


@kernel
def _bundle(arrays: tuple[Any, ...]) -> Bundle:
    return Bundle(arrays)  # type: ignore[call-arg]


def _type_of(example: Any) -> Any:
    return GIVEN if example is object else numba.typeof(example)


def bind(function: Any, arrays: tuple[Any, ...], *others: Any) -> Callable[..., Any]:
    """The kernel with `arrays` as its first argument. The rest must be typed as `others` are.

    Where one of `others` is `object`, the kernel takes anything, and asks for its `address_of`.
    """
    if function not in _machine_code:
        kind = BundleType([("owners", numba.typeof(arrays))])
        _machine_code[function] = function.compile((kind, *map(_type_of, others)))
    return MethodType(_machine_code[function], _bundle(arrays))  # `partial` makes two tuples a call
