"""Reading a build's records back as spectra, with the mean field removed."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import add
from typing import TypeAlias

import numpy as np

from cmblenslike.build.context import BuildContext
from cmblenslike.build.estimators.reconstruction import Estimates
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.store.records import Record, Task, to_arrays, to_record
from cmblenslike.build.work import own_spectra
from cmblenslike.maps.dipole import dipole_components
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.theory.spectra import Array

Stack: TypeAlias = Record
"""The records of several skies, without harmonics. Arrays gain a first axis over the skies."""


@dataclass(frozen=True, eq=False)
class MeanField:
    """The mean estimates of the even and of the odd simulations (Marzouk et al. Eq. 2.23)."""

    sums: tuple[dict[str, Harmonics], dict[str, Harmonics]]
    counts: tuple[int, int]

    @staticmethod
    def of(simulation: int, estimates: Estimates) -> "MeanField":
        """Return the part of one simulation."""
        own = {name: estimate.astype(complex) for name, estimate in estimates.items()}
        return MeanField(({}, own), (0, 1)) if simulation % 2 else MeanField((own, {}), (1, 0))

    def __add__(self, other: "MeanField") -> "MeanField":
        even, odd = (
            ours | theirs | {name: ours[name] + theirs[name] for name in ours.keys() & theirs}
            for ours, theirs in zip(self.sums, other.sums, strict=True)
        )
        counts = self.counts[0] + other.counts[0], self.counts[1] + other.counts[1]
        return MeanField((even, odd), counts)

    def half(self, which: int) -> Estimates:
        """Return one of the two independent mean fields."""
        return {name: total / self.counts[which] for name, total in self.sums[which].items()}

    def removed_from(self, estimates: Estimates, simulation: int | None) -> list[Estimates]:
        """Subtract each half's mean. A ``simulation`` is first taken out of its own half."""
        results: list[Estimates] = []
        for which, (sums, count) in enumerate(zip(self.sums, self.counts, strict=True)):
            if simulation is not None and simulation % 2 == which:
                sums, count = {name: sums[name] - g for name, g in estimates.items()}, count - 1
            results.append({name: g - sums[name] / count for name, g in estimates.items()})
        return results


class Measurements:
    """The spectra of any finished tasks."""

    def __init__(self, context: BuildContext, ranks: Ranks) -> None:
        """Read a full store. Each rank reads its share, holding one sky's harmonics at a time."""
        self._store, self._reconstruction = context.store, context.reconstruction
        plan = context.plan
        self.mean_field: MeanField | None = None
        if not context.settings.is_isotropic:
            parts = (
                MeanField.of(task.index, self._store.read(task).get("estimate", {}))
                for task in ranks.share(plan.simulations)
            )
            self.mean_field = ranks.combined(sum(parts, MeanField(({}, {}), (0, 0))), add)
        self.simulations, *self.held_out = (
            _joined(ranks.gathered(self.of(ranks.share(tasks))))
            for tasks in (plan.simulations, *plan.held_out)
        )
        """The spectra of those skies, on the first rank alone."""

    def of(self, tasks: Sequence[Task]) -> Stack:
        """Return the spectra of the data, of simulations, or of held-out skies."""
        skies = []
        for task in tasks:
            record = self._store.read(task)
            if self.mean_field:
                index = task.index if task.kind in ("simulation", "unpaired") else None
                estimates = record.get("estimate", {})
                first, second = self.mean_field.removed_from(estimates, index)
                record |= own_spectra(self._reconstruction, first, second, record)
                if "lensing" in estimates:
                    whole, one, other = (e["lensing"][0] for e in (estimates, first, second))
                    # Each side is crossed with the half that was removed from the other.
                    record["with_mean_field"] = (
                        cross_spectrum(one, whole - other) + cross_spectrum(other, whole - one)
                    ) / 2
                if "tau_nl" in estimates:
                    record["dipole"] = dipole_components(estimates["tau_nl"])
                    record["first_power"] = cross_spectrum(first["tau_nl"], second["tau_nl"])
            arrays = to_arrays(record).items()
            skies.append(to_record({n: a[None] for n, a in arrays if not np.iscomplexobj(a)}))
        return _joined(skies)

    def mean_field_power(self, source: str) -> Array | None:
        """Return the unnormalized power of the mean field, between its two halves."""
        if self.mean_field is None:
            return None
        return self._reconstruction.spectra[source].between(*map(self.mean_field.half, (0, 1)))


def _joined(stacks: list[Stack]) -> Stack:
    """Move the rows of ``stacks`` into one, an array at a time."""
    columns: dict[str, list[Array]] = {}
    while stacks:
        for name, rows in to_arrays(stacks.pop(0)).items():
            columns.setdefault(name, []).append(rows)
    return to_record({name: np.concatenate(columns.pop(name)) for name in list(columns)})


def monte_carlo_n0(simulations: Stack, source: str) -> Array:
    """Return the Gaussian power of ``source``, unnormalized, as (row, L).

    With C(a, b) the power of the symmetrized estimate that has a leg from each of two skies,

        N0 = 2 <C(simulation i, simulation i - 1)>.
    """
    return np.asarray(2 * simulations["with_previous"][source].mean(axis=0))


def realization_dependent_n0(simulations: Stack, source: str) -> Array:
    """Return the data's own Gaussian power of ``source``, unnormalized, as (row, L).

    It is Eq. 2.28 of Marzouk et al., whose four terms with the data are one power of a symmetrized
    estimate. In the notation of `monte_carlo_n0`,

        N0 = 4 <C(simulation i, data)> - 2 <C(simulation i, simulation i - 1)>.
    """
    with_data = simulations["with_data"][source].mean(axis=0)
    return np.asarray(4 * with_data - monte_carlo_n0(simulations, source))
