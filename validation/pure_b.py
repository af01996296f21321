"""BB's errors behind four masks, plain and purified, on simulated Gaussian skies at low noise.

python validation/pure_b.py simulates them, in a few minutes, and prints the table.
The skies have power to the pixels' limit, as real maps do, and so past the end of the windows.
"""

from dataclasses import replace

import numpy as np
import results

from cmblenslike.build.assemble import assemble
from cmblenslike.build.reduce.cmb import CMBBandpowers
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.experiment.settings import BinSettings
from cmblenslike.fiducial import load_fiducial
from cmblenslike.maps.harmonics import draw, multiply
from cmblenslike.theory.cmb_covariance import gaussian_covariance
from cmblenslike.theory.spectra import binned, gaussian_beam

NAME, SKIES, BEAM = "pure_b", 200, 20
BINS = {"range": [30, 389], "width": 30}
RANGES = {"30-89": slice(0, 2), "90-209": slice(2, 6), "210-389": slice(6, 12)}
HOLES = {"count": 300, "radius": 20, "apodization": 90}
MASKS = {
    "5 degree taper": {"apodization": 300},
    "2 degree taper": {"apodization": 120},
    "5 degree taper, and holes": {"apodization": 300, "holes": HOLES},
    "No taper": {"apodization": 0},
}
KINDS = ("plain", "purified")


def pipeline_of(mask):
    settings = {
        "nside": 256,
        "lmax": 512,
        "splits": [{"beam": BEAM, "noise": {"temperature": 1}}],
        "mask": mask | {"sky_fraction": 0.4, "pure_b": True},
        "cmb": {"ee": BINS, "bb": BINS},
        "simulations": {"count": SKIES},
    }
    return assemble(BuildSettings.from_dict(settings))


def ideal_covariance(instrument, lensed):
    """Return that of a sky with no E modes and no edges, of the mask's effective area."""
    noise, windows = instrument.deconvolved_noise(0)["bb"], BinSettings(**BINS).bins
    observed = {"bb": lensed["bb"][: len(noise)] + noise}
    whole = gaussian_covariance(observed, {"bb": windows.windows("bb")})["bb", "bb"]
    return whole * instrument.mask_moment(4) / instrument.mask_moment(2) ** 2


def simulate():
    lensed, rng = load_fiducial(PLANCK_FIDUCIAL).lensed, np.random.default_rng(0)
    pipelines = {name: pipeline_of(mask) for name, mask in MASKS.items()}
    instruments = {name: own.sims.instrument for name, own in pipelines.items()}
    spectra, first = {name: [] for name in MASKS}, next(iter(instruments.values()))
    last = first.geometry.band_limit
    for _ in range(SKIES):
        sky = multiply(draw(lensed, "teb", last, rng), gaussian_beam(BEAM, last))
        maps = first.to_pixels(sky) + first.noises[0].draw_maps(rng, threads=1)
        for name, instrument in instruments.items():
            spectra[name].append(instrument.observe([maps]).spectra)
    skies, exact = {}, {}
    for name, instrument in instruments.items():
        stack = {"pseudo": {n: np.array([s[n] for s in spectra[name]]) for n in spectra[name][0]}}
        exact[f"{name}/ideal"] = ideal_covariance(instrument, lensed)
        for kind, own in zip(KINDS, (replace(instrument, purifier=None), instrument), strict=True):
            cmb = CMBBandpowers(pipelines[name].sims.seen_through(own), pipelines[name].cmb)
            values = cmb.of_skies(stack, stack, "maps")
            block = cmb.blocks({n: rows[0] for n, rows in values.items()}, stack)["bb"]
            skies[f"{name}/{kind}"] = values["bb"] - block.predict("bb", lensed)
            exact[f"{name}/{kind}/analytic"] = cmb.gaussian_covariance()["bb", "bb"]
    exact["signal"] = binned(lensed["bb"], BinSettings(**BINS).bins.windows("bb"))
    results.save(NAME, skies=skies, exact=exact)


def figures(name, kind):
    """Return the scatter over the ideal error in each range, and three figures of BB's amplitude.

    Those are its scatter over the ideal error and over the analytic one, and its bias in sigma.
    """
    kept = results.load(NAME)
    residuals, signal = kept[f"{name}/{kind}"], kept["signal"]
    ideal, analytic = kept[f"{name}/ideal"], kept[f"{name}/{kind}/analytic"]
    variances = residuals.var(axis=0, ddof=1) / np.diag(ideal)
    weights = np.linalg.solve(analytic, signal)
    amplitudes = residuals @ weights / (weights @ signal)
    scatter = amplitudes.std(ddof=1)
    return (
        *(np.sqrt(variances[bins].mean()) for bins in RANGES.values()),
        scatter * np.sqrt(signal @ np.linalg.solve(ideal, signal)),
        scatter * np.sqrt(signal @ weights),
        amplitudes.mean() / scatter,
    )


def table():
    titles = ["Mask", "B", *(f"l = {name}" for name in RANGES), "Amplitude"]
    titles += ["Its scatter over the analytic error", "Its bias, in sigma"]
    rows = [
        [name, kind, *(f"{figure:.2f}" for figure in figures(name, kind))]
        for name in MASKS
        for kind in KINDS
    ]
    return [f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *rows)]


if __name__ == "__main__":
    simulate()
    print("\n".join(table()))
