"""Spectra away from any fiducial ones, and the forms in which other codes take them."""

import numpy as np

from cmblenslike.theory.spectra import ell_factor, padded


def perturbed(spectra, seed):
    """Give each spectrum its own ripple of 2%."""
    rng = np.random.default_rng(seed)
    return {
        name: cl * (1 + 0.02 * np.sin(rng.normal() * np.arange(len(cl)) / 100 + 1))
        for name, cl in spectra.items()
    }


def scaled(spectra):
    return {name: cl * ell_factor(name, len(cl) - 1) for name, cl in spectra.items()}


def candl_theory(like, spectra):
    """Return the D_l from l = 2 that a likelihood of candl's takes."""
    end = like.ell_max
    theory = {n.upper(): padded(dl[: end + 1], end)[2:] for n, dl in scaled(spectra).items()}
    lensing = theory.pop("PP")
    return theory | {"pp": lensing, "kk": lensing * np.pi / 2}


def candl_chi_squared(like, spectra, parameters):
    """Return candl's own chi^2, without its priors."""
    return float(like.chi_square({"Dl": candl_theory(like, spectra), **parameters}))
