"""How many threads a process may use."""

import ducc0


def default_threads() -> int:
    """Return the cores that this process may run on, or ``OMP_NUM_THREADS`` if that is fewer."""
    return int(ducc0.misc.thread_pool_size())
