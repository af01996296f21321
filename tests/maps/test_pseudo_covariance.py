from itertools import permutations

import numpy as np
import pytest

from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import cmb_spectra, draw, multiply
from cmblenslike.maps.masks import apodize, galactic_cut
from cmblenslike.maps.noise import Noise, scan_variance
from cmblenslike.maps.pseudo_cl import Coupling
from cmblenslike.maps.pseudo_covariance import bandpower_covariance
from cmblenslike.theory.cmb_covariance import gaussian_covariance
from cmblenslike.theory.spectra import (
    CMB_SPECTRA,
    ell_factor,
    field_indices,
    gaussian_beam,
    to_matrices,
)

NSIDE, LMAX, LMAX_THEORY, SKIES = 24, 47, 56, 1000
ELL = np.arange(LMAX_THEORY + 1)
SIGNAL = {n: a * (ELL > 1) / (ELL + 10) for n, a in zip(CMB_SPECTRA, (9, 3, 3, 0.3), strict=True)}
BEAMS = gaussian_beam(100, LMAX_THEORY), gaussian_beam(150, LMAX_THEORY)
BINS = (ELL[: LMAX + 1] // 8 == np.arange(1, 6)[:, None]) * ell_factor("tt", LMAX) / 8


def decouple(mask, beams, names=CMB_SPECTRA):
    sizes = {"lmax": LMAX, "lmax_theory": LMAX_THEORY, "polarized": len(names) > 1}
    coupling = Coupling.from_mask(Healpix(NSIDE), mask, **sizes, threads=1)
    return coupling.decouple(dict.fromkeys(names, BINS), *beams)


@pytest.fixture(scope="module")
def simulated():
    """Auto- and cross-spectra on a cut sky, with a different uneven noise in each map."""
    cut = galactic_cut(Healpix(NSIDE), sky_fraction=0.75)
    mask = apodize(Healpix(NSIDE), cut, width_arcmin=1200)
    noise = [
        Noise(Healpix(NSIDE), (1200, 800), scan_variance(Healpix(NSIDE), contrast=6) ** 4 / 1.5),
        Noise(Healpix(NSIDE), (900, 600), scan_variance(Healpix(NSIDE), contrast=3, pole=(0, 90))),
    ]
    rng, grid, auto, cross = np.random.default_rng(0), Grid.healpix(NSIDE), [], []
    for _ in range(SKIES):
        sky, masked = draw(SIGNAL, "teb", LMAX_THEORY, rng), []
        for beam, split in zip(BEAMS, noise, strict=True):
            maps = grid.synthesize_stokes(multiply(sky, beam), threads=1)
            maps += split.draw_maps(rng, threads=1)
            masked.append(Healpix.of(maps).harmonics(maps, mask, lmax=LMAX, threads=1))
        auto.append(cmb_spectra(masked[0], masked[0]))
        cross.append(cmb_spectra(*masked))
    stacked = [{n: np.array([s[n] for s in kind]) for n in CMB_SPECTRA} for kind in (auto, cross)]
    return mask, noise, stacked


def test_decoupled_cross_spectra_are_unbiased(simulated):
    mask, _, (_, cross) = simulated
    decoupling = decouple(mask, BEAMS)
    for name, found in decoupling.bandpowers(cross).items():
        error = found.mean(axis=0) - decoupling.expected(SIGNAL)[name]
        assert np.abs(error / found.std(axis=0)).max() < 4 / np.sqrt(SKIES)


@pytest.mark.parametrize("maps", [1, 2])
def test_covariance_is_that_of_simulations(simulated, maps):
    mask, noise, spectra = simulated
    decoupling = decouple(mask, (BEAMS[0], BEAMS[maps - 1]))
    term = bandpower_covariance(decoupling, SIGNAL, noise[:maps], threads=1)
    assert len(term) == 10
    analytic = np.block(
        [[term[a, b] if (a, b) in term else term[b, a].T for b in CMB_SPECTRA] for a in CMB_SPECTRA]
    )
    found = np.hstack(list(decoupling.bandpowers(spectra[maps - 1]).values()))
    whitened = np.cov(np.linalg.solve(np.linalg.cholesky(analytic), found.T))
    sigma = np.sqrt((1 + np.eye(20)) / SKIES)
    assert np.abs((whitened - np.eye(20)) / sigma).max() < 4.5
    assert np.trace(whitened) / 20 == pytest.approx(1, abs=4 * np.sqrt(2 / (20 * SKIES)))


@pytest.mark.parametrize("names", [CMB_SPECTRA, ("tt",)])
def test_the_full_sky_gives_the_exact_covariance(names):
    noise = Noise(Healpix(NSIDE), (1200, 800)[: len(names)])
    term = bandpower_covariance(decouple(None, BEAMS[:1] * 2, names), SIGNAL, [noise], threads=1)
    power = noise.spectra(LMAX_THEORY)
    observed = {n: SIGNAL[n] + power.get(n, 0) / BEAMS[0] ** 2 for n in names}
    exact = gaussian_covariance(observed, dict.fromkeys(names, BINS))
    for pair, matrix in term.items():
        np.testing.assert_allclose(matrix, exact.get(pair, 0), rtol=1e-9, atol=1e-9)


def test_five_maps_on_the_full_sky_follow_wicks_theorem():
    beams = [gaussian_beam(fwhm, LMAX_THEORY) for fwhm in (100, 200, 100, 150, 60)]
    noises = [Noise(Healpix(NSIDE), (level, level / 2)) for level in (900, 2000, 3000, 900, 1500)]
    decoupling, pairs = decouple(None, beams), list(permutations(range(5), 2))

    def seen(a, b):
        noise = to_matrices(noises[a].spectra(LMAX), LMAX) * (a == b)
        return to_matrices(SIGNAL, LMAX) * (beams[a] * beams[b])[: LMAX + 1, None, None] + noise

    mean = np.mean([seen(a, b) for a, b in pairs], axis=0)
    found = decoupling.bandpowers({name: mean[:, *field_indices(name)] for name in CMB_SPECTRA})
    for name, values in found.items():
        np.testing.assert_allclose(values, BINS @ SIGNAL[name][: LMAX + 1], rtol=1e-9)
    spectra = np.array([[seen(a, b) for b in range(5)] for a in range(5)])
    for (x, y), matrix in bandpower_covariance(decoupling, SIGNAL, noises, threads=1).items():
        (i, j), (k, m) = field_indices(x), field_indices(y)
        products = [
            spectra[a, c, :, i, k] * spectra[b, d, :, j, m]
            + spectra[a, d, :, i, m] * spectra[b, c, :, j, k]
            for a, b in pairs
            for c, d in pairs
        ]
        variance = np.mean(products, axis=0) / (2 * ELL[: LMAX + 1] + 1)
        exact = decoupling.matrices[x][x] * variance @ decoupling.matrices[y][y].T
        np.testing.assert_allclose(matrix, exact, rtol=1e-9, atol=1e-9)
    with pytest.raises(ValueError, match="5 maps, but the noise of 2"):
        bandpower_covariance(decoupling, SIGNAL, noises[:2], threads=1)
