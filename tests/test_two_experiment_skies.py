"""Today's terms between experiments against the simulated skies kept in validation/compact."""

import pytest
import two_experiment_terms


def test_the_skies_have_each_term_and_could_tell_it_from_half_or_twice_that():
    for test, (multiple, error) in two_experiment_terms.multiples().items():
        assert error < 0.17, test
        assert multiple == pytest.approx(1, abs=3 * error), test


def test_the_skies_could_tell_the_overlap_from_either_sky_fraction():
    footprints = two_experiment_terms.footprints()
    _, error = two_experiment_terms.multiples()["CMB and CMB: `shared_sky`"]
    scale = footprints.scale("wide.cmb", "deep.cmb")
    for wrong in (1, 1 / footprints.fraction("wide.cmb"), 1 / footprints.fraction("deep.cmb")):
        assert abs(wrong / scale - 1) > 6 * error


def test_the_errors_of_the_two_estimates_share_the_n0_and_n1_of_the_model():
    # The formulas are for the full sky, and the shared N1, a tenth of the whole, is approximate.
    assert two_experiment_terms.shared_noise()[0] == pytest.approx(1, abs=0.03)
