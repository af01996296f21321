import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# pixell brings numba, with which cobaya would spend seconds of each process on compiling.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")

SHARED = Path(os.environ.get("CMBLENSLIKE_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data, which is not part of the project."""
    if not (SHARED / "data").is_dir():
        pytest.skip(f"needs the public data in {SHARED / 'data'}")
    return SHARED / "data"


@pytest.fixture(scope="session")
def candl_folder():
    """The installed package candl, whose wheel holds public data and their test values."""
    return Path(find_spec("candl").origin).parent


@pytest.fixture(scope="session")
def candl_packages(tmp_path_factory, candl_folder):
    """cobaya's packages, with only the releases that candl's wheel holds."""
    from packages import link_candl

    packages = tmp_path_factory.mktemp("candl_packages")
    link_candl(packages, candl_folder)
    return packages


@pytest.fixture(scope="session")
def all_packages(tmp_path_factory, candl_folder, real_data):
    """cobaya's packages with every release. Top hats stand in for SPT-3G D1's windows."""
    from packages import add_d1_with_top_hats, link_candl, link_public_data

    packages = tmp_path_factory.mktemp("all_packages")
    link_candl(packages, candl_folder)
    link_public_data(packages, real_data)
    add_d1_with_top_hats(packages, real_data)
    return packages


@pytest.fixture(scope="session")
def fiducial():
    """Stored CAMB spectra of the Planck 2018 cosmology."""
    from cmblenslike.fiducial import load_fiducial

    return load_fiducial(PLANCK_FIDUCIAL)
