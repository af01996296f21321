"""Builds whose isotropic filter fills the mask's holes."""

import healpy
import numpy as np
import pytest
from small_universe import small_universe

from cmblenslike import InputError
from cmblenslike.build.assemble import assemble
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.masks import apodize

HOLES = {"count": 25, "radius": 150, "apodization": 150}
LENSING = {"estimator": "temperature", "cmb_range": [4, 64], "bins": {"edges": [4, 20, 50]}}
SETTINGS = {
    "nside": 32,
    "lmax": 64,
    "splits": [{"beam": 240, "noise": {"temperature": 30}}] * 2,
    "mask": {"apodization": 0, "holes": HOLES},
    "cmb": {"tt": {"range": [5, 64], "width": 20}},
    "lensing": LENSING | {"monte_carlo_normalization": False},
    "simulations": {"count": 8, "input_lmax": 96},
    "covariance": "analytic",
}
FILLED = {"filter": {"fill_holes": 400}}


def context(folder, **changes):
    settings = BuildSettings.from_dict(SETTINGS | changes, folder=folder)
    return assemble(settings, fiducial=small_universe())


def test_filling_leaves_the_noise_of_a_whole_sky_and_the_cmb_bandpowers_as_they_were(tmp_path):
    tapered, filled = (
        build(BuildSettings.from_dict(values), tmp_path, fiducial=small_universe(), progress=False)
        for values in (SETTINGS, SETTINGS | FILLED)
    )
    assert tapered.reduction.lensing.noise_excess.min() > 1.2
    np.testing.assert_allclose(filled.reduction.lensing.noise_excess, 1, atol=0.1)
    np.testing.assert_allclose(filled.simulations["tt"], tapered.simulations["tt"], rtol=1e-4)


def test_a_file_that_has_tapered_its_holes_loses_those_tapers_and_keeps_its_edge(tmp_path):
    geometry = Healpix(32)
    edge, hole = (
        apodize(geometry, ~geometry.discs(np.array([place]), radius) * 1.0, width_arcmin=200)
        for place, radius in [((0.0, 0.0), 0.8), ((2.0, 1.0), 0.04)]
    )
    healpy.write_map(tmp_path / "mask.fits", edge * hole, dtype=np.float32)
    changes = {"mask": {"map": "mask.fits", "apodization": 0}, "lensing": LENSING, **FILLED}
    # A cut of stripes would spread a source along its ring.
    instrument = context(tmp_path, stripes={"lx": 2}, **changes).sims.instrument
    assert np.array_equal(instrument.holes.apodized, edge)
    assert np.array_equal(instrument.holes.response, edge**2 * (hole > 0))
    sky = np.random.default_rng(0).standard_normal((1, geometry.npix))
    clean, with_source = (instrument.observe([m]).filled[0] for m in (sky, sky + 1e6 * (hole == 0)))
    np.testing.assert_allclose(with_source, clean, atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"filter": {"fill_holes": 2}}, "no hole within a radius of 2 arcmin"),
        ({"mask": None, **FILLED}, "no hole within"),
        ({"filter": {"fill_holes": 6000}}, "radius in arcmin, of at most 2316"),
        ({"filter": {"kind": "optimal", "fill_holes": 400}}, "leave out fill_holes"),
    ],
)
def test_filling_that_cannot_work_is_refused(tmp_path, changes, message):
    large = {"mask": {"apodization": 0, "holes": HOLES | {"radius": 300}}}
    with pytest.raises(InputError, match=message):
        context(tmp_path, **(large | changes))
