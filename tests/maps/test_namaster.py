"""Against NaMaster, whose results validation/namaster_reference.py keeps in namaster.npz."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.harmonics import cmb_spectra
from cmblenslike.maps.noise import Noise
from cmblenslike.maps.pseudo_cl import Coupling
from cmblenslike.maps.pseudo_covariance import bandpower_covariance
from cmblenslike.maps.pure_b import Purifier, counterterm_spectra
from cmblenslike.maps.purification import Purification
from cmblenslike.theory.spectra import ARCMIN, CMB_SPECTRA, ell_factor

THEIRS = dict(np.load(Path(__file__).with_name("namaster.npz")))
PIXELS, LMAX = Healpix(32), 63
SIGNAL = dict(zip(CMB_SPECTRA, THEIRS["signal"], strict=True))
ELL, EDGES = np.arange(LMAX + 1), THEIRS["edges"][:, None]
BINS = ((EDGES[:-1] <= ELL) & (EDGES[1:] > ELL)) * ell_factor("tt", LMAX) / np.diff(EDGES, axis=0)
BB = slice(3 * len(BINS), None)


@cache
def estimator(name, kind):
    mask = THEIRS[f"{name}/mask"].astype(float)
    coupling = Coupling.from_mask(PIXELS, mask, lmax=LMAX, lmax_theory=LMAX, threads=1)
    if kind == "pure":
        purifier = Purifier.from_mask(PIXELS, mask, lmax=LMAX, threads=1)
        coupling = coupling.purified(Purification.complete(purifier, lmax_theory=LMAX))
    return coupling.decouple(dict.fromkeys(CMB_SPECTRA, BINS), *np.ones((2, LMAX + 1)))


def pseudo_spectra(coupling):
    maps = PIXELS.grid.synthesize_stokes(THEIRS["harmonics"].astype(complex), threads=1)
    masked = PIXELS.harmonics(maps, coupling.mask, lmax=LMAX, threads=1)
    spectra = cmb_spectra(masked, masked)
    if coupling.purification:
        counterterm = coupling.purification.purifier.counterterm(maps)
        spectra |= counterterm_spectra((masked[2],) * 2, (counterterm,) * 2)
    return spectra


def covariance(kind, depth):
    noise = Noise(PIXELS, (np.sqrt(THEIRS[f"noise/{depth}"]) / ARCMIN,) * 2)
    term = bandpower_covariance(estimator("tapered", kind), SIGNAL, [noise], threads=1)
    return np.block(
        [[term[a, b] if (a, b) in term else term[b, a].T for b in CMB_SPECTRA] for a in CMB_SPECTRA]
    )


def errors(matrix):
    return np.sqrt(np.diag(matrix))


def correlation(matrix):
    return matrix / np.outer(errors(matrix), errors(matrix))


@pytest.mark.parametrize("mask", ["smooth", "tapered"])
def test_plain_pseudo_spectra_and_bandpowers_are_namasters(mask):
    ours = estimator(mask, "plain")
    pseudo = pseudo_spectra(ours.coupling)
    for key, found in ("pseudo", pseudo), ("bandpowers", ours.bandpowers(pseudo)):
        rows = [found[name] for name in CMB_SPECTRA]
        np.testing.assert_allclose(rows, THEIRS[f"{mask}/plain/{key}"], rtol=1e-9)


# NaMaster takes the mask's derivatives to be exact, and keeps their finest detail. So the two part
# at the lowest l behind a taper. The plain BB is several times the pure one.
@pytest.mark.parametrize(
    ("mask", "first", "tolerance"), [("smooth", 2, 3e-3), ("tapered", 16, 1e-2)]
)
def test_pure_pseudo_spectra_their_mean_and_bandpowers_are_namasters(mask, first, tolerance):
    ours = estimator(mask, "pure")
    purification, pseudo = ours.coupling.purification, pseudo_spectra(ours.coupling)
    for key, spectra in ("pseudo", pseudo), ("mean", purification.mean(SIGNAL)):
        pure, theirs = spectra["bb"] + purification.added(spectra), THEIRS[f"{mask}/pure/{key}"][3]
        np.testing.assert_allclose(pure[first:], theirs[first:], rtol=tolerance)
    found, theirs = ours.bandpowers(pseudo)["bb"], THEIRS[f"{mask}/pure/bandpowers"][3]
    np.testing.assert_allclose(found[1:], theirs[1:], rtol=tolerance)


@pytest.mark.parametrize(
    ("kind", "depth", "of_bb"),
    [
        ("plain", "noisy", 0.03),
        ("plain", "deep", 0.12),
        ("pure", "noisy", 0.07),
        ("pure", "deep", 0.03),
    ],
)
def test_the_covariance_is_namasters_above_the_first_bin(kind, depth, of_bb):
    ours, theirs = covariance(kind, depth), THEIRS[f"tapered/{kind}/{depth}"]
    ratios = (errors(ours) / errors(theirs)).reshape(4, -1)[:, 1:]
    np.testing.assert_allclose(ratios[:3], 1, atol=3e-3)
    np.testing.assert_allclose(ratios[3], 1, atol=of_bb)
    others = slice(BB.start)
    assert np.abs(correlation(ours) - correlation(theirs))[others, others].max() < 0.02


def test_the_covariance_with_pure_b_is_that_of_namasters_simulated_skies():
    """Its formula is not made for pure B, so its skies judge the first bin, and EE with BB."""
    ours, simulated = covariance("pure", "deep"), THEIRS["tapered/pure/simulated"]
    sigma = THEIRS["skies"] ** -0.5
    np.testing.assert_allclose(errors(simulated), errors(ours), rtol=4 * sigma / np.sqrt(2))
    assert np.abs(correlation(ours) - correlation(simulated)).max() < 4 * sigma
