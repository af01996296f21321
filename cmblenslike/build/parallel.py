"""Sharing a build between MPI ranks, through mpi4py."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

from cmblenslike.base.errors import InputError
from cmblenslike.theory.threads import default_threads

_Item = TypeVar("_Item")
# What MPICH, Open MPI and Slurm tell a process about the size of its job.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_SECONDS_BETWEEN_POLLS = 0.005


@dataclass(frozen=True)
class Ranks:
    """The processes that share a build.

    ``Ranks()`` is this process alone, and ``Ranks.from_environment()`` is all that ``mpiexec`` or
    ``srun`` started. Every rank must call the same methods in the same order.
    """

    world: Any = None
    """The communicator. One process has None, and neither imports mpi4py nor starts MPI."""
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
        needs = f"{started} ranks were started, which needs mpi4py and an MPI library"
        try:
            from mpi4py import MPI
            from mpi4py.util import pkl5  # It sends arrays of any size, and without copies.
        except (ImportError, RuntimeError) as error:
            raise InputError(f"{needs}: {error}") from error
        world = pkl5.Intracomm(MPI.COMM_WORLD)
        if world.size == 1:
            raise InputError(f"{started} ranks were started, but by another MPI than mpi4py's")
        node = world.Split_type(MPI.COMM_TYPE_SHARED)
        return cls(world, world.rank, world.size, node.size)

    @property
    def threads(self) -> int:
        """This rank's share of its node's cores."""
        return max(1, min(default_threads(), (os.cpu_count() or 1) // self.on_this_node))

    def on_first(self, work: Callable[[], _Item]) -> _Item:
        """Do ``work`` on the first rank alone, and return its result on every rank."""
        result = work() if self.rank == 0 else None
        self.wait()
        return cast(_Item, self.world.bcast(result) if self.world else result)

    def gathered(self, value: _Item) -> list[_Item]:
        """Return each rank's ``value`` on the first rank, and nothing on the others."""
        self.wait()
        return (self.world.gather(value) or []) if self.world else [value]

    def combined(self, value: _Item, join: Callable[[_Item, _Item], _Item]) -> _Item:
        """Join every rank's ``value`` in pairs, so none holds them all. Each gets the result."""
        self.wait()
        return cast(_Item, self.world.allreduce(value, op=join)) if self.world else value

    def from_next(self, value: _Item) -> _Item:
        """Return the next rank's ``value``. The last rank gets the first's."""
        self.wait()
        if not self.world:
            return value
        before, after = (self.rank - 1) % self.size, (self.rank + 1) % self.size
        return cast(_Item, self.world.sendrecv(value, dest=before, source=after))

    def share(self, items: Sequence[_Item]) -> Sequence[_Item]:
        """Return this rank's run of ``items``, which must be the same on every rank."""
        start, stop = (len(items) * rank // self.size for rank in (self.rank, self.rank + 1))
        return items[start:stop]

    def wait(self) -> None:
        """Return once every rank has come here, leaving the cores to those still at work."""
        if self.world:
            barrier = self.world.Ibarrier()
            while not barrier.Test():  # A plain barrier would spin.
                time.sleep(_SECONDS_BETWEEN_POLLS)

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Stop every rank, with the error, as soon as one fails."""
        try:
            yield
        except BaseException as error:
            if self.world:
                is_plain = isinstance(error, InputError | MemoryError)
                report = str(error) if is_plain else traceback.format_exc()
                print(f"cmblenslike, rank {self.rank}: {report}", file=sys.stderr, flush=True)
                time.sleep(0.2)  # Or the launcher may drop the message.
                self.world.Abort(1)
            raise
