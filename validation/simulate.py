"""Run the simulations behind docs/validation.md, and keep their compact results.

It can be stopped and started again, and runs under mpiexec.
"""

import argparse
from importlib import import_module
from pathlib import Path

from cmblenslike.build.parallel import Ranks

STUDIES = (
    "temperature",
    "polarized",
    "masked",
    "two_experiments",
    "delensed_skies",
    "modulation",
    "splits",
    "fisher_rises",
    "null_suite",
    "filters",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="the folder in which finished skies are kept")
    parser.add_argument("--only", choices=STUDIES, action="append", help="repeatable")
    options, ranks = parser.parse_args(), Ranks.from_environment()
    for study in options.only or STUDIES:
        import_module(study).simulate(options.store, ranks)


if __name__ == "__main__":
    main()
