"""What the check of the noise's pattern refuses, on maps that healpy simulates.

`python validation/noise_pattern.py` prints the table in docs/validation.md.
"""

import healpy as hp
import numpy as np
from small_universe import small_universe

from cmblenslike.build.assemble import assemble
from cmblenslike.build.settings import BuildSettings
from cmblenslike.maps.checks.noise_pattern import NoisePattern

NSIDE, LMAX, BEAM, LEVEL, SKIES, SIMULATIONS = 64, 128, 60, 2500, 200, 8
LONGITUDE = hp.pix2ang(NSIDE, np.arange(12 * NSIDE**2))[1]


def main():
    values = {"nside": NSIDE, "lmax": LMAX, "simulations": {"count": SIMULATIONS}}
    values["splits"] = [{"beam": BEAM, "noise": {"temperature": LEVEL}}]
    holes = {"count": 30, "radius": 120, "apodization": 0}
    values["mask"] = {"sky_fraction": 0.7, "apodization": 0, "holes": holes}
    values["cmb"] = {"tt": {"range": [20, 119], "width": 50}}
    instrument = assemble(
        BuildSettings.from_dict(values), fiducial=small_universe()
    ).sims.instrument
    spectra, rng = small_universe().lensed, np.random.default_rng(0)
    pattern = NoisePattern(instrument, spectra, {"tt": range(20, LMAX + 1)})
    np.random.seed(0)  # noqa: NPY002

    def measured(noise=0, modulation=0):
        sky = hp.synfast(spectra["tt"][: 3 * NSIDE], NSIDE, fwhm=np.radians(BEAM / 60))
        sigma = LEVEL / hp.nside2resol(NSIDE, arcmin=True) * np.sqrt(1 + noise * np.sin(LONGITUDE))
        sky = sky * (1 + modulation * np.sin(LONGITUDE)) + sigma * rng.normal(size=len(sky))
        return pattern.measure(instrument.observe([sky[None]]).harmonics)

    simulations = np.array([measured() for _ in range(SKIES)])
    for noise, modulation in (0, 0), (0, 0.3), (0.2, 0), (0.4, 0), (0.6, 0):
        refused = 0
        for _ in range(SKIES):
            chosen = rng.choice(simulations, SIMULATIONS, replace=False)
            fault = pattern.find_mismatch(measured(noise, modulation), chosen, 0.01, sources=False)
            refused += fault is not None
        print(f"pattern {noise}, modulation {modulation}: {refused} of {SKIES} refused")


if __name__ == "__main__":
    main()
