"""The kinds of null test: a curl, a difference, the shape of a modulation, and parity."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from cmblenslike.build.filters import Filter
from cmblenslike.build.null_tests.measured import Measured
from cmblenslike.build.null_tests.statistic import Statistic, Test
from cmblenslike.build.reduce.measurements import Stack
from cmblenslike.build.reduce.source_power import PAIRED_N0_VARIANCE
from cmblenslike.tau_nl import estimator_weights, shape_test
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.sources import MODULATION
from cmblenslike.theory.spectra import Array, binned

# Where the modulation's bins start. tau_NL comes from the lowest L, so those stay apart.
_DIFFERENCE_EDGES = (2, 3, 5, 9, 17, 33, 65, 129, 257)
_NULL_MAP_EDGES = _DIFFERENCE_EDGES[2:]
_PARITY_BINS, _PARITY_SMOOTHING = 4, 15
_ALIKE = 1e-7  # Of 1 - correlation, for two spectra that differ only by a factor and rounding.


def curl(name: str, own: Measured) -> Statistic:
    """Return the curl's bandpowers, with their N1 at each sky's own amplitude of lensing.

    The data's have the N0 of the settings, as the gradient's bandpowers do.
    """
    bandpowers, monte_carlo = own.bandpowers.copy(), 1
    if own.group is None and own.lensing.reconstruction.n0 == "realization_dependent":
        bandpowers[0], monte_carlo = own.lensing.of_data(own.tested), PAIRED_N0_VARIANCE
    curls = (bandpowers - own.excess_n1(own.amplitudes))[:, 1]
    bins = own.lensing.model.bins
    return Statistic(name, bins, curls, own.simulations, monte_carlo=monte_carlo)


def lensing_difference(name: str, first: Measured, second: Measured) -> Statistic | None:
    """Return the difference of two sets of bandpowers or, if their bins differ, of amplitudes."""
    # The N1 of both is taken at the amplitude that is better measured.
    amplitudes = min(
        first.amplitudes, second.amplitudes, key=lambda a: a[-first.simulations :].std()
    )
    ours, theirs = ((m.bandpowers - m.excess_n1(amplitudes))[:, 0] for m in (first, second))
    shifts = ours @ first.amplitude_weights - theirs @ second.amplitude_weights
    bins, other = first.lensing.model.bins, second.lensing.model.bins
    if np.array_equal([bins.ell_min, bins.ell_max], [other.ell_min, other.ell_max]):
        end = bins.lmax + 1
        if _are_alike(first.power[:, 2:end], second.power[:, 2:end]):
            return None
        values = ours - theirs
    else:
        ends = min(bins.ell_min[0], other.ell_min[0]), max(bins.lmax, other.lmax) + 1
        bins, values = Bins.from_edges(ends), shifts[:, None]
    return Statistic(name, bins, values, first.simulations, ("amplitude", shifts))


def modulation_difference(name: str, first: Measured, second: Measured) -> Statistic | None:
    """Return the difference of two tau_NL(L) over the L that both have.

    At low L a difference of powers, which goes as (f_a + f_b) (f_a - f_b), has long tails. It also
    grows with a real modulation. In a sky with x times the simulations' power, its variance is

        x (1 + m (x - 1))

    times theirs, where m is the share of that variance which comes from the two masks' seeing
    different parts of one field. Each sky is judged by its own x.
    """
    a, b, count = first.records.modulation, second.records.modulation, first.simulations
    assert a is not None and b is not None
    ells = np.intersect1d(a.ells, b.ells)
    ours = (first.power * a.calibration)[:, ells] / a.zeta[ells]
    theirs = (second.power * b.calibration)[:, ells] / b.zeta[ells]
    if not ells.size or _are_alike(ours, theirs):
        return None
    bins, weights = _octaves(ells[0], ells[-1], _DIFFERENCE_EDGES), estimator_weights(ells)
    windows = bins.members[:, ells] * weights
    difference = ours - theirs - (ours - theirs)[-count:].mean(axis=0)
    total = np.abs((ours + theirs) @ windows.T)
    usual = np.sqrt(np.mean(total[-count:] ** 2, axis=0))
    # A power that is low by chance counts only half, since its few modes give it a long tail.
    power, values = np.maximum(total, (total + usual) / 2) / usual, difference @ windows.T
    scatter = values[-count:].var(axis=0)
    unshared = _mask_difference(first.reconstruction.filter, second.reconstruction.filter)
    of_masks = windows**2 @ ((ours + theirs)[-count:].mean(axis=0) ** 2 / (4 * ells + 2)) * unshared
    growth = power * (1 + np.minimum(of_masks / scatter, 1) * np.maximum(power - 1, 0))
    errors = np.sqrt(growth @ scatter)
    shifts = "tau_NL", difference @ weights
    return Statistic(name, bins, values / np.sqrt(growth), count, shifts, shift_scales=errors)


def _mask_difference(first: Filter, second: Filter) -> float:
    """Return the sky's mean of (w_a - w_b)^2, for each power's weight w with a mean of one."""
    a, b = (
        1 if own.response_pattern is None else own.response_pattern**2 / own.moment(2)
        for own in (first, second)
    )
    geometry = first.instrument.geometry
    return float(geometry.mean(np.broadcast_to((a - b) ** 2, geometry.npix)))


def shape(name: str, own: Measured, covariance: str) -> Test | None:
    """Return the `shape_test` of a modulation, which judges each sky by the likelihood's errors."""
    modulation = own.records.modulation
    assert modulation is not None
    if own.group is None:
        tested = [modulation.block(own.tested, covariance)]
    else:
        tested = modulation.blocks(own.tested, covariance)
    tests = list(filter(None, (shape_test(spectrum, name) for spectrum in tested)))
    if not tests:
        return None
    # A simulation is part of the means that it is judged by, so they add no error to it.
    simulations = [
        replace(spectrum, monte_carlo_variance=0 * spectrum.monte_carlo_variance)
        for spectrum in modulation.blocks(own.records.simulations, covariance)
    ]
    simulated = np.array([test.probability for test in map(shape_test, simulations) if test])
    # Without that error its L are less independent, so it may have no test where the data do.
    return (lambda sky: (tests[sky], simulated)) if simulated.size else None


def source_power(name: str, own: Measured) -> Statistic:
    """Return the debiased power of a source that the simulations lack."""
    power, bins = own.records.other, own.reconstruction.bins
    assert power is not None
    tested = power.of_data(own.tested)[None] if own.group is None else power.of_skies(own.tested)
    values = np.concatenate([tested, power.of_skies(own.records.simulations)])
    monte_carlo = PAIRED_N0_VARIANCE if own.group is None else 1
    return Statistic(name, bins, values, own.simulations, monte_carlo=monte_carlo)


def null_map(name: str, own: Measured) -> Statistic:
    """Return the whole power of what is reconstructed from a difference of maps.

    No N0 of the sky's own is subtracted, so any excess of power in the difference counts.
    """
    power, count, bins = own.power, own.simulations, own.reconstruction.bins
    if own.reconstruction.source == MODULATION:
        bins = _octaves(bins.ell_min.min(), bins.lmax, _NULL_MAP_EDGES)
    # Over the simulations' rms at each L, the modes of a bin count about equally.
    rms = np.sqrt(np.mean(power[-count:] ** 2, axis=0))
    modes = bins.members * (2 * np.arange(bins.lmax + 1) + 1)
    values = binned(power / np.where(rms > 0, rms, 1), modes)
    is_positive = values[-count:].mean(axis=0) > 2 * values[-count:].std(axis=0)
    # The cube root of a chi^2 is Gaussian (Wilson and Hilferty). A cross-spectrum needs none.
    return Statistic(name, bins, np.where(is_positive, np.cbrt(values), values), count)


def parity(spectrum: str, tested: Stack, simulations: Stack) -> Statistic | None:
    """Return the angle of polarization that ``eb`` or ``tb`` implies, in broad bands.

    If Q + iU is multiplied by exp(2i alpha), then EB = 2 alpha (EE - BB) and TB = 2 alpha TE.
    """
    count = len(simulations["pseudo"]["tt"])
    rows = [row for own in (tested, simulations) for row in own.get("parity", {}).get(spectrum, ())]
    if len(rows) < len(tested["pseudo"]["tt"]) + count:
        return None  # Not every sky's record has it.
    power, mean = np.array(rows), {n: s.mean(axis=0) for n, s in simulations["pseudo"].items()}
    slope = np.radians(2 * (mean["ee"] - mean["bb"] if spectrum == "eb" else mean["te"]))
    lmax = power.shape[1] - 1
    bins = Bins.from_edges(np.linspace(2, lmax + 1, _PARITY_BINS + 1).astype(int).tolist())
    # Weights from the simulations alone would make those scatter less than a tested sky.
    variance = power[:, 2:].var(axis=0)
    weights = np.zeros(lmax + 1)
    weights[2:] = slope[2:] / np.exp(uniform_filter1d(np.log(variance), _PARITY_SMOOTHING))
    angles = power @ weights / (slope @ weights)
    values = power @ (bins.members * weights).T
    return Statistic(spectrum.upper(), bins, values, count, ("angle", angles))


def _octaves(lowest: int, highest: int, edges: tuple[int, ...]) -> Bins:
    return Bins.from_edges([lowest, *(e for e in edges if lowest < e <= highest), highest + 1])


def _are_alike(first: Array, second: Array) -> bool:
    """Tell whether two spectra are one estimate. Their difference would show only its size."""
    a, b = (rows - rows.mean(axis=0) for rows in (first, second))
    products, norms = (a * b).sum(axis=0), np.sqrt((a**2).sum(axis=0) * (b**2).sum(axis=0))
    return bool(np.all(products >= (1 - _ALIKE) * norms))
