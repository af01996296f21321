"""The studies at the real size, which take hours, and can be stopped and reported at any sky.

- ``run`` makes the skies that the store lacks.
- ``count`` says how many are finished.
- ``compact`` keeps the results of those in compact/, and prints their table.
"""

import argparse
from pathlib import Path

import real_size_polarized
import real_size_tau_nl
import results

STUDIES = {"tau_nl": real_size_tau_nl, "polarized": real_size_polarized}
FEWEST_SKIES = 8  # As for any build.


def tables():
    """Return, by its marker in the page, the table of each study that has compact results."""
    kept = [study for study in STUDIES.values() if results.path_of(study.NAME).exists()]
    return {study.NAME: study.table for study in kept}


def main():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("action", choices=("run", "count", "compact"))
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("store", type=Path, help="the folder in which finished skies are kept")
    options = parser.parse_args()
    study = STUDIES[options.study]
    if options.action == "run":
        study.simulate(options.store)
    count = study.finished_skies(options.store)
    print(f"{count} of {study.SKIES} skies are finished")
    if options.action == "compact":
        if count < FEWEST_SKIES:
            parser.error(f"a result needs at least {FEWEST_SKIES} skies")
        study.compact(options.store, count)
        print("\n".join(study.table()))


if __name__ == "__main__":
    main()
