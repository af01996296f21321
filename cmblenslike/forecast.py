"""A simulated data set from an experiment's numbers."""

from dataclasses import replace

import numpy as np

from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import Bandpowers, TauNLSpectrum
from cmblenslike.dataset.file import provenance
from cmblenslike.experiment import LENSES_REACH, fiducial_for
from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.experiment.marginalize import with_lensing_alone
from cmblenslike.experiment.settings import CMBName, require_gaussian_bins
from cmblenslike.forecast_settings import ForecastModulationSettings, ForecastSettings
from cmblenslike.theory.cmb_covariance import gaussian_covariance
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.covariance import lensing_induced_terms
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.sources import LENSING, MODULATION
from cmblenslike.theory.spectra import CMB_SPECTRA, POINT_SOURCE_UNIT, Array, Spectra, gaussian_beam
from cmblenslike.theory.terms import Terms, merged, scaled


def forecast(settings: ForecastSettings, *, fiducial: Fiducial | None = None) -> DataSet:
    """Make a simulated data set from an experiment's numbers.

    Its bandpowers are those of the fiducial spectra or, given a seed, a draw around them: Gaussian
    for the CMB and lensing, and chi^2 for tau_NL. The covariance is the analytic one of the full
    sky, scaled by the sky fractions.

    Parameters
    ----------
    settings
        The experiment, and the bandpowers to forecast.
    fiducial
        Spectra to take the place of the settings' cosmology. They must reach 1000 multipoles past
        the CMB's bins.

    Raises
    ------
    InputError
        If the forecast would not fit in memory, noise curves lack what is used, a bin has too few
        modes, CAMB refuses the cosmology, or the covariance is not positive definite.
    """
    settings.require_memory()
    for name, binning in settings.cmb.items():
        settings.noise.require_cover(name, int(binning.bins.ell_min[0]), binning.bins.lmax)
    require_gaussian_bins(settings.cmb, settings.lensing, settings.sky_fraction.coverage)
    for estimator in settings.estimators:
        settings.noise.require_cover_of(estimator)
    noise = settings.noise.spectra(settings.cmb_lmax)
    lensing_lmax = settings.lensing.bins.bins.lmax if settings.lensing else 0
    reach = max(settings.cmb_lmax, lensing_lmax, LENSES_REACH)
    fiducial = fiducial or fiducial_for(settings.cosmology, reach)
    rng = None if settings.seed is None else np.random.default_rng(settings.seed)
    blocks, terms = _gaussian_blocks(settings, fiducial, noise)
    dataset = DataSet(
        blocks=blocks,
        terms=terms,
        fiducial=fiducial,
        simulated=True,
        provenance=provenance("forecast", settings.model_dump(mode="json")),
    )
    if blocks:
        precision_matrix(dataset.covariance(), "the covariance of this forecast")
        dataset = with_lensing_alone(_drawn(dataset, rng) if rng else dataset, fiducial.lensed)
    if settings.tau_nl:
        spectrum = _tau_nl(settings.tau_nl, fiducial, noise, settings.sky_fraction.lensing, rng)
        dataset = replace(dataset, tau_nl=spectrum)
    return dataset


def _gaussian_blocks(
    settings: ForecastSettings, fiducial: Fiducial, noise: Spectra
) -> tuple[dict[str, Bandpowers], Terms]:
    sky, order = settings.sky_fraction.coverage, settings.derivative_order
    blocks = {str(name): _cmb_block(name, settings, fiducial) for name in settings.cmb}
    windows = {name: block.windows for name, block in blocks.items()}
    terms = []
    if windows:
        end = settings.cmb_lmax + 1
        observed = {name: fiducial.lensed[name][:end] + noise.get(name, 0) for name in CMB_SPECTRA}
        terms += [
            scaled({"gaussian": gaussian_covariance(observed, windows)}, 1 / sky.cmb),
            lensing_induced_terms(fiducial, windows, sky_fraction=sky.cmb, order=order),
        ]
    if lensing := settings.lensing:
        estimator = lensing.quadratic_estimator(LENSING, fiducial, noise)
        model = LensingModel.from_estimator(
            estimator,
            fiducial,
            lensing.bins.bins,
            realization_dependent=lensing.n0 == "realization_dependent",
        )
        blocks["pp"] = model.block(corrected=lensing.linear_corrections)
        terms.append(model.terms(windows, sky, order=order))
    return blocks, merged(*terms)


def _cmb_block(name: CMBName, settings: ForecastSettings, fiducial: Fiducial) -> Bandpowers:
    bins = settings.cmb[name].bins
    windows, spectrum = bins.windows(name), fiducial.lensed[name][: bins.lmax + 1]
    templates: dict[str, Array] = {}
    for parameter, shape in settings.templates.items():
        if shape == "beam":
            # Power goes as B^2, and ln B as FWHM^2: this is dlnC/dlnFWHM for the true beam.
            loss = 4 * np.log(gaussian_beam(settings.noise.beam or 0, bins.lmax))
            templates[parameter] = windows @ (loss * spectrum)
        elif name == "tt":
            templates[parameter] = windows.sum(axis=1) * POINT_SOURCE_UNIT
    return Bandpowers(bins=bins, values=windows @ spectrum, windows=windows, templates=templates)


def _drawn(dataset: DataSet, rng: np.random.Generator) -> DataSet:
    scatter = np.linalg.cholesky(dataset.covariance()) @ rng.standard_normal(dataset.size)
    return dataset.with_values(dataset.values + scatter)


def _tau_nl(
    settings: ForecastModulationSettings,
    fiducial: Fiducial,
    noise: Spectra,
    sky_fraction: float,
    rng: np.random.Generator | None,
) -> TauNLSpectrum:
    """Return tau_NL(L). With its noise, it is chi^2 with (2L+1) f_sky degrees of freedom."""
    lowest, highest = settings.range
    ells = np.arange(lowest, highest + 1)
    estimator = settings.quadratic_estimator(MODULATION, fiducial, noise)
    n0 = n0_bias(estimator, highest)[ells] / fiducial.zeta[ells]
    modes = (2 * ells + 1) * sky_fraction
    realized = rng.chisquare(modes) / modes if rng else 1
    return TauNLSpectrum(
        ells=ells,
        estimates=(settings.true_value + n0) * realized - n0,
        noise=n0,
        lensing_bias=np.zeros(len(ells)),
        fiducial_noise=n0,
        covariance=np.diag(2 * n0**2 / modes),
        monte_carlo_variance=np.zeros(len(ells)),
        windows=np.eye(highest + 1)[ells],
    )
