"""A build of 40 simulations on one MPI rank and on two, of one thread each."""

import tempfile
from contextlib import chdir

from commands import LARGE, measure
from timing import timed


def main():
    build = "cmblenslike", "build", LARGE / "ranks.yaml", "-o"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        alone, _ = timed(lambda: measure("One rank", *build, "one.npz", threads=1))
        shared, _ = timed(
            lambda: measure("Two ranks", "mpiexec", "-n", 2, *build, "two.npz", threads=1)
        )
    print(f"Two ranks: {alone / shared:.2f}x (target 1.9x)")


if __name__ == "__main__":
    main()
