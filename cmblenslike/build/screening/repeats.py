"""Catching a sky that was given twice."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from scipy import stats

from cmblenslike.base.errors import InputError
from cmblenslike.build.screening.mismatch import CHANCE
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.skies import files as sky_files
from cmblenslike.theory.spectra import Array

_REMEDY = "The data and all simulations must be independent skies: replace one, or leave it out"


def require_distinct_files(settings: BuildSettings, digests: Mapping[Path, str]) -> None:
    """Refuse two skies that have a file's bytes in common. The splits of one sky may."""
    noiseless = any(split.noise.temperature == 0 for split in settings.splits)
    owners: dict[str, tuple[int, Path]] = {}
    for sky, splits in enumerate(sky_files.all_skies(settings)):
        # Skies without noise may share a noise file of zeros.
        compared = [split.paths[:1] if noiseless else split.paths for split in splits]
        for path in chain(*compared):
            owner, original = owners.setdefault(digests[path], (sky, path))
            if owner != sky:
                fault = "given for two skies" if path == original else f"a copy of {original}"
                raise InputError(f"{path} is {fault}. {_REMEDY}")


def require_distinct_skies(files: Sequence[Path], spectra: Array, sky_fraction: float) -> None:
    """Refuse two skies whose pseudo-spectra, a row for each of ``files``, fluctuate together.

    These do not depend on a file's precision, unit, ordering or kind. Only the change from one l
    to the next is compared, so that skies with a smooth offset in common stay apart.
    """
    if spectra.shape[1] < 6:
        return
    wiggles = np.diff((spectra - spectra.mean(axis=0)) / spectra.std(axis=0), axis=1)
    wiggles /= np.linalg.norm(wiggles, axis=1, keepdims=True)
    # The mask ties neighbouring multipoles together.
    freedom = max(wiggles.shape[1] * sky_fraction / 2, 1)
    t = stats.t.isf(CHANCE / len(files) ** 2, freedom)
    limit = np.clip(t / np.sqrt(t**2 + freedom), 0.5, 0.9999)
    for later in range(1, len(files)):
        correlations = wiggles[:later] @ wiggles[later]
        if not correlations.max() <= limit:
            raise InputError(
                f"{files[later]} holds the same sky as {files[correlations.argmax()]}: their "
                f"spectra fluctuate together, with a correlation of {correlations.max():.2f}. "
                f"{_REMEDY}"
            )
