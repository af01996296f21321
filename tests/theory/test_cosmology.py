import numpy as np
from scipy.special import gammaln

from cmblenslike.theory.cosmology import curvature_spectrum


def test_curvature_spectrum_matches_the_closed_form_for_a_power_law():
    tilt, distance = -0.04, 14000.0
    spectrum = curvature_spectrum(lambda k: 2e-9 * (k / 0.05) ** tilt, distance, 300)
    ell = np.arange(1, 301)
    logarithm = gammaln(2 - tilt) - 2 * gammaln(1.5 - tilt / 2)
    logarithm += gammaln(ell + tilt / 2) - gammaln(ell + 2 - tilt / 2)
    integral = 2 ** (tilt - 3) * np.pi * np.exp(logarithm)
    expected = 4 * np.pi * 2e-9 * (0.05 * distance) ** -tilt * integral
    np.testing.assert_allclose(spectrum[1:], expected, rtol=1e-4)
