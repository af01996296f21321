"""A run that needs only CAMB's background, which takes milliseconds: simulated distances."""

import copy

import pytest
from cobaya.yaml import yaml_dump_file

from cmblenslike.sampling.run import sample

DISTANCES = {
    "theory": {"camb": {"extra_args": {"nnu": 3.044}}},
    "likelihood": {
        "distances": {
            "external": "lambda _self: -0.5 * np.sum(((np.append("
            "_self.provider.get_angular_diameter_distance([0.5, 2.0]), "
            "_self.provider.get_Hubble(1.0)) - [1300, 1770, 120.5]) / [30, 40, 3]) ** 2)",
            "requires": {"angular_diameter_distance": {"z": [0.5, 2.0]}, "Hubble": {"z": [1.0]}},
        }
    },
    "params": {
        # The reference point is several sigma from the posterior.
        "H0": {"prior": {"min": 40, "max": 100}, "ref": 58, "proposal": 1},
        "omch2": {"prior": {"min": 0.02, "max": 0.4}, "ref": 0.2, "proposal": 0.01},
        "ombh2": 0.0224,
        "mnu": 0.06,
        "omegam": None,
    },
    "sampler": {"mcmc": {"seed": 1, "Rminus1_stop": 0.003, "learn_every": "400d"}},
}


@pytest.fixture
def distances():
    return copy.deepcopy(DISTANCES)


@pytest.fixture(scope="session")
def write_run():
    def write(folder, info):
        path = folder / "run.yaml"
        yaml_dump_file(str(path), {"output": str(folder / "chain"), **info}, error_if_exists=False)
        return path

    return write


@pytest.fixture(scope="session")
def finished(tmp_path_factory, write_run):
    """The folder of a finished run of DISTANCES. Tests leave it as it is."""
    folder = tmp_path_factory.mktemp("finished")
    sample(write_run(folder, DISTANCES))
    return folder
