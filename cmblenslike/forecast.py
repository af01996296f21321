"""A simulated data set from the numbers of one experiment, or of several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import Bandpowers, TauNLSpectrum
from cmblenslike.dataset.file import provenance
from cmblenslike.experiment import LENSES_REACH, fiducial_for
from cmblenslike.experiment.analytic import LensingModel, weighted_windows
from cmblenslike.experiment.marginalize import with_lensing_alone
from cmblenslike.experiment.outside_lensing import LensingCurveSettings
from cmblenslike.experiment.settings import CMBName, require_gaussian_bins
from cmblenslike.experiment.sky import Footprints, MaskFile
from cmblenslike.forecast_settings import (
    ForecastExperiment,
    ForecastModulationSettings,
    ForecastSettings,
)
from cmblenslike.theory.block_names import block_name
from cmblenslike.theory.cmb_covariance import Windows, gaussian_covariance
from cmblenslike.theory.cosmology import LENSING_MARGIN, Fiducial
from cmblenslike.theory.covariance import SkyCoverage, lensing_induced_terms
from cmblenslike.theory.cross_only import SplitNoise
from cmblenslike.theory.delensing import Delensing, iterated, tracer_noise
from cmblenslike.theory.lensed import Order
from cmblenslike.theory.pairs import Measurements, Reconstruction, footprint_of, terms_between
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.sources import LENSING, MODULATION
from cmblenslike.theory.spectra import CMB_SPECTRA, POINT_SOURCE_UNIT, Array, Spectra, gaussian_beam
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
    noises = {part.name: _checked_noise(part, footprints) for part in settings.parts}
    tracer = settings.tracer.correlations() if settings.tracer else None
    fiducial = fiducial or fiducial_for(settings.cosmology, max(map(_reach, settings.parts)))
    rng = None if settings.seed is None else np.random.default_rng(settings.seed)
    dataset = _gaussian_blocks(settings, fiducial, noises, footprints, tracer)
    if dataset.blocks:
        precision_matrix(dataset.covariance(), "the covariance of this forecast")
        dataset = with_lensing_alone(_drawn(dataset, rng) if rng else dataset, fiducial.lensed)
    for part in settings.parts:
        if part.tau_nl:
            fraction = _coverage(part, footprints).lensing
            splits = part.splits or 1
            groups = split_groups(splits, modulation_pairing(splits, part.tau_nl.across_splits))
            maps = _noise_of_each_map(noises[part.name], groups)
            spectrum = _tau_nl(part.tau_nl, fiducial, maps, fraction, rng)
            dataset = replace(dataset, tau_nl=spectrum)
    return dataset.with_plain_names()


def _reach(part: ForecastExperiment) -> int:
    """Return the last multipole of the lensed spectra that an experiment needs."""
    return max(part.cmb_lmax, LENSES_REACH, *(each.bins.lmax for each in part.binnings.values()))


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
        if isinstance(part.lensing, LensingCurveSettings):
            part.lensing.spectrum()
        if part.delensed and part.lensing:
            _require_lenses_everywhere(part, footprints)
        for estimator in part.estimators:
            part.noise.require_cover_of(estimator)
        return part.noise.spectra(part.cmb_lmax)
    except InputError as error:
        if not part.name:
            raise
        raise InputError(f"{part.name}: {error}") from error


def _require_lenses_everywhere(part: ForecastExperiment, footprints: Footprints) -> None:
    cmb, lensing = (block_name(part.name, kind) for kind in ("cmb", "lensing"))
    covered = footprints.overlap(cmb, lensing) / footprints.fraction(cmb)
    # A reconstruction is weighted by a higher power of its mask, which tapers it a little more.
    is_one_mask = isinstance(part.sky.cmb, MaskFile) and part.sky.cmb == part.sky.lensing
    if covered < 0.99 and not is_one_mask:
        raise InputError(
            f"delensed: the reconstruction covers only {covered:.0%} of the CMB's sky. "
            "List the rest of that sky as another experiment, which is not delensed"
        )


def _coverage(part: ForecastExperiment, footprints: Footprints) -> SkyCoverage:
    cmb, lensing = (footprints.fraction(block_name(part.name, kind)) for kind in ("cmb", "lensing"))
    return SkyCoverage(cmb, lensing)


def _gaussian_blocks(
    settings: ForecastSettings,
    fiducial: Fiducial,
    noises: Mapping[str, Spectra],
    footprints: Footprints,
    tracer: Array | None,
) -> DataSet:
    order, terms, measurements = settings.derivative_order, [], {}
    blocks: dict[str, Bandpowers] = {}
    for part in settings.parts:
        sky = _coverage(part, footprints)
        alone, measured = _experiment(part, fiducial, noises[part.name], sky, order, tracer)
        measurements[part.name] = measured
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
    part: ForecastExperiment,
    fiducial: Fiducial,
    noise: Spectra,
    sky: SkyCoverage,
    order: Order,
    tracer: Array | None,
) -> tuple[DataSet, Measurements]:
    """Return one experiment's blocks with their own terms, and what the other terms need of it."""
    potential = fiducial.unlensed["pp"][: _reach(part) + LENSING_MARGIN + 1]
    estimates = []
    if part.delensed and tracer is not None:
        estimates.append(tracer_noise(potential, tracer[: len(potential)]))
    blocks, terms, reconstruction, delensing = {}, [], None, None
    if part.lensing:
        blocks["pp"], own, reconstruction = (
            _from_curve(part.lensing, fiducial)
            if isinstance(part.lensing, LensingCurveSettings)
            else _from_estimator(part, fiducial, noise, order, len(potential) - 1, estimates)
        )
        terms.append(scaled(own, 1 / sky.lensing))
        estimates += [] if reconstruction.noise is None else [reconstruction.noise]
    if part.delensed:
        iterative = reconstruction.delensing if reconstruction else None
        delensing = iterative or Delensing.optimal(potential, estimates)
    seen = delensing.sky(fiducial) if delensing else fiducial
    cmb = {str(name): _cmb_block(name, part, seen) for name in part.cmb}
    if delensing:
        cmb = {name: _delensed(name, block, delensing, fiducial) for name, block in cmb.items()}
    windows = {name: block.windows for name, block in cmb.items()}
    if windows:
        terms.insert(0, scaled(_cmb_terms(part, seen, noise, windows, order), 1 / sky.cmb))
    alone = DataSet(blocks=cmb | blocks, terms=merged(*terms), simulated=True)
    return alone, Measurements(windows, reconstruction, delensing)


def _cmb_terms(
    part: ForecastExperiment, seen: Fiducial, noise: Spectra, windows: Windows, order: Order
) -> Terms:
    """Return the full-sky covariance of the spectra of maps that hold the sky ``seen``."""
    end, splits = part.cmb_lmax + 1, part.splits or 1
    observed = {name: seen.lensed[name][:end] + noise.get(name, 0) for name in CMB_SPECTRA}
    terms = {"gaussian": gaussian_covariance(observed, windows)}
    terms |= lensing_induced_terms(seen, windows, order=order)
    if splits > 1:
        # The cross-spectra leave out each split with itself, which is 1 / m of noise times noise.
        lost = gaussian_covariance({"te": 0 * noise["tt"], **noise}, windows)
        terms |= scaled({"split_noise": lost}, 1 / (splits - 1))
    return terms


def _from_estimator(
    part: ForecastExperiment,
    fiducial: Fiducial,
    noise: Spectra,
    order: Order,
    lmax: int,
    tracers: Sequence[Array],
) -> tuple[Bandpowers, Terms, Reconstruction]:
    """Return the lensing block and its full-sky terms. If it delenses, it does to ``lmax``."""
    lensing, maps = part.lensing_estimator, _noise_of_each_map(noise, part.lensing_maps)
    assert lensing is not None
    estimator_on, delensing = partial(lensing.quadratic_estimator, LENSING, noise=maps), None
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
    reconstruction = model.reconstruction(order)
    if part.delensed or lensing.iterative:
        in_map = n0_bias(estimator, lmax) + SplitNoise.of(estimator, lmax).power
        reconstruction = replace(reconstruction, noise=in_map)
    block = model.block(corrected=lensing.linear_corrections)
    return block, model.own_terms(1.0, order=order), reconstruction


def _from_curve(
    lensing: LensingCurveSettings, fiducial: Fiducial
) -> tuple[Bandpowers, Terms, Reconstruction]:
    """Return the same for an estimate that is the lenses plus independent Gaussian noise."""
    bins, noise = lensing.bins.bins, lensing.spectrum()
    potential = fiducial.lensed["pp"][: bins.lmax + 1]
    squared = (potential + noise[: bins.lmax + 1]) ** 2
    windows = weighted_windows(bins, squared)
    variance = windows * 2 * squared / (2 * np.arange(bins.lmax + 1) + 1)
    block = Bandpowers(bins=bins, values=windows @ potential, windows=windows)
    terms = {"gaussian": {("pp", "pp"): variance @ windows.T}}
    return block, terms, Reconstruction(windows, noise=noise)


def _noise_of_each_map(noise: Spectra, groups: Sequence[range]) -> list[Spectra]:
    """Return the noise of the mean of each group of splits, given that of the mean of all."""
    splits = sum(map(len, groups))
    return [{name: cl * (splits / len(group)) for name, cl in noise.items()} for group in groups]


def _delensed(name: str, block: Bandpowers, delensing: Delensing, fiducial: Fiducial) -> Bandpowers:
    """Give a block its delensing, and as an offset the power from lenses past the end of that."""
    block = replace(block, delensing=delensing)
    missing = block.values - block.predict(name, fiducial.lensed, fiducial.unlensed)
    return replace(block, offset=missing)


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
