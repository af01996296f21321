"""A build from FITS files on disk, and how much of their reading is hidden behind other work.

It has planck_like's settings at half its multipoles, with a signal and two noise maps a sky. The
files take 1 GB of the folder for temporary files. Where the system allows, they are put out of its
cache before each measurement.
"""

import os
import tempfile
from pathlib import Path

import healpy
import numpy as np
from skies import Skies
from timing import THREADS, timed

from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.assemble import assemble
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.bundled import SETTINGS
from cmblenslike.maps import fits
from cmblenslike.maps.harmonics import draw, multiply

NSIDE, LMAX, COUNT, TIMED = 512, 1024, 8, 4


def simulated_settings():
    values = read_yaml(SETTINGS / "planck_like.yaml") | {"nside": NSIDE, "lmax": LMAX}
    values["cmb"] = {name: {"range": [30, 989], "width": 40} for name in values["cmb"]}
    values["lensing"] |= {"cmb_range": [100, LMAX], "monte_carlo_normalization": False}
    values["tau_nl"] |= {"cmb_range": [100, LMAX], "modulated": 2, "n0": "monte_carlo"}
    return values | {"simulations": {"count": COUNT}, "covariance": "analytic"}


def written(folder):
    """Write Gaussian skies, which cost as much as lensed ones, and return their settings."""
    values, rng = simulated_settings(), np.random.default_rng(0)
    pipeline = assemble(BuildSettings.from_dict(values))
    instrument, header = pipeline.sims.instrument, [("POLCCONV", "COSMO")]

    def write(name, maps):
        healpy.write_map(
            folder / name, maps, dtype=np.float32, column_units="uK", extra_header=header
        )

    for sky in range(COUNT + 1):
        harmonics = draw(pipeline.fiducial.lensed, "teb", instrument.sky_lmax, rng)
        signal = instrument.to_pixels(multiply(harmonics, instrument.transfers[0]))
        if sky < COUNT:
            write(f"cmb_{sky}.fits", signal)
        for split, noise in enumerate(instrument.noises):
            maps = noise.draw_maps(rng, threads=THREADS)
            if sky < COUNT:
                write(f"noise{split}_{sky}.fits", maps)
            else:
                write(f"data{split}.fits", signal + maps)
    values["splits"] = [
        split
        | {"data": f"data{i}.fits"}
        | {"simulations": {"files": "cmb_%d.fits", "noise": f"noise{i}_%d.fits"}}
        for i, split in enumerate(values["splits"])
    ]
    return BuildSettings.from_dict(values | {"pixel_window": False}, folder=folder)


def forget(folder):
    if hasattr(os, "posix_fadvise"):
        for path in folder.glob("*.fits"):
            with path.open("rb") as stream:
                os.fsync(stream)
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def seconds_a_sky(settings, folder, *, ahead):
    skies = Skies(assemble(settings), folder / "store")
    forget(folder)
    seconds = [timed(lambda n=n: skies.run(n, ahead=ahead))[0] for n in range(TIMED + 1)]
    return np.mean(seconds[1:])


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        settings, store = written(folder), folder / "store"
        forget(folder)
        whole, _ = timed(lambda: build(settings, store, progress=False))
        print(f"A build from the files of {COUNT} skies at nside {NSIDE}: {whole:.3g} s")
        forget(folder)
        paths = [folder / f"{kind}_0.fits" for kind in ("cmb", "noise0", "cmb", "noise1")]
        reading, _ = timed(lambda: [fits.read_map(path, polarized=True) for path in paths])
        in_turn, ahead = (seconds_a_sky(settings, folder, ahead=flag) for flag in (False, True))
        print(
            f"One of those skies: {ahead:.3g} s; {in_turn:.3g} s if it is not read ahead; "
            f"{reading:.3g} s for the reading alone"
        )


if __name__ == "__main__":
    main()
