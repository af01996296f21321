import healpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.base.errors import InputError
from cmblenslike.maps.fits import MapConventions, read_map, read_mask
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import cmb_spectra, correlate, multiply, multipoles
from cmblenslike.maps.masks import galactic_cut, source_holes
from cmblenslike.maps.pseudo_cl import Coupling
from cmblenslike.theory.spectra import CMB_SPECTRA, ell_factor, gaussian_beam, raw_per_scaled

NSIDE, LMAX, LMAX_THEORY = 8, 14, 18
FIRST = np.array([gaussian_beam(fwhm, LMAX_THEORY) for fwhm in (300, 500, 450)])
SECOND = gaussian_beam(400, LMAX_THEORY)


def top_hats(edges, lmax=LMAX):
    edges, ell = np.array(edges)[:, None], np.arange(lmax + 1)
    return (
        ((ell >= edges[:-1]) & (ell < edges[1:])) * ell_factor("tt", lmax) / np.diff(edges, axis=0)
    )


@pytest.fixture(scope="module")
def coupling():
    holes = source_holes(Healpix(NSIDE), count=8, radius_arcmin=400, rng=np.random.default_rng(0))
    mask = holes * galactic_cut(Healpix(NSIDE), sky_fraction=0.75)
    return Coupling.from_mask(Healpix(NSIDE), mask, lmax=LMAX, lmax_theory=LMAX_THEORY, threads=1)


def unit_modes():
    """Skies whose pseudo-spectra sum to the exact mean over Gaussian skies."""
    ells = multipoles(LMAX_THEORY)
    for row, index in np.ndindex(3, len(ells)):
        for value in [1] if index <= LMAX_THEORY else np.sqrt(0.5) * np.array([1, 1j]):
            mode = np.zeros((3, len(ells)), complex)
            mode[row, index] = value
            yield mode


def test_windows_give_the_exact_mean_over_skies(coupling):
    rng, grid = np.random.default_rng(1), Grid.healpix(NSIDE)
    shape = raw_per_scaled("tt", LMAX_THEORY)
    levels = {"tt": 9, "te": 1, "ee": 4, "bb": 0.1}
    spectra = {n: a * shape * rng.uniform(0.5, 2, len(shape)) for n, a in levels.items()}
    binning = dict.fromkeys(CMB_SPECTRA, top_hats([4, 7, 10, 13])) | {"bb": top_hats([3, 9, 15])}
    decoupling = coupling.decouple(binning, FIRST, SECOND)
    total = dict.fromkeys(CMB_SPECTRA, 0)
    for mode in unit_modes():
        sky = correlate(spectra, "teb", mode)
        maps = [grid.synthesize_stokes(multiply(sky, t), threads=1) for t in (FIRST, SECOND)]
        masked = [Healpix.of(m).harmonics(m, coupling.mask, lmax=LMAX, threads=1) for m in maps]
        for name, pseudo in cmb_spectra(*masked).items():
            total[name] += pseudo
    for name, mean in decoupling.bandpowers(total).items():
        np.testing.assert_allclose(mean, decoupling.expected(spectra)[name], rtol=1e-9)


@given(
    start=st.integers(2, 5), width=st.integers(2, 4), names=st.sets(st.sampled_from(CMB_SPECTRA))
)
def test_power_around_the_bins_and_in_other_spectra_is_removed(coupling, start, width, names):
    edges = start + width * np.arange(3)
    steps = np.array([50.0, 1, 2, 30])[np.searchsorted(edges, np.arange(LMAX_THEORY + 1), "right")]
    steps[:2] = 0
    levels = {"tt": 1, "te": -1, "ee": 100, "bb": 0.1}
    spectra = {n: a * steps * raw_per_scaled(n, LMAX_THEORY) for n, a in levels.items()}
    decoupling = coupling.decouple(dict.fromkeys(names, top_hats(edges)), FIRST, SECOND)
    assert set(decoupling.windows) == names
    for name, mean in decoupling.expected(spectra).items():
        np.testing.assert_allclose(mean, levels[name] * np.array([1, 2]), rtol=1e-7)


def test_the_last_bin_allows_for_power_past_lmax(coupling):
    flat = raw_per_scaled("tt", LMAX_THEORY) * (np.arange(LMAX_THEORY + 1) > 1)
    decoupling = coupling.decouple({"tt": top_hats([2, 9, LMAX + 1])}, FIRST, FIRST)
    np.testing.assert_allclose(decoupling.expected({"tt": flat})["tt"], 1)


def test_full_sky_windows_are_the_bins():
    full = Coupling.from_mask(Healpix(NSIDE), None, lmax=LMAX, lmax_theory=LMAX_THEORY, threads=1)
    windows = full.decouple({"ee": top_hats([3, 6, 12], 11)}, FIRST, SECOND).windows["ee"]
    np.testing.assert_allclose(windows["ee"], top_hats([3, 6, 12], LMAX_THEORY), atol=1e-12)
    assert not windows["bb"].any()


def test_what_cannot_be_decoupled_is_refused(coupling):
    sizes = {"lmax": LMAX, "lmax_theory": LMAX_THEORY, "threads": 1}
    with pytest.raises(InputError, match="no sky"):
        Coupling.from_mask(Healpix(8), np.zeros(768), **sizes)
    patch = Coupling.from_mask(Healpix(8), 1.0 * (np.arange(768) < 4), **sizes)
    with pytest.raises(InputError, match="too narrow"):
        patch.decouple({"tt": top_hats(range(2, 15))}, FIRST, FIRST)
    with pytest.raises(InputError, match="l = 9, where the beam is zero"):
        coupling.decouple({"tt": top_hats([2, 12])}, SECOND, 1.0 * (np.arange(19) < 9))
    with pytest.raises(InputError, match="empty"):
        coupling.decouple({"tt": top_hats([2, 15, 20])}, SECOND, SECOND)


@pytest.mark.parametrize(
    ("stored", "other"), [("W_v4_udgraded32_IQU", "W"), ("WVxspec_v4_udgraded32_II", "V")]
)
def test_wmap_pseudo_spectra_are_healpixs(real_data, stored, other):
    folder, grid = real_data / "wmap7_nside32", Grid.healpix(32)
    mask = read_mask(folder / "wmap_temperature_analysis_mask_r9_7yr_v4_udgraded32.fits")
    stated = MapConventions(unit="mK", polarization_convention="COSMO")

    def harmonics(band):
        """Remove the monopole and iterate three times, as was done for the stored spectra."""
        path = folder / f"wmap_band_iqumap_r9_7yr_{band}_v4_udgraded32.fits"
        maps = read_map(path, polarized=True, stated=stated).maps
        maps[0] -= np.average(maps[0], weights=mask)
        alm = Healpix.of(maps).harmonics(maps, mask, lmax=64, threads=1)
        np.testing.assert_allclose(alm, healpy.map2alm(maps * mask, 64, iter=0), atol=1e-4)
        for _ in range(3):
            residual = maps * mask - grid.synthesize_stokes(alm, threads=1)
            alm += Healpix.of(residual).harmonics(residual, None, lmax=64, threads=1)
        return alm

    ours = cmb_spectra(harmonics("W"), harmonics(other))
    path = folder / f"cl_wmap_band_iqumap_r9_7yr_{stored}_lmax64_rmmono_3iter.fits"
    for name, row in zip(
        ("tt", "ee", "bb", "te"), np.atleast_2d(healpy.read_cl(path)), strict=False
    ):
        np.testing.assert_allclose(ours[name][2:], 1e6 * row[2:], rtol=1e-4)
