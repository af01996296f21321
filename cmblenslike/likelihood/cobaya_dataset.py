"""The cobaya likelihood of any data set."""

from pathlib import Path
from typing import Any

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bundled import bundled_datasets
from cmblenslike.dataset.file import load
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood
from cmblenslike.likelihood.joint import LikelihoodOptions


class CMBLensLike(CobayaLikelihood):
    r"""
    Joint likelihood of CMB and lensing bandpowers with their cross-covariance
    \cite{Schmittfull:2013uea}, and of $\tau_{\rm NL}$ \cite{Marzouk:2022utf,Hamimeche:2008ai}.
    """

    dataset: Any

    def read_dataset(self, options: LikelihoodOptions) -> DataSet:
        if not isinstance(self.dataset, str | Path):
            raise InputError(f"dataset: give a path, or one of {', '.join(bundled_datasets())}")
        return load(self.dataset)
