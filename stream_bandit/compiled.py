"""How kernels are compiled, and how their machine code is kept between runs."""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

_F = TypeVar("_F", bound=Callable[..., Any])
_PACKAGE = Path(__file__).parent
_OWN_IMPORT = re.compile(rb"^from stream_bandit\.([\w.]+) import", re.MULTILINE)


@cache
def _digest(source: Path) -> bytes:
    """Of a file, and of all that it takes from this package."""
    text = source.read_bytes()
    imported = (_PACKAGE / name.decode().replace(".", "/") for name in _OWN_IMPORT.findall(text))
    files = (file for path in imported if (file := path.with_suffix(".py")).is_file())
    return hashlib.sha256(b"".join([text, *map(_digest, files)])).digest()


@cache
def _announce() -> None:
    logging.getLogger(__name__).info("compiling for this machine, once; this can take a minute")


class _Files(IndexDataCacheFile):  # type: ignore[misc]
    """numba numbers a kernel's variants in turn, so workers that start together could swap two."""

    def save(self, key: Any, data: Any) -> None:
        name = self._data_name(int(hashlib.sha256(repr(key).encode()).hexdigest()[:12], 16))
        self._save_data(name, data)
        self._save_index(self._load_index() | {key: name})


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's own watches only the kernel's file, though constants and callees come from others.

    After an upgrade in place it would mix old machine code with new, and give wrong answers.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        digest = _digest(Path(function.__code__.co_filename))
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, digest)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (found := super().load_overload(signature, context)) is None:
            _announce()
        return found


def compiler(**options: Any) -> Callable[[_F], _F]:
    def compile_on_first_use(function: _F) -> _F:
        dispatcher = numba.njit(**options)(function)
        dispatcher._cache = _Cache(function)
        return cast(_F, dispatcher)

    return compile_on_first_use


# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.
_NUMERIC = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}

kernel = compiler(**_NUMERIC)
long_kernel = compiler(nogil=True, **_NUMERIC)
inner = compiler(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_NUMERIC)
#: For sums whose order must not change.
exact_kernel = compiler(nogil=True)
