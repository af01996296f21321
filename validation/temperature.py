"""The experiment of Schmittfull et al.: its 1000 simulated skies, and its models."""

from dataclasses import replace
from functools import cache

import numpy as np
import results
from lensed_skies import per_sky

import cmblenslike
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.bandpowers import Bandpowers
from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.cmb_covariance import gaussian_covariance
from cmblenslike.theory.covariance import cross_terms
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import binned

SETTINGS = BuildSettings.from_file(results.HERE / "schmittfull2013.yaml")
NOISE = {"temperature": SETTINGS.splits[0].noise.temperature, "beam": SETTINGS.splits[0].beam}
FINE_BINS = Bins.from_edges([2, *range(10, 501, 10)])
"""Of the input phi, for Fig. 5."""
LAST_TT = 2002
"""Where the paper's A' ends."""


def simulate(store, ranks):
    if result := build(SETTINGS, store, ranks=ranks):
        fine = binned(
            result.reduction.named["lensing"].simulations["input"], FINE_BINS.windows("pp")
        )
        results.save("temperature", skies=per_sky(result) | {"fine_input": fine})


def skies():
    return results.load("temperature")


@cache
def fiducial():
    return cmblenslike.load("schmittfull2013").fiducial


def forecast_settings(
    *, n0="realization_dependent", order="first", noise=NOISE, edges=None, corrected=False
):
    lensing = SETTINGS.lensing.model_dump(include={"estimator", "cmb_range", "weights"})
    lensing |= {"n0": n0, "linear_corrections": corrected}
    lensing["bins"] = {"edges": edges} if edges else SETTINGS.lensing.bins
    return ForecastSettings(
        noise=noise, sky_fraction=1, cmb=SETTINGS.cmb, lensing=lensing, derivative_order=order
    )


@cache
def model(*, empirical=True, order="first", corrected=False):
    """Return the forecast in the simulations' bins, with or without the empirical N0."""
    n0 = "realization_dependent" if empirical else "analytic"
    return forecast(forecast_settings(n0=n0, order=order, corrected=corrected), fiducial=fiducial())


def as_in_the_paper(dataset, *cross):
    """Keep the paper's auto-covariances (Eqs. 20, 28 and 29), the named cross terms, and its TT."""
    kept = dataset.terms.keys() & {"gaussian", "n0_variance", *cross}
    return dataset.with_terms(kept).cut({"tt": (2, LAST_TT)})


def values(dataset, *, empirical=True):
    """Return each sky's bandpowers, for a model that has been cut at the top."""
    stored = {"tt": skies()["tt"], "pp": skies()["pp" if empirical else "pp_fixed_n0"]}
    return np.hstack([stored[name][:, : len(block)] for name, block in dataset.blocks.items()])


@cache
def lensing_model():
    settings = forecast_settings()
    estimator = settings.lensing.quadratic_estimator(
        LENSING, fiducial(), settings.noise.spectra(2750)
    )
    return LensingModel.from_estimator(estimator, fiducial(), settings.lensing.bins.bins)


def cross_terms_in(cmb, lensing, **options):
    """Return a data set in any bins, with only the Gaussian variances and the cross terms."""
    known = lensing_model()
    windows = {"tt": cmb.windows("tt"), "pp": lensing.windows("pp")}
    total = known.n0 + known.n1 + fiducial().lensed["pp"][: len(known.n0)]
    observed = {"tt": known.estimator.observed(0, 0)[:, 0, 0]}
    gaussian = gaussian_covariance(observed, {"tt": windows["tt"]})
    gaussian["pp", "pp"] = gaussian_covariance({"tt": total}, {"tt": windows["pp"]})["tt", "tt"]
    terms = cross_terms(
        fiducial(), known.estimator, {"tt": windows["tt"]}, windows["pp"], order="first", **options
    )
    blocks = {
        name: Bandpowers(bins=bins, values=np.zeros(len(bins)), windows=windows[name])
        for name, bins in (("tt", cmb), ("pp", lensing))
    }
    return replace(model(), blocks=blocks, terms=terms | {"gaussian": gaussian}, lensing_alone=None)


@cache
def unbinned():
    """Single multipoles: TT to 2500, and lensing to 500."""
    return cross_terms_in(*(Bins.from_edges(range(2, end + 2)) for end in (2500, 500)))


def per_multipole_correlation(dataset, cross):
    """Return the correlation that single multipoles have, if ``cross`` is smooth (Eqs. 37, 42)."""
    variances = [
        np.diag(dataset.terms["gaussian"][name, name]) * dataset.blocks[name].bins.widths
        for name in ("tt", "pp")
    ]
    return cross / np.sqrt(np.outer(*variances))
