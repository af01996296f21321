"""Planck's public bandpowers: the published releases, with the choices fixed."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import user_path
from cmblenslike.dataset import DataSet
from cmblenslike.published import installation, planck_2018, planck_pr4
from cmblenslike.published.choice import Choice

_LENSING = {"2018": planck_2018.LENSING, "pr4": planck_pr4.LENSING}
RELEASES = (planck_2018.CMB, *_LENSING.values())
"""What ``cobaya-install cmblenslike.Planck`` installs."""


def planck_dataset(
    packages_path: Path | str | None = None,
    *,
    lensing: str | int | Path = "pr4",
    use: Collection[str] | None = None,
    cross_terms: bool = True,
) -> DataSet:
    """Return Planck's plik_lite bandpowers joined with one of its lensing reconstructions.

    The published covariances are left as they are. The terms between them are computed for the
    published windows, and for a reconstruction from 100 <= l <= 2048 on 67% of the sky, with a 5
    arcmin beam and noise of 35 uK-arcmin in temperature and 55 in polarization.

    Parameters
    ----------
    packages_path
        Where ``cobaya-install cmblenslike.Planck`` put the data. By default, the folder that
        cobaya remembers.
    lensing
        ``"pr4"``, ``"2018"``, or the path of another Planck lensing ``.dataset``. If
        ``NAME_CMBmarged.dataset`` lies beside it, that becomes the data set's ``lensing_alone``.
    use
        The blocks that are needed, of ``tt``, ``te``, ``ee`` and ``pp``. By default, all. This only
        decides which files are read: any CMB block brings all three, so call `DataSet.select` to
        drop the others.
    cross_terms
        Whether to compute the covariance between CMB and lensing bandpowers.

    Raises
    ------
    InputError
        If a file that is needed is not installed, or ``lensing`` names a marginalized one.
    """
    choice = planck_choice(lensing)
    return choice.holding(choice.blocks(use or None)).dataset(
        packages_path, cross_terms=cross_terms
    )


def planck_choice(lensing: str | int | Path) -> Choice:
    """Return plik_lite and a lensing release, which is named as for `planck_dataset`."""
    name = str(lensing)
    if name.lower() in _LENSING:
        return Choice((planck_2018.CMB, _LENSING[name.lower()]))
    path = user_path(name).absolute()

    def read(_: Path) -> DataSet:
        if not path.is_file():
            raise InputError(f"lensing: {name!r} is not 2018 or pr4, and there is no file {path}")
        return planck_2018.read_lensing(path)

    # Either release may be the file's origin.
    citations = tuple(key for release in _LENSING.values() for key in release.citations)
    own = replace(
        planck_2018.LENSING,
        name=str(path),
        title="Planck lensing",
        citations=citations,
        sources=(),
        read=read,
    )
    return Choice((planck_2018.CMB, own))


def is_installed(packages_path: Path) -> bool:
    """Tell whether plik_lite and both lensing releases are in ``packages_path``."""
    return installation.is_installed(RELEASES, packages_path)


def install(packages_path: Path, *, force: bool = False, quiet: bool = False) -> bool:
    """Download what is missing, or all with ``force``. Return whether that worked."""
    return installation.install(RELEASES, packages_path, force=force, quiet=quiet)
