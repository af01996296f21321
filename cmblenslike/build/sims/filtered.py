"""Maps from which a Fourier-space (k-space) filter has taken modes, and what that leaves."""

from dataclasses import replace
from operator import add

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.keys import Key
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.sims import Sims, Sky, Stream, Which, Wrapped
from cmblenslike.maps.checks.stated_spectra import StatedSpectra, across_all
from cmblenslike.maps.filtering import Filtering
from cmblenslike.maps.harmonics import cross_spectrum, draw, multiply
from cmblenslike.maps.instrument import Instrument, Observation
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.spectra import Array, Matrices

_SKIES_FROM_FILES, _PAIRED_SKIES = 16, 8
_SEED = 0  # The filter belongs to the experiment, so this does not follow the simulations' seed.
# The scatter that a band's mean power may have. Most of it cancels between paired skies.
_BAND_ERROR, _PAIRED_BAND_ERROR, _USELESS_ERROR = 0.02, 0.06, 0.1
_LEAST_WIDTH, _LEAST_RELATIVE_WIDTH = 3, 0.04
_LEAST_KEPT, _MOST_KEPT, _TOO_MUCH = 0.01, 1.02, 1.1
_ROUNDS = 4


class Filtered(Wrapped):
    """The skies of ``sims`` with stripes cut from them, or as they were filtered elsewhere.

    Its instrument has the `Filtering` that a few skies measure.

    Parameters
    ----------
    sims
        Skies that wrap no others, and that are observed through their ``instrument``.
    stripes
        The wavenumbers ``lx`` and ``ly`` below which modes are cut, along the rings and across.
    simulations
        If the skies are already filtered, their count. Their `Sims.signal` then measures that.
    signal_is_cmb
        Whether that signal lacks the model's foregrounds.
    ranks
        The processes that share the measurement.
    """

    def __init__(
        self,
        sims: Sims,
        *,
        stripes: tuple[float, float] | None = None,
        simulations: int = 0,
        signal_is_cmb: bool = False,
        ranks: Ranks = Ranks(),  # noqa: B008
    ) -> None:
        if isinstance(sims, Wrapped) or (stripes and sims.instrument.apodized is None):
            raise InputError("only skies that wrap no others are filtered, and stripes need a mask")
        # The cut comes between the pixels and the mask, so the instrument makes it.
        super().__init__(sims.seen_through(replace(sims.instrument, stripes=stripes)))
        filtering = _filtering(self.inner, simulations, signal_is_cmb, ranks)
        self.instrument = replace(self.instrument, filtering=filtering)

    def changed(self, sky: Sky, which: Which) -> Sky:
        return sky

    def key(self) -> Key:
        return {"stripes": self.instrument.stripes}

    @property
    def observed(self) -> tuple[Sims, ...]:
        return (self,)


def _filtering(sims: Sims, simulations: int, signal_is_cmb: bool, ranks: Ranks) -> Filtering:
    """Measure t_l on any ``simulations``, or else on Gaussian skies with and without the cut.

    With M the mask's coupling and B_l the beam, t_l is the function, linear between the centres of
    some bands, for which M (t B^2 C) is the skies' mean pseudo-spectrum in each band. It is found
    for TT and for EE. B is given that of E, since the filter acts on Q and U.
    """
    instrument, fiducial = sims.instrument, sims.model.fiducial
    stated, fields = StatedSpectra(instrument, sims.model), 2 if instrument.polarized else 1
    across = across_all(len(instrument.noises)) if simulations else (0, 0)
    sky = stated.beamed(fiducial.lensed if signal_is_cmb else stated.sky, across)
    expected = _autos(stated.masked(sky), fields)
    shares = np.ones_like(expected)
    if simulations:
        count, error = min(simulations, _SKIES_FROM_FILES), _BAND_ERROR
        powers = (_power(sims.signal(index), fields) for index in ranks.share(range(count)))
        measured = ranks.combined(sum(powers, 0 * expected), add) / count
        if sims.signal_has_noise:
            shares = expected / (expected + _autos(stated.noises[0], fields))
    else:
        count, error = _PAIRED_SKIES, _PAIRED_BAND_ERROR
        pairs = (_pair(instrument, fiducial, i, fields) for i in ranks.share(range(count)))
        cut, whole = ranks.combined(sum(pairs, np.zeros((2, *expected.shape))), add)
        measured = expected * np.divide(cut, whole, out=np.ones_like(cut), where=whole > 0)
    ell = np.arange(instrument.lmax + 1)
    information = count * stated.sky_fraction * (ell + 0.5) * (ell >= 2) * shares**2
    bands = [_Bands(*rows, error) for rows in zip(information, expected, strict=True)]
    levels = [band.mean(row) for band, row in zip(bands, measured, strict=True)]
    if simulations:
        for name, band, level in zip(("TT", "EE"), bands, levels, strict=False):
            _require_a_filter(sims, stated, name, band, level)

    def filtering_of(nodes: list[Array]) -> Filtering:
        ell = np.arange(instrument.beams[0].shape[-1])
        rows = [np.interp(ell, band.centres, own) for band, own in zip(bands, nodes, strict=True)]
        return Filtering(np.array(rows + rows[1:]))

    nodes = [level.clip(_LEAST_KEPT, _MOST_KEPT) for level in levels]
    for _ in range(_ROUNDS):
        kept = filtering_of(nodes).matrices(instrument.sky_lmax)
        model = _autos(stated.masked(kept * sky), fields)
        nodes = [
            (node * level / band.mean(row)).clip(_LEAST_KEPT, _MOST_KEPT)
            for node, level, band, row in zip(nodes, levels, bands, model, strict=True)
        ]
    return filtering_of(nodes)


class _Bands:
    """Runs of multipoles, each just wide enough for its mean power to have a given error."""

    def __init__(self, information: Array, expected: Array, error: float) -> None:
        """``information`` is each l's inverse fractional variance, and ``expected`` its power."""
        ell, total, starts = np.arange(len(information)), np.cumsum(information), [2]
        while True:
            start = starts[-1]
            precise = int(np.searchsorted(total, total[start - 1] + error**-2)) + 1
            stop = max(precise, start + max(_LEAST_WIDTH, round(_LEAST_RELATIVE_WIDTH * start)))
            if stop >= len(ell) or total[-1] - total[stop - 1] < error**-2 / 2:
                break
            starts.append(stop)
        weights = information * (np.digitize(ell, starts) == 1 + np.arange(len(starts))[:, None])
        self.errors = weights.sum(axis=1) ** -0.5
        weights *= self.errors[:, None] ** 2
        self.centres = weights @ ell
        self._weights = np.divide(weights, expected, out=0 * weights, where=expected > 0)

    def mean(self, power: Array) -> Array:
        """Return each band's ratio of ``power`` to the expected one."""
        return np.asarray(self._weights @ power)


def _autos(spectra: Matrices, fields: int) -> Array:
    return np.asarray(np.einsum("lii->il", spectra)[:fields])


def _power(observation: Observation, fields: int) -> Array:
    return np.array([observation.spectra[name] for name in ("tt", "ee")[:fields]])


def _pair(instrument: Instrument, fiducial: Fiducial, index: int, fields: int) -> Array:
    """Return the pseudo-spectra of one Gaussian sky, with its stripes cut and without."""
    rng = np.random.default_rng([_SEED, index])
    sky = draw(fiducial.lensed, "teb" if instrument.polarized else "t", instrument.sky_lmax, rng)
    maps = instrument.to_pixels(multiply(sky, instrument.transfers[0]))
    options = {"lmax": instrument.lmax, "threads": instrument.threads}
    seen = (
        instrument.geometry.harmonics(own, instrument.apodized, **options)[:fields]
        for own in (instrument.without_stripes(maps, instrument.apodized), maps)
    )
    return np.array([[cross_spectrum(row, row) for row in rows] for rows in seen])


def _require_a_filter(
    sims: Sims, stated: StatedSpectra, name: str, bands: _Bands, levels: Array
) -> None:
    first = sims.names(Which(Stream.SIMULATION))[0][0]
    subject = f"transfer_function: the simulations ({first}, ...)"
    if bands.errors.min() > _USELESS_ERROR:
        raise InputError(
            f"{subject} measure the filter's effect on {name} only to {bands.errors.min():.0%}: "
            "give more of them, or their noise apart"
        )
    is_trusted = stated.is_unmixed[bands.centres.round().astype(int)] | (levels.min() > 2)
    if (high := is_trusted & (levels > _TOO_MUCH + 5 * bands.errors)).any():
        raise InputError(
            f"{subject} have {levels[high][0]:.3g} times the fiducial {name} power near l = "
            f"{bands.centres[high][0]:.0f}, but a filter cannot add any. Check their `unit`, "
            "the `beam` and the `cosmology`"
        )
    if levels.max() < 10 * _LEAST_KEPT:
        raise InputError(
            f"{subject} have at most {levels.max():.3g} times the fiducial {name} power. "
            "The likely cause is their `unit`"
        )
