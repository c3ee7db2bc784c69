"""glibc's allocator, set for a worker. By default it keeps much memory that nothing uses."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # as in <malloc.h>
_OPTIONS = {
    # A heap for each thread would stay as large as that thread's largest moment.
    _M_ARENA_MAX: 1,
    # The join's tables get pages of their own, and so grow without a copy or a hole left behind.
    _M_MMAP_THRESHOLD: 8 * 2**20,
    # Batches reuse the heap, since fresh pages are slow.
    _M_TRIM_THRESHOLD: 32 * 2**20,
}


def keep_heap_small() -> None:
    """Call it before any thread starts."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in _OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)
