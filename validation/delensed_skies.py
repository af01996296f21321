"""Skies of the small universe, lensed and then delensed by lenspyx with noisy copies of their phi.

Three experiments see each sky in full, with independent noise. ``plain`` leaves it lensed. The
other two move it back by the Wiener filter of their own estimate, whose noise is drawn apart from
the maps. The model is what `forecast` makes of the same numbers.
"""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import results
from lenspyx.remapping import deflection, utils_geom
from small_universe import ZOOM, small_universe

from cmblenslike.base.files import read_archive, write_archive
from cmblenslike.experiment.analytic import weighted_windows
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.maps.harmonics import cmb_spectra, cross_spectrum, draw, multiply
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.delensing import iterated
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.lensed import lensed_spectra
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import CMB_SPECTRA, binned, white_noise

SKIES, SKIES_IN_A_FILE = 1500, 50
LAST_INPUT, LAST_LENSED = 330, 400
CMB_EDGES, LENSING_EDGES = (4, 30, 60, 95, 125, 160, 205, 251), (2, 10, 25, 50, 90, 150, 251)
DEPTHS = {"plain": 1, "deep": 1, "wide": 5}  # In uK-arcmin on the real sky, with no beam.
DELENSING = ("deep", "wide")
_FORMAT = {"kind": "validation skies", "version": 1}


def map_noise(name):
    level = ZOOM * DEPTHS[name]
    return white_noise(
        temperature=level, polarization=level * np.sqrt(2), fwhm_arcmin=0, lmax=LAST_LENSED
    )


def lensing_noise(name):
    """Return the N0 that the iterative estimator would have at an experiment's depth."""

    def estimator(sky):
        return QuadraticEstimator.from_spectra(
            LENSING, sky.lensed, map_noise(name), ell_range=(4, 250)
        )

    return iterated(estimator, small_universe(), lmax=LAST_INPUT).noise


@cache
def model():
    """Return the forecast of the three experiments, with the noise that the skies had."""
    experiments = []
    with TemporaryDirectory() as folder:
        for name, depth in DEPTHS.items():
            noise = {"temperature": ZOOM * depth, "beam": 0}
            cmb = {spectrum: {"edges": CMB_EDGES} for spectrum in CMB_SPECTRA}
            experiments.append({"name": name, "sky": 1, "noise": noise, "cmb": cmb})
            if name in DELENSING:
                curve, path = results.load("delensed")[f"noise/{name}"], Path(folder, name)
                np.savetxt(path, np.c_[np.arange(len(curve)), curve], header="l pp")
                table = {"file": path, "convention": "C_l"}
                lensing = {"noise": table, "bins": {"edges": LENSING_EDGES}}
                experiments[-1] |= {"delensed": True, "lensing": lensing}
        settings = ForecastSettings.from_dict({"experiments": experiments})
        return forecast(settings, fiducial=small_universe())


def _moved(harmonics, phi, lmax, *, back):
    ell = np.arange(LAST_INPUT + 1.0)
    grid = utils_geom.Geom.get_thingauss_geometry(LAST_LENSED + 10, 2)
    gradient = multiply(phi, np.sqrt(ell * (ell + 1))).astype(complex)
    remapping = deflection(grid, gradient, None, numthreads=1, epsilon=1e-4)
    # With the magnification, the adjoint of a remapping is its inverse.
    options = {"backwards": back, "nomagn": back}
    temperature = remapping.lensgclm(harmonics[0], None, 0, lmax, None, **options)
    return np.vstack(
        [temperature, remapping.lensgclm(harmonics[1:], None, 2, lmax, None, **options)]
    )


def _sky(index, noises):
    rng, fiducial = np.random.default_rng([27, index]), small_universe()
    *unlensed, phi = draw(fiducial.unlensed, "tep", LAST_INPUT, rng)
    lensed = _moved(np.array([*unlensed, 0 * phi]), phi, LAST_LENSED, back=False)
    potential, row = fiducial.unlensed["pp"][: LAST_INPUT + 1], {}
    for name in DEPTHS:
        seen = lensed + draw(map_noise(name), "teb", LAST_LENSED, rng)
        if name in DELENSING:
            noise = noises[name]
            estimate = phi + draw({"pp": noise}, "p", LAST_INPUT, rng)[0]
            row[f"{name}.pp"] = (cross_spectrum(estimate, estimate) - noise)[: LENSING_EDGES[-1]]
            wiener = np.divide(potential, potential + noise, 0 * noise, where=noise > 0)
            seen = _moved(seen, multiply(estimate, wiener), CMB_EDGES[-1], back=True)
        for spectrum, power in cmb_spectra(seen, seen).items():
            if spectrum in CMB_SPECTRA:
                power = power - map_noise(name).get(spectrum, np.zeros(1))[0]
                windows = Bins.from_edges(CMB_EDGES).windows(spectrum)
                row[f"{name}.{spectrum}"] = binned(power, windows)
    return row


def _remapped_noise(name, noise):
    """Return what moving the maps adds to their noise. Splits would not have this bias."""
    potential = small_universe().unlensed["pp"][: LAST_INPUT + 1]
    applied = np.divide(potential**2, potential + noise, 0 * noise, where=noise > 0)
    white = map_noise(name) | {"te": np.zeros(LAST_LENSED + 1)}
    moved = lensed_spectra(white | {"pp": applied}, LAST_LENSED)
    return {spectrum: moved[spectrum] - white[spectrum] for spectrum in CMB_SPECTRA}


def simulate(store, ranks):
    """Run the skies, on one process."""
    if ranks.rank:
        return
    (folder := store / "delensed").mkdir(parents=True, exist_ok=True)
    noises, batches = {name: lensing_noise(name) for name in DELENSING}, []
    for start in range(0, SKIES, SKIES_IN_A_FILE):
        if not (path := folder / f"{start}.npz").exists():
            rows = [_sky(index, noises) for index in range(start, start + SKIES_IN_A_FILE)]
            write_archive(path, {n: np.array([r[n] for r in rows]) for n in rows[0]}, {}, **_FORMAT)
        batches.append(read_archive(path, **_FORMAT)[0])
    skies = {label: np.concatenate([batch[label] for batch in batches]) for label in batches[0]}
    for name, noise in noises.items():
        bins, potential = Bins.from_edges(LENSING_EDGES), small_universe().unlensed["pp"]
        squared = (potential[: bins.lmax + 1] + noise[: bins.lmax + 1]) ** 2
        skies[f"{name}.pp"] = binned(skies[f"{name}.pp"], weighted_windows(bins, squared))
        for spectrum, bias in _remapped_noise(name, noise).items():
            skies[f"{name}.{spectrum}"] -= binned(
                bias, Bins.from_edges(CMB_EDGES).windows(spectrum)
            )
    results.save("delensed", skies=skies, exact={f"noise/{n}": row for n, row in noises.items()})
