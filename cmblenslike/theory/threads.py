"""How many threads a process may use."""

from contextlib import AbstractContextManager
from functools import cache

import ducc0
from threadpoolctl import ThreadpoolController


def default_threads() -> int:
    """Return the cores that this process may run on, or ``OMP_NUM_THREADS`` if that is fewer."""
    return int(ducc0.misc.thread_pool_size())


_libraries = cache(ThreadpoolController)  # Finding the loaded libraries is slow.


def single_threaded_blas() -> AbstractContextManager[object]:
    """Keep matrix products on the thread that calls them, while our own threads fill the cores."""
    limits: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limits
