"""The Simons Observatory example's combined noise, over the observatory's public curves.

python validation/simons_curves.py DIR, where DIR is a copy of simonsobs/so_noise_models.
"""

import sys
from pathlib import Path

import numpy as np

from cmblenslike.experiment import fiducial_for
from cmblenslike.experiment.channels import CleanedMap
from cmblenslike.experiment.foregrounds import components_of
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.maps.foregrounds import SkyModel

EXAMPLE = Path(__file__).parents[1] / "data/settings/simons_observatory.yaml"
ELLS, LMAX = [500, 1000, 2000, 3000, 4000], 5000
CASES = [
    ("TT, least variance", "tt", "T_atmv1_baseline_fsky0p4_ILC_CMB", 1, []),
    ("TT, tSZ deprojected", "tt", "T_atmv1_baseline_fsky0p4_ILC_CMB", 2, ["tsz"]),
    ("TT, CIB deprojected", "tt", "T_atmv1_baseline_fsky0p4_ILC_CMB", 3, ["cib"]),
    ("EE, least variance", "ee", "P_baseline_fsky0p4_ILC_CMB_E", 1, []),
]


def main(folder):
    wanted, fiducial = ForecastSettings.from_file(EXAMPLE).experiments[0], fiducial_for(None, LMAX)
    potential = fiducial.unlensed["pp"][: LMAX + 1]
    model = SkyModel(fiducial, components_of(wanted.foregrounds, LMAX, potential))
    print("| Map |", " | ".join(f"l = {ell}" for ell in ELLS), "|\n" + "|---" * 6 + "|")
    for label, name, file, column, nulled in CASES:
        public = np.loadtxt(Path(folder, "LAT_comp_sep_noise/v3.1.0", f"SO_LAT_Nell_{file}.txt"))
        theirs = np.interp(ELLS, public[:, 0], public[:, column])
        cleaned = CleanedMap.of(wanted.noise, model, LMAX, nulled)
        # The public curves count the kSZ effect as signal.
        ours = cleaned.noise[name] + cleaned.model.foreground_spectra[name]
        ours = (ours - model.spectra_of("ksz")[name])[ELLS]
        cmb = fiducial.lensed[name][ELLS]
        cells = zip(ours / theirs, (cmb + ours) / (cmb + theirs), strict=True)
        print(f"| {label} |", " | ".join(f"{a:.2f} ({b:.2f})" for a, b in cells), "|")


if __name__ == "__main__":
    main(sys.argv[1])
