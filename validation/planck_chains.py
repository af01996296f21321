"""Planck's published posteriors, beside those of the chains that are kept with the project."""

import numpy as np
from results import HERE, Row

from cmblenslike.plots.chains import load_chain

# Planck 2018 VI (arXiv:1807.06209) and VIII (arXiv:1807.06210), and arXiv:2206.07773.
PUBLISHED = [
    ("planck_lcdm", "ombh2", "Omega_b h^2", "0.0224 +- 0.0001", ".6f"),
    ("planck_lcdm", "omch2", "Omega_c h^2", "0.120 +- 0.001", ".5f"),
    ("planck_lcdm", "ns", "n_s", "0.965 +- 0.004", ".4f"),
    ("planck_lcdm", "tau", "tau", "0.054 +- 0.007", ".4f"),
    ("planck_lcdm", "H0", "H0", "67.4 +- 0.5", ".2f"),
    ("planck_lcdm", "sigma8", "sigma_8", "0.811 +- 0.006", ".4f"),
    (
        "planck_lensing_2018",
        "s8omegamp25",
        "2018 lensing: sigma_8 Omega_m^0.25",
        "0.589 +- 0.020",
        ".4f",
    ),
    ("planck_lensing", "s8omegamp25", "PR4 lensing: sigma_8 Omega_m^0.25", "0.599 +- 0.016", ".4f"),
]
BATCHES = 20


def rows():
    found = []
    for chain, name, quantity, published, form in PUBLISHED:
        samples = load_chain(HERE.parent / "chains" / "thinned" / chain)
        values, weights = (x.reshape(BATCHES, -1) for x in (samples[name], samples.weights))
        error = np.average(values, axis=1, weights=weights).std(ddof=1) / np.sqrt(BATCHES)
        found.append(Row(quantity, published, samples.mean(name), error, form, samples.std(name)))
    return found
