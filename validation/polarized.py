"""A polarized experiment of 1 uK-arcmin, 1.4 arcmin and l <= 3000, in the small universe."""

from small_universe import ZOOM, small_universe

LAST_UNLENSED = 500
NOISE = {"temperature": 1.0 * ZOOM}
BEAM = 1.4 * ZOOM
BANDPOWERS = {
    "cmb": {name: {"range": [4, 375], "width": 6} for name in ("tt", "te", "ee", "bb")},
    "lensing": {
        "cmb_range": [4, 375],
        "bins": {"edges": [2, 4, 7, 11, 16, 24, 36, 55, 85, 130, 190, 251]},
    },
}


def fiducial():
    return small_universe(LAST_UNLENSED)


def build_settings(count):
    lensing = BANDPOWERS["lensing"] | {"n0": "empirical", "monte_carlo_normalization": False}
    return BANDPOWERS | {
        "nside": 256,
        "lmax": 375,
        "splits": [{"beam": BEAM, "noise": NOISE}],
        "lensing": lensing,
        "covariance": "analytic",
        "simulations": {"count": count},
    }
