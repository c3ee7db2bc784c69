"""Arrays that cross into a kernel as one argument.

Handing an array to a kernel takes about as long as learning a small example. Calls for a single
event need eight or more, so they take a bundle that is made once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.experimental import structref

from stream_bandit.compiled import kernel

# Calling a kernel's machine code directly also spares numba's check of the argument types.
_machine_code: dict[Any, Callable[..., Any]] = {}


@structref.register
class BundleType(numba.types.StructRef):  # type: ignore[misc]
    pass


class Bundle(structref.StructRefProxy):  # type: ignore[misc]
    """Inside a kernel, `bundle.arrays` is the tuple that it was made from."""


structref.define_proxy(Bundle, BundleType, ["arrays"])


@kernel
def _bundle(arrays: tuple[Any, ...]) -> Bundle:
    return Bundle(arrays)


def bind(function: Any, arrays: tuple[Any, ...], *others: Any) -> Callable[..., Any]:
    """The kernel with `arrays` as its first argument. The rest must be typed as `others` are."""
    bundle = _bundle(arrays)
    if function not in _machine_code:
        _machine_code[function] = function.compile(tuple(map(numba.typeof, (bundle, *others))))
    return partial(_machine_code[function], bundle)
