import gzip

import healpy
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.base.errors import InputError
from cmblenslike.maps.fits import (
    MapConventions,
    check_sky,
    inspect,
    read_alm,
    read_map,
    read_mask,
    read_potential,
    read_variance,
)
from cmblenslike.maps.fits.beam import read_beam
from cmblenslike.maps.harmonics import truncate, unit_normal

SKY = np.random.default_rng(0).normal(size=(3, 3072)) * 100
COSMO = [("POLCCONV", "COSMO")]
UNITS = {"K_CMB": 1e6, "Kcmb": 1e6, "K": 1e6, "mK, thermodynamic": 1e3, "uK": 1, "muK_CMB": 1}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sky.fits"


def write(path, maps=SKY, **options):
    defaults = {"column_units": "uK", "extra_header": COSMO, "dtype": np.float64}
    healpy.write_map(path, maps, overwrite=True, **defaults | options)
    return path


@given(
    unit=st.sampled_from(list(UNITS)),
    dtype=st.sampled_from([np.float32, np.float64]),
    missing=st.sampled_from([np.nan, healpy.UNSEEN, np.inf]),
    flags=st.tuples(*[st.booleans()] * 4),
)
def test_every_way_of_saving_gives_the_same_map(tmp_path_factory, unit, dtype, missing, flags):
    nest, iau, partial, compressed = flags
    valid = np.arange(3072) % 7 > 0
    maps = SKY / UNITS[unit] * [[1], [1], [-1 if iau else 1]]
    maps[:, ~valid] = healpy.UNSEEN if partial else missing
    path = write(
        tmp_path_factory.mktemp("maps") / ("sky.fits.gz" if compressed else "sky.fits"),
        maps[:, healpy.nest2ring(16, np.arange(3072))] if nest else maps,
        nest=nest,
        partial=partial,
        dtype=dtype,
        column_units=unit,
        extra_header=[("POLCCONV", "IAU" if iau else "COSMO")],
    )
    sky = read_map(path, polarized=True)
    assert sky.maps.dtype == np.float32
    np.testing.assert_array_equal(sky.valid, valid)
    np.testing.assert_allclose(sky.maps, SKY * valid, rtol=1e-6)
    np.testing.assert_array_equal(read_map(path, polarized=False).maps, sky.maps[:1])


@pytest.mark.parametrize("reader", [check_sky, read_map])
@pytest.mark.parametrize(
    ("setting", "keys", "right", "wrong"),
    [
        ("unit", ["TUNIT1", "TUNIT2", "TUNIT3"], "µK", "mK"),
        ("ordering", ["ORDERING"], "ring", "NESTED"),
        ("polarization_convention", ["POLCCONV"], "cosmo", "IAU"),
    ],
)
def test_settings_fill_in_a_header_but_never_overrule_it(path, reader, setting, keys, right, wrong):
    write(path)
    with pytest.raises(InputError, match=f"`{setting}: {wrong}`, but its header says"):
        reader(path, polarized=True, stated=MapConventions(**{setting: wrong}))
    for key in keys:
        fits.delval(path, key, ext=1)
    with pytest.raises(InputError, match=f"sky.fits.*set `{setting}`"):
        reader(path, polarized=True)
    with pytest.raises(InputError, match=f"`{setting}` is 'other' in the settings"):
        reader(path, polarized=True, stated=MapConventions(**{setting: "other"}))
    sky = read_map(path, polarized=True, stated=MapConventions(**{setting: right}))
    np.testing.assert_allclose(sky.maps, SKY, rtol=1e-6)


@pytest.mark.parametrize("unit", ["MJy/sr", "K_RJ", "uK^2", "1/K", "K^-1", "1e-6 K"])
def test_other_units_are_refused(path, unit):
    with pytest.raises(InputError, match="in its header, not K, mK or uK"):
        read_map(write(path, column_units=unit), polarized=False)


def test_columns_are_found_by_name(path):
    write(path, SKY[[0, 2, 1]], column_names=["I_STOKES", "U_STOKES", "Q_STOKES"])
    np.testing.assert_allclose(read_map(path, polarized=True).maps, SKY, rtol=1e-6)
    write(path, column_names=["COLUMN_0", "COLUMN_1", "COLUMN_2"])
    np.testing.assert_allclose(read_map(path, polarized=True).maps, SKY, rtol=1e-6)
    with pytest.raises(InputError, match="cannot find T, Q and U in its columns I_STOKES, HITS"):
        check_sky(write(path, column_names=["I_STOKES", "HITS", "II_COV"]), polarized=True)
    with pytest.raises(InputError, match="cannot find T in"):
        check_sky(write(path, SKY[1:]), polarized=False)


def test_a_range_of_pixels_and_a_stated_bad_value(path):
    header = {"NSIDE": 16, "ORDERING": "RING", "FIRSTPIX": 10, "LASTPIX": 12, "BAD_DATA": -999}
    Table({"T": [1.0, -999, 3]}, meta=header).write(path)
    sky = read_map(path, polarized=False, stated=MapConventions(unit="mK"))
    assert np.flatnonzero(sky.valid).tolist() == [10, 12]
    assert sky.maps[0, 10:13].tolist() == [1000, 0, 3000]


def test_variances_come_from_a_planck_layout(path):
    variance = SKY**2
    variance[1, 5] = 0
    names = ["I_STOKES", "Q_STOKES", "U_STOKES", "II_COV", "QU_COV", "QQ_COV", "UU_COV"]
    columns = [*SKY, *(1e-12 * variance[[0, 0, 1, 2]])]
    write(path, columns, column_names=names, column_units=["Kcmb"] * 3 + ["(Kcmb)^2"] * 4)
    found = read_variance(path, polarized=True, stated=MapConventions(unit="K"))
    assert np.flatnonzero(~found.valid).tolist() == [5]
    np.testing.assert_allclose(found.maps, variance * found.valid, rtol=1e-6)
    with pytest.raises(InputError, match="not the square of"):
        read_variance(write(path, variance), polarized=False)
    with pytest.raises(InputError, match="negative"):
        read_variance(write(path, column_units="uK**2"), polarized=False)


def test_masks(path):
    masks = (SKY > 0).astype(np.uint8)
    write(path, masks, dtype=np.uint8, column_names=["GAL020", "GAL040", "GAL060"], nest=True)
    expected = healpy.reorder(masks[1], n2r=True)
    np.testing.assert_array_equal(read_mask(path, column="gal040"), expected)
    with pytest.raises(InputError, match="set `column` to one of GAL020, GAL040"):
        read_mask(path)
    for values in SKY[0], np.zeros(3072):
        with pytest.raises(InputError, match="a mask runs from 0"):
            read_mask(write(path, values))


def test_a_sky_in_kelvin_is_never_taken_for_a_mask(path):
    kept = SKY[1] > 0
    write(path, [1e-6 * SKY[0], 1.0 * kept], column_names=["I_STOKES", "TMASK"])
    with pytest.raises(InputError, match="set `column` to one of I_STOKES, TMASK"):
        read_mask(path)
    np.testing.assert_array_equal(read_mask(path, column="TMASK"), kept)
    with pytest.raises(InputError, match="a mask runs from 0"):
        read_mask(write(path, 1e-6 * SKY[0]))
    # WMAP's masks have the layout of a map.
    np.testing.assert_array_equal(read_mask(write(path, [1.0 * kept] * 3)), kept)


def test_harmonics_that_lack_their_highest_m_are_refused(path):
    alm, stated = unit_normal(1, 20, np.random.default_rng(1)), MapConventions(unit="uK")
    healpy.write_alm(path, alm[0].astype(complex), mmax=15)
    with pytest.raises(InputError, match="ends at m = 15, but m = 16 is needed"):
        read_alm(path, polarized=False, lmax=16, stated=stated)
    found = read_alm(path, polarized=False, lmax=15, stated=stated)
    np.testing.assert_array_equal(found, truncate(alm, 15))


def test_the_potential_comes_from_the_table_that_is_named(path):
    alm = unit_normal(4, 20, np.random.default_rng(1))
    healpy.write_alm(path, list(alm.astype(complex)))
    fits.setval(path, "EXTNAME", value="PHI", ext=4)
    for table in 4, "phi":
        np.testing.assert_array_equal(read_potential(path, lmax=20, table=table), alm[3:])
    for table in 5, "kappa":
        with pytest.raises(InputError, match=r"not one of 1.*4 PHI"):
            read_potential(path, lmax=20, table=table)


def test_one_of_several_beams_must_be_chosen(path):
    beams = {f"B{n}": healpy.gauss_beam(10 / n, 30) for n in (100, 143, 217)}
    Table(beams).write(path)
    with pytest.raises(InputError, match="set `column` to one of B100, B143, B217"):
        read_beam(path, 30)
    np.testing.assert_array_equal(read_beam(path, 30, columns=["b143"]), [beams["B143"]] * 3)
    found = read_beam(path, 30, columns=["B217", "B100"])
    np.testing.assert_array_equal(found, [beams[name] for name in ("B217", "B100", "B100")])
    tables = [fits.BinTableHDU(Table({"BEAM": beam}), name=name) for name, beam in beams.items()]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(path, overwrite=True)
    with pytest.raises(InputError, match="set `table` to one of 1 B100, 2 B143, 3 B217"):
        read_beam(path, 30)
    np.testing.assert_array_equal(read_beam(path, 30, table="B217")[0], beams["B217"])


@pytest.mark.parametrize("factor", [0.7, 1.3])
def test_a_beam_must_be_normalized(path, factor):
    Table({"BEAM": factor * healpy.gauss_beam(0.1, 30)}).write(path)
    with pytest.raises(InputError, match=f"peaks at {factor}; normalize it"):
        read_beam(path, 30)


@pytest.mark.parametrize("name", ["alm.fits", "alm.fits.gz"])
def test_harmonics(tmp_path, name):
    path, stated = tmp_path / name, MapConventions(unit="mK")
    alm = unit_normal(3, 20, np.random.default_rng(1))
    healpy.write_alm(path, list(alm.astype(complex)))
    file = check_sky(path, polarized=True, stated=stated)
    assert (file.kind, file.lmax, file.columns) == ("alm", 20, ("T", "E", "B"))
    found = read_alm(path, polarized=True, lmax=15, stated=stated)
    np.testing.assert_allclose(found, 1e3 * truncate(alm, 15), rtol=1e-6)
    with pytest.raises(InputError, match="ends at l = 20"):
        read_alm(path, polarized=True, lmax=21, stated=stated)
    with pytest.raises(InputError, match="set `unit`"):
        read_alm(path, polarized=False, lmax=15)
    with pytest.raises(InputError, match="holds harmonics, not a map"):
        read_map(path, polarized=False)
    healpy.write_alm(path, alm[0].astype(complex) * np.nan, overwrite=True)
    with pytest.raises(InputError, match="no tables of E and B"):
        check_sky(path, polarized=True, stated=stated)
    with pytest.raises(InputError, match="NaN"):
        read_alm(path, polarized=False, lmax=15, stated=stated)


def test_beams(path):
    beam = healpy.gauss_beam(0.1, 30, pol=True).T
    healpy.write_cl(path, list(beam), dtype=np.float64)
    np.testing.assert_array_equal(read_beam(path, 20), beam[:3, :21])
    with pytest.raises(InputError, match="reaches l = 31"):
        read_beam(path, 31)
    with pytest.raises(InputError, match="no table of a beam"):
        read_beam(write(path), 20)
    fits.append(path, Table({"INT_BEAM": beam[0], "POL_BEAM": beam[1]}).as_array())
    np.testing.assert_array_equal(read_beam(path, 30), beam[[0, 1, 1]])
    Table({"ell": np.arange(31), "b": beam[0]}).write(path, overwrite=True)
    np.testing.assert_array_equal(read_beam(path, 30), beam[[0, 0, 0]])
    Table({"TT_2_TT": beam[0] ** 2}).write(path, overwrite=True)
    with pytest.raises(InputError, match="windows on spectra"):
        read_beam(path, 20)
    Table({"ell": np.arange(2, 33), "b": beam[0]}).write(path, overwrite=True)
    with pytest.raises(InputError, match="does not count 0, 1, 2"):
        read_beam(path, 20)


def test_inspection_reads_the_header(path):
    file = inspect(write(path, coord="G", nest=True))
    assert (file.kind, file.nside, file.ordering) == ("map", 16, "NESTED")
    assert file.coordinates == "galactic"
    fits.setval(path, "COORDSYS", value="EQUATORIAL", ext=1)
    assert inspect(path).coordinates == "equatorial"


@pytest.mark.parametrize("fraction", [0.01, 0.05, 0.5, 0.95])
def test_inspection_finds_a_truncated_file(path, fraction):
    content = write(path).read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(InputError, match=r"sky\.fits is truncated"):
        inspect(path)


def cut(content):
    return content[: int(0.9 * len(content))]


def with_a_wrong_bit(content):
    damaged = bytearray(content)
    damaged[len(content) // 2] ^= 1
    return damaged


@pytest.mark.parametrize(
    "damaged",
    [
        lambda content: cut(gzip.compress(content)),
        lambda content: gzip.compress(cut(content)),
        lambda content: with_a_wrong_bit(gzip.compress(content, compresslevel=0)),
    ],
)
@pytest.mark.filterwarnings("ignore:File may have been truncated")
def test_a_damaged_gzip_file_is_named_when_it_is_read(path, damaged):
    path.write_bytes(damaged(write(path).read_bytes()))
    header = inspect(path)  # This would fail if it unpacked the pixels.
    with pytest.raises(InputError, match=r"sky\.fits is truncated, damaged"):
        read_map(header, polarized=True)
    alm = unit_normal(3, 60, np.random.default_rng(1))
    healpy.write_alm(path, list(alm.astype(complex)), overwrite=True)
    path.write_bytes(damaged(path.read_bytes()))
    with pytest.raises(InputError, match=r"sky\.fits is truncated, damaged"):
        read_alm(path, polarized=True, lmax=60, stated=MapConventions(unit="uK"))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.filterwarnings("ignore:Unexpected extra padding")
def test_zeros_may_pad_a_file(path, pack):
    alm = unit_normal(1, 20, np.random.default_rng(1))
    healpy.write_alm(path, alm[0].astype(complex))
    path.write_bytes(pack(path.read_bytes() + bytes(2880)))
    np.testing.assert_array_equal(read_potential(path, lmax=20), alm)


def test_inspection_refuses_what_is_no_map(path):
    with pytest.raises(InputError, match="No such file"):
        inspect(path)
    path.write_text("<html>Not found</html>")
    with pytest.raises(InputError, match="not a FITS file"):
        inspect(path)
    fits.writeto(path, np.ones((4, 4)), overwrite=True)
    with pytest.raises(InputError, match="no HEALPix table"):
        inspect(path)
    fits.setval(write(path), "NSIDE", value=8, ext=1)
    with pytest.raises(InputError, match="3072 pixels for nside 8"):
        inspect(path)
    fits.setval(write(path, partial=True), "NSIDE", value=2**20, ext=1)
    with pytest.raises(InputError, match="above the limit"):
        read_map(path, polarized=False)
    fits.setval(path, "NSIDE", value=8, ext=1)
    with pytest.raises(InputError, match="lists pixels that nside 8 does not have"):
        read_map(path, polarized=False)


def test_wmap_reads_as_in_healpy(real_data):
    path = real_data / "wmap7_nside32" / "wmap_band_iqumap_r9_7yr_V_v4_udgraded32.fits"
    with pytest.raises(InputError, match="set `unit`"):
        read_map(path, polarized=False)
    sky = read_map(path, polarized=True, stated=MapConventions("mK", None, "COSMO"))
    np.testing.assert_allclose(sky.maps, 1e3 * healpy.read_map(path, field=None), rtol=1e-6)
