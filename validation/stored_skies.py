"""How far a build has got."""

from itertools import takewhile

from cmblenslike.build.context import BuildContext
from cmblenslike.build.parallel import Ranks


def context_of(settings, store):
    return BuildContext.from_settings(settings, store, None, Ranks())


def finished(records, skies):
    """Count the ``skies``, each a list of tasks, up to the first that lacks a record."""
    return sum(1 for _ in takewhile(lambda tasks: not records.lacking(tasks), skies))
