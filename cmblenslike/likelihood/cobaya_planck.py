"""The cobaya likelihood of Planck's CMB and lensing bandpowers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cobaya.likelihoods import planck_2018_lensing

from cmblenslike import planck
from cmblenslike.dataset import DataSet
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood
from cmblenslike.likelihood.joint import LikelihoodOptions


class Planck(CobayaLikelihood):
    r"""
    Planck 2018 \textsc{plik\_lite} TT, TE and EE \cite{Aghanim:2019ame} joined with the 2018
    \cite{Aghanim:2018oex} or PR4 \cite{Carron:2022eyg} lensing reconstruction, with their
    cross-covariance \cite{Schmittfull:2013uea}.
    """

    lensing: Any

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        # Taken from cobaya, since two likelihoods that share a parameter must agree on it.
        if (input_options or {}).get("cmb_marginalized") is not True:
            defaults["params"] = planck_2018_lensing.native.get_defaults()["params"]
        return defaults

    @classmethod
    def get_bibtex(cls) -> str:
        return f"{super().get_bibtex()}\n{CobayaLikelihood.get_bibtex()}"

    @classmethod
    def is_installed(cls, path: str, data: bool = True, **_: Any) -> bool:
        return not data or planck.is_installed(Path(path))

    @classmethod
    def install(
        cls,
        path: str,
        data: bool = True,
        force: bool = False,
        no_progress_bars: bool = False,
        **_: Any,
    ) -> bool:
        return not data or planck.install(Path(path), force=force, quiet=no_progress_bars)

    def read_dataset(self, options: LikelihoodOptions) -> DataSet:
        return planck.planck_dataset(
            self.packages_path,
            lensing=self.lensing,
            use=options.use,
            cross_terms=bool(options.cross_covariance),
        )

    def shared_blocks(self, other: Any) -> list[str]:
        if not isinstance(other, Planck):
            return super().shared_blocks(other)
        # Lensing releases differ in their values, but come from the same maps.
        ours, theirs = self.measurements, other.measurements
        return [name for name in ours if name in theirs and ours[name].used & theirs[name].used]
