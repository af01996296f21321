"""What forecasts, builds and joins share, starting with the fiducial cosmology."""

from typing import Annotated

from pydantic import Discriminator, Tag

from cmblenslike.base.errors import InputError
from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.formats.fiducial_files import CambParameters, FiducialFiles, names_files
from cmblenslike.theory.cosmology import LENSING_MARGIN, Fiducial, compute_fiducial

LENSES_REACH = 2500
"""The least lmax of a fiducial model: any experiment feels lenses and power up to here."""
_LONG_RUN = PLANCK_FIDUCIAL.with_stem("planck2018_long")
Cosmology = Annotated[
    Annotated[CambParameters, Tag("CAMB")] | Annotated[FiducialFiles, Tag("files")],
    Discriminator(lambda value: "files" if names_files(value) else "CAMB"),
]
"""Arguments of ``camb.set_params``, or files of spectra."""


def fiducial_for(cosmology: Cosmology | None, lmax: int, *, long_run: bool = False) -> Fiducial:
    """Return the spectra of a cosmology, far enough to lens the sky up to ``lmax``.

    Parameters
    ----------
    cosmology
        Arguments of ``camb.set_params``, or files of spectra. None is Planck's of 2018, from stored
        spectra where they suffice.
    lmax
        The last lensed multipole that will be used. The spectra reach 1000 further.
    long_run
        Whether a second stored run of Planck's cosmology, to l = 10,000, may save the minute that
        CAMB takes past the first one's end at 6500. It differs from a shorter run by about 1e-4,
        so it is not for a build, whose stored skies must all have the same spectra.

    Raises
    ------
    InputError
        If CAMB refuses the arguments, or the files do not hold the spectra.
    """
    if isinstance(cosmology, FiducialFiles):
        tables = cosmology.read(lmax)
        reference = fiducial_for(cosmology.reference, lmax, long_run=long_run)
        return cosmology.completed(tables, reference)
    needed = lmax + LENSING_MARGIN
    stored = load_fiducial(PLANCK_FIDUCIAL)
    if long_run and needed > stored.lmax:
        stored = load_fiducial(_LONG_RUN)
    if cosmology is None and needed <= stored.lmax:
        return stored.up_to(needed)
    from camb import CAMBError, CAMBUnknownArgumentError, CAMBValueError

    try:
        parameters = stored.origin["parameters"] if cosmology is None else cosmology
        # CAMB's lensed spectra are only accurate if it runs to a few thousand.
        return compute_fiducial(parameters, max(needed, LENSES_REACH)).up_to(needed)
    except (CAMBError, CAMBUnknownArgumentError, CAMBValueError, TypeError) as error:
        raise InputError(f"cosmology: CAMB refuses it: {error}") from error
