"""Our cross-only estimates beside those of the Simons Observatory's codes, on one simulated sky.

falafel makes the estimates on a CAR grid, tempura normalizes them, and so-lenspipe's
``four_split_phi`` and ``split_phi_to_cl`` combine the splits. falafel and so-lenspipe are not
among our dependencies, so install them first.

falafel's ``gradient_spin``, as of commit cd3e189, holds the spin-2 gradient's weights in an array
of integers, which rounds them down by about 1 / (2l). Its polarized estimates then differ from ours
by up to 4% at these low multipoles. With that array in floating point they agree as those of T do.
"""

import numpy as np
import pytempura
from falafel import qe
from pixell import enmap
from solenspipe import four_split_phi, split_phi_to_cl

from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.maps.across_splits import paired_estimates
from cmblenslike.maps.harmonics import cross_spectrum, draw, extend, mix, multiply, truncate
from cmblenslike.maps.quadratic import QuadraticEngine
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import n0_bias, normalization
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import CMB_SPECTRA, white_noise

LMIN, LMAX, REACH, PEER_LMAX = 30, 250, 200, 260
PEER_NAMES = {"temperature": "TT", "polarization": "MVPOL", "minimum_variance": "MV"}
ELL = np.arange(REACH + 1)
TO_KAPPA = ELL * (ELL + 1) / 2


def peer_results(name, weights, totals, skies):
    """Return their normalization, and their mean estimate and power of kappa."""
    weights, totals = ({n.upper(): cl for n, cl in s.items()} for s in (weights, totals))
    norm = pytempura.get_norms([name], weights, weights, totals, LMIN, LMAX, PEER_LMAX)[name][0]
    shape, wcs = enmap.fullsky_geometry(res=np.pi / (2 * PEER_LMAX))
    pixels = qe.pixelization(shape=shape, wcs=wcs, dtype=np.float64)

    def estimate(first, second):
        legs = dict(zip(("fTalm", "fEalm", "fBalm"), first, strict=True))
        legs |= dict(zip(("xfTalm", "xfEalm", "xfBalm"), second, strict=True))
        found = qe.qe_all(pixels, weights, PEER_LMAX, estimators=[name], **legs)[name]
        return multiply(found[:1], norm)[0]

    splits = [extend(split.astype(complex), PEER_LMAX) for split in skies]
    parts = four_split_phi(*splits, *splits, q_func1=estimate)
    # The first part is a sum over 12 ordered pairs, divided by 16.
    mean = truncate(parts[:1], REACH)[0] * 4 / 3
    return norm[: REACH + 1], mean, split_phi_to_cl(parts, parts)[: REACH + 1]


def main():
    lensed, rng = load_fiducial(PLANCK_FIDUCIAL).lensed, np.random.default_rng(0)
    # falafel leaves BB out of the weights.
    weights = {name: lensed[name][: PEER_LMAX + 1] * (name != "bb") for name in CMB_SPECTRA}
    noises = [
        white_noise(temperature=level, polarization=level / 30, fwhm_arcmin=20, lmax=PEER_LMAX)
        for level in (1200, 1400, 1600, 2000)
    ]
    totals = {
        name: lensed[name][: PEER_LMAX + 1] + sum(n.get(name, 0) for n in noises) / 16
        for name in CMB_SPECTRA
    }
    sky = draw(lensed, "teb", LMAX, rng)
    maps = [sky + draw(noise, "teb", LMAX, rng) for noise in noises]
    print("Largest differences at any L from 2: normalization, estimate (rms), power over N0")
    for fields, name in PEER_NAMES.items():
        estimator = QuadraticEstimator.from_spectra(
            LENSING,
            lensed,
            noises,
            ell_range=(LMIN, LMAX),
            fields=fields,
            joint=False,
            weights=weights,
        )
        engine = QuadraticEngine({name: estimator}, {name: REACH}, threads=1)
        filtered = list(map(mix, engine.filters, maps))
        legs = list(map(engine.legs, filtered))
        ours, norm = paired_estimates(engine, legs, legs), normalization(estimator, REACH)
        their_norm, their_mean, their_power = peer_results(name, weights, totals, filtered)
        error = multiply(ours.mean[name], norm * TO_KAPPA)[0] - their_mean
        power = ours.power(name)[0] * (norm * TO_KAPPA) ** 2
        differences = [
            norm[2:] / their_norm[2:] - 1,
            np.sqrt(cross_spectrum(error, error)[2:] / cross_spectrum(their_mean, their_mean)[2:]),
            (power - their_power)[2:] / (n0_bias(estimator, REACH) * TO_KAPPA**2)[2:],
        ]
        print(f"{fields}: " + ", ".join(f"{np.abs(d).max():.1e}" for d in differences))


if __name__ == "__main__":
    main()
