"""Today's covariance model against the simulated skies that are kept in validation/compact."""

import fisher_rises
import polarized
import pytest
import temperature_rows


def assert_measured(value, error, truth=1, *, resolution=0.25):
    """It agrees with ``truth``, and could have been told from zero and from twice that."""
    assert error < resolution
    assert value == pytest.approx(truth, abs=3.5 * error)


def by_name(rows):
    return {row.quantity: (row.value, row.error) for row in rows}


def test_the_mean_reconstruction_is_the_signal_and_both_biases():
    found = by_name(temperature_rows.mean_rows())
    assert_measured(*found["Mean A, fixed N0"], resolution=0.002)
    assert_measured(*found["Multiple of N1 in it"], resolution=0.01)


def test_the_temperature_skies_have_each_cross_term():
    fixed, empirical, _, e8, d4 = by_name(temperature_rows.term_rows()).values()
    for figure in fixed, e8, d4:
        assert_measured(*figure)
    assert_measured(*empirical, truth=0, resolution=0.05)


def test_eq_65_has_the_width_of_the_scatter_and_eq_64_is_too_narrow():
    cases = {name: case for name, *case in temperature_rows.likelihood_cases()}
    field, power = (
        likelihood.width_test(rows)
        for likelihood, rows in map(cases.get, ("Eq. 64", "Eq. 65 with Eq. 28"))
    )
    error = (2 * len(power.peaks)) ** -0.5
    assert abs(power.excess) < 0.05 + 2 * error  # The paper's own agreement is 5%.
    assert field.excess > 0.3 - 2 * error


def test_the_fisher_errors_rise_as_in_the_paper():
    assert [row.value for row in fisher_rises.rows()] == pytest.approx([0.005, 0.007], abs=5e-4)


def test_the_polarized_skies_have_every_term_and_need_those_beyond_the_paper():
    found = polarized.measurements()
    for test in ("E8", "D4 with our terms", "chi^2, all terms", "chi^2 with a fixed N0, all terms"):
        for figure in found[test].values():
            assert_measured(*figure)
    for test in ("D4 alone", "chi^2, E8 and D4 alone"):
        value, error = found[test]["bb"]
        assert value > 1 + 6 * error
    assert_measured(*polarized.response_to_lenses())
