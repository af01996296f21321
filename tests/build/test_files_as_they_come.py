"""Simulated files with the habits of real ones: beams, masks, compression and padding."""

import healpy
import numpy as np
import pytest
from astropy.io.fits import BinTableHDU, CompImageHDU
from astropy.table import Table
from pixell import curvedsky, enmap
from small_universe import small_universe

from cmblenslike import InputError
from cmblenslike.build.assemble import assemble
from cmblenslike.build.settings import BuildSettings
from cmblenslike.experiment.noise import NoiseSettings
from cmblenslike.formats.spectrum_table import SpectrumTable, read_beam
from cmblenslike.maps import fits, masks
from cmblenslike.maps.checks.masked_already import MaskedAlready
from cmblenslike.maps.fits import beam as fits_beam
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.harmonics import draw, multiply
from cmblenslike.theory.spectra import ARCMIN, gaussian_beam

NSIDE, BEAM, LEVEL = 64, 60, 100
PIXELS, ELL = Healpix(NSIDE), np.arange(401)
CUT = masks.galactic_cut(PIXELS, sky_fraction=0.7)
TAPERED = masks.apodize(PIXELS, CUT, width_arcmin=300)
SHAPE, WCS = enmap.band_geometry(np.radians([-40, 20]), res=np.pi / 192)
SETTINGS = {
    "lmax": 120,
    "pixel_window": False,
    "cmb": {"tt": {"range": [20, 119], "width": 25}},
    "simulations": {"count": 8},
}


def harmonics(seed):
    sky = draw(small_universe().lensed, "t", 191, np.random.default_rng(seed))
    return multiply(sky, gaussian_beam(BEAM, 191))[0].astype(complex)


def sky_map(seed=0):
    noise = np.random.default_rng([seed, 1]).normal(size=PIXELS.npix)
    return healpy.alm2map(harmonics(seed), NSIDE) + noise * LEVEL * ARCMIN / PIXELS.areas() ** 0.5


def write(path, values):
    healpy.write_map(path, values, column_units="uK", dtype=np.float32, overwrite=True)
    return path


def sims_of(folder, data="data.fits", split=None, **changes):
    own = {"beam": BEAM, "noise": {"temperature": LEVEL}, "data": data} | (split or {})
    values = SETTINGS | {"nside": NSIDE, "splits": [own]} | changes
    return assemble(BuildSettings.from_dict(values, folder=folder), fiducial=small_universe()).sims


def test_a_beam_with_a_solid_angle_and_error_modes_is_normalized(tmp_path):
    sigma = 10 * ARCMIN / np.sqrt(8 * np.log(2))
    expected, path = healpy.gauss_beam(10 * ARCMIN, 400), tmp_path / "beam.txt"
    columns = [ELL, sigma**2 * expected, *(sigma**2 * (ELL / 4000) ** n for n in (2, 3))]
    for header in "", "ell B_ell mode1 mode2", "ell value first second":
        np.savetxt(path, np.transpose(columns), header=header)
        np.testing.assert_allclose(read_beam(path, 400), expected)
    names = "ell", "beam", "mode1", "mode2"
    BinTableHDU(Table(columns, names=names)).writeto(tmp_path / "beam.fits")
    np.testing.assert_allclose(fits_beam.read_beam(tmp_path / "beam.fits", 400), [expected] * 3)


def test_a_beam_near_one_keeps_its_calibration_and_ends_at_its_padding(tmp_path):
    beam = np.where(ELL <= 300, 1.02 * gaussian_beam(10, 400), np.nan)
    np.savetxt(tmp_path / "beam.txt", np.c_[ELL, beam])
    np.testing.assert_allclose(read_beam(tmp_path / "beam.txt", 200, further=200), beam[:301])
    with pytest.raises(InputError, match=r"beam\.txt: b_l is nan at l = 301"):
        read_beam(tmp_path / "beam.txt", 301)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ([np.full(401, 0.8)], "normalize it"),
        ([1e-7 * (1 + ELL)], "normalize it"),
        ([gaussian_beam(10, 400), gaussian_beam(5, 400)], "needs two columns"),
    ],
)
def test_a_beam_whose_meaning_is_open_is_refused(tmp_path, columns, cause):
    np.savetxt(tmp_path / "beam.txt", np.transpose([ELL, *columns]))
    with pytest.raises(InputError, match=cause):
        read_beam(tmp_path / "beam.txt", 400)


@pytest.mark.parametrize("name", ["padded.txt", "padded.npy"])
def test_a_table_may_be_padded_outside_the_range_in_use(tmp_path, name):
    columns = [np.where((ELL >= 30) & (end >= ELL), ELL, np.inf) for end in (200, 300)]
    (np.save if name.endswith("npy") else np.savetxt)(tmp_path / name, np.c_[ELL, *columns])
    names = ["l", "tt", "ee"]
    table = SpectrumTable(file=tmp_path / name, convention="C_l", unit="uK^2", columns=names)
    assert table.ell_range == (30, 300)
    np.testing.assert_array_equal(table.read(["ee"], 30, 300)["ee"][30:], ELL[30:301])
    with pytest.raises(InputError, match=f"{name}: tt is inf at l = 201, which is used"):
        table.read(["tt"], 30, 300)


def test_a_mask_of_another_nside_keeps_all_that_it_cuts(tmp_path):
    fine = np.ones(12 * 256**2)
    sources = np.random.default_rng(0).choice(len(fine), 50)
    fine[sources] = 0
    write(tmp_path / "data.fits", sky_map())
    mask = {"map": write(tmp_path / "fine.fits", fine), "apodization": 0}
    expected = np.ones(PIXELS.npix)
    expected[healpy.ang2pix(NSIDE, *healpy.pix2ang(256, sources))] = 0
    np.testing.assert_array_equal(sims_of(tmp_path, mask=mask).instrument.apodized, expected)
    parents = healpy.ang2pix(NSIDE, *healpy.pix2ang(256, np.arange(len(fine))))
    found = fits.read_mask(write(tmp_path / "coarse.fits", expected), geometry=Healpix(256))
    np.testing.assert_array_equal(found, expected[parents])
    with pytest.raises(InputError, match=r"fine\.fits: .* powers of two"):
        fits.read_mask(tmp_path / "fine.fits", geometry=Healpix(48))


@pytest.mark.parametrize("nside", [32, 128])
def test_a_tapered_mask_stays_smooth_at_another_nside(nside):
    def taper(nside):
        return np.clip(healpy.pix2vec(nside, np.arange(12 * nside**2))[2], 0, 1) ** 4

    # The steps between the pixels of nside 64 are up to 0.04.
    assert np.abs(masks.regraded(taper(NSIDE), nside) - taper(nside)).max() < 0.002


def write_tiles(path, values, **options):
    header = WCS.to_header()
    header["BUNIT"] = "uK"
    CompImageHDU(np.asarray(values, "f4"), header, **options).writeto(path, overwrite=True)
    return path


@pytest.fixture(scope="module")
def patch():
    image = curvedsky.alm2map(harmonics(0), enmap.zeros(SHAPE, WCS))
    image[:, 300:] = 0
    return image


def test_an_image_in_compressed_tiles_is_read_as_the_plain_one(tmp_path, patch):
    enmap.write_map(str(tmp_path / "plain.fits"), patch.astype("f4"), extra={"BUNIT": "uK"})
    write_tiles(tmp_path / "data.fits", patch, compression_type="GZIP_2", quantize_level=0)
    plain, tiled = (
        sims_of(tmp_path, name, nside=None, car=name, mask={"apodization": 300}).data()
        for name in ("plain.fits", "data.fits")
    )
    np.testing.assert_array_equal(tiled.observation.harmonics, plain.observation.harmonics)


@pytest.mark.parametrize("method", [-1, 2])
def test_values_that_compression_rounds_to_zero_are_not_cut(tmp_path, patch, method):
    write_tiles(tmp_path / "data.fits", patch, quantize_method=method)
    sims = sims_of(tmp_path, nside=None, car="data.fits", mask={"apodization": 0})
    kept = sims.instrument.geometry.to_enmap(sims.instrument.apodized)
    rounded = enmap.read_map(str(tmp_path / "data.fits"), hdu=1)[:, :295] == 0
    assert rounded.any() or method == 2
    assert kept[:, :295].all() and not kept[:, 300:].any()


def test_a_mask_whose_zeros_were_dithered_is_refused(tmp_path, patch):
    path = write_tiles(tmp_path / "mask.fits", np.abs(patch) / patch.max(), quantize_method=1)
    with pytest.raises(InputError, match=r"mask\.fits was compressed with loss"):
        fits.read_mask(path, geometry=fits.inspect(path).geometry)


@pytest.mark.parametrize(
    ("applied", "mask"),
    [
        (TAPERED, {"map": "applied.fits", "apodization": 0}),
        (TAPERED, {"map": "applied.fits", "apodization": 300}),
        (masks.apodize(PIXELS, CUT, width_arcmin=120), {"map": "applied.fits", "apodization": 0}),
        (masks.apodize(PIXELS, CUT, width_arcmin=900), {"map": "applied.fits", "apodization": 0}),
        (TAPERED, {"sky_fraction": 0.7, "apodization": 0}),
        (CUT, {"sky_fraction": 0.72, "apodization": 0}),
        (CUT, None),
    ],
)
def test_a_map_that_was_already_masked_is_refused(tmp_path, applied, mask):
    write(tmp_path / "applied.fits", applied)
    write(tmp_path / "data.fits", applied * sky_map())
    with pytest.raises(InputError, match=r"data\.fits was already masked.*`masked_by`"):
        sims_of(tmp_path, mask=mask).data()


def test_masked_harmonics_and_simulations_are_refused_too(tmp_path):
    mask = {"map": write(tmp_path / "mask.fits", TAPERED), "apodization": 0}
    healpy.write_alm(tmp_path / "alm.fits", healpy.map2alm(TAPERED * sky_map(), iter=0))
    with pytest.raises(InputError, match=r"alm\.fits was already masked"):
        sims_of(tmp_path, {"file": "alm.fits", "unit": "uK"}, mask=mask).data()
    write(tmp_path / "data.fits", sky_map(8))
    for index in range(8):
        write(tmp_path / f"{index}.fits", TAPERED * sky_map(index))
    with pytest.raises(InputError, match=r"0\.fits was already masked"):
        sims_of(tmp_path, split={"simulations": {"files": "%d.fits"}}, mask=mask).sim(0)


@pytest.mark.parametrize("mask", [None, CUT, TAPERED])
def test_maps_that_were_not_masked_pass(mask):
    check, height = MaskedAlready(PIXELS, mask), PIXELS.directions(np.arange(PIXELS.npix))[:, 2]
    for seed in range(10):
        sky = sky_map(seed)
        harmless = [] if mask is None else [sky * CUT]
        for own in sky, sky + 3e4 * height, np.round(sky / 5), *harmless:
            assert check.find(own) is None


def test_a_stated_mask_is_divided_out(tmp_path):
    mask = {"map": write(tmp_path / "mask.fits", TAPERED), "apodization": 0}
    write(tmp_path / "plain.fits", sky_map())
    for name in "data", *range(8):
        write(tmp_path / f"{name}.fits", TAPERED * sky_map())
    expected = sims_of(tmp_path, "plain.fits", mask=mask).data().observation.harmonics[0]
    data = {"file": "data.fits", "masked_by": "mask.fits"}
    found = sims_of(tmp_path, data, mask=mask).data().observation.harmonics[0]
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())
    for index in range(1, 8):
        write(tmp_path / f"{index}.fits", TAPERED * sky_map(index))
    split = {"simulations": {"files": "%d.fits", "masked_by": "mask.fits"}}
    found = sims_of(tmp_path, "plain.fits", split, mask=mask).sim(0).observation.harmonics[0]
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())
    # Without a mask of its own, the build cuts what that one cut.
    np.testing.assert_array_equal(
        sims_of(tmp_path, data, mask={"apodization": 0}).instrument.apodized, CUT
    )


def test_noise_curves_may_be_padded(tmp_path):
    white = np.full(len(ELL), (10 * ARCMIN) ** 2)
    columns = [np.where((ELL >= 30) & (end >= ELL), white, np.inf) for end in (200, 300, 300)]
    np.savetxt(tmp_path / "noise.txt", np.c_[ELL, *columns], header="l tt ee bb")
    table = {"file": "noise.txt", "convention": "C_l", "unit": "uK^2"}
    noise = NoiseSettings.from_dict({"curves": table}, folder=tmp_path)
    np.testing.assert_allclose(list(noise.spectra(400).values()), [white] * 3)
    noise.require_cover("eb", 30, 300)
    with pytest.raises(InputError, match=r"noise\.txt: tt is inf at l = 201, which is used"):
        noise.require_cover("te", 30, 300)


@pytest.mark.parametrize("width", [60, 120, 300])
def test_plancks_map_is_told_from_itself_masked(real_data, width):
    folder, pixels = real_data / "planck_maps_nside128", Healpix(128)
    sky = healpy.read_map(folder / "map_smica_nside_128.fits")
    cut = fits.read_mask(folder / "com_mask_cutoff_0.9_nside_128.fits")
    mask = masks.apodize(pixels, cut, width_arcmin=width)
    check = MaskedAlready(pixels, mask)
    assert check.find(sky) is None
    assert check.find(sky * mask) == "it fades towards the edge of the mask"
