"""CAR against HEALPix, and filtered maps, on held-out skies of the small universe.

python validation/ground.py STORE [STUDY ...] runs the studies and keeps their results. With no
arguments it rewrites the tables of docs/validation_ground.md from those.
"""

import sys
from dataclasses import replace
from pathlib import Path

import healpy
import numpy as np
import results
from pixell import enmap
from scipy import stats
from small_builds import LENSING, TAU_NL, TRUE_TAU_NL, run, settings_of, split, tau_nl_closure
from small_universe import small_universe

from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.build.analysis import HeldOut
from cmblenslike.build.assemble import assemble
from cmblenslike.build.settings.simulations import SkyTruth
from cmblenslike.build.sims import Wrapped
from cmblenslike.build.sims.simulated import SimulatedSims
from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.harmonics import draw, multiply
from cmblenslike.maps.lensing import LensedSky
from cmblenslike.maps.noise import Noise
from cmblenslike.theory.spectra import gaussian_beam

PAGE = results.HERE.parent / "docs" / "validation_ground.md"
ENDS = {"latitudes": (-66, 24), "longitudes": (-150, 150)}
CAR = {"resolution": 27, "declination": ENDS["latitudes"], "right_ascension": ENDS["longitudes"]}
BINS = {"range": [40, 249], "width": 30}
ANALYSIS = {
    "cmb": dict.fromkeys(["tt", "te", "ee", "bb"], BINS),
    "lensing": LENSING | {"cmb_range": [40, 256], "bins": {"edges": [6, 20, 40, 70, 120]}},
}
ON_CAR = {"nside": None, "car": CAR, "pixel_window": True}
MASK = {"apodization": 600, "holes": {"count": 10, "radius": 100, "apodization": 200}}
# ACT's 90 and 50 would be 11 and 6 here. These take a larger share, so that errors show.
STRIPES = {"lx": 16, "ly": 9}
LOUDER, LENSED_MORE = SkyTruth(power=1.1), SkyTruth(A_phiphi=1.3)
ONE_MAP_OF_T = {
    "splits": [split(40, knee=60, contrast=3)],
    "cmb": {"tt": BINS},
    "lensing": ANALYSIS["lensing"] | {"estimator": "temperature"},
}


def smooth_mask(geometry):
    x, y, z = geometry.directions(np.arange(geometry.npix)).T
    latitude, longitude = np.degrees([np.arcsin(z), np.arctan2(y, x)])
    inside = np.minimum(44 - np.abs(latitude + 21), 149 - np.abs(longitude))
    return np.sin(np.pi / 2 * np.clip(inside / 10, 0, 1)) ** 2


class BandLimitedNoise(Noise):
    """Noise in pixels cannot be the same on two grids, so this draws it as harmonics."""

    def draw_maps(self, rng, *, threads):
        harmonics = self.draw_harmonics(rng, lmax=300, threads=threads)
        return self.geometry.grid.synthesize_stokes(harmonics, threads=threads)


class BandLimitedSims(SimulatedSims):
    def noises(self, truth):
        return [
            BandLimitedNoise(n.geometry, n.levels, None, n.colour) for n in super().noises(truth)
        ]


def same_skies(store, count=24, held_out=20):
    car, folder = Car.from_resolution(27, **ENDS), Path(store)
    folder.mkdir(parents=True, exist_ok=True)
    enmap.write_map(str(folder / "car.fits"), car.to_enmap(smooth_mask(car)))
    healpy.write_map(folder / "healpix.fits", smooth_mask(Healpix(128)), overwrite=True)
    # A knee of no effect makes the build draw whole maps of noise.
    options = ANALYSIS | {"splits": [split(knee=1e-3)] * 2, "held_out": [{"count": held_out}]}
    values = []
    for name, pixels in ("car", ON_CAR | {"pixel_window": False}), ("healpix", {}):
        mask = {"map": folder / f"{name}.fits", "apodization": 0}
        given = assemble(
            settings_of(count, mask=mask, **options, **pixels), fiducial=small_universe()
        )
        sims = BandLimitedSims(given.sims.instrument, given.sims.model, seed=1)
        result = given.with_sims(sims).run(folder, progress=False)
        values.append(np.array([sky.values for sky in result.held_out[0]]))
    differences = (values[0] - values[1]) / np.sqrt(np.diag(result.dataset.covariance()))
    return {name: differences[:, place] for name, place in result.dataset.slices.items()}


def closure(result, plain, louder, lensed_more):
    """Return what held-out skies give less what they should, from their rows of bandpowers."""
    dataset, universe = result.dataset, small_universe()
    total, fiducial = dataset.covariance(), dataset.predict(universe.lensed)
    # The simulations' own errors are common to all held-out skies: they add no scatter.
    own = dataset.with_terms(dataset.terms.keys() - {"monte_carlo"}).covariance()
    found = {"simulations": np.array(result.reduction.analysis.count)}
    for name, place in dataset.slices.items():
        residuals, model = (plain - fiducial)[:, place], fiducial[place]
        weights = np.linalg.solve(total[place, place], model)
        weights /= weights @ model
        covariances = total, own, result.analytic.covariance()
        whitened = np.linalg.solve(np.linalg.cholesky(total[place, place]), residuals.T)
        found[f"{name}/chi_squared"] = np.mean(whitened**2, axis=0)
        found[f"{name}/amplitudes"] = residuals @ weights
        found[f"{name}/errors"] = np.sqrt(
            [weights @ c[place, place] @ weights for c in covariances]
        )
        rises = (louder - plain[: len(louder)])[:, place] @ weights
        found[f"{name}/rises"] = rises / (LOUDER.power - 1)
    before, after = (
        lensing_estimator(dataset, smoothing=truth)(rows[: len(lensed_more)])
        for truth, rows in ((1, plain), (LENSED_MORE.A_phiphi, lensed_more))
    )
    return found | {"pp/rises": (after - before) / (LENSED_MORE.A_phiphi - 1)}


def own_skies(store, count, held_out, boosted, **options):
    groups = [{"count": held_out}]
    groups += [
        {"count": boosted, **t.model_dump(exclude_unset=True)} for t in (LOUDER, LENSED_MORE)
    ]
    result = run(store, count, mask=MASK, held_out=groups, **ANALYSIS | ON_CAR | options)
    return closure(result, *(np.array([sky.values for sky in group]) for group in result.held_out))


def users_filter(lmax):
    """Return a factor on each harmonic: a soft cut of low m, and a high-pass in l."""
    ell, m = healpy.Alm.getlm(lmax)
    return ((1 - np.exp(-((m / 14) ** 2))) * (1 - np.exp(-((ell / 45) ** 4)))).astype("f4")


def write_filtered_sky(folder, number, seed, truth):
    """Write two splits as a user would have them: with the noise in them, and no input phi."""
    car, rng, lmax = Car.from_resolution(27, **ENDS), np.random.default_rng(seed), 384
    unlensed = draw(small_universe().unlensed, "pte", 400, rng)
    unlensed[0] *= truth.A_phiphi**0.5
    lensed = LensedSky.from_unlensed(unlensed[1:], unlensed[:1], lmax=lmax, threads=1)
    signal = multiply(lensed.harmonics(threads=1), gaussian_beam(30, lmax))
    for half in "ab":
        noise = Noise(car, (40, 40 * 2**0.5)).draw_harmonics(rng, lmax=lmax, threads=1)
        harmonics = (signal + noise) * users_filter(lmax) * truth.power**0.5
        maps = car.to_enmap(car.grid.synthesize_stokes(harmonics, threads=1))
        header = {"BUNIT": "uK", "POLCCONV": "COSMO"}
        enmap.write_map(str(folder / f"{half}_{number}.fits"), maps, extra=header)


def filtered_files(store, count, held_out, boosted):
    """The files after the simulations are the held-out skies, and the last is the data."""
    folder, total = Path(store) / "filtered", count + held_out + 2 * boosted
    folder.mkdir(parents=True, exist_ok=True)
    skies = [(seed, SkyTruth()) for seed in range(count + held_out)]
    skies += [(count + i, truth) for truth in (LOUDER, LENSED_MORE) for i in range(boosted)]
    for number, sky in enumerate([*skies, (total, SkyTruth())]):
        if not (folder / f"b_{number}.fits").exists():
            write_filtered_sky(folder, number, *sky)
    splits = [
        split()
        | {"data": folder / f"{half}_{total}.fits"}
        | {"simulations": {"files": folder / f"{half}_%d.fits"}}
        for half in "ab"
    ]
    options = ANALYSIS | ON_CAR | {"pixel_window": False, "transfer_function": "simulations"}
    given = assemble(
        settings_of(total, splits=splits, mask=MASK, **options), fiducial=small_universe()
    )
    sizes = [held_out, boosted, boosted]
    groups = map(HeldOut, sizes, (count + sum(sizes[:place]) for place in range(3)))
    pipeline = replace(given.with_sims(LaterFiles(given.sims)), count=count, held_out=list(groups))
    result = pipeline.run(store, progress=False)
    return closure(result, *(np.array([sky.values for sky in group]) for group in result.held_out))


class LaterFiles(Wrapped):
    """Holds out the files from the number that a group has for its truth."""

    def held_out(self, index, truth):
        return self.inner.sim(truth + index)

    def changed(self, sky, which):
        return sky

    def key(self):
        return {}


def tau_nl(store, count=80, held_out=40):
    """Return the peak and the width of the product of posteriors, for each true tau_NL."""
    result = run(
        store,
        count,
        splits=[split(300, contrast=4)] * 2,
        mask=MASK,
        stripes=STRIPES,
        tau_nl=TAU_NL | {"range": [1, 10], "modulated": 12},
        held_out=[{"count": held_out, "tau_NL": truth} for truth in TRUE_TAU_NL],
        **ON_CAR,
    )
    groups = zip(result.held_out, TRUE_TAU_NL, strict=True)
    return {"rows": np.array([[t, *tau_nl_closure(skies, t)[:3], held_out] for skies, t in groups])}


def tau_nl_table():
    lines = ["| True tau_NL | Peak of the product of posteriors | 95% limits that cover it |"]
    return [*lines, "|---|---|---|"] + [
        f"| {truth:.0f} | {peak:.0f} +- {width:.0f} | {covered:.0f} of {skies:.0f} |"
        for truth, peak, width, covered, skies in results.load("ground_tau_nl")["rows"]
    ]


def same_table():
    found = results.load("ground_same")
    lines = ["| Block | Rms difference | Largest difference |", "|---|---|---|"]
    return lines + [
        f"| {name} | {np.sqrt(np.mean(rows**2)):.4f} | {np.abs(rows).max():.4f} |"
        for name, rows in found.items()
    ]


def closure_table():
    lines = [
        "| Case | Block | Bias, in sigma | chi^2 a bin | Scatter over error | Response |",
        "|---|---|---|---|---|---|",
    ]
    for study, title in CASES.items():
        found = results.load(f"ground_{study}")
        for name in [key.removesuffix("/errors") for key in found if key.endswith("/errors")]:
            amplitudes, errors = found[f"{name}/amplitudes"], found[f"{name}/errors"]
            rises, skies = found[f"{name}/rises"], len(amplitudes)
            # The simulations' share of the error is common to all skies.
            chance = np.sqrt(1 - (errors[1] / errors[0]) ** 2 * (1 - 1 / skies))
            lines.append(
                f"| {title} | {name} | {amplitudes.mean() / errors[0]:+.2f} +- {chance:.2f} "
                f"| {found[f'{name}/chi_squared'].mean():.2f} "
                f"| {amplitudes.std(ddof=1) / errors[1]:.2f} +- {(2 * skies) ** -0.5:.2f} "
                f"| {rises.mean():.3f} +- {stats.sem(rises):.3f} |"
            )
            title = ""
    return lines


CASES = {
    "stripes": "`stripes`",
    "files": "`transfer_function`",
    "optimal": "`stripes`, optimal filter",
}
STUDIES = {
    "same": same_skies,
    "stripes": lambda store: own_skies(store, 80, 80, 12, stripes=STRIPES),
    "files": lambda store: filtered_files(store, 80, 80, 12),
    "tau_nl": tau_nl,
    "optimal": lambda store: own_skies(
        store, 40, 40, 6, stripes=STRIPES, filter={"kind": "optimal"}, **ONE_MAP_OF_T
    ),
}


def main(store=None, *studies):
    for study in (studies or STUDIES) if store else ():
        results.save(f"ground_{study}", exact=STUDIES[study](store))
    if not store:
        tables = {"same skies": same_table, "filtered": closure_table, "tau_NL": tau_nl_table}
        results.write_tables(PAGE, tables)


if __name__ == "__main__":
    main(*sys.argv[1:])
