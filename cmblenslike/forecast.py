"""A simulated data set from the numbers of one experiment, or of several."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import Bandpowers, TauNLSpectrum
from cmblenslike.dataset.file import provenance
from cmblenslike.experiment import LENSES_REACH, fiducial_for
from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.experiment.marginalize import with_lensing_alone
from cmblenslike.experiment.settings import CMBName, require_gaussian_bins
from cmblenslike.experiment.sky import Footprints
from cmblenslike.forecast_settings import (
    ForecastExperiment,
    ForecastModulationSettings,
    ForecastSettings,
)
from cmblenslike.theory.block_names import block_name
from cmblenslike.theory.cmb_covariance import gaussian_covariance
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.covariance import SkyCoverage, lensing_induced_terms
from cmblenslike.theory.lensed import Order
from cmblenslike.theory.pairs import Measurements, footprint_of, terms_between
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.sources import LENSING, MODULATION
from cmblenslike.theory.spectra import CMB_SPECTRA, POINT_SOURCE_UNIT, Array, Spectra, gaussian_beam
from cmblenslike.theory.splits import Pairing, lensing_pairing, modulation_pairing, split_groups
from cmblenslike.theory.terms import merged, scaled


def forecast(settings: ForecastSettings, *, fiducial: Fiducial | None = None) -> DataSet:
    """Make a simulated data set from the numbers of one experiment, or of several.

    Its bandpowers are those of the fiducial spectra or, given a seed, a draw around them: Gaussian
    for the CMB and lensing, and chi^2 for tau_NL. The covariance is the analytic one of the full
    sky, scaled by the sky fractions and their overlaps.

    Parameters
    ----------
    settings
        The experiments, and the bandpowers to forecast.
    fiducial
        Spectra to take the place of the settings' cosmology. They must reach 1000 multipoles past
        the CMB's bins.

    Raises
    ------
    InputError
        If the forecast would not fit in memory, noise curves lack what is used, a bin has too few
        modes, an overlap is missing, CAMB refuses the cosmology, or the covariance is not
        positive definite.
    """
    settings.require_memory()
    footprints = _footprints(settings)
    noises = {part.name: _checked_noise(part, footprints) for part in settings.parts}
    ends = [binning.bins.lmax for part in settings.parts for binning in part.binnings.values()]
    reach = max(settings.cmb_lmax, *ends, LENSES_REACH)
    fiducial = fiducial or fiducial_for(settings.cosmology, reach)
    rng = None if settings.seed is None else np.random.default_rng(settings.seed)
    dataset = _gaussian_blocks(settings, fiducial, noises, footprints)
    if dataset.blocks:
        precision_matrix(dataset.covariance(), "the covariance of this forecast")
        dataset = with_lensing_alone(_drawn(dataset, rng) if rng else dataset, fiducial.lensed)
    for part in settings.parts:
        if part.tau_nl:
            fraction = _coverage(part, footprints).lensing
            splits = part.splits or 1
            pairing = modulation_pairing(splits, part.tau_nl.across_splits)
            maps = _noise_of_each_map(noises[part.name], splits, pairing)
            spectrum = _tau_nl(part.tau_nl, fiducial, maps, fraction, rng)
            dataset = replace(dataset, tau_nl=spectrum)
    return dataset.with_plain_names()


def _footprints(settings: ForecastSettings) -> Footprints:
    """Return where each experiment lies, with every overlap that the covariance will need."""
    skies, overlaps = {}, list(settings.overlaps)
    for part in settings.parts:
        own_skies, own_overlaps = part.sky.footprints(part.name)
        skies.update(own_skies)
        overlaps += own_overlaps
    footprints = Footprints.from_settings(skies, overlaps)
    blocks = [block_name(part.name, name) for part in settings.parts for name in part.binnings]
    for pair in combinations(map(footprint_of, blocks), 2):
        footprints.overlap(*pair)  # It refuses one that is missing.
    return footprints


def _checked_noise(part: ForecastExperiment, footprints: Footprints) -> Spectra:
    """Return an experiment's noise, if that and its sky suit its bins."""
    try:
        for name, binning in part.cmb.items():
            part.noise.require_cover(name, int(binning.bins.ell_min[0]), binning.bins.lmax)
        require_gaussian_bins(part.cmb, part.lensing, _coverage(part, footprints))
        for estimator in part.estimators:
            part.noise.require_cover_of(estimator)
        return part.noise.spectra(part.cmb_lmax)
    except InputError as error:
        if not part.name:
            raise
        raise InputError(f"{part.name}: {error}") from error


def _coverage(part: ForecastExperiment, footprints: Footprints) -> SkyCoverage:
    cmb, lensing = (footprints.fraction(block_name(part.name, kind)) for kind in ("cmb", "lensing"))
    return SkyCoverage(cmb, lensing)


def _gaussian_blocks(
    settings: ForecastSettings,
    fiducial: Fiducial,
    noises: Mapping[str, Spectra],
    footprints: Footprints,
) -> DataSet:
    order, terms, measurements = settings.derivative_order, [], {}
    blocks: dict[str, Bandpowers] = {}
    for part in settings.parts:
        sky = _coverage(part, footprints)
        alone, measurements[part.name] = _experiment(part, fiducial, noises[part.name], sky, order)
        if part.name:
            alone = part.calibrated_by.apply(alone).of_experiment(part.name)
        blocks.update(alone.blocks)
        terms.append(alone.terms)
    return DataSet(
        blocks=blocks,
        terms=merged(*terms, terms_between(fiducial, measurements, footprints.scale, order=order)),
        fiducial=fiducial,
        simulated=True,
        provenance=provenance("forecast", settings.model_dump(mode="json")),
    )


def _experiment(
    part: ForecastExperiment, fiducial: Fiducial, noise: Spectra, sky: SkyCoverage, order: Order
) -> tuple[DataSet, Measurements]:
    """Return one experiment's blocks with their own terms, and what the other terms need of it."""
    blocks = {str(name): _cmb_block(name, part, fiducial) for name in part.cmb}
    windows = {name: block.windows for name, block in blocks.items()}
    terms, reconstruction, splits = [], None, part.splits or 1
    if windows:
        end = part.cmb_lmax + 1
        observed = {name: fiducial.lensed[name][:end] + noise.get(name, 0) for name in CMB_SPECTRA}
        terms += [
            scaled({"gaussian": gaussian_covariance(observed, windows)}, 1 / sky.cmb),
            lensing_induced_terms(fiducial, windows, sky_fraction=sky.cmb, order=order),
        ]
    if windows and splits > 1:
        # The cross-spectra leave out each split with itself, which is 1 / m of noise times noise.
        lost = gaussian_covariance({"te": 0 * noise["tt"], **noise}, windows)
        terms.append(scaled({"split_noise": lost}, 1 / (splits - 1) / sky.cmb))
    if lensing := part.lensing:
        maps = _noise_of_each_map(noise, splits, lensing_pairing(splits, lensing.across_splits))
        model = LensingModel.from_estimator(
            lensing.quadratic_estimator(LENSING, fiducial, maps),
            fiducial,
            lensing.bins.bins,
            realization_dependent=lensing.n0 == "realization_dependent",
        )
        blocks["pp"] = model.block(corrected=lensing.linear_corrections)
        terms.append(model.own_terms(sky.lensing, order=order))
        reconstruction = model.reconstruction(order)
    alone = DataSet(blocks=blocks, terms=merged(*terms), simulated=True)
    return alone, Measurements(windows, reconstruction)


def _noise_of_each_map(noise: Spectra, splits: int, pairing: Pairing) -> list[Spectra]:
    """Return the noise of an estimator's maps, given that of the mean of all the splits."""
    groups = split_groups(splits, pairing)
    return [{name: cl * (splits / len(group)) for name, cl in noise.items()} for group in groups]


def _cmb_block(name: CMBName, settings: ForecastExperiment, fiducial: Fiducial) -> Bandpowers:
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
    noises: list[Spectra],
    sky_fraction: float,
    rng: np.random.Generator | None,
) -> TauNLSpectrum:
    """Return tau_NL(L). With its noise, it is chi^2 with (2L+1) f_sky degrees of freedom."""
    lowest, highest = settings.range
    ells = np.arange(lowest, highest + 1)
    estimator = settings.quadratic_estimator(MODULATION, fiducial, noises)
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
