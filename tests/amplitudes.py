"""Eqs. 56 and 57 of Schmittfull et al., written out for a data set."""

import numpy as np


def amplitude_statistics(dataset, cross_terms):
    """Return sigma(A), sigma(A') and the correlation that the given terms cause."""
    lensed, unlensed = dataset.fiducial.lensed, dataset.fiducial.unlensed
    signal = np.concatenate(
        [
            block.windows @ (lensed[n] - (n != "pp") * unlensed[n])[: block.windows.shape[1]]
            for n, block in dataset.blocks.items()
        ]
    )
    lensing = dataset.slices["pp"]
    cmb = slice(0, lensing.start)
    covariance = dataset.covariance()
    weights = [np.linalg.solve(covariance[part, part], signal[part]) for part in (lensing, cmb)]
    sigma, sigma_prime = (weights[0] @ signal[lensing]) ** -0.5, (weights[1] @ signal[cmb]) ** -0.5
    cross = dataset.covariance(cross_terms)[lensing, cmb]
    return sigma, sigma_prime, sigma * sigma_prime * weights[0] @ cross @ weights[1]
