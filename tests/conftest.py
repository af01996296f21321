import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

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
def fiducial():
    """Stored CAMB spectra of the Planck 2018 cosmology."""
    from cmblenslike.fiducial import load_fiducial

    return load_fiducial(PLANCK_FIDUCIAL)
