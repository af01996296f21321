"""Sizes beyond which input is refused before anything is allocated."""

import resource
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path

from cmblenslike.base.errors import InputError

MAX_ELL = 20_000
MAX_NSIDE = 8192
MAX_CAR_PIXELS = 10**9  # The whole sky at half an arcminute.
MAX_BANDPOWERS = 20_000
MAX_SIMULATIONS = 100_000
MAX_SPLITS = 32
MAX_RECONSTRUCTIONS = 200

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
# Libraries and threads take at least this much address space that is never memory.
_UNUSED_ADDRESSES = 0.25e9


def require_at_most(what: str, value: int, limit: int) -> None:
    """Refuse ``value`` if it is above ``limit``."""
    if value > limit:
        raise InputError(f"{what} is {value}, above the limit of {limit}")


@dataclass(frozen=True, order=True)
class MemoryLimit:
    """The most memory that a process may use, and what sets it."""

    size: float
    """In bytes."""
    origin: str

    def __str__(self) -> str:
        if self.size == inf:
            return "no limit on memory is known"
        return f"{self.origin} allows {self.size / 1e9:.1f} GB"


def memory_limit(processes: int = 1) -> MemoryLimit:
    """Return the tightest limit on each of ``processes`` that share this machine.

    What other programs use now is not counted, since that may change.
    """
    limits = [MemoryLimit(_machine_memory() / processes, "this machine")]
    limits += [MemoryLimit(size, "this job's control group") for size in _control_group_limits()]
    for kind, origin, unused in [
        (resource.RLIMIT_AS, "ulimit -v", _UNUSED_ADDRESSES),
        (resource.RLIMIT_DATA, "ulimit -d", 0),
    ]:
        if (size := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(MemoryLimit(size - unused, origin))
    return min(limits)


def require_memory(what: str, size: float, remedy: str, *, processes: int = 1) -> None:
    """Refuse work whose estimated ``size``, in bytes for each of ``processes``, cannot fit."""
    if size > (limit := memory_limit(processes)).size:
        raise InputError(f"{what} needs about {size / 1e9:.1f} GB of memory, but {limit}: {remedy}")


def _machine_memory() -> float:
    """Return Linux's memory and swap. Other systems enlarge their swap as they need."""
    if not (table := _PROC / "meminfo").is_file():
        return inf
    kilobytes = dict(line.split()[:2] for line in table.read_text().splitlines())
    return 1024 * (int(kilobytes["MemTotal:"]) + int(kilobytes.get("SwapTotal:", 0)))


def _control_group_limits() -> list[int]:
    """Return what Slurm or a container sets, on this process's group or on one above it."""
    if not (membership := _PROC / "self" / "cgroup").is_file():
        return []
    # Version 2 names no controller, and version 1 has a tree for each.
    file_names = {"": "memory.max", "memory": "memory.limit_in_bytes"}
    limits = []
    for line in membership.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller in file_names:
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                # A group with no limit has no file, or one that says "max".
                with suppress(OSError, ValueError):
                    file = _CGROUPS / controller / folder / file_names[controller]
                    limits.append(int(file.read_text()))
    return limits
