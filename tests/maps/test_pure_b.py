from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.harmonics import cmb_spectra, draw, multiply, multipoles
from cmblenslike.maps.masks import apodize, galactic_cut
from cmblenslike.maps.noise import Noise, knee_colour, scan_variance
from cmblenslike.maps.pseudo_cl import Coupling
from cmblenslike.maps.pseudo_covariance import bandpower_covariance
from cmblenslike.maps.pure_b import Purifier, counterterm_spectra
from cmblenslike.maps.purification import Purification
from cmblenslike.theory.spectra import ell_factor, gaussian_beam


def spectra_of(purifier, first, second):
    geometry, lmax = purifier.geometry, purifier.lmax
    one, other = (
        geometry.harmonics(m, purifier.mask, lmax=lmax, threads=1) for m in (first, second)
    )
    counterterms = purifier.counterterm(first), purifier.counterterm(second)
    return cmb_spectra(one, other) | counterterm_spectra((one[2], other[2]), counterterms)


def summed(spectra):
    rows = list(spectra)
    return {name: np.sum([row[name] for row in rows], axis=0) for name in rows[0]}


def top_hats(edges, lmax):
    edges, ell = np.array(edges)[:, None], np.arange(lmax + 1)
    inside = (ell >= edges[:-1]) & (ell < edges[1:])
    return inside * ell_factor("bb", lmax) / np.diff(edges, axis=0)


def coupling_of(purification):
    purifier = purification.purifier
    sizes = {"lmax": purifier.lmax, "lmax_theory": purification.lmax_theory, "threads": 1}
    return Coupling.from_mask(purifier.geometry, purifier.mask, **sizes).purified(purification)


@pytest.fixture(scope="module", params=[Healpix(4), Car.from_resolution(720, latitudes=(-70, 20))])
def ragged(request):
    """A mask with no taper at all, which nothing could purify."""
    pixels, rng = request.param, np.random.default_rng(0)
    mask = np.maximum(rng.uniform(-0.3, 1, pixels.npix), 0)
    purifier = Purifier.from_mask(pixels, mask, lmax=8, threads=1)
    return Purification.complete(purifier, lmax_theory=10)


def test_windows_give_the_exact_mean_over_skies_for_any_mask_and_purity(ragged):
    rng, ells, purifier = np.random.default_rng(1), multipoles(10), ragged.purifier
    sky = {"ee": rng.uniform(50, 200, 11), "bb": rng.uniform(0.5, 2, 11)}
    beams = gaussian_beam(600, 10), gaussian_beam(900, 10)

    def of_each_mode():
        for (row, name), index in product([(1, "ee"), (2, "bb")], range(len(ells))):
            for value in [1] if index <= 10 else np.sqrt(0.5) * np.array([1, 1j]):
                mode = np.zeros((3, len(ells)), complex)
                mode[row, index] = value * np.sqrt(sky[name][ells[index]])
                seen = (multiply(mode, beam) for beam in beams)
                maps = (purifier.geometry.grid.synthesize_stokes(m, threads=1) for m in seen)
                yield spectra_of(purifier, *maps)

    total = summed(of_each_mode())
    for name, mean in ragged.mean({n: cl * beams[0] * beams[1] for n, cl in sky.items()}).items():
        np.testing.assert_allclose(mean[2:], total[name][2:], rtol=1e-9)
    coupling = coupling_of(replace(ragged, purity=rng.uniform(0, 1, 9)))
    decoupling = coupling.decouple(dict.fromkeys(("ee", "bb"), top_hats([2, 5, 9], 8)), *beams)
    for name, mean in decoupling.bandpowers(total).items():
        np.testing.assert_allclose(mean, decoupling.expected(sky)[name], rtol=1e-8)


def test_the_noise_bias_is_the_sum_over_pixels(ragged):
    npix = ragged.purifier.geometry.npix
    variance = np.random.default_rng(2).uniform(0.1, 1, (3, npix)) * np.c_[[1, 1, 4]]

    def of_each_pixel():
        for place in np.ndindex(2, npix):
            maps = np.zeros((3, npix))
            maps[1:][place] = np.sqrt(variance[1:][place])
            yield spectra_of(ragged.purifier, maps, maps)

    total = summed(of_each_pixel())
    found = ragged.noise(Noise.from_variance(ragged.purifier.geometry, variance))
    np.testing.assert_allclose(found["cc"], total["cc"], rtol=1e-5)
    np.testing.assert_allclose(found["bc"], total["bc"], atol=1e-12)


def test_cut_pixels_are_never_used(ragged):
    purifier = ragged.purifier
    maps = np.random.default_rng(3).standard_normal((3, purifier.geometry.npix))
    dirty = maps + 1e6 * (purifier.mask == 0)
    np.testing.assert_array_equal(purifier.counterterm(dirty), purifier.counterterm(maps))


PIXELS, LMAX, LMAX_THEORY = Healpix(32), 47, 60
ELL = np.arange(200)
STEEP = {n: a * (ELL > 1) / (ELL + 10) for n, a in {"tt": 9, "ee": 3, "bb": 0.01}.items()}
WITHIN = {name: cl * (ELL <= LMAX_THEORY) for name, cl in STEEP.items()}


@cache
def complete(width):
    mask = apodize(PIXELS, galactic_cut(PIXELS, sky_fraction=0.6), width_arcmin=width)
    purifier = Purifier.from_mask(PIXELS, mask, lmax=LMAX, threads=1)
    return Purification.complete(purifier, lmax_theory=LMAX_THEORY)


@pytest.mark.parametrize(
    "pixels", [PIXELS, Car.from_resolution(90, latitudes=(-70, 20), longitudes=(-70, 70))]
)
def test_a_wide_taper_leaves_under_a_hundredth_of_the_e_modes_power_in_b(pixels):
    cut = galactic_cut(pixels, sky_fraction=0.9)
    purifier = Purifier.from_mask(
        pixels, apodize(pixels, cut, width_arcmin=1500), lmax=LMAX, threads=1
    )
    sky = draw(STEEP | {"bb": 0 * ELL}, "teb", LMAX_THEORY, np.random.default_rng(4))
    maps = pixels.grid.synthesize_stokes(sky, threads=1)
    spectra = spectra_of(purifier, maps, maps)
    left = spectra["bb"] + 2 * spectra["bc"] + spectra["cc"]
    assert left[10:].sum() < 0.01 * spectra["bb"][10:].sum()


@settings(max_examples=8, deadline=None)
@given(width=st.sampled_from([0, 300, 1500]), level=st.sampled_from([0, 30, 300, 3000]))
def test_no_mask_or_noise_makes_a_bin_worse_than_plain(width, level):
    noises, bins = [Noise(PIXELS, (level, level))], {"bb": top_hats([4, 12, 24, 36, 46], LMAX)}
    tuned = coupling_of(complete(width).tuned(WITHIN, noises))
    purified, plain = (
        bandpower_covariance(c.decouple(bins, *np.ones((2, 61))), WITHIN, noises, threads=1)
        for c in (tuned, replace(tuned, purification=None))
    )
    assert np.diag(purified["bb", "bb"] / plain["bb", "bb"]).max() < 1.02**2


def test_power_past_the_windows_lowers_the_purity_until_it_is_harmless():
    purification, noises = complete(300), [Noise(PIXELS, (0, 0))]
    beyond = purification.mean({name: STEEP[name] - WITHIN[name] for name in STEEP})
    within, modes = purification.mean(WITHIN), 2 * (ELL[2 : LMAX + 1] + 0.5) ** 2 * 0.6

    def bias(tuned):
        error = (within["bb"] + tuned.added(within))[2:] * np.sqrt(2 / modes)
        return (beyond["bb"] + tuned.added(beyond))[2:] / error

    allowed = np.maximum(bias(replace(purification, purity=np.zeros(LMAX + 1))), 0.1)
    aware, unaware = (bias(purification.tuned(sky, noises)) / allowed for sky in (STEEP, WITHIN))
    assert aware.max() < 1.05 and unaware.max() > 2


def test_coloured_uneven_noise_has_its_bias_and_two_maps_their_covariance():
    colour = knee_colour(knee=30, slope=2, lmax=LMAX_THEORY)
    noises = [Noise(PIXELS, (50, 50), scan_variance(PIXELS, contrast=4), colour)] * 2
    purification, rng, skies = complete(700).tuned(WITHIN, noises), np.random.default_rng(5), 300
    auto, cross = [], []
    for _ in range(skies):
        sky = PIXELS.grid.synthesize_stokes(draw(WITHIN, "teb", LMAX_THEORY, rng), threads=1)
        first, second = (noise.draw_maps(rng, threads=1) for noise in noises)
        auto.append(purification.purifier.counterterm(first))
        cross.append(spectra_of(purification.purifier, sky + first, sky + second))
    power = np.mean([cmb_spectra(row, row)["tt"] for row in auto], axis=0)
    ratio = power[4:] / purification.noise(noises[0])["cc"][4:]
    assert ratio.mean() == pytest.approx(1, abs=0.03)

    bins = dict.fromkeys(("ee", "bb"), top_hats([6, 16, 26, 36, 46], LMAX))
    decoupling = coupling_of(purification).decouple(bins, *np.ones((2, 61)))
    found = decoupling.bandpowers({name: np.array([s[name] for s in cross]) for name in cross[0]})
    term = bandpower_covariance(decoupling, WITHIN, noises, threads=1)
    analytic = np.block(
        [[term["ee", "ee"], term["ee", "bb"]], [term["ee", "bb"].T, term["bb", "bb"]]]
    )
    residuals = np.hstack([found[name] - decoupling.expected(WITHIN)[name] for name in bins])
    whitened = np.linalg.solve(np.linalg.cholesky(analytic), residuals.T)
    assert np.abs(whitened.mean(axis=1)).max() < 4 / np.sqrt(skies)
    assert np.abs((np.cov(whitened) - np.eye(8)) / np.sqrt((1 + np.eye(8)) / skies)).max() < 4
