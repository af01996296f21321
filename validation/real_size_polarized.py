"""The experiment of polarized.py on the real sky: 1 uK-arcmin, 1.4 arcmin and l <= 2000."""

import polarized
import results
from lensed_skies import per_sky
from stored_skies import context_of, finished

from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings

EXPERIMENT = polarized.REAL_SIZE
NAME, SKIES = EXPERIMENT.name, 300


def build_settings(count):
    # The default covariance, so that a build does not stop at the misfit that is being measured.
    return BuildSettings.from_dict(EXPERIMENT.build_settings(count) | {"covariance": "mixed"})


def simulate(store):
    build(build_settings(SKIES), store)


def finished_skies(store):
    context = context_of(build_settings(SKIES), store)
    return finished(context.store, ([task] for task in context.plan.simulations))


def compact(store, count):
    results.save(NAME, skies=per_sky(build(build_settings(count), store, progress=False)))


def table():
    return polarized.table(EXPERIMENT)
