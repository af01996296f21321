"""The cobaya likelihood of Planck's CMB and lensing bandpowers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cobaya.likelihoods import planck_2018_lensing
from cobaya.log import LoggedError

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

    lensing: Any = "pr4"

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

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        for name, other in provider.model.likelihood.items():
            shared = [block for block in self.joint.dataset.blocks if self._shares(other, block)]
            if other is not self and shared:
                raise LoggedError(
                    self.log,
                    "%s also holds Planck's %s, which would be counted twice. Remove it, or "
                    "leave those out of use.",
                    name,
                    ", ".join(shared),
                )

    def own_parameters(self, parameters: dict[str, float]) -> dict[str, float]:
        calibration = parameters.get("A_cal", 1.0) * parameters.get("A_planck", 1.0)
        return parameters | {"A_cal": calibration}

    def _shares(self, other: Any, block: str) -> bool:
        """Tell whether another likelihood holds Planck data of one of our blocks."""
        if isinstance(other, Planck):
            theirs, ours = other.joint.dataset.blocks.get(block), self.joint.dataset.blocks[block]
            return theirs is not None and bool(set(theirs.bins.ell_min) & set(ours.bins.ell_min))
        origin = " ".join(base.__module__ for base in type(other).__mro__).lower()
        if block == "pp":
            origin += Path(getattr(other, "dataset_filename", "")).name.lower()
            return any(mark in origin for mark in _LENSING_MARKS)
        if not any(mark in origin for mark in _HIGH_ELL_MARKS):
            return False
        if "planck_pliklite" in origin:
            return block in other.use_cl
        named = [name for name in ("tt", "te", "ee") if name.upper() in type(other).__name__]
        return block in named or not named


# Parts of the module and file names of the likelihoods that are known to hold the same data.
_LENSING_MARKS = ("planck_2018_lensing", "planckpr4lensing", "planckpr4isw", "consext8")
_HIGH_ELL_MARKS = ("planck_2018_highl", "planck_npipe_highl", "planck_pliklite", "hillipop")
