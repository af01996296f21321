"""Folders of packages as cobaya-install leaves them, made of links to the public test data."""

import numpy as np

from cmblenslike.published import sources

D1_LITE = f"{sources.SPT_CANDL_DATA.folder}/SPT3G_D1_TnE/lite"


def link_candl(packages, candl_folder):
    (packages / "data").mkdir(parents=True, exist_ok=True)
    (packages / "data" / sources.CANDL.folder).symlink_to(candl_folder)


def link_public_data(packages, real_data):
    data = packages / "data"
    for folder in (real_data / "packages" / "data").iterdir():
        (data / folder.name).symlink_to(folder)
    (data / sources.JOINT_LENSING.folder).symlink_to(real_data / "joint_lensing")
    (data / sources.ACT_FIDUCIAL.folder).symlink_to(real_data / "joint_lensing" / "like_corrs")


def add_d1_with_top_hats(packages, real_data):
    """Add SPT-3G D1, with top hats of width 50 standing in for its windows."""
    lite = packages / "data" / D1_LITE
    tests = lite.parents[1] / "tests"
    for folder in (lite / "windows", tests):
        folder.mkdir(parents=True)
    for path in (real_data / "spt3g_d1_lite").iterdir():
        ((tests if "test" in path.name else lite) / path.name).symlink_to(path)
    ell = np.arange(2, 4096)
    for name, count in {"TT": 52, "TE": 72, "EE": 72}.items():
        windows = ((ell[:, None] - 400) // 50 == np.arange(count)) / 50
        np.savetxt(lite / f"windows/{name}_lxl_window_functions.txt", np.c_[ell, windows], fmt="%g")
