"""Every comparison with a peer, each in a process of its own. It takes twenty minutes."""

import subprocess
import sys
from pathlib import Path

from timing import yardstick

SCRIPTS = (
    "likelihood",
    "n1",
    "estimators",
    "four_splits",
    "lensed_sky",
    "whole_sky",
    "small_build",
    "named",
    "from_files",
    "optimal_filter",
    "posterior",
)


def main(names):
    print(f"U = {yardstick():.3g} s", flush=True)
    for name in names or SCRIPTS:
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
