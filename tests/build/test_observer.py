"""The observer's motion and the maps' coordinates, on simulated skies."""

from dataclasses import replace

import healpy
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from scipy import stats
from small_universe import small_universe

from cmblenslike import InputError
from cmblenslike.build.assemble import assemble
from cmblenslike.build.reduce.dipole import aberration_solver, dipole_solver
from cmblenslike.build.screening.observer import false_tau_nl
from cmblenslike.build.settings import BuildSettings
from cmblenslike.maps.dipole import dipole_components
from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.maps.lensing import Doppler
from cmblenslike.maps.noise import ECLIPTIC_POLE
from cmblenslike.summary import summary_text
from cmblenslike.theory.binning import Bins

SPLIT = {"beam": 30, "noise": {"temperature": 40}}
TAU_NL = {"estimator": "temperature", "cmb_range": [12, 128], "range": [1, 10], "modulated": 2}
SMALL = {"nside": 64, "lmax": 128, "splits": [SPLIT], "tau_nl": TAU_NL}
CUT = {"sky_fraction": 0.6, "apodization": 300}


def context_of(folder, fiducial, doppler=None, **changes):
    simulations = {"count": 8, "doppler": doppler, "input_lmax": changes.pop("input_lmax", None)}
    settings = BuildSettings.from_dict(
        SMALL | {"simulations": simulations} | changes, folder=folder
    )
    return assemble(settings, fiducial=fiducial)


def sky_of(context, index=0):
    return context.sims.sim(index)


def with_data(folder, nside=64, coord=None, **split):
    path = folder / f"data_{coord}.fits"
    healpy.write_map(
        path,
        np.ones(12 * nside**2),
        column_units="uK",
        coord=coord,
        dtype=np.float32,
        overwrite=True,
    )
    return {"nside": nside, "pixel_window": False, "splits": [SPLIT | {"data": path} | split]}


def test_each_split_gets_its_own_boost_factor(tmp_path):
    def splits(factor):
        doppler = {"beta": 0.002, "boost_factor": factor}
        context = context_of(
            tmp_path, small_universe(), doppler, splits=[SPLIT] * 2, input_lmax=200
        )
        return sky_of(context).observation.harmonics

    both, low, high = splits([1.5, 3]), splits(1.5), splits(3)
    effect = np.linalg.norm(high[0] - low[0])
    assert np.linalg.norm(both[0] - low[0]) < 0.01 * effect
    assert np.linalg.norm(both[1] - high[1]) < 0.01 * effect


@pytest.mark.parametrize(("mask", "ells"), [(None, (1, 1)), (CUT, (1, 1)), (CUT, (3, 3))])
def test_the_false_tau_nl_is_that_of_boosted_skies(tmp_path, mask, ells):
    options = {"fiducial": small_universe(), "mask": mask, "input_lmax": 300}
    still = context_of(tmp_path, **options)
    moving = context_of(tmp_path, doppler={"beta": 0.001, "boost_factor": 2}, **options)
    reconstruction, changes = still.reconstructions["tau_nl"], []
    for index in range(4):
        before, after = (
            reconstruction.estimates(sky_of(c, index).observation)[0] for c in (still, moving)
        )
        changes.append(after - before)
    change, zeta = np.mean(changes, axis=0), small_universe().zeta
    power = cross_spectrum(change, change) * reconstruction.power_normalization[0]
    expected, _ = false_tau_nl(
        moving.sims.motion, replace(reconstruction, bins=Bins(*np.array(ells)[:, None]))
    )
    # Aberration alone changes this by a factor of 2.
    assert power[ells[0]] / zeta[ells[0]] == pytest.approx(expected, rel=0.25)


def test_simulations_at_rest_measure_the_motion_twice(tmp_path):
    """The data are a simulation at rest, and then the same sky at ten times the Sun's speed."""
    estimator = {"estimator": "temperature", "cmb_range": [12, 128]}
    lensing = {"bins": {"edges": [4, 40]}, "n0": "empirical", "linear_corrections": False}
    common = {"tau_nl": None, "lensing": estimator | lensing, "covariance": "analytic"}
    common |= {"reconstructions": {"doppler": TAU_NL | {"source": "modulation", "modulated": 4}}}
    common |= {"mask": CUT, "coordinates": "equatorial", "input_lmax": 300}
    still, moving = (
        context_of(tmp_path, small_universe(), {"beta": beta, "boost_factor": 2}, **common)
        for beta in (0, 10 * Doppler.beta)
    )
    result = still.run(tmp_path, progress=False)
    for name, solver in ("lensing", aberration_solver), ("doppler", dipole_solver):
        own, dipole = result.reduction.named[name], result.dataset.dipoles[name]
        boosted = [own.reconstruction.estimates(sky_of(moving, i).observation) for i in range(8)]
        components = np.array([dipole_components(estimate[0, :1]) for estimate in boosted])
        changes = (components - own.simulations["dipole"]) @ solver(own).T / 10
        expected, errors = dipole.motion_amplitude * dipole.motion_direction, stats.sem(changes)
        assert errors.max() < 0.06 * dipole.motion_amplitude
        allowed = 4 * errors + 0.05 * dipole.motion_amplitude  # The filter is not local.
        assert np.all(np.abs(changes.mean(axis=0) - expected) < allowed)
        assert dipole.probability > 0.003 and dipole.motion_treatment == "left_in"
    assert "aberration in lensing" in summary_text(result.dataset)


def test_at_plancks_depth_the_motion_is_worth_900_to_2200(tmp_path, fiducial):
    planck = {"beam": 5, "noise": {"temperature": 35, "polarization": 55}}
    tau_nl = {"cmb_range": [100, 2048], "range": [1, 1], "modulated": 2}
    context = context_of(tmp_path, fiducial, nside=1024, lmax=2048, splits=[planck], tau_nl=tau_nl)
    found = [
        false_tau_nl(Doppler(boost_factor=factor), context.reconstructions["tau_nl"])[0]
        for factor in (1, 2)
    ]
    assert found == pytest.approx([940, 2200], rel=0.02)


def test_the_motion_must_be_stated_only_where_it_matters(tmp_path, fiducial):
    def set_up(lowest, lmax, mask=None, doppler=None, **changes):
        tau_nl = TAU_NL | {"cmb_range": [12, lmax], "range": [lowest, 10]}
        data = with_data(tmp_path, lmax // 2, beam=5)
        context_of(
            tmp_path, fiducial, doppler, **data, lmax=lmax, tau_nl=tau_nl, mask=mask, **changes
        )

    for doppler in None, {}:
        with pytest.raises(InputError, match=r"boost_factor.*deboosted: true"):
            set_up(1, 512, doppler=doppler)
    set_up(1, 512, doppler={"boost_factor": 2})
    set_up(1, 512, deboosted=True)
    with pytest.raises(InputError, match="observer's motion"):
        set_up(1, 512, doppler={"beta": 0, "boost_factor": 2})
    set_up(1, 128)
    set_up(2, 1024)
    with pytest.raises(InputError, match="observer's motion"):
        set_up(2, 1024, mask={"sky_fraction": 0.15, "apodization": 0})


@pytest.mark.parametrize(
    ("coord", "frame"), [("C", "fk5"), ("E", "barycentricmeanecliptic"), ("G", "galactic")]
)
def test_cut_scan_and_motion_follow_the_headers_coordinates(tmp_path, coord, frame):
    def set_up(coord, **changes):
        data = with_data(tmp_path, coord=coord, noise={"temperature": 40, "contrast": 4})
        return context_of(tmp_path, small_universe(), {}, **data, mask=CUT, **changes)

    def in_galactic(longitude, latitude):
        direction = SkyCoord(longitude, latitude, unit="deg", frame=frame).galactic
        return direction.l.deg, direction.b.deg

    found, galactic = set_up(coord), set_up(None)
    places = in_galactic(*healpy.pix2ang(64, np.arange(12 * 64**2), lonlat=True))
    pixels = healpy.ang2pix(64, *places, lonlat=True)
    assert (
        np.mean(found.sims.instrument.untapered != galactic.sims.instrument.untapered[pixels])
        < 0.01
    )
    depth = found.sims.instrument.noises[0].relative_variance[0]
    deepest = healpy.ang2vec(*(part[depth.argmin()] for part in places), lonlat=True)
    assert abs(deepest @ healpy.ang2vec(*ECLIPTIC_POLE, lonlat=True)) > np.cos(np.radians(1))
    motion = found.sims.motion
    direction = in_galactic(motion.longitude, motion.latitude)
    assert direction == pytest.approx((264.021, 48.253), abs=0.01)
    name = found.sims.instrument.frame
    assert found.sims.identity["coordinates"] == name
    np.testing.assert_array_equal(
        set_up(None, coordinates=name).sims.instrument.untapered, found.sims.instrument.untapered
    )
    with pytest.raises(InputError, match="different coordinates"):
        set_up("G" if coord == "C" else "C", coordinates=name)
