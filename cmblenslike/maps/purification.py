"""How far B modes are purified, and what their pseudo-spectrum then measures.

The counterterm C of `cmblenslike.maps.pure_b` takes E modes out of B. But it brings in noise and B
modes from the scale of the mask's taper, and E modes again if the pixels do not resolve that. So
the estimator is B_lm + t_l C_lm, with a *purity* t_l from 0 (plain) to 1 (pure). Its spectrum is

    BB + 2 t BC + t^2 CC.

The mean of that is found from the very maps that stand for the mask's derivatives. Whatever E modes
those fail to cancel are therefore in the windows, for any mask.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.maps.noise import Noise
from cmblenslike.maps.pure_b import Purifier
from cmblenslike.theory.spectra import Array, Spectra, padded
from cmblenslike.theory.wigner import Quadrature

_ALLOWED_BIAS = 0.1  # Of the signal's scatter in a band that is as wide as its l.
_TRIED_FRACTIONS = np.linspace(0, 1, 51)[:, None]
# The numbers of derivatives of W in two terms, the spectrum that they are part of, and how often.
_PAIRS = (
    (0, 0, "bb", 1),
    (0, 1, "bc", 1),
    (0, 2, "bc", 1),
    (1, 1, "cc", 1),
    (1, 2, "cc", 2),
    (2, 2, "cc", 1),
)


class _Product(NamedTuple):
    """One product of two terms of B + C, as it acts on BB + ``sign`` EE."""

    spectrum: str
    sign: int
    spins: tuple[int, int]
    factor: Array
    """For each l of the pseudo-spectrum."""
    correlation: Array
    """Of the two derivatives of W, at the nodes."""


@dataclass(frozen=True, eq=False)
class Purification:
    """A purity for each l, and the coupling of the counterterm to the sky.

    Take two terms with j and k derivatives of W, whose gradients have the spectrum G_L between
    them, and their curls K_L. With X[C; m, n] the sum over l of (2l+1)/4pi C_l d^l_mn, their mean
    spectrum is the two `Purifier.factors` times

        pi sum over s = +-1 of the integral over cos(theta) of
            d^l_{2-j,s(2-k)} X[G + s K; j, s k] X[BB + s EE; 2, 2 s].
    """

    purifier: Purifier
    purity: Array
    """t_l, from l = 0 to the purifier's `lmax`."""
    lmax_theory: int
    """The last multipole of the windows."""
    _quadrature: Quadrature
    _products: Sequence[_Product]

    @classmethod
    def complete(cls, purifier: Purifier, *, lmax_theory: int) -> Self:
        """Return the pure estimator, for skies that end at ``lmax_theory``."""
        reach = purifier.lmax + lmax_theory
        quadrature = Quadrature(purifier.lmax + 2 * reach)
        products = list(_products(purifier, quadrature, reach))
        return cls(purifier, np.ones(purifier.lmax + 1), lmax_theory, quadrature, products)

    def tuned(self, sky: Spectra, noises: Sequence[Noise]) -> Self:
        """Return this with the purity that gives BB the least scatter.

        That is the one with the least mean power, t = -BC / CC, since all that t changes is power
        which does not belong at l. But real maps have multipoles past `lmax_theory`, and the
        windows do not. So t is lowered until their power, over the signal's scatter, is no more
        than a tenth, or than it is in plain BB.

        Parameters
        ----------
        sky
            The signal's ``ee`` and ``bb`` with the beam in them, for as far as they matter.
        noises
            Those of the splits.
        """
        ell = np.arange(len(sky["bb"]))
        known = self.mean({name: sky[name][: self.lmax_theory + 1] for name in ("ee", "bb")})
        unknown = self.mean({name: sky[name] * (ell > self.lmax_theory) for name in ("ee", "bb")})
        for noise in noises:
            known |= {n: known[n] + cl / len(noises) ** 2 for n, cl in self.noise(noise).items()}
        best = np.zeros(len(self.purity))
        np.divide(-known["bc"], known["cc"], out=best, where=known["cc"] > 0)
        tried = _TRIED_FRACTIONS * np.clip(best, 0, 1)
        modes = (
            2
            * (ell[: len(best)] + 0.5) ** 2
            * self.purifier.geometry.mean(self.purifier.mask.ravel() ** 2)
        )
        error = (known["bb"] + _added(tried, known)) * np.sqrt(2 / modes)
        bias = unknown["bb"] + _added(tried, unknown)
        is_safe = bias * error[0] <= error * np.maximum(bias[0], _ALLOWED_BIAS * error[0])
        return replace(self, purity=np.max(tried * is_safe, axis=0))

    def added(self, spectra: Spectra) -> Array:
        """Return 2 t BC + t^2 CC, for pseudo-spectra that may have a leading axis over skies."""
        return _added(self.purity, spectra)

    def mean(self, sky: Spectra) -> dict[str, Array]:
        """Return the mean ``bb``, ``bc`` and ``cc`` of a sky's ``ee``, its ``bb``, or both.

        They are exact if the sky ends at `lmax_theory`.
        """
        quadrature, lmax = self._quadrature, self.purifier.lmax
        reach = lmax + self.lmax_theory
        ee, bb = (padded(sky.get(n, np.zeros(1))[: reach + 1], reach) for n in ("ee", "bb"))
        of_sky = {s: quadrature.to_angles([(2, 2 * s)], (bb + s * ee)[None]) for s in (1, -1)}
        means = {name: np.zeros(lmax + 1) for name in ("bb", "bc", "cc")}
        for name, sign, spins, factor, correlation in self._products:
            coupled = quadrature.to_multipoles([spins], correlation * of_sky[sign], lmax)
            means[name] += factor * coupled[0]
        return means

    def windows(self, weights: Array) -> dict[str, Array]:
        """Return the windows on the sky's ``ee`` and ``bb`` of ``weights @ added(...)``.

        Both have a row for each bin. The weights end at `lmax`, and the windows at `lmax_theory`.
        """
        quadrature, modes = self._quadrature, 2 * np.arange(self.lmax_theory + 1) + 1
        per_mode = weights / modes[: weights.shape[1]]
        shares = {"bb": 0 * self.purity, "bc": 2 * self.purity, "cc": self.purity**2}
        sums = {sign: np.zeros((1, len(weights), quadrature.size)) for sign in (1, -1)}
        for name, sign, spins, factor, correlation in self._products:
            rows = per_mode * shares[name] * factor
            sums[sign] += correlation * quadrature.to_angles([spins], rows[None])
        plus, minus = (
            modes * quadrature.to_multipoles([(2, 2 * sign)], total, self.lmax_theory)[0]
            for sign, total in sums.items()
        )
        return {"ee": plus - minus, "bb": plus + minus}

    def noise(self, noise: Noise) -> dict[str, Array]:
        """Return the mean ``bc`` and ``cc`` of one map's noise, exactly if it is white or even.

        Its coloured part is taken to be even, at the depth that the mask's taper has.
        """
        white = self.purifier.white_noise(noise).sum(axis=0)
        if noise.colour is None:
            return {"bc": 0 * white, "cc": white}
        even = replace(noise, relative_variance=None, colour=None)
        typical = self.purifier.white_noise(even).sum(axis=0)
        depth = np.divide(white, typical, out=np.zeros_like(white), where=typical > 0)
        total, level = noise.spectra(self.lmax_theory), even.spectra(self.lmax_theory)
        excess = self.mean({name: total[name] - level[name] for name in ("ee", "bb")})
        return {"bc": depth * excess["bc"], "cc": white + depth * excess["cc"]}

    def added_by_place(self, sky: Spectra, noise: Noise | None) -> tuple[Array, Array, Array]:
        """Share out the mean of `added`, for a sky's ``ee`` and ``bb`` and any noise.

        The parts follow the squares of the mask, of its slope and of its curvature. The cancelled
        E modes leave the slope, and new power is shared between the last two as white noise's is.
        """
        cancelled = self.mean({"ee": sky["ee"]})["bb"] * (1 - (1 - self.purity) ** 2)
        rest = self.added(self.mean(sky)) + cancelled
        if noise:
            rest += self.added(self.noise(noise))
        white = self.purifier.white_noise(Noise(self.purifier.geometry, (1, 1)))
        gained, total = np.maximum(rest, 0), white.sum(axis=0)
        on_slope, on_curvature = gained * white / np.where(total > 0, total, 1)
        return rest - gained, on_slope - cancelled, on_curvature

    def leak_kept(self, ee: Array) -> Array:
        """Return at each l the fraction that is left of what this spectrum leaks into plain BB."""
        leak, kept = self.mean({"ee": ee}), np.ones(len(self.purity))
        np.divide(leak["bb"] + self.added(leak), leak["bb"], out=kept, where=leak["bb"] > 0)
        return np.clip(kept, 0, 1)


def _added(purity: Array, spectra: Spectra) -> Array:
    return np.asarray(2 * purity * spectra["bc"] + purity**2 * spectra["cc"])


def _products(purifier: Purifier, quadrature: Quadrature, reach: int) -> Iterator[_Product]:
    """Yield each product, from the mask's harmonics up to ``reach``."""
    mask = purifier.mask.reshape(1, -1).astype(purifier.slope.dtype, copy=False)
    harmonics = [
        purifier.geometry.grid.analyze(maps, spin=spin, lmax=reach, threads=purifier.threads)
        for spin, maps in enumerate((mask, purifier.slope, purifier.curvature))
    ]
    for j, k, name, count in _PAIRS:
        gradients = cross_spectrum(harmonics[j][0], harmonics[k][0])
        curls = cross_spectrum(harmonics[j][1], harmonics[k][1]) if j else 0
        factor = count * purifier.factors[j] * purifier.factors[k] / 2
        for sign in (1, -1):
            correlation = quadrature.to_angles([(j, sign * k)], (gradients + sign * curls)[None])
            yield _Product(name, sign, (2 - j, sign * (2 - k)), factor, correlation)
