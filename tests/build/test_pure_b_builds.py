"""Builds purify BB by default."""

import numpy as np
import pure_b
import pytest
from small_builds import run, split


def built(store, count, spectra=("ee", "bb"), **mask):
    """Lensed skies at what is 1 uK-arcmin in the small universe, in one map."""
    return run(
        store,
        count,
        nside=64,
        lmax=100,
        splits=[split(8, contrast=4, knee=20) | {"beam": 100}],
        mask={"sky_fraction": 0.6, "apodization": 700} | mask,
        cmb={name: {"range": [6, 95], "width": 15} for name in spectra},
        simulations={"input_lmax": 330},
    )


def bb_errors(dataset):
    return np.sqrt(np.diag(dataset.covariance()))[dataset.slices["bb"]]


def test_the_default_is_unbiased_with_smaller_errors_than_plain(tmp_path):
    pure, plain = built(tmp_path, 40), built(tmp_path, 8, pure_b=False)
    assert pure.dataset.provenance["settings"]["mask"]["pure_b"] is True
    model = pure.dataset.blocks["bb"].predict("bb", pure.dataset.fiducial.lensed)
    residuals = (pure.simulations["bb"] - model) / bb_errors(pure.analytic)
    assert np.abs(residuals.mean(axis=0)).max() < 3.5 / np.sqrt(40)
    assert residuals.std() == pytest.approx(1, abs=0.2)
    gains = bb_errors(plain.analytic) / bb_errors(pure.analytic)
    assert gains.min() > 1 and gains[0] > 2
    # The same skies, whose plain spectra are untouched.
    new, old = (b.reduction.main.data["pseudo"] for b in (pure, plain))
    assert new.keys() - old.keys() == {"bc", "cc"}
    np.testing.assert_allclose(new["bb"], old["bb"], rtol=1e-5)


def test_a_narrow_beam_on_coarse_pixels_lowers_the_purity_of_a_build(tmp_path):
    def error(pure_b):
        mask = {"sky_fraction": 0.6, "apodization": 1500, "pure_b": pure_b}
        maps = {"nside": 32, "lmax": 64, "splits": [split(1)], "mask": mask}
        options = {"covariance": "analytic", "simulations": {"input_lmax": 100}}
        result = run(tmp_path, 8, cmb={"bb": {"edges": [10, 40]}}, **maps, **options)
        return bb_errors(result.analytic)[0]

    # With this beam, much power lies past the windows, and the counterterm would bring it in.
    assert error(True) == pytest.approx(error(False), rel=0.02)


@pytest.mark.parametrize("mask", pure_b.MASKS)
def test_the_kept_skies_scatter_near_their_ideal_behind_a_taper_and_never_more_than_plain(mask):
    plain, purified = (np.array(pure_b.figures(mask, kind)) for kind in pure_b.KINDS)
    assert (purified[:4] < 1.01 * plain[:4]).all()
    if pure_b.MASKS[mask]["apodization"]:
        # 3 standard deviations of a scatter in 200 skies.
        np.testing.assert_allclose(purified[1:5], 1, atol=0.15)
