"""Simulated baryon acoustic oscillations (BAO), on the sky of a run's simulated CMB."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
from cobaya.component import ComponentNotFoundError, get_component_class
from cobaya.likelihoods.base_classes import BAO

from cmblenslike.base.errors import InputError
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood, logged_errors
from cmblenslike.theory.spectra import Array

_SURVEY_OPTIONS = (
    *("data", "measurements_file", "cov_file", "invcov_file", "rs_fid", "rs_rescale"),
    *("prob_dist", "grid_file"),
)


class ForecastBAO(BAO):  # type: ignore[misc]
    """
    Simulated BAO distances with a survey's covariance, and no scatter about the cosmology of the
    run's simulated CMB data.
    """

    survey: Any
    data: Any
    path: str | None

    def __init__(self, info: Mapping[str, Any], *args: Any, **kwargs: Any) -> None:
        if not info.get("survey"):
            self.install_options: dict[str, str] = {}  # The user's own needs none of cobaya's data.
        super().__init__(info, *args, **kwargs)

    def initialize(self) -> None:
        with logged_errors(self.log):
            if bool(self.survey) == bool(self.data or self.measurements_file):
                raise InputError(
                    "give either survey, such as bao.desi_dr2, or your own survey's data or "
                    "measurements_file"
                )
            if self.survey:
                for name, value in _options_of(self.survey).items():
                    setattr(self, name, value)
            else:  # cobaya wants a folder even for data that it is handed.
                self.path = self.path or "."
            if self.prob_dist or self.grid_file:
                raise InputError(f"survey: {self.survey} is not Gaussian, so it has no covariance")
            super().initialize()
            if "f_sigma8" in set(self.data["observable"]):
                raise InputError("this survey also measures f_sigma8: choose one of distances only")

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        with logged_errors(self.log):
            cosmology = _simulated_cosmology(provider.model)
        on_simulated_sky = copy(self)
        on_simulated_sky.provider = _Background(cosmology)
        self.data["value"] = distances(on_simulated_sky)
        self.log.warning("These distances are simulated, on the sky of the run's CMB data.")


def is_gaussian_bao(likelihood: Any) -> bool:
    """Tell whether a likelihood's chi^2 is that of `distances`, with the precision ``invcov``."""
    return type(likelihood).logp is BAO.logp and hasattr(likelihood, "invcov")


def distances(likelihood: Any) -> Array:
    """Return what the last computed theory predicts for a Gaussian BAO likelihood's data."""
    rows = zip(likelihood.data["z"], likelihood.data["observable"], strict=True)
    return np.hstack([likelihood.theory_fun(z, observable) for z, observable in rows])


class _Background:
    """CAMB's distances in one cosmology, in the place of a cobaya provider."""

    def __init__(self, cosmology: dict[str, Any]) -> None:
        import camb

        self._results = camb.get_background(camb.set_params(**cosmology))

    def get_angular_diameter_distance(self, z: float) -> float:
        return float(self._results.angular_diameter_distance(z))

    def get_Hubble(self, z: float, units: str) -> float:
        rates = {"km/s/Mpc": self._results.hubble_parameter, "1/Mpc": self._results.h_of_z}
        return float(rates[units](z))

    def get_param(self, name: str) -> float:
        return float(self._results.get_derived_params()[name])


def _options_of(survey: Any) -> dict[str, Any]:
    """Return the options that locate the data of one of cobaya's BAO likelihoods."""
    try:
        cls = get_component_class(str(survey), kind="likelihood")
    except ComponentNotFoundError:
        cls = None
    if BAO not in getattr(cls, "__mro__", ()):
        raise InputError(f"survey: {survey} is not a BAO likelihood, such as bao.desi_dr2")
    return {name: value for name, value in cls.get_defaults().items() if name in _SURVEY_OPTIONS}


def _simulated_cosmology(model: Any) -> dict[str, Any]:
    """Return the arguments of ``camb.set_params`` from which a model's CMB data were simulated."""
    found = {}
    for name, likelihood in model.likelihood.items():
        if isinstance(likelihood, CobayaLikelihood) and likelihood.joint.dataset.simulated:
            dataset = likelihood.joint.dataset
            origin = dataset.fiducial.origin if dataset.fiducial else {}
            # A join's fiducial model need not be that of its data, and files have no parameters.
            is_simulated_here = dataset.provenance.get("command") in ("forecast", "build")
            if not is_simulated_here or "files" in origin or "parameters" not in origin:
                raise InputError(
                    f"the cosmology behind the data of {name} is not recorded, so no BAO can be "
                    "centred on it: make them with forecast or build, from CAMB's parameters"
                )
            found[name] = dict(origin["parameters"])
    if not found:
        raise InputError(
            "the run has no simulated cmblenslike data set to centre the BAO on. Beside measured "
            "data, use the survey's own likelihood"
        )
    first, *others = ({**each, "lmax": 0, "lens_potential_accuracy": 0} for each in found.values())
    if any(other != first for other in others):
        raise InputError(f"{' and '.join(found)} were simulated in different cosmologies")
    return next(iter(found.values()))
