"""Which null and consistency tests a build makes. docs/null_tests.md describes them."""

from collections.abc import Iterator, Mapping
from itertools import permutations

import numpy as np

from cmblenslike.build.null_tests import kinds
from cmblenslike.build.null_tests.measured import Measured
from cmblenslike.build.null_tests.statistic import Statistic
from cmblenslike.build.reduce.part import PartReduction
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.reconstructions import ReconstructionSettings
from cmblenslike.dataset.null_tests import NullTests
from cmblenslike.dataset.series import Series


def curl_name(reconstruction: str) -> str:
    """Return the name of a reconstruction's curl test."""
    return f"curl of {reconstruction}"


def null_tests(
    settings: BuildSettings,
    main: PartReduction,
    named: Mapping[str, PartReduction],
    group: int | None = None,
) -> list[NullTests | None]:
    """Return the tests of the data or of each held-out sky of a ``group``: None if none apply.

    Parameters
    ----------
    settings
        Those of the whole build.
    main, named
        The part that gives the CMB spectra, and that of each reconstruction.
    group
        The place of a group in the settings' ``held_out``.
    """
    statistics = list(filter(None, _statistics(settings, main, named, group)))
    skies = 1 if group is None else settings.held_out[group].count
    if not statistics:
        return [None] * skies
    results: list[NullTests | None] = []
    for sky in range(skies):
        tests, simulated = zip(*(statistic.test(sky) for statistic in statistics), strict=True)
        results.append(NullTests(tests, np.transpose(simulated)))
    return results


def _statistics(
    settings: BuildSettings,
    main: PartReduction,
    named: Mapping[str, PartReduction],
    group: int | None,
) -> Iterator[Statistic | None]:
    measured = {name: Measured(part, group) for name, part in named.items()}
    of_sky = {n: r for n, r in settings.named.items() if not named[n].settings.is_difference}
    for name, wanted in of_sky.items():
        if wanted.source == "lensing":
            yield kinds.curl(curl_name(name), measured[name])
    for first, second in compared_pairs(of_sky):
        is_lensing = of_sky[first].source == "lensing"
        difference = kinds.lensing_difference if is_lensing else kinds.modulation_difference
        yield difference(f"{first} less {second}", measured[first], measured[second])
    for name, wanted in settings.named.items():
        if name not in of_sky:
            yield kinds.null_map(f"null map {name}", measured[name], wanted.key)
    if settings.polarized:
        for spectrum in "eb", "tb":
            yield kinds.parity(spectrum.upper(), Measured(main, group), spectrum)


def compared_pairs(named: Mapping[str, ReconstructionSettings]) -> list[tuple[str, str]]:
    """Return the pairs of reconstructions whose difference is tested, each once.

    A reconstruction is compared with its ``compared_with``, or else with the first of its source.
    Temperature is also compared with polarization, where little else sets two apart.
    """
    pairs = []
    for name, own in named.items():
        peers = [other for other in named if named[other].source == own.source]
        wanted = peers[:1] if own.compared_with is None else own.compared_with
        pairs += [(name, other) for other in wanted if other in peers and other != name]
    for (first, a), (second, b) in permutations(named.items(), 2):
        is_plain = () not in (a.compared_with, b.compared_with) and not a.hardened_against
        is_alike = (a.source, a.maps, a.cmb_range) == (b.source, b.maps, b.cmb_range)
        if is_plain and is_alike and (a.estimator, b.estimator) == ("temperature", "polarization"):
            pairs.append((first, second))
    return [pair for n, pair in enumerate(pairs) if not {pair, pair[::-1]} & set(pairs[:n])]


def series(settings: BuildSettings, named: Mapping[str, PartReduction]) -> Series | None:
    """Return what each reconstruction measures on the data, if any is not a block."""
    amplitudes, modulations = {}, {}
    for name, wanted in settings.named.items():
        part = named[name]
        if wanted.source == "lensing" and part.lensing:
            amplitudes[name] = Measured(part, None).own_amplitude()
        elif wanted.source == "modulation" and part.modulation:
            modulations[name] = part.modulation.block(part.data, settings.covariance)
    has_more = settings.reconstructions.keys() & {*amplitudes, *modulations}
    return Series(amplitudes, modulations) if has_more else None
