"""glibc's allocator, set for the job. By default it keeps much memory that nothing uses."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # as in <malloc.h>
_FOR_A_WORKER = {
    # A heap for each thread would stay as large as that thread's largest moment.
    _M_ARENA_MAX: 1,
    # The join's tables get pages of their own, and so grow without a copy or a hole left behind.
    _M_MMAP_THRESHOLD: 8 * 2**20,
    # Batches reuse the heap, since fresh pages are slow.
    _M_TRIM_THRESHOLD: 32 * 2**20,
}
# Each block of a file takes the place of the last, whichever thread made it.
_FOR_A_HISTORY = {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 32 * 2**20, _M_TRIM_THRESHOLD: 256 * 2**20}


def keep_heap_small() -> None:
    """Call it before any thread starts."""
    _set(_FOR_A_WORKER)


def reuse_heap(*, with_arrow: bool) -> None:
    """Call it before any thread starts, and before Arrow is imported."""
    if _set(_FOR_A_HISTORY) and with_arrow:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def _set(options: dict[int, int]) -> bool:
    if is_glibc := platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
    return is_glibc
