from functools import cache

import healpy as hp
import numpy as np
import pytest

from cmblenslike.base.errors import InputError
from cmblenslike.maps.filter import optimal as optimal_module
from cmblenslike.maps.filter.first_guess import FirstGuess
from cmblenslike.maps.filter.inverse_noise import InverseNoise
from cmblenslike.maps.filter.iteration import ConvergenceError
from cmblenslike.maps.filter.optimal import DEFAULT_TOLERANCE, OptimalFilter
from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import cross_spectrum, draw, mix, multiply, multipoles
from cmblenslike.maps.masks import source_holes
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import ARCMIN, gaussian_beam, to_matrices

NSIDE, LMAX = 4, 9
NPIX = 12 * NSIDE**2
ELL = np.arange(LMAX + 1.0)
SHAPE = (ELL >= 2) / (1 + ELL) ** 2
SIGNAL = {"tt": 3000 * SHAPE, "ee": 60 * SHAPE, "te": 250 * SHAPE * np.cos(ELL), "bb": 0 * SHAPE}
TRANSFER = np.array([np.exp(-((ELL / width) ** 2)) for width in (12, 10, 9)])
VECTORS = np.array(hp.pix2vec(NSIDE, np.arange(NPIX)))


def solve_for(unknowns, monkeypatch):
    def choose(system, make_pixels, convergence):
        return make_pixels() if unknowns == "pixels" else None

    monkeypatch.setattr(optimal_module, "pixels_if_quicker", choose)


@pytest.fixture(params=["harmonics", "pixels"])
def each_solver(request, monkeypatch):
    solve_for(request.param, monkeypatch)


both_ways = pytest.mark.usefixtures("each_solver")


def tiny_case(seed=0):
    """Options with a different mask and depth for each Stokes map, and maps to filter."""
    rng = np.random.default_rng(seed)
    mask = (np.abs(VECTORS[2] + 0.2 * VECTORS[0]) > 0.3) & (rng.random((3, NPIX)) > 0.1)
    options = {
        "geometry": Healpix(NSIDE),
        "transfer": TRANSFER,
        "noise_variance": rng.uniform(0.3, 3, (3, NPIX)),
        "mask": mask * rng.choice([0.5, 1], NPIX),
        "lmax": LMAX,
        "threads": 1,
    }
    sky = multiply(draw(SIGNAL, "teb", LMAX, rng), TRANSFER)
    maps = Grid.healpix(NSIDE).synthesize_stokes(sky, threads=1)
    return options, maps + rng.normal(size=maps.shape) * np.sqrt(options["noise_variance"])


@cache
def real_basis():
    """Orthonormal real modes: their harmonics, their l, and healpy's Stokes maps of each."""
    ell, m = hp.Alm.getlm(LMAX)
    unit = np.eye(len(ell))
    modes = np.concatenate([unit[m == 0], unit[m > 0] / np.sqrt(2), 1j * unit[m > 0] / np.sqrt(2)])
    maps = [
        [hp.alm2map(np.outer(field, mode), NSIDE, pol=True).ravel() for mode in modes]
        for field in np.eye(3)
    ]
    return modes, ell[np.abs(modes).argmax(axis=1)], np.array(maps)


def dense_filter(maps, options, *, fields, joint=True, extra_noise=None, ignored=()):
    """Invert the pixel covariance in the space orthogonal to the ignored maps."""
    modes, ell, synthesis = real_basis()
    used = {"temperature": [1, 0, 0], "polarization": [0, 1, 1]}.get(fields, [1, 1, 1])
    signal = to_matrices(SIGNAL, LMAX) * TRANSFER.T[:, None] * TRANSFER.T[:, :, None]
    signal = (signal + to_matrices(extra_noise or {}, LMAX)) * (joint | np.eye(3, dtype=bool))
    kept = (options["mask"] * np.array(used)[:, None]).ravel() > 0
    synthesis = synthesis[..., kept]
    covariance = sum(
        synthesis[i].T * signal[ell, i, j] @ synthesis[j] for i, j in np.ndindex(3, 3)
    ) + np.diag(options["noise_variance"].ravel()[kept] / options["mask"].ravel()[kept])
    basis = np.eye(kept.sum())
    if len(ignored) and used[0]:
        columns = np.pad(ignored, ((0, 0), (0, 2 * NPIX)))[:, kept].T
        basis = np.linalg.svd(columns)[0][:, len(ignored) :]
    weighted = basis @ np.linalg.solve(basis.T @ covariance @ basis, basis.T @ maps.ravel()[kept])
    filtered = (synthesis @ weighted * TRANSFER[:, ell]) @ modes
    return filtered[:1] if fields == "temperature" else filtered


def assert_close(found, expected, tolerance):
    assert found.shape == expected.shape
    for row, wanted in zip(found, expected, strict=True):
        assert np.linalg.norm(row - wanted) <= tolerance * np.linalg.norm(wanted)


DIPOLE = [np.ones(NPIX), *VECTORS]
TEMPLATES = [np.exp(-3 * np.abs(VECTORS[2])), np.cos(9 * VECTORS[0])]


@both_ways
@pytest.mark.parametrize("tolerance", [1e-3, 1e-6])
@pytest.mark.parametrize(
    ("fields", "joint"),
    [
        ("temperature", True),
        ("polarization", True),
        ("minimum_variance", True),
        ("minimum_variance", False),
    ],
)
def test_equals_dense_linear_algebra(fields, joint, tolerance):
    options, maps = tiny_case()
    choice = {"fields": fields, "joint": joint}
    optimal = OptimalFilter(SIGNAL, templates=TEMPLATES, tolerance=tolerance, **choice, **options)
    expected = dense_filter(maps, options, ignored=DIPOLE + TEMPLATES, **choice)
    assert_close(optimal(maps), expected, tolerance)


@both_ways
@pytest.mark.parametrize(("seed", "project_dipole"), [(1, True), (2, False), (3, False)])
def test_coloured_noise_and_optional_dipole_match_dense_linear_algebra(seed, project_dipole):
    options, maps = tiny_case(seed)
    extra = {"tt": 5 / (1 + ELL), "ee": 2 * SHAPE, "bb": 3 * SHAPE}
    options |= {"tolerance": 1e-3}
    optimal = OptimalFilter(SIGNAL, extra_noise=extra, project_dipole=project_dipole, **options)
    ignored = DIPOLE if project_dipole else []
    expected = dense_filter(
        maps, options, fields="minimum_variance", extra_noise=extra, ignored=ignored
    )
    assert_close(optimal(maps), expected, 1e-3)


@pytest.mark.parametrize("joint", [True, False])
def test_full_sky_with_even_noise_is_the_isotropic_filter(fiducial, joint):
    nside, lmax, levels = 64, 64, np.array([[30], [5], [5]]) * ARCMIN
    beam = gaussian_beam(100, lmax)
    noise = dict(zip(("tt", "ee", "bb"), (levels / beam) ** 2, strict=True))
    rng = np.random.default_rng(0)
    sky = draw(fiducial.lensed, "teb", lmax, rng) + draw(noise, "teb", lmax, rng)
    maps = Grid.healpix(nside).synthesize_stokes(multiply(sky, beam), threads=1)
    variance = np.ones_like(maps) * levels**2 / hp.nside2pixarea(nside)
    optimal = OptimalFilter(
        fiducial.lensed,
        geometry=Healpix(nside),
        transfer=beam,
        noise_variance=variance,
        lmax=lmax,
        joint=joint,
        threads=1,
    )
    estimator = QuadraticEstimator.from_spectra(
        LENSING, fiducial.lensed, noise, ell_range=(2, lmax), joint=joint
    )
    # HEALPix's pixels integrate products of harmonics only to about 1e-4.
    assert_close(optimal(maps), mix(estimator.filters[0], sky), 1e-3)


@both_ways
def test_projected_maps_and_masked_pixels_have_no_effect():
    options, maps = tiny_case()
    options |= {"tolerance": 1e-5}
    redundant = [*TEMPLATES, 2 * TEMPLATES[0] + 5, np.zeros(NPIX)]
    dirty = np.where(options["mask"] > 0, maps, [[np.nan], [hp.UNSEEN], [np.inf]])
    dirty[0] += 2.7e6 + 3e3 * VECTORS[1] + 1e4 * TEMPLATES[0]
    before = dirty.copy()
    clean = OptimalFilter(SIGNAL, templates=TEMPLATES, **options)(maps)
    assert_close(OptimalFilter(SIGNAL, templates=redundant, **options)(dirty), clean, 1e-4)
    np.testing.assert_array_equal(dirty, before)


@both_ways
def test_result_depends_on_neither_earlier_maps_nor_threads():
    options, maps = tiny_case()
    used = OptimalFilter(SIGNAL, templates=TEMPLATES, **options)
    used(tiny_case(1)[1])
    fresh = OptimalFilter(SIGNAL, templates=TEMPLATES, **options | {"threads": 2})
    np.testing.assert_array_equal(used(maps), fresh(maps))


@both_ways
def test_empty_maps_give_zero():
    options, maps = tiny_case()
    assert not OptimalFilter(SIGNAL, **options)(0 * maps).any()
    maps[1:] = 0
    separate = OptimalFilter(SIGNAL, joint=False, **options)(maps)
    assert separate[0].any()
    assert not separate[1:].any()


@both_ways
@pytest.mark.parametrize(
    ("fields", "level", "most_iterations"), [("temperature", 35, 40), ("polarization", 3, 140)]
)
def test_default_tolerance_bounds_the_true_error(fiducial, fields, level, most_iterations):
    """Planck's sky at 32 times its angular size, with the same signal-to-noise in each mode."""
    nside, lmax, rng = 32, 48, np.random.default_rng(3)
    signal = {name: fiducial.lensed[name][::32] for name in ("tt", "te", "ee", "bb")}
    x, y, z = hp.pix2vec(nside, np.arange(12 * nside**2))
    mask = (np.abs(z + 0.2 * x * y) > 0.3) & (x < 0.99)
    variance = (level * ARCMIN) ** 2 / hp.nside2pixarea(nside) * (1.2 - y**2)
    maps = Grid.healpix(nside).synthesize_stokes(draw(signal, "teb", lmax, rng), threads=1)
    maps = maps + np.sqrt(variance) * rng.normal(size=maps.shape)
    options = {
        "geometry": Healpix(nside),
        "transfer": np.ones(lmax + 1),
        "noise_variance": variance,
        "mask": mask,
    }
    options |= {"lmax": lmax, "fields": fields, "threads": 1}
    quick = OptimalFilter(signal, **options)
    found, exact = quick(maps), OptimalFilter(signal, tolerance=1e-6, **options)(maps)
    assert_within_tolerance(found, exact)
    assert quick.iterations[0] <= most_iterations
    assert not found[:, multipoles(lmax) < 2].any()


@pytest.mark.parametrize("fields", ["temperature", "polarization"])
def test_the_first_guess_fills_a_hole_and_ignores_a_blind_patch(fields):
    """A large-scale sky is known inside a small hole. Leaving that empty would give about 0.1."""
    nside, lmax, rng = 32, 48, np.random.default_rng(0)
    rows = slice(0, 1) if fields == "temperature" else slice(1, 3)
    power = 1.0 * (np.arange(lmax + 1) >= 2) * (np.arange(lmax + 1) <= 5)
    sky = draw({"tt": power, "ee": power, "bb": power}, "teb", lmax, rng)
    maps = Grid.healpix(nside).synthesize_stokes(sky, threads=1)[rows]
    x, y, _ = hp.pix2vec(nside, np.arange(12 * nside**2))
    weights = np.select([x > 0.99, y > 0.99], [0, 1e-6], 1)
    maps = np.select([x > 0.99, y > 0.99], [np.nan, 100], maps)
    noise, fields_count = (
        InverseNoise(Healpix.of(weights), [weights] * len(maps), lmax, threads=1),
        len(maps),
    )
    everything = np.tile(np.eye(fields_count), (lmax + 1, 1, 1))
    assert_close(FirstGuess(noise, everything, np.ones(fields_count))(maps), sky[rows], 0.03)


def degraded_case(fiducial, geometry, lmax, fields, level):
    """Planck's sky behind a 1 degree beam, with angles as much larger as lmax is below 383."""
    zoom, rng = round(384 / lmax), np.random.default_rng(5)
    signal = {name: fiducial.lensed[name][::zoom] for name in ("tt", "te", "ee", "bb")}
    beam = gaussian_beam(60 * zoom, lmax)
    x, y, z = geometry.directions(np.arange(geometry.npix)).T
    holes = source_holes(geometry, count=20, radius_arcmin=60 * zoom, rng=rng)
    variance = (level * ARCMIN) ** 2 / geometry.areas() * (1.2 - y**2)
    sky = multiply(draw(signal, "teb", lmax, rng), beam).astype(complex)
    maps = geometry.grid.synthesize_stokes(sky, threads=1)
    options = {"geometry": geometry, "transfer": beam, "noise_variance": variance, "lmax": lmax}
    options |= {"mask": holes * (np.abs(x + 0.2 * y * z) > 0.3) * geometry.footprint()}
    options |= {"fields": fields, "threads": 1}
    return signal, options, maps + np.sqrt(variance) * rng.normal(size=maps.shape)


def assert_within_tolerance(found, exact):
    """Each multipole has few modes, so it may have twice the error of its octave."""
    for error, row in zip(found - exact, exact, strict=True):
        allowed = (2 * DEFAULT_TOLERANCE) ** 2 * cross_spectrum(row, row)
        assert np.all(cross_spectrum(error, error)[2:] <= allowed[2:])
    assert_close(found, exact, DEFAULT_TOLERANCE)


@pytest.mark.parametrize(
    ("geometry", "fields", "level", "most_iterations"),
    [
        (Healpix(16), "temperature", 35, 10),
        (Healpix(16), "temperature", 1, 100),
        (Healpix(16), "polarization", 0.1, 100),
        (Healpix(16), "minimum_variance", 5, 50),
        (Car.from_resolution(216, latitudes=(-70, 30), longitudes=(0, 250)), "temperature", 5, 40),
    ],
)
def test_a_sky_far_above_the_noise_takes_few_iterations(
    fiducial, geometry, fields, level, most_iterations
):
    signal, options, maps = degraded_case(fiducial, geometry, 47, fields, level)
    quick = OptimalFilter(signal, **options)
    assert_within_tolerance(quick(maps), OptimalFilter(signal, tolerance=1e-5, **options)(maps))
    assert quick.iterations[0] <= most_iterations


def test_harmonics_and_pixels_give_one_answer(fiducial, monkeypatch):
    signal, options, maps = degraded_case(fiducial, Healpix(16), 47, "minimum_variance", 20)
    options |= {"templates": [np.cos(9 * hp.pix2vec(16, np.arange(maps.shape[1]))[0])]}
    solve_for("pixels", monkeypatch)
    found = OptimalFilter(signal, **options)(maps)
    solve_for("harmonics", monkeypatch)
    assert_within_tolerance(found, OptimalFilter(signal, tolerance=1e-4, **options)(maps))


def test_a_deep_sky_with_no_mask_stays_quick(fiducial):
    """Its abrupt end at lmax would take the solver for pixels hundreds of iterations."""
    signal, options, maps = degraded_case(fiducial, Healpix(16), 47, "temperature", 1)
    optimal = OptimalFilter(signal, **options | {"mask": None, "lmax": 32})
    optimal(maps)
    assert optimal.iterations[0] <= 20


def test_a_dipole_that_is_held_at_zero_does_not_slow_the_solve(fiducial, monkeypatch):
    solve_for("harmonics", monkeypatch)
    signal, options, maps = degraded_case(fiducial, Healpix(16), 47, "temperature", 35)
    free, held = (OptimalFilter(signal, project_dipole=each, **options) for each in (True, False))
    free(maps)
    held(maps)
    assert held.iterations[0] <= 2 * free.iterations[0]


@pytest.mark.parametrize("level", [35, 2])
def test_rounding_stays_within_the_tolerance_on_fine_pixels(fiducial, level):
    """The first is solved in single precision, and the second is too deep for that."""
    signal, options, maps = degraded_case(fiducial, Healpix(144), 47, "temperature", level)
    options |= {"mask": np.abs(Grid.healpix(144).cosine_from(0, 90)) > 0.05}
    exact = OptimalFilter(signal, tolerance=5e-5, **options)(maps)
    assert_within_tolerance(OptimalFilter(signal, **options)(maps), exact)


def test_plancks_degraded_map_needs_no_added_noise(fiducial, real_data):
    folder, lmax = real_data / "planck_maps_nside128", 383
    sky = hp.read_map(folder / "map_smica_nside_128.fits", dtype=float)[None]
    mask = hp.read_map(folder / "com_mask_cutoff_0.9_nside_128.fits")
    window = hp.pixwin(128, lmax=lmax, datapath=real_data / "healpix_pixwin")
    beam, variance = gaussian_beam(60, lmax) * window, (5 * ARCMIN) ** 2 / hp.nside2pixarea(128)
    options = {"geometry": Healpix(128), "transfer": beam, "mask": mask, "lmax": lmax}
    options |= {"noise_variance": np.full(mask.size, variance), "fields": "temperature"}
    optimal = OptimalFilter(fiducial.lensed, ell_range=(2, 256), threads=1, **options)
    filtered = optimal(sky)
    assert optimal.iterations[0] <= 25
    # The Wiener-filtered sky leaves no more than the noise in the map, but for its dipole.
    wiener = multiply(filtered, fiducial.lensed["tt"][: lmax + 1] * beam)
    left = sky - Grid.healpix(128).synthesize(wiener, spin=0, threads=1)
    assert hp.remove_dipole(np.where(mask, left[0], hp.UNSEEN))[mask > 0].var() < variance


def test_a_range_of_multipoles_ends_the_solve_sooner_and_is_still_accurate(fiducial, monkeypatch):
    solve_for("harmonics", monkeypatch)
    nside, lmax, lowest, rng = 64, 96, 24, np.random.default_rng(3)
    geometry, signal = Healpix(nside), {"tt": fiducial.lensed["tt"][::16]}
    variance = np.full(geometry.npix, (35 * ARCMIN) ** 2 / hp.nside2pixarea(nside))
    maps = geometry.grid.synthesize(draw(signal, "t", lmax, rng), spin=0, threads=1)
    maps = maps + np.sqrt(variance) * rng.normal(size=maps.shape)
    options = {"geometry": geometry, "transfer": np.ones(lmax + 1), "noise_variance": variance}
    options |= {"mask": np.abs(geometry.grid.cosine_from(0, 90)) > 0.3, "lmax": lmax}
    options |= {"fields": "temperature", "threads": 1}
    whole = OptimalFilter(signal, **options)
    part = OptimalFilter(signal, ell_range=(lowest, lmax), **options)
    exact, used = OptimalFilter(signal, tolerance=1e-5, **options)(maps), multipoles(lmax) >= lowest
    whole(maps)
    assert_close(part(maps)[:, used], exact[:, used], DEFAULT_TOLERANCE)
    assert part.iterations < whole.iterations


@both_ways
def test_an_unfinished_solve_is_an_error():
    options, maps = tiny_case()
    with pytest.raises(ConvergenceError, match="did not converge in 2 iterations"):
        OptimalFilter(SIGNAL, max_iterations=2, **options)(maps)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"noise_variance": np.zeros(NPIX)}, "noise variance is zero"),
        ({"noise_variance": np.full(NPIX, np.nan)}, "not finite in"),
        ({"noise_variance": np.ones((2, NPIX))}, "one row or three"),
        ({"mask": np.zeros(NPIX)}, "keep some of the sky"),
        ({"mask": np.full(NPIX, 2.0)}, "between 0 and 1"),
        ({"mask": np.ones(48)}, "mask has 48 pixels"),
        ({"templates": [np.ones(48)]}, "template has 48 pixels"),
        ({"templates": [np.full(NPIX, hp.UNSEEN)]}, "template has missing"),
        ({"extra_noise": {"bb": -SHAPE}}, "any sky at l = 2"),
        ({"transfer": np.full(LMAX + 1, np.nan)}, "any sky at l = 0"),
        ({"tolerance": 0}, "tolerance must be"),
        ({"ell_range": (1, 4)}, "ell_range must rise"),
        ({"ell_range": (4, LMAX + 1)}, "ell_range must rise"),
        ({"fields": "tt"}, "fields"),
    ],
)
def test_bad_options_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        OptimalFilter(SIGNAL, **tiny_case()[0] | change)


def test_bad_maps_are_refused():
    options, maps = tiny_case()
    optimal = OptimalFilter(SIGNAL, **options)
    with pytest.raises(InputError, match="needs the maps TQU"):
        optimal(maps[:1])
    maps[1, options["mask"][1].argmax()] = np.nan
    with pytest.raises(InputError, match="that the mask does not cover"):
        optimal(maps)
