"""Kernels as plain Python, since compiling one for each mutant would take hours.

NUMBA_DISABLE_JIT would slow every kernel, and break those that read objects by their address.
"""

import ctypes
import gc
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
from numba.core.registry import CPUDispatcher

from stream_bandit.features import objects
from stream_bandit.model import bundle, updates
from stream_bandit.policy import choose


class _Interpreted(CPUDispatcher):
    def __call__(self, *arguments):
        return self.py_func(*arguments)


def interpret(modules: list[ModuleType]) -> None:
    """Interpret these modules' kernels, those that call them, and all that any of these call."""
    kernels = [each for each in gc.get_objects() if type(each) is CPUDispatcher]
    calls = [(kernel, callee) for kernel in kernels for callee in _callees(kernel)]
    names = {module.__name__ for module in modules}
    chosen = {kernel for kernel in kernels if kernel.py_func.__module__ in names}
    while callers := {caller for caller, callee in calls if callee in chosen} - chosen:
        chosen |= callers
    while callees := {callee for caller, callee in calls if caller in chosen} - chosen:
        chosen |= callees
    for kernel in chosen:
        kernel.__class__ = _Interpreted
    np.seterr(all="ignore")
    for module in modules:
        module.np = SimpleNamespace(**vars(np) | {"empty": _full_of_rubbish})

    # No object is of a known kind, so that contexts and candidates take the path through Python.
    objects.kind_of.__class__ = type("_Blind", (CPUDispatcher,), {"__call__": lambda *_: 0})
    if updates.learn_one in chosen:
        updates.address_of = id
        updates.list_size = lambda address: len(_object_at(address))
        updates.integer_item = lambda address, at: _object_at(address)[at]
    if choose.choose_one in chosen:
        choose.address_of = id
    compiled_bind = bundle.bind

    def bind(kernel, arrays, *others):
        if kernel in chosen:
            return partial(kernel, SimpleNamespace(arrays=arrays))
        return compiled_bind(kernel, arrays, *others)

    for module in gc.get_objects():
        if isinstance(module, ModuleType) and vars(module).get("bind") is compiled_bind:
            module.bind = bind


def _object_at(address: int):
    return ctypes.cast(address, ctypes.py_object).value


def _callees(kernel: CPUDispatcher) -> list[CPUDispatcher]:
    named = map(kernel.py_func.__globals__.get, kernel.py_func.__code__.co_names)
    return [each for each in named if isinstance(each, CPUDispatcher)]


def _full_of_rubbish(shape, dtype=float):
    """Fresh memory is often all zeros, which would let a mutant that reads it pass by luck."""
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8).fill(0x7F)
    return array
