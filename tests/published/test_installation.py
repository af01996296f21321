"""cobaya-install, with a stand-in for GitHub that serves real files in the archives' layout."""

import io
import tarfile
import zipfile

import cobaya.install
import pytest
from cobaya.install import install
from cobaya.log import LoggedError
from command_line import command_line

from cmblenslike import Published, planck
from cmblenslike.published import sources

SPT_2018_LENSING = (
    "data/SPT3G_2018_Lens_v0",
    "foreground_templates/spt3g_2018_lensing_foreground_template.txt",
    "tests/SPT3G_2018_Lens_test_spec.txt",
    "tests/SPT3G_2018_Lens_and_CMB_test_spec.txt",
)
# For each repository: the source, where its files lie in the archive, and those that are served.
ARCHIVES = {
    "candl": (sources.CANDL, "candl", SPT_2018_LENSING),
    "spt_candl_data": (sources.SPT_CANDL_DATA, "spt_candl_data", [""]),
    "spt_act_likelihood": (sources.JOINT_LENSING, "act_dr6_spt_lenslike/data/v1.2", [""]),
    "falafel": (sources.ACT_FIDUCIAL, "data", [""]),
    "planck_supp_data_and_covmats": (sources.PLANCK_SUPPLEMENT, "", ["lensing"]),
    "planck_PR4_lensing": (sources.PLANCK_PR4, "", ["planckpr4lensing"]),
}


class Download:
    def __init__(self, url, data):
        self.headers, self._stream = {}, io.BytesIO()
        if url.endswith(".zip"):
            with zipfile.ZipFile(self._stream, "w") as archive:
                for path in (data / sources.PLIK_LITE.folder).iterdir():
                    archive.write(path, path.name)
            return
        repository, _, file_name = url.split("/")[-3:]
        source, inside, served = ARCHIVES[repository]
        top = f"{repository}-{file_name.removesuffix('.tar.gz')}"
        options = {"compresslevel": 0, "dereference": True}
        with tarfile.open(fileobj=self._stream, mode="w:gz", **options) as archive:
            for name in served:
                archive.add(data / source.folder / name, f"{top}/{inside}/{name}", filter=writable)

    def iter_content(self, chunk_size):
        return [self._stream.getvalue()]


def writable(member):
    member.mode |= 0o200
    return member


@pytest.fixture
def installer(tmp_path, monkeypatch):
    """Return a function that installs a likelihood, and names the repositories that it fetched."""

    def run(served, likelihood, **options):
        fetched = []

        def get(url, **_):
            fetched.append(url.split("/")[4])
            return Download(url, served / "data")

        monkeypatch.setattr("requests.get", get)
        info = {"likelihood": likelihood} if isinstance(likelihood, dict) else likelihood
        # This is the program's name under `python -m cobaya.install`.
        with command_line(cobaya.install.__file__, info):
            assert install(
                info, path=str(tmp_path), no_set_global=True, no_progress_bars=True, **options
            )
        return fetched

    return run


def test_only_the_chosen_release_is_fetched_and_damage_is_mended(
    installer, candl_packages, tmp_path
):
    run = {"mine": {"class": "cmblenslike.Published", "lensing": "spt3g_2018"}}
    assert installer(candl_packages, run) == ["candl"]
    assert installer(candl_packages, run) == []
    options = {"lensing": "spt3g_2018", "cmb_marginalized": True}
    assert Published(options, packages_path=str(tmp_path)).joint.dataset.size == 12
    path = next(tmp_path.rglob("spt3g_2018_pp_bdp.txt"))
    path.write_text("\n".join(reversed(path.read_text().split())))
    assert installer(candl_packages, run) == ["candl"]
    assert [folder.name for folder in (tmp_path / "data").iterdir()] == [sources.CANDL.folder]


def test_a_release_that_fails_its_test_is_refused_and_the_rest_installed(
    installer, all_packages, tmp_path, caplog
):
    run = {"cmblenslike.Published": {"cmb": "spt3g_d1", "lensing": "spt3g_muse"}}
    with pytest.raises(LoggedError, match="has failed"):
        installer(all_packages, run)
    assert "spt3g_d1 was not installed" in caplog.text
    assert "where the publisher's code gives 166.418" in caplog.text
    folders = {folder.name for folder in (tmp_path / "data").iterdir()}
    assert folders == {sources.JOINT_LENSING.folder, sources.ACT_FIDUCIAL.folder}
    with pytest.raises(LoggedError, match=r"data of spt3g_d1 were not found.*cobaya-install"):
        Published({"cmb": "spt3g_d1"}, packages_path=str(tmp_path))


def test_planck_installs_both_lensing_releases(installer, all_packages, tmp_path):
    assert not planck.is_installed(tmp_path)
    assert installer(all_packages, "cmblenslike.Planck") == [
        "planck_native_data",
        "planck_supp_data_and_covmats",
        "planck_PR4_lensing",
    ]


def test_the_bare_name_asks_for_everything_and_a_failed_download_leaves_nothing(
    tmp_path, monkeypatch
):
    fetched = []

    def get(url, **_):
        fetched.append(url.split("/")[4])
        raise OSError("no network")

    monkeypatch.setattr("requests.get", get)
    with pytest.raises(LoggedError, match="has failed"):
        install("cmblenslike.Published", path=str(tmp_path), no_set_global=True)
    assert sorted(fetched) == sorted(["planck_native_data", *ARCHIVES])
    assert not list((tmp_path / "data").iterdir())
