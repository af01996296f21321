"""The cobaya likelihood of any data set."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bundled import bundled_datasets
from cmblenslike.dataset.file import load
from cmblenslike.dataset.outdated import OutdatedDataSetWarning
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood, common_options
from cmblenslike.likelihood.default_params import default_params, with_todays_priors
from cmblenslike.likelihood.joint import LikelihoodOptions


class CMBLensLike(CobayaLikelihood):
    r"""
    Joint likelihood of CMB and lensing bandpowers with their cross-covariance
    \cite{Schmittfull:2013uea}, and of $\tau_{\rm NL}$ \cite{Marzouk:2022utf,Hamimeche:2008ai}.
    """

    dataset: Any

    @classmethod
    def sampled_by_default(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        with warnings.catch_warnings(action="ignore", category=OutdatedDataSetWarning):
            whole = cls.opened(options.get("dataset"))
        if not whole.priors:
            return {}
        common = common_options(options)
        counted = common.counted(common.apply(whole))
        acting = [name for block in counted.blocks.values() for name in block.parameters]
        templates = [name for block in counted.blocks.values() for name in block.templates]
        return default_params(counted.priors, acting, templates, options.get("parameter_names"))

    def read_dataset(self, options: LikelihoodOptions) -> DataSet:
        return self.opened(self.dataset)

    @classmethod
    def opened(cls, name: object) -> DataSet:
        """Return the data set that the option ``dataset`` names."""
        if not isinstance(name, str | Path):
            raise InputError(f"dataset: give a path, or one of {', '.join(bundled_datasets())}")
        return with_todays_priors(load(name))
