"""Sharing a build between MPI ranks."""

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
    """The processes of this job: one, unless it was started by ``mpiexec`` or ``srun``."""

    communicator: Any = None
    rank: int = 0
    size: int = 1
    on_this_node: int = 1

    @classmethod
    def from_environment(cls) -> Self:
        """Start MPI only if there are other ranks to talk to."""
        started = max(int(os.environ.get(name, 1)) for name in _SIZE_VARIABLES)
        if started == 1:
            return cls()
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise InputError(
                f"{started} ranks were started, which needs mpi4py and an MPI library: {error}"
            ) from error
        world = MPI.COMM_WORLD
        if world.size == 1:
            raise InputError(f"{started} ranks were started, but by another MPI than mpi4py's")
        return cls(world, world.rank, world.size, world.Split_type(MPI.COMM_TYPE_SHARED).size)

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
        return self.communicator.allgather(value) if self.communicator else [value]

    def share(self, items: Sequence[_Item]) -> Sequence[_Item]:
        """Return this rank's run of neighbours in the first rank's ``items``."""
        if self.communicator:
            items = self.communicator.bcast(items)
        start, stop = (-(-len(items) * rank // self.size) for rank in (self.rank, self.rank + 1))
        return items[start:stop]

    def wait(self) -> None:
        """Return once every rank has come here, leaving the cores to those still at work."""
        if self.communicator:
            request = self.communicator.Ibarrier()
            while not request.Test():
                time.sleep(0.05)

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Stop every rank, with the error, as soon as one fails."""
        try:
            yield
        except BaseException as error:
            if self.communicator:
                is_plain = isinstance(error, InputError | MemoryError)
                report = str(error) if is_plain else traceback.format_exc()
                print(f"cmblenslike, rank {self.rank}: {report}", file=sys.stderr, flush=True)
                time.sleep(0.2)  # Or the launcher may drop the message.
                self.communicator.Abort(1)
            raise
