"""How kernels are compiled, and how their machine code is kept between runs."""

import builtins
import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numba.cpython.hashing  # it defines symbols that cached code may need
from llvmlite import binding as llvm
from numba.core import caching
from numba.core.environment import Environment
from numba.core.runtime import rtsys

logger = logging.getLogger(__name__)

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
    # A program that has not set up logging shows only warnings, and would seem to hang.
    level = logging.INFO if logger.isEnabledFor(logging.INFO) else logging.WARNING
    logger.log(level, "compiling stream-bandit for this machine, once; this can take a minute")


@cache
def _warn_unsaved(reason: str | None) -> None:
    logger.warning(
        "the compiled code cannot be saved (%s), so each start compiles it again; "
        "set NUMBA_CACHE_DIR to a folder that can be written",
        reason,
    )


class _Files(caching.IndexDataCacheFile):  # type: ignore[misc]
    """numba numbers a kernel's variants in turn, so workers that start together could swap two."""

    def save(self, key: Any, data: Any) -> None:
        name = self._data_name(int(hashlib.sha256(repr(key).encode()).hexdigest()[:12], 16))
        self._save_data(name, data)
        self._save_index(self._load_index() | {key: name})


class _ReadOnly:
    """Where nothing can be written, machine code that was left there earlier still serves."""

    def ensure_cache_path(self) -> None:
        pass


class _ReadOnlyChosen(_ReadOnly, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    pass


class _ReadOnlyInTree(_ReadOnly, caching.InTreeCacheLocator):  # type: ignore[misc]
    pass


class _Places(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*caching.CacheImpl._locator_classes, _ReadOnlyChosen, _ReadOnlyInTree)

    def reduce(self, compiled: Any) -> Any:
        (name, kind, (machine_code, bitcode)), *rest, environments = super().reduce(compiled)
        # numba would list the bitcode's symbols at each load, which takes half of the time.
        module, nothing = llvm.parse_bitcode(bitcode), llvm.parse_assembly("").as_bitcode()
        named = chain(module.functions, module.global_variables)
        symbols = {each.name for each in named if not each.is_declaration}
        library = name, kind, (machine_code, nothing)
        return bitcode, symbols, library, *rest, tuple(map(_without_globals, environments))

    def rebuild(self, context: Any, payload: Any) -> Any:
        bitcode, symbols, *rest = payload
        context.codegen()._engine._defined_symbols |= symbols
        compiled = super().rebuild(context, rest)
        # Only a caller that is being compiled reads the bitcode.
        compiled.library._get_module_for_linking = cache(partial(llvm.parse_bitcode, bitcode))
        return compiled


def _without_globals(environment: Any) -> Any:
    """Machine code reads none, and loading them would import most of numba and scipy.linalg."""
    bare = Environment(vars(builtins))
    bare.consts[:], bare.env_name = environment.consts, environment.env_name
    return bare


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """numba's own watches only the kernel's file, though constants and callees come from others.

    After an upgrade in place it would mix old machine code with new, and give wrong answers.
    """

    _impl_class = _Places

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        digest = _digest(Path(function.__code__.co_filename))
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, digest)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own would first import all of its compiler, which doubles the time to start.
        rtsys.initialize(context)
        with suppress(OSError):
            if (found := self._load_overload(signature, context)) is not None:
                return found
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            _warn_unsaved(error.strerror)


def compiler[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    def compile_on_first_use(function: F) -> F:
        dispatcher = numba.njit(no_cfunc_wrapper=True, **options)(function)
        dispatcher._cache = _Cache(function)
        return cast(F, dispatcher)

    return compile_on_first_use


# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.
_NUMERIC = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}

kernel = compiler(**_NUMERIC)
long_kernel = compiler(nogil=True, **_NUMERIC)
inner = compiler(forceinline=True, no_cpython_wrapper=True, **_NUMERIC)
#: For sums whose order must not change.
exact_kernel = compiler(nogil=True)
