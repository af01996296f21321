"""Finding a user's stage whose results have changed while its key has not."""

from collections.abc import Iterable

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.sims import Wrapped
from cmblenslike.build.store.records import to_arrays
from cmblenslike.build.work import ReconstructionWorker, Worker, give_skies

_TOLERANCE = 1e-3  # Far above another machine's rounding.


def require_fresh(workers: Iterable[Worker]) -> None:
    """Redo the stored data and first simulation of the user's stages, and refuse other results."""
    names: dict[Worker, list[str]] = {}
    for worker in workers:
        filters = worker.reconstruction.filters if isinstance(worker, ReconstructionWorker) else []
        names[worker] = [name for own in (worker.sims, *filters) for name in _users_classes(own)]
    for tasks in {w: w.data for w in names}, {w: w.simulations[0] for w in names}:
        job = {w: task for w, task in tasks.items() if names[w] and task in w.store}
        give_skies(job)
        for worker, task in job.items():
            new, old = to_arrays(worker.finish(task)), to_arrays(worker.store.read(task))
            if not all(name in old and _agree(array, old[name]) for name, array in new.items()):
                raise InputError(
                    f"the {task.kind} record in {worker.store.folder} is not what "
                    f"{' and '.join(names[worker])} now give. A stage must give the same results "
                    "for one key: seed its random numbers, and change its key when you change it"
                )
    for worker in names:
        worker.forget()


def _users_classes(stage: object) -> list[str]:
    """Return the names of those that are not ours, in a stage and in any `Sims` that it wraps."""
    kind, inner = type(stage), stage.sources if isinstance(stage, Wrapped) else ()
    own = [] if kind.__module__.startswith("cmblenslike.") else [kind.__name__]
    return own + [name for sims in inner for name in _users_classes(sims)]


def _agree(new: np.ndarray, old: np.ndarray) -> bool:
    """Tell whether nine in ten of the values agree, since a few are small only by chance."""
    if new.shape != old.shape:
        return False
    return bool(np.mean(np.abs(new - old) <= _TOLERANCE * np.abs(old)) > 0.9)
