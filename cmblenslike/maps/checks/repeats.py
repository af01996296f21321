"""Catching a sky that was given twice."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from cmblenslike.base.errors import InputError
from cmblenslike.maps.checks.mismatch import CHANCE
from cmblenslike.theory.spectra import Array

INDEPENDENT_SKIES = (
    "The data and all simulations must be independent skies: replace one, or leave it out"
)


def require_distinct_skies(files: Sequence[str], spectra: Array, sky_fraction: float) -> None:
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
                f"{INDEPENDENT_SKIES}"
            )
