"""The public bandpowers of Planck, ACT and SPT-3G, as a join with fixed settings."""

from collections.abc import Sequence
from pathlib import Path

from cmblenslike.dataset import DataSet
from cmblenslike.published.choice import Choice


def published_dataset(
    packages_path: Path | str | None = None,
    *,
    cmb: Sequence[str] = (),
    lensing: Sequence[str] = (),
    cross_terms: bool = True,
) -> DataSet:
    """Return installed releases as one data set, under one covariance.

    The published covariances are left as they are. docs/published.md states the noise levels and
    overlaps from which the terms between them are computed.

    Parameters
    ----------
    packages_path
        Where ``cobaya-install`` put the data. By default, the folder that cobaya remembers.
    cmb
        Any of ``planck``, ``act_dr6``, and ``spt3g_2018`` or ``spt3g_d1``.
    lensing
        Any of ``planck_pr4`` or ``planck_2018``, ``act_dr6``, and ``spt3g_muse`` or
        ``spt3g_2018``.
    cross_terms
        Whether to compute the covariance that was not published.

    Returns
    -------
    DataSet
        Its blocks are named as ``act.tt`` is, or by their spectrum alone if all are of one
        experiment.

    Raises
    ------
    InputError
        If a release is unknown or not installed, or two releases hold the same sky.
    """
    return Choice.named(cmb=cmb, lensing=lensing).dataset(packages_path, cross_terms=cross_terms)
