import platform
import subprocess
import sys
from contextlib import nullcontext

import pytest

from cmblenslike.base.limits import memory_limit
from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.assemble import memory
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.bundled import SETTINGS

MEGABYTES = 100
# In a process of its own, whose heap has no large gaps from other tests.
PROGRAM = f"""
import mmap
from pathlib import Path
from cmblenslike.base.heap import release_memory, reused_memory

def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6

def held_after_freeing():
    b"x" * size
    return resident() - start

size, start = {MEGABYTES} * 10**6, resident()
with reused_memory():
    print(held_after_freeing(), held_after_freeing())
    release_memory()
    print(resident() - start)
print(resident() - start, held_after_freeing())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it changes only glibc's allocator")
def test_freed_memory_is_reused_inside_and_handed_back_outside():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    expected = [MEGABYTES] * 3 + [0, 0]
    assert list(map(float, printed.split())) == pytest.approx(expected, abs=10)


@pytest.mark.parametrize(("share", "reuses"), [(0.45, True), (0.9, False)])
def test_the_command_reuses_memory_only_with_room_to_spare(share, reuses):
    settings = BuildSettings.from_dict(read_yaml(SETTINGS / "small_build.yaml"))
    processes = round(share * memory_limit().size / memory.peak_memory(settings))
    chosen = memory.memory_for_skies(settings, processes=processes)
    assert isinstance(chosen, nullcontext) is not reuses
