"""A simulated data set from the numbers of one experiment, or of several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from cmblenslike.base.errors import InputError, errors_of
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import Bandpowers, TauNLSpectrum
from cmblenslike.dataset.file import provenance
from cmblenslike.dataset.priors import foreground_priors
from cmblenslike.experiment import LENSES_REACH, fiducial_for
from cmblenslike.experiment.analytic import LensingModel, weighted_windows
from cmblenslike.experiment.channels import CleanedMap
from cmblenslike.experiment.foregrounds import (
    components_of,
    lensing_templates,
    with_foreground_power,
)
from cmblenslike.experiment.marginalize import with_lensing_alone
from cmblenslike.experiment.outside_lensing import LensingCurveSettings
from cmblenslike.experiment.settings import CMBName, require_gaussian_bins
from cmblenslike.experiment.sky import Footprints, MaskFile
from cmblenslike.forecast_settings import (
    ForecastExperiment,
    ForecastModulationSettings,
    ForecastSettings,
)
from cmblenslike.maps.foregrounds import SkyModel, parameter_of
from cmblenslike.theory.block_names import block_name
from cmblenslike.theory.cmb_covariance import Windows, gaussian_covariance
from cmblenslike.theory.cosmology import LENSING_MARGIN, Fiducial
from cmblenslike.theory.covariance import SkyCoverage, lensing_induced_terms
from cmblenslike.theory.cross_only import SplitNoise
from cmblenslike.theory.delensing import Delensing, iterated, tracer_noise
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.lensed import Order
from cmblenslike.theory.lensing_block import LensingMeasurement
from cmblenslike.theory.pairs import Measurements, footprint_of, terms_between
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.sources import LENSING, MODULATION
from cmblenslike.theory.spectra import (
    CMB_SPECTRA,
    POINT_SOURCE_UNIT,
    Array,
    Spectra,
    binned,
    gaussian_beam,
)
from cmblenslike.theory.splits import modulation_pairing, split_groups
from cmblenslike.theory.terms import Terms, merged, scaled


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
    for experiment in settings.every_experiment:
        with errors_of(experiment.name):
            _check(experiment, footprints)
    tracer = settings.tracer.correlations() if settings.tracer else None
    fiducial = fiducial or fiducial_for(
        settings.cosmology, max(map(_reach, settings.every_experiment))
    )
    maps = {
        experiment.name: _Maps.of(experiment, fiducial) for experiment in settings.every_experiment
    }
    rng = None if settings.seed is None else np.random.default_rng(settings.seed)
    dataset = _gaussian_blocks(settings, fiducial, maps, footprints, tracer)
    if dataset.blocks:
        precision_matrix(dataset.covariance(), "the covariance of this forecast")
        unknown = [name for prior in dataset.priors for name in prior.parameters]
        dataset = _drawn(dataset, rng) if rng else dataset
        dataset = with_lensing_alone(dataset, fiducial.lensed, foregrounds=unknown)
    for experiment in settings.every_experiment:
        if experiment.tau_nl:
            fraction = _coverage(experiment, footprints).lensing
            splits = experiment.splits or 1
            groups = split_groups(
                splits, modulation_pairing(splits, experiment.tau_nl.across_splits)
            )
            spectrum = _tau_nl(
                experiment.tau_nl, maps[experiment.name].tau_nl, groups, fraction, rng
            )
            dataset = replace(dataset, tau_nl=spectrum)
    return dataset.with_plain_names()


def _reach(experiment: ForecastExperiment) -> int:
    """Return the last multipole of the lensed spectra that an experiment needs."""
    return max(
        experiment.cmb_lmax,
        LENSES_REACH,
        *(each.bins.lmax for each in experiment.binnings.values()),
    )


def _footprints(settings: ForecastSettings) -> Footprints:
    """Return where each experiment lies, with every overlap that the covariance will need."""
    skies, overlaps = {}, list(settings.overlaps)
    for experiment in settings.every_experiment:
        own_skies, own_overlaps = experiment.sky.footprints(experiment.name)
        skies.update(own_skies)
        overlaps += own_overlaps
    footprints = Footprints.from_settings(skies, overlaps)
    blocks = [
        block_name(experiment.name, name)
        for experiment in settings.every_experiment
        for name in experiment.binnings
    ]
    for pair in combinations(map(footprint_of, blocks), 2):
        footprints.overlap(*pair)  # It refuses one that is missing.
    return footprints


def _check(experiment: ForecastExperiment, footprints: Footprints) -> None:
    """Refuse an experiment whose noise or sky does not suit its bins."""
    for name, binning in experiment.cmb.items():
        experiment.noise.require_cover(name, int(binning.bins.ell_min[0]), binning.bins.lmax)
    require_gaussian_bins(experiment.cmb, experiment.lensing, _coverage(experiment, footprints))
    if isinstance(experiment.lensing, LensingCurveSettings):
        experiment.lensing.spectrum()
    if experiment.delensed and experiment.lensing:
        _require_lenses_everywhere(experiment, footprints)
    for estimator in experiment.estimators:
        experiment.noise.require_cover_of(estimator)
    experiment.noise.spectra(experiment.cmb_lmax)


class _Maps(NamedTuple):
    """An experiment's combination of its channels for each use."""

    cmb: CleanedMap
    lensing: CleanedMap
    tau_nl: CleanedMap

    @classmethod
    def of(cls, experiment: ForecastExperiment, fiducial: Fiducial) -> Self:
        lmax = experiment.cmb_lmax
        uses = experiment, experiment.lensing_estimator, experiment.tau_nl
        nulled = [
            own.deproject if own and own.deproject is not None else experiment.deproject
            for own in uses
        ]
        with errors_of(experiment.name):
            potential = fiducial.unlensed["pp"][: lmax + 1]
            model = SkyModel(fiducial, components_of(experiment.foregrounds, lmax, potential))
            made = {
                names: CleanedMap.of(experiment.noise, model, lmax, names) for names in set(nulled)
            }
        return cls(*(made[names] for names in nulled))


def _require_lenses_everywhere(experiment: ForecastExperiment, footprints: Footprints) -> None:
    cmb, lensing = (block_name(experiment.name, kind) for kind in ("cmb", "lensing"))
    covered = footprints.overlap(cmb, lensing) / footprints.fraction(cmb)
    # A reconstruction is weighted by a higher power of its mask, which tapers it a little more.
    is_one_mask = (
        isinstance(experiment.sky.cmb, MaskFile) and experiment.sky.cmb == experiment.sky.lensing
    )
    if covered < 0.99 and not is_one_mask:
        raise InputError(
            f"delensed: the reconstruction covers only {covered:.0%} of the CMB's sky. "
            "List the rest of that sky as another experiment, which is not delensed"
        )


def _coverage(experiment: ForecastExperiment, footprints: Footprints) -> SkyCoverage:
    cmb, lensing = (
        footprints.fraction(block_name(experiment.name, kind)) for kind in ("cmb", "lensing")
    )
    return SkyCoverage(cmb, lensing)


def _gaussian_blocks(
    settings: ForecastSettings,
    fiducial: Fiducial,
    maps: Mapping[str, _Maps],
    footprints: Footprints,
    tracer: Array | None,
) -> DataSet:
    order, terms, measurements = settings.derivative_order, [], {}
    blocks: dict[str, Bandpowers] = {}
    for experiment in settings.every_experiment:
        sky = _coverage(experiment, footprints)
        alone, measured = _experiment(
            experiment, fiducial, maps[experiment.name], sky, order, tracer
        )
        measurements[experiment.name] = measured
        if experiment.name:
            alone = experiment.calibrated_by.apply(alone).of_experiment(experiment.name)
        blocks.update(alone.blocks)
        terms.append(alone.terms)
    amplitudes = [
        parameter_of(n, experiment.name)
        for experiment in settings.every_experiment
        for n in experiment.foregrounds
    ]
    left = [name for name in amplitudes if any(name in own.templates for own in blocks.values())]
    return DataSet(
        blocks=blocks,
        terms=merged(*terms, terms_between(fiducial, measurements, footprints.scale, order=order)),
        fiducial=fiducial,
        simulated=True,
        priors=foreground_priors(left),
        provenance=provenance("forecast", settings.model_dump(mode="json")),
    )


def _experiment(
    experiment: ForecastExperiment,
    fiducial: Fiducial,
    maps: _Maps,
    sky: SkyCoverage,
    order: Order,
    tracer: Array | None,
) -> tuple[DataSet, Measurements]:
    """Return one experiment's blocks with their own terms, and what the other terms need of it."""
    potential = fiducial.unlensed["pp"][: _reach(experiment) + LENSING_MARGIN + 1]
    estimates = []
    if experiment.delensed and tracer is not None:
        estimates.append(tracer_noise(potential, tracer[: len(potential)]))
    blocks, terms, reconstruction, delensing = {}, [], None, None
    if experiment.lensing:
        blocks["pp"], own, reconstruction = (
            _from_curve(experiment.lensing, fiducial)
            if isinstance(experiment.lensing, LensingCurveSettings)
            else _from_estimator(experiment, fiducial, maps, order, len(potential) - 1, estimates)
        )
        terms.append(scaled(own, 1 / sky.lensing))
        estimates += [] if reconstruction.noise is None else [reconstruction.noise]
    if experiment.delensed:
        iterative = reconstruction.delensing if reconstruction else None
        delensing = iterative or Delensing.optimal(potential, estimates)
    seen = delensing.sky(fiducial) if delensing else fiducial
    cmb = {str(name): _cmb_block(name, experiment, seen) for name in experiment.cmb}
    if delensing:
        cmb = {name: _delensed(name, block, delensing, fiducial) for name, block in cmb.items()}
    if experiment.foregrounds:
        cmb = {name: _with_foregrounds(name, cmb[name], maps.cmb.model, experiment) for name in cmb}
    windows = {name: block.windows for name, block in cmb.items()}
    if windows:
        terms.insert(0, scaled(_cmb_terms(experiment, seen, maps.cmb, windows, order), 1 / sky.cmb))
    alone = DataSet(blocks=cmb | blocks, terms=merged(*terms), simulated=True)
    return alone, Measurements(windows, reconstruction, delensing)


def _cmb_terms(
    experiment: ForecastExperiment,
    seen: Fiducial,
    cleaned: CleanedMap,
    windows: Windows,
    order: Order,
) -> Terms:
    """Return the full-sky covariance of the spectra of maps that hold the sky ``seen``."""
    end, splits = experiment.cmb_lmax + 1, experiment.splits or 1
    sky, noise = cleaned.model.added_to(seen.lensed), cleaned.noise
    observed = {name: sky[name][:end] + noise.get(name, 0) for name in CMB_SPECTRA}
    terms = {"gaussian": gaussian_covariance(observed, windows)}
    terms |= lensing_induced_terms(seen, windows, order=order)
    if splits > 1:
        # The cross-spectra leave out each split with itself, which is 1 / m of noise times noise.
        lost = gaussian_covariance({"te": 0 * noise["tt"], **noise}, windows)
        terms |= scaled({"split_noise": lost}, 1 / (splits - 1))
    return terms


def _from_estimator(
    experiment: ForecastExperiment,
    fiducial: Fiducial,
    maps: _Maps,
    order: Order,
    lmax: int,
    tracers: Sequence[Array],
) -> tuple[Bandpowers, Terms, LensingMeasurement]:
    """Return the lensing block and its full-sky terms. If it delenses, it does to ``lmax``."""
    lensing, cleaned, delensing = experiment.lensing_estimator, maps.lensing, None
    assert lensing is not None
    noises = _noise_of_each_map(cleaned.noise, experiment.lensing_maps)

    def estimator_on(sky: Fiducial) -> QuadraticEstimator:
        seen = cleaned.model.added_to(sky.lensed)
        return lensing.quadratic_estimator(LENSING, sky, noises, sky=seen)

    if lensing.iterative:
        delensing = iterated(estimator_on, fiducial, lmax=lmax, other_noises=tracers)
    estimator = estimator_on(delensing.sky(fiducial) if delensing else fiducial)
    model = LensingModel.from_estimator(
        estimator,
        fiducial,
        lensing.bins.bins,
        realization_dependent=lensing.n0 == "realization_dependent",
        delensing=delensing,
    )
    reconstruction = replace(model.reconstruction(order), own_share=cleaned.share_with(maps.cmb))
    if experiment.delensed or lensing.iterative:
        in_map = n0_bias(estimator, lmax) + SplitNoise.of(estimator, lmax).power
        reconstruction = replace(reconstruction, noise=in_map)
    block = model.block(corrected=lensing.linear_corrections)
    block = replace(block, templates=lensing_templates(model, cleaned.model, {}, experiment.name))
    return block, model.own_terms(1.0, order=order), reconstruction


def _from_curve(
    lensing: LensingCurveSettings, fiducial: Fiducial
) -> tuple[Bandpowers, Terms, LensingMeasurement]:
    """Return the same for an estimate that is the lenses plus independent Gaussian noise."""
    bins, noise = lensing.bins.bins, lensing.spectrum()
    potential = fiducial.lensed["pp"][: bins.lmax + 1]
    squared = (potential + noise[: bins.lmax + 1]) ** 2
    windows = weighted_windows(bins, squared)
    variance = windows * 2 * squared / (2 * np.arange(bins.lmax + 1) + 1)
    block = Bandpowers(bins=bins, values=windows @ potential, windows=windows)
    terms = {"gaussian": {("pp", "pp"): variance @ windows.T}}
    return block, terms, LensingMeasurement(windows, noise=noise)


def _noise_of_each_map(noise: Spectra, groups: Sequence[range]) -> list[Spectra]:
    """Return the noise of the mean of each group of splits, given that of the mean of all."""
    splits = sum(map(len, groups))
    return [{name: cl * (splits / len(group)) for name, cl in noise.items()} for group in groups]


def _delensed(name: str, block: Bandpowers, delensing: Delensing, fiducial: Fiducial) -> Bandpowers:
    """Give a block its delensing, and as an offset the power from lenses past the end of that."""
    block = replace(block, delensing=delensing)
    missing = block.values - block.predict(name, fiducial.lensed, fiducial.unlensed)
    return replace(block, offset=missing)


def _with_foregrounds(
    name: str, block: Bandpowers, model: SkyModel, experiment: ForecastExperiment
) -> Bandpowers:
    values = block.values + binned(model.foreground_spectra[name], block.windows)
    return with_foreground_power(replace(block, values=values), name, model, experiment.name)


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
    cleaned: CleanedMap,
    groups: Sequence[range],
    sky_fraction: float,
    rng: np.random.Generator | None,
) -> TauNLSpectrum:
    """Return tau_NL(L). With its noise, it is chi^2 with (2L+1) f_sky degrees of freedom."""
    lowest, highest = settings.range
    ells = np.arange(lowest, highest + 1)
    model, noises = cleaned.model, _noise_of_each_map(cleaned.noise, groups)
    estimator = settings.quadratic_estimator(MODULATION, model.fiducial, noises, sky=model.spectra)
    n0 = n0_bias(estimator, highest)[ells] / model.fiducial.zeta[ells]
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
