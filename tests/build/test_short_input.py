"""A small build of T alone lenses no more of the sky than it needs."""

import numpy as np
import pytest
from camb.correlations import lensed_cls

from cmblenslike.build.context import BuildContext
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.store import Store
from cmblenslike.build.store.records import Task
from cmblenslike.theory.spectra import ell_factor


def settings_with(reach=64, estimator="temperature", **simulations):
    tau_nl = {"estimator": estimator, "cmb_range": [2, reach], "range": [1, 3], "modulated": 2}
    values = {"nside": 128, "lmax": 256, "splits": [{"beam": 60, "noise": {"temperature": 30}}]}
    return BuildSettings.from_dict(
        values | {"tau_nl": tau_nl, "simulations": {"count": 8, **simulations}}
    )


def context_of(settings, store):
    return BuildContext.from_settings(settings, store, None, Ranks())


def cambs_spectrum(fiducial, last):
    unlensed = {n: cl[:1257] * ell_factor(n, 1256) for n, cl in fiducial.unlensed.items()}
    kept = np.arange(1257) <= last
    columns = np.outer(unlensed["tt"] * kept, [1, 0, 0, 0])
    return lensed_cls(columns, unlensed["pp"] * kept, lmax_lensed=256, theta_max=None)[2:, 0]


@pytest.mark.parametrize("reach", [64, 200])
def test_the_input_ends_where_camb_too_finds_no_shift_that_matters(tmp_path, fiducial, reach):
    whole, ell = cambs_spectrum(fiducial, 1256), np.arange(2, 257)

    def shifts(last):
        terms = (ell + 0.5) * (cambs_spectrum(fiducial, last) / whole - 1) ** 2
        return np.sqrt([terms[ell <= reach].sum(), terms.sum()]) / [0.005, 0.05]

    last = context_of(settings_with(reach), tmp_path).settings.unlensed_lmax
    assert 2 * reach <= last <= 768
    assert shifts(last).max() < 1 < shifts(256 + (last - 256) // 2).max()


def test_polarized_skies_and_a_stated_limit_are_left_alone(tmp_path):
    for settings in settings_with(estimator="polarization"), settings_with(input_lmax=1256):
        assert context_of(settings, tmp_path).settings.unlensed_lmax == 1256


def test_a_store_that_was_begun_with_the_long_input_keeps_it(tmp_path, fiducial):
    settings = settings_with()
    released = Store.for_work(tmp_path, settings.work() | {"camb": fiducial.origin.get("camb")})
    fresh = context_of(settings, tmp_path)
    fresh.store.write(Task("data", 0), {"n1": np.ones(1)})
    assert context_of(settings, tmp_path).store == fresh.store != released
    # The limit that the data set records leads to the same records.
    stated = settings_with(input_lmax=fresh.settings.simulations.input_lmax)
    assert context_of(stated, tmp_path).store == fresh.store

    released.write(Task("data", 0), {"n1": np.ones(1)})
    resumed = context_of(settings, tmp_path)
    assert resumed.store == released and resumed.settings.unlensed_lmax == 1256
