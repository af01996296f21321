"""The internal linear combination (ILC) of several frequencies, split by split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.keys import Key
from cmblenslike.build.sims import Sims, Sky, Which, Wrapped
from cmblenslike.maps.coadd import Coadd
from cmblenslike.maps.foregrounds import SkyModel
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import multiply
from cmblenslike.maps.instrument import Instrument, Observation
from cmblenslike.maps.noise import Noise
from cmblenslike.theory.spectra import ARCMIN, Array, held


class Combined(Wrapped):
    """The sum of several frequencies that keeps the CMB, and leaves the least other power.

    Its first split is made of each frequency's first, and so on, so its splits have independent
    noise. They share their weights, and so hold the same foregrounds. The weights come from the
    stated noise and foregrounds and not from the maps, so they bias nothing.

    Parameters
    ----------
    channels
        By their frequencies in GHz. They need the same pixels, mask and number of splits.
    model
        The sky, with each foreground at its own frequency.
    deproject
        What is nulled, as for `SkyModel.ilc_weights`.
    """

    def __init__(
        self, channels: Mapping[float, Sims], model: SkyModel, deproject: Sequence[str] = ()
    ) -> None:
        super().__init__(*channels.values())
        instruments, first = [own.instrument for own in self.sources], self.instrument
        for own in instruments:
            is_alike = (own.geometry, own.lmax) == (first.geometry, first.lmax)
            is_alike &= np.array_equal(own.apodized, first.apodized)  # type: ignore[arg-type]
            if not is_alike or np.shape(own.transfers) != np.shape(first.transfers):
                raise InputError("each frequency needs the same pixels, mask and number of splits")
        if first.keeps_maps:
            raise InputError(
                "the optimal filter works in pixels, but frequencies are combined at each l. "
                "Use the isotropic filter, with fill_holes for a mask's holes"
            )
        self.frequencies, self.deproject = list(channels), list(deproject)
        splits, fields, end = range(len(first.noises)), len(first.beams[0]), first.lmax + 1
        noises = np.stack([list(Coadd(own, splits).noise.values()) for own in instruments], axis=-1)
        self.weights = model.ilc_weights(
            self.frequencies, np.resize(noises, (3, *noises.shape[1:])), deproject
        )
        """As (T E or B, l, channel), on the channels without their beams."""
        self.model = model.combined(self.frequencies, self.weights)
        deepest = instruments[noises[0, -1].argmin()]
        beams = np.array([own.transfers for own in instruments])[..., :end]
        # As (split, channel, field, l). The result has the beam of the deepest channel.
        self._factors = np.einsum(
            "flc,csfl->scfl", self.weights[:fields], np.array(deepest.transfers)[..., :end] / beams
        )
        left = [_noise(instruments, split, self._factors[split]) for split in splits]
        self.instrument = replace(deepest, noises=left)
        self.is_isotropic = all(own.is_isotropic for own in self.sources)
        self.has_exact_windows = first.apodized is None
        if self.motion:
            factors = [own.motion.boost_factor for own in self.sources if own.motion]
            mean = np.average(self.weights[0] @ factors, weights=np.arange(end))
            self.motion = replace(self.motion, boost_factor=float(mean))

    def changed(self, sky: Sky, which: Which) -> Sky:
        skies = [sky, *(own.sky(which) for own in self.sources[1:])]
        changes = [own.modulation for own in skies if own.modulation]

        def modulation(field: Harmonics) -> Observation:
            return self._sum([change(field) for change in changes])

        observation = self._sum([own.observation for own in skies])
        modulated = modulation if len(changes) == len(skies) else None
        return Sky(observation, sky.potential, modulated, sky.inputs, tuple(skies))

    def _sum(self, channels: Sequence[Observation]) -> Observation:
        def total(kind: str, rows: slice = slice(None)) -> tuple[Harmonics, ...]:
            splits = zip(self._factors, *(getattr(own, kind) for own in channels), strict=False)
            return tuple(
                np.sum(list(map(multiply, maps, own[:, rows])), axis=0) for own, *maps in splits
            )

        of_b = slice(2, None)
        return Observation(total("harmonics"), (), total("counterterms", of_b), total("filled"))

    def key(self) -> Key:
        others = [own.identity for own in self.sources[1:]]
        return {"with": others, "at": self.frequencies, "deproject": self.deproject}

    def names(self, which: Which) -> list[list[str]]:
        splits = zip(*(own.names(which) for own in self.sources), strict=True)
        return [[" and ".join(dict.fromkeys(own[0] for own in split))] for split in splits]


def _noise(channels: Sequence[Instrument], split: int, factors: Array) -> Noise:
    """Describe the noise of one split's sum.

    Its spectrum is exact on the sky that is kept. Its pattern is the channels', each by its share.
    """
    spectra = factors**2 * [list(own.noise_spectra[split].values()) for own in channels]
    total, first = spectra.sum(axis=0).clip(1e-100), channels[0]
    white = total[[0, 1, 1][: len(total)], -1:]
    pattern = None
    if any(own.noises[split].relative_variance is not None for own in channels):
        shares = np.average(spectra / total, axis=-1, weights=np.arange(first.lmax + 1))
        shares[:, 1:] = shares[:, 1:2]  # Q and U hold both E and B.
        pattern = np.zeros((len(total), first.geometry.npix), np.float32)
        kept = np.ones(first.geometry.npix, "f4") if first.apodized is None else first.apodized**2
        for own, share in zip(channels, shares, strict=True):
            depth = own.noises[split].relative_variance
            depth = np.ones((1, 1), "f4") if depth is None else np.atleast_2d(depth)
            mean = first.geometry.mean(depth * kept) / first.mask_moment(2)
            pattern += (share / mean)[:, None].astype("f4") * depth
    levels = tuple((np.sqrt(white[:2, 0]) / ARCMIN).tolist())
    return Noise(first.geometry, levels, pattern, held(total / white, first.sky_lmax))
