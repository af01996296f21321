"""What every step of a build works from."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from cmblenslike.build.estimators.reconstruction import Reconstruction
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.plan import Plan, by_date
from cmblenslike.build.screening.observer import require_stated_motion
from cmblenslike.build.screening.repeats import require_distinct_files
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.skies.band_limit import sufficient_input_lmax
from cmblenslike.build.skies.files import check_headers, common_frame, compared_files
from cmblenslike.build.skies.instrument import Instrument
from cmblenslike.build.store import Store
from cmblenslike.build.store.contents import Contents
from cmblenslike.experiment import LENSES_REACH, fiducial_for
from cmblenslike.fiducial import fiducial_arrays
from cmblenslike.maps.filter.optimal import DEFAULT_TOLERANCE
from cmblenslike.maps.fits import SkyFile
from cmblenslike.theory.cosmology import Fiducial


@dataclass(frozen=True, eq=False)
class BuildContext:
    """The settings, with every file that they name checked or read."""

    settings: BuildSettings
    fiducial: Fiducial
    instrument: Instrument
    reconstruction: Reconstruction
    plan: Plan
    dated_plan: Plan
    """The same tasks as version 0.1 named them."""
    store: Store
    contents: Contents
    """The digests of the user's skies, if the simulations are files."""
    headers: Mapping[Path, SkyFile]
    """Of every map and every file of harmonics."""

    @classmethod
    def from_settings(
        cls,
        settings: BuildSettings,
        store: Path,
        fiducial: Fiducial | None,
        ranks: Ranks,
        *,
        progress: bool = False,
    ) -> Self:
        """Check the files that the settings name, and find their records, without writing.

        The parameters are those of `cmblenslike.build.run.build`.
        """
        headers = ranks.on_first(partial(check_headers, settings))
        settings = settings.model_copy(update={"coordinates": common_frame(settings, headers)})
        model: dict[str, object]
        if fiducial is None:
            lmax = max(settings.lensed_lmax, settings.lensing.lmax if settings.lensing else 0)
            fiducial = fiducial_for(settings.cosmology, max(lmax, LENSES_REACH))
            model = {"camb": fiducial.origin.get("camb")}
        else:
            spectra = b"".join(array.tobytes() for array in fiducial_arrays(fiducial).values())
            model = {"cosmology": hashlib.sha256(spectra).hexdigest()}
        # One rank asks the file system, for all.
        settings, records = ranks.on_first(partial(_with_store, settings, fiducial, store, model))
        instrument = Instrument.from_settings(settings, threads=ranks.threads)
        reconstruction = Reconstruction(instrument, fiducial)
        if ranks.rank == 0:
            require_stated_motion(settings, reconstruction, fiducial.zeta)
        contents = Contents.of(compared_files(settings), records, ranks, progress=progress)
        if settings.has_simulation_files and ranks.rank == 0:
            require_distinct_files(settings, contents.digests)
        names = contents.digests.__getitem__, by_date
        plan, dated = ranks.on_first(lambda: [Plan(settings, records, name) for name in names])
        return cls(
            settings, fiducial, instrument, reconstruction, plan, dated, records, contents, headers
        )


def _with_store(
    settings: BuildSettings, fiducial: Fiducial, root: Path, model: Mapping[str, object]
) -> tuple[BuildSettings, Store]:
    """Return the settings that the skies get, and their records. ``model`` names the fiducial.

    Records that were begun under version 0.1's defaults are finished with those. Otherwise today's
    defaults are written into the settings, and so into the records' name.
    """
    records = Store.for_work(root, {**settings.work(), **model})
    if records.folder.exists() or (current := _with_new_defaults(settings, fiducial)) == settings:
        return settings, records
    return current, Store.for_work(root, {**current.work(), **model})


def _with_new_defaults(settings: BuildSettings, fiducial: Fiducial) -> BuildSettings:
    if last := sufficient_input_lmax(settings, fiducial):
        simulations = settings.simulations.model_copy(update={"input_lmax": last})
        settings = settings.model_copy(update={"simulations": simulations})
    if settings.filter.kind == "optimal" and "tolerance" not in settings.filter.model_fields_set:
        solver = settings.filter.model_copy(update={"tolerance": DEFAULT_TOLERANCE})
        settings = settings.model_copy(update={"filter": solver})
    return settings
