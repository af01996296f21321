"""Sharing a build between MPI ranks, through ``cobaya.mpi``."""

import math
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from cmblenslike.base.errors import InputError
from cmblenslike.theory.threads import default_threads

_Item = TypeVar("_Item")
# What MPICH, Open MPI and Slurm tell a process about the size of its job.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


@dataclass(frozen=True)
class Ranks:
    """The processes that share a build.

    ``Ranks()`` is this process alone, and ``Ranks.from_environment()`` is all that ``mpiexec`` or
    ``srun`` started. Every rank must call the same methods in the same order.
    """

    mpi: Any = None
    """The module ``cobaya.mpi``. One process has None, and neither imports it nor starts MPI."""
    rank: int = 0
    size: int = 1
    on_this_node: int = 1
    """How many of the ranks share this one's memory and cores."""

    @classmethod
    def from_environment(cls) -> Self:
        """Return the ranks of this job, and start MPI only if there are several.

        Raises
        ------
        InputError
            If several were started but cannot talk, since each would then do the whole build.
        """
        started = max(int(os.environ.get(name, 1)) for name in _SIZE_VARIABLES)
        if started == 1:
            return cls()
        from cobaya import mpi

        mpi.set_mpi_disabled(False)  # A job may inherit COBAYA_NOMPI from its login node.
        needs = f"{started} ranks were started, which needs mpi4py and an MPI library"
        try:
            world = mpi.get_mpi_comm()
        except RuntimeError as error:
            raise InputError(f"{needs}: {error}") from error
        if world is None:
            raise InputError(f"{needs}: `from mpi4py import MPI` fails")
        if world.size == 1:
            raise InputError(f"{started} ranks were started, but by another MPI than mpi4py's")
        node = world.Split_type(mpi.get_mpi().COMM_TYPE_SHARED)
        return cls(mpi, world.rank, world.size, node.size)

    @property
    def threads(self) -> int:
        """This rank's share of its node's cores."""
        return max(1, min(default_threads(), (os.cpu_count() or 1) // self.on_this_node))

    def on_first(self, work: Callable[[], _Item]) -> _Item:
        """Do ``work`` on the first rank alone, and return its result on every rank."""
        return self.gathered([work()] if self.rank == 0 else [])[0][0]

    def gathered(self, value: _Item) -> list[_Item]:
        """Return each rank's ``value``, on every rank."""
        self.wait()
        return self.mpi.allgather(value) if self.mpi else [value]

    def share(self, items: Sequence[_Item]) -> Sequence[_Item]:
        """Return this rank's run of neighbours in the first rank's ``items``."""
        items = self.mpi.share(items) if self.mpi else items
        start, stop = (math.ceil(len(items) * r / self.size) for r in (self.rank, self.rank + 1))
        return items[start:stop]

    def wait(self) -> None:
        """Return once every rank has come here, leaving the cores to those still at work."""
        if self.mpi:
            self.mpi.time_out_barrier(math.inf)  # It sleeps, where a plain barrier spins.

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Stop every rank, with the error, as soon as one fails."""
        try:
            yield
        except BaseException as error:
            if self.mpi:
                is_plain = isinstance(error, InputError | MemoryError)
                report = str(error) if is_plain else traceback.format_exc()
                print(f"cmblenslike, rank {self.rank}: {report}", file=sys.stderr, flush=True)
                time.sleep(0.2)  # Or the launcher may drop the message.
                self.mpi.abort_if_mpi()
            raise
