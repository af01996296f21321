"""Whether freed memory is kept for reuse, which is faster, or handed back to the system.

These act on the whole process, and do nothing where the C library is not glibc.
"""

import ctypes
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Event

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
# Parameters of mallopt, from malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# Where glibc's own thresholds settle in a program with large arrays.
_USUAL = {_MMAP_MAX: 2**16, _MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**26}

_reusing = Event()


@contextmanager
def reused_memory() -> Iterator[None]:
    """Keep the memory of freed arrays for later ones, and hand it back at the end.

    Otherwise each large array gets new pages, which the system must find and clear.
    """
    _configure(_KEEPING)
    _reusing.set()
    try:
        yield
    finally:
        _reusing.clear()
        _configure(_USUAL)
        release_memory()


def release_memory() -> None:
    """Hand back the gaps that freed arrays have left, unless `reused_memory` is keeping them."""
    if _GLIBC and not _reusing.is_set():
        _GLIBC.malloc_trim(0)


def _configure(parameters: Mapping[int, int]) -> None:
    if _GLIBC:
        for parameter, value in parameters.items():
            _GLIBC.mallopt(parameter, value)
