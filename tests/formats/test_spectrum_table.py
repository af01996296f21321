import numpy as np
import pytest
from pydantic import TypeAdapter

from cmblenslike.base.errors import InputError
from cmblenslike.experiment import Cosmology, fiducial_for
from cmblenslike.experiment.noise import NoiseSettings
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.formats.spectrum_table import SpectrumTable, read_beam
from cmblenslike.theory.spectra import gaussian_beam, white_noise

T_CMB = 2.7255e6
ELL = np.arange(3601)
D = ELL * (ELL + 1) / (2 * np.pi)


def written(path, columns, convention="C_l", unit="uK^2", first=2, last=3600):
    rows = np.column_stack([ELL, *(column[:3601] for column in columns.values())])
    np.savetxt(path, rows[first : last + 1], header=" ".join(["L", *columns]), fmt="%.10g")
    return {"file": path, "convention": convention, "unit": unit}


def as_camb(spectra):
    factors = {"pp": D * ELL * (ELL + 1), "tp": D * np.sqrt(ELL * (ELL + 1))}
    return {n.upper(): cl[:3601] * factors.get(n, D) for n, cl in spectra.items() if n != "ep"}


def as_class(spectra):
    names = {"pp": "phiphi", "tp": "TPhi", "ep": "Ephi"}
    return {
        f"{index}:{names.get(n, n.upper())}": cl[:3601] * D / T_CMB ** (2 - n.count("p"))
        for index, (n, cl) in enumerate(spectra.items(), 2)
    }


def as_kappa_in_kelvin(spectra):
    kappa = spectra["pp"][:3601] * (ELL * (ELL + 1)) ** 2 / 4
    return {"kk": kappa, "tt": spectra["tt"] * 1e-12, "tp": spectra["tp"] * 1e-6}


@pytest.mark.parametrize(
    ("layout", "convention", "unit", "first"),
    [
        (as_camb, "Dl", "muK^2", 2),
        (as_class, "class", "dimensionless", 1),
        (as_kappa_in_kelvin, "c_ell", "K2", 0),
    ],
)
def test_each_convention_gives_raw_spectra(tmp_path, fiducial, layout, convention, unit, first):
    table = written(tmp_path / "cl.dat", layout(fiducial.unlensed), convention, unit, first)
    for name, cl in SpectrumTable.from_dict(table).read(["tt", "pp", "tp"], 2, 3000).items():
        np.testing.assert_allclose(cl, fiducial.unlensed[name][:3001], rtol=1e-8)


def test_a_table_must_cover_what_is_asked(tmp_path):
    path = tmp_path / "cl.dat"
    table = SpectrumTable.from_dict(written(path, {"tt": D}, first=30, last=99))
    for names, lmin, lmax, cause in [
        (["tt"], 2, 99, "covers l = 30 to 99"),
        (["tt"], 30, 100, "covers l = 30 to 99"),
        (["ee"], 30, 99, "no column named ee"),
        (["tt"], 30, 10**12, "above the limit"),
    ]:
        with pytest.raises(InputError, match=cause):
            table.read(names, lmin, lmax)
    path.write_text("l tt\n2 1\n4 1\n")
    with pytest.raises(InputError, match="l = 2 is followed by l = 4"):
        SpectrumTable(file=path, convention="C_l", unit="uK^2").read(["tt"], 2, 3)


@pytest.mark.parametrize("first", [0, 1, 2])
def test_a_beam_starts_where_its_file_says(tmp_path, first):
    beam, path = gaussian_beam(7, 3600), tmp_path / "beam.txt"
    np.savetxt(path, np.c_[ELL, beam][first:])
    np.testing.assert_allclose(read_beam(path, 3000), beam[:3001], rtol=3e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\n1\n.9\n.8\n", "needs two columns"),
        ("0 1 1\n1 1 1\n2 .9 1\n3 .8 1\n", "needs two columns"),
        ("l W_l\n2 1\n3 .9\n", "calls column 2 w_l"),
        ("2 .7\n3 .6\n", "normalize it"),
        ("2 1\n3 0\n", "not positive at l = 3"),
        ("1 1\n2 1\n", "covers l = 1 to 2"),
    ],
)
def test_a_doubtful_beam_is_refused(tmp_path, text, cause):
    (tmp_path / "beam.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_beam(tmp_path / "beam.txt", 3)


WHITE = white_noise(temperature=10, polarization=15, fwhm_arcmin=5, lmax=3600)


def forecast_with(noise, cmb="tt", cmb_range=(30, 300), estimator="temperature"):
    settings = {
        "noise": noise,
        "sky_fraction": 0.5,
        "cmb": {cmb: {"edges": [30, 100, 200]}},
        "tau_nl": {"estimator": estimator, "cmb_range": cmb_range, "range": [1, 5]},
    }
    return forecast(ForecastSettings.from_dict(settings))


def test_a_list_of_curves_takes_each_field_from_the_first_column_of_its_own_file(tmp_path):
    """These have the layout of the Simons Observatory's public files."""
    ell, levels, tables = np.arange(40, 7980), {"tt": 1e-5, "ee": 2e-5, "bb": 3e-5}, []
    for name, level in levels.items():
        np.savetxt(
            tmp_path / name,
            np.column_stack([ell, np.full((len(ell), 4), level) * [1, 2, 3, 4]]),
            header="units = uK^2\ncolumns: [ell] [Deproj-0] [Deproj-1] [Deproj-2] [Deproj-3]",
        )
        columns = ["l", name, "deproj1", "deproj2", "deproj3"]
        tables.append({"file": name, "columns": columns, "convention": "C_l", "unit": "uK^2"})
    noise = NoiseSettings.from_dict({"curves": tables}, folder=tmp_path)
    for name, spectrum in noise.spectra(5000).items():
        np.testing.assert_allclose(spectrum[40:], levels[name])
    with pytest.raises(InputError, match=r"both .* give the tt noise"):
        NoiseSettings(curves=[noise.curves[0]] * 2).spectra(100)


def test_curves_give_the_forecast_of_the_same_white_noise(tmp_path):
    curves = written(tmp_path / "noise.txt", {"N_TT": WHITE["tt"] * D}, "D_l", first=30)
    ours, white = forecast_with({"curves": curves}), forecast_with({"temperature": 10, "beam": 5})
    np.testing.assert_allclose(ours.covariance(), white.covariance(), rtol=1e-8)
    np.testing.assert_allclose(ours.tau_nl.noise, white.tau_nl.noise, rtol=1e-8)
    spectra = NoiseSettings.from_dict({"curves": curves}).spectra(300)
    assert all(np.isfinite(cl).all() and (cl > 0).all() for cl in spectra.values())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cmb_range": (2, 300)}, "l = 2 to 300 is needed"),
        ({"cmb_range": (30, 600)}, "l = 30 to 600 is needed"),
        ({"cmb_range": (30, 450)}, "not positive at l = 400"),
        ({"cmb": "te"}, "no column named ee"),
        ({"estimator": "minimum_variance"}, "no column named ee"),
    ],
)
def test_a_forecast_beyond_the_curves_is_refused(tmp_path, options, cause):
    curves = written(tmp_path / "noise.txt", {"tt": WHITE["tt"] * (ELL < 400)}, first=30, last=500)
    with pytest.raises(InputError, match=cause):
        forecast_with({"curves": curves}, **options)


@pytest.mark.parametrize(
    ("factor", "convention"),
    [(D, "C_l"), (1, "D_l"), (1e-12, "C_l"), (D * (1 + (1000 / (ELL + 1)) ** 3.5), "C_l")],
)
def test_curves_in_another_convention_are_refused(tmp_path, factor, convention):
    curves = written(tmp_path / "noise.txt", {"tt": WHITE["tt"] * factor}, convention)
    with pytest.raises(InputError, match="check `convention`"):
        NoiseSettings.from_dict({"curves": curves}).spectra(3000)


def fiducial_of(lmax=2500, **files):
    cosmology = TypeAdapter(Cosmology).validate_python(files | {"complete_with": "planck2018"})
    return fiducial_for(cosmology, lmax)


def test_files_replace_the_fiducial_spectra(tmp_path, fiducial):
    lensed, unlensed = (
        {n: 1.05 * cl for n, cl in spectra.items()}
        for spectra in (fiducial.lensed, fiducial.unlensed)
    )
    ours = fiducial_of(
        lensed=written(tmp_path / "lensed.dat", as_camb(lensed), "D_l"),
        unlensed=written(tmp_path / "cl.dat", as_class(unlensed), "CLASS", "dimensionless"),
    )
    for group in ("lensed", "unlensed", "gradient"):
        for name, cl in getattr(fiducial.up_to(3500), group).items():
            np.testing.assert_allclose(getattr(ours, group)[name], 1.05 * cl, rtol=1e-5)


def test_fiducial_files_are_never_taken_on_trust(tmp_path, fiducial):
    camb = as_camb(fiducial.lensed)
    lensed = written(tmp_path / "lensed.dat", camb, "D_l")
    unlensed = written(tmp_path / "unlensed.dat", as_camb(fiducial.unlensed), "D_l", last=3000)
    kappa = written(tmp_path / "kappa.dat", camb | {"PP": camb["PP"] * np.pi / 2}, "D_l")
    padded = written(tmp_path / "padded.dat", camb | {"PP": camb["PP"] * (ELL < 2000)}, "D_l")
    for files, cause in [
        ({"lensed": lensed | {"convention": "C_l"}}, "tt is .* times"),
        ({"lensed": lensed | {"unit": "K^2"}}, "tt is 1e.12 times"),
        ({"lensed": lensed | {"convention": "CLASS"}}, "pp is .* times"),
        ({"lensed": kappa}, "pp is 1.57 times"),
        ({"lensed": padded}, "pp is zero from l = 2000"),
        ({"lensed": unlensed}, "bb is zero"),
        ({"lensed": lensed, "unlensed": lensed}, "does not hold unlensed spectra"),
        ({"lensed": lensed, "unlensed": unlensed}, "l = 2 to 3500 is needed"),
    ]:
        with pytest.raises(InputError, match=cause):
            fiducial_of(**files)


def test_completed_spectra_match_those_that_were_published_with_them(real_data):
    def table(name):
        path = real_data / "ffp10" / f"FFP10_wdipole_{name}Cls.dat"
        return {"file": path, "convention": "D_l", "unit": "uK^2"}

    files = {"lensed": table("lensed"), "unlensed": table("lenspotential")}
    completed, published = fiducial_of(**files), fiducial_of(**files, gradient=table("gradlensed"))
    for name in ("tt", "ee"):
        ratio = completed.gradient[name][30:2500] / published.gradient[name][30:2500]
        assert abs(ratio - 1).max() < 5e-3


def test_the_planck_archive_file_is_a_fiducial(real_data, fiducial):
    path = next((real_data / "planck_2018_bestfit").iterdir())
    ours = fiducial_of(lensed={"file": path, "convention": "D_l", "unit": "uK^2"})
    assert ours.lensed["tt"][2] == pytest.approx(1016.73 * 2 * np.pi / 6)
    np.testing.assert_allclose(ours.unlensed["tt"], fiducial.unlensed["tt"][:3501], rtol=5e-3)


def test_quoted_numbers_reach_camb_as_numbers():
    given = {"H0": "67.5", "kmax": "2", "DoLensing": True, "halofit_version": "mead"}
    assert TypeAdapter(Cosmology).validate_python(given) == given | {"H0": 67.5, "kmax": 2}
