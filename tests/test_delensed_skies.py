"""Today's model of delensed spectra against the simulated skies kept in validation/compact."""

import delensed_terms
import numpy as np
import pytest
from delensed_skies import DELENSING, SKIES

CHANCE = 1 / np.sqrt(SKIES)


def test_the_mean_spectra_are_the_models():
    for errors in delensed_terms.mean_errors().values():
        assert max(errors.values()) < 0.2


def test_amplitudes_scatter_as_their_errors_say():
    for name, ratios in delensed_terms.amplitude_scatters().items():
        assert list(ratios.values()) == pytest.approx([1] * len(ratios), abs=0.05), name


def test_so_do_the_differences_between_two_delensed_experiments():
    ratios = list(delensed_terms.difference_scatters()[DELENSING].values())
    assert ratios == pytest.approx([1] * len(ratios), abs=4 * CHANCE / np.sqrt(2))


def test_e8_joins_lensed_spectra_to_an_estimate_but_not_those_that_it_delensed():
    for (cmb, lensing), (found, expected) in delensed_terms.correlations().items():
        assert found == pytest.approx(expected, abs=3 * CHANCE)
        if cmb == lensing:
            assert expected == 0
        if cmb == "plain":
            assert found > 10 * CHANCE
