"""What every step of a build works from."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cmblenslike.build.instrument import Instrument
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.plan import Plan
from cmblenslike.build.reconstruction import Reconstruction
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.sky_files import check_headers
from cmblenslike.build.store import Store
from cmblenslike.experiment import LENSES_REACH, fiducial_for
from cmblenslike.fiducial import fiducial_arrays
from cmblenslike.theory.cosmology import Fiducial


@dataclass(frozen=True, eq=False)
class BuildContext:
    """The settings, with every file that they name checked or read."""

    settings: BuildSettings
    fiducial: Fiducial
    instrument: Instrument
    reconstruction: Reconstruction
    plan: Plan
    store: Store

    @classmethod
    def from_settings(
        cls, settings: BuildSettings, store: Path, fiducial: Fiducial | None, ranks: Ranks
    ) -> Self:
        """Set a build up. A ``fiducial`` takes the place of the settings' cosmology."""
        if ranks.rank == 0:
            check_headers(settings)
        ranks.wait()
        work = settings.work()
        if fiducial is None:
            lmax = max(settings.lensed_lmax, settings.lensing.lmax if settings.lensing else 0)
            fiducial = fiducial_for(settings.cosmology, max(lmax, LENSES_REACH))
            work["camb"] = fiducial.origin.get("camb")
        else:
            contents = b"".join(array.tobytes() for array in fiducial_arrays(fiducial).values())
            work["cosmology"] = hashlib.sha256(contents).hexdigest()
        instrument = Instrument.from_settings(settings, threads=ranks.threads)
        reconstruction = Reconstruction(instrument, fiducial)
        records = Store.for_work(store, work)
        return cls(settings, fiducial, instrument, reconstruction, Plan(settings, records), records)
