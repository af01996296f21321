"""A masked build's windows go on past lmax, towards the end of the fiducial spectra."""

import numpy as np
from small_builds import MASK, split

from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings


def test_windows_may_end_within_1000_multipoles_of_the_fiducial_spectra(tmp_path, fiducial):
    """So they do in every masked build with an lmax above 2372."""
    values = {"nside": 32, "lmax": 64, "splits": [split()], "mask": MASK, "covariance": "analytic"}
    values |= {
        "cmb": {"tt": {"edges": [10, 40, 65]}},
        "simulations": {"count": 8, "input_lmax": 95},
    }
    short, long = (
        build(BuildSettings.from_dict(values), tmp_path, fiducial=own, progress=False).dataset
        for own in (fiducial.up_to(1064), fiducial.up_to(1095))
    )
    np.testing.assert_allclose(short.covariance(), long.covariance(), rtol=1e-3)
