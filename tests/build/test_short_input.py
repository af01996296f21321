"""A small build of T alone lenses no more of the sky than it needs."""

import numpy as np
import pytest
from camb.correlations import lensed_cls

from cmblenslike.build.assemble import assemble
from cmblenslike.build.settings import BuildSettings
from cmblenslike.theory.spectra import ell_factor


def settings_with(reach=64, estimator="temperature", **simulations):
    tau_nl = {"estimator": estimator, "cmb_range": [2, reach], "range": [1, 3], "modulated": 2}
    values = {"nside": 128, "lmax": 256, "splits": [{"beam": 60, "noise": {"temperature": 30}}]}
    return BuildSettings.from_dict(
        values | {"tau_nl": tau_nl, "simulations": {"count": 8, **simulations}}
    )


def cambs_spectrum(fiducial, last):
    unlensed = {n: cl[:1257] * ell_factor(n, 1256) for n, cl in fiducial.unlensed.items()}
    kept = np.arange(1257) <= last
    columns = np.outer(unlensed["tt"] * kept, [1, 0, 0, 0])
    return lensed_cls(columns, unlensed["pp"] * kept, lmax_lensed=256, theta_max=None)[2:, 0]


@pytest.mark.parametrize("reach", [64, 200])
def test_the_input_ends_where_camb_too_finds_no_shift_that_matters(fiducial, reach):
    whole, ell = cambs_spectrum(fiducial, 1256), np.arange(2, 257)

    def shifts(last):
        terms = (ell + 0.5) * (cambs_spectrum(fiducial, last) / whole - 1) ** 2
        return np.sqrt([terms[ell <= reach].sum(), terms.sum()]) / [0.005, 0.05]

    last = assemble(settings_with(reach)).sims.input_lmax
    assert 2 * reach <= last <= 768
    assert shifts(last).max() < 1 < shifts(256 + (last - 256) // 2).max()


def test_polarized_skies_and_a_stated_limit_are_left_alone():
    for settings in settings_with(estimator="polarization"), settings_with(input_lmax=1256):
        assert assemble(settings).sims.input_lmax == 1256


def test_the_limit_that_a_data_set_records_leads_to_the_same_records():
    chosen = assemble(settings_with())
    stated = settings_with(input_lmax=chosen.provenance["simulations"]["input_lmax"])
    assert assemble(stated).sims.identity == chosen.sims.identity
