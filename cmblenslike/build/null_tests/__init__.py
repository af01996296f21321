"""Which null and consistency tests a build makes. docs/null_tests.md describes them."""

from collections.abc import Iterator

import numpy as np

from cmblenslike.build.null_tests import kinds
from cmblenslike.build.null_tests.measured import Measured
from cmblenslike.build.null_tests.statistic import Test
from cmblenslike.build.reduce.reduction import Reduction
from cmblenslike.dataset.null_tests import NullTests
from cmblenslike.dataset.series import Series, SourceBandpowers


def curl_name(reconstruction: str) -> str:
    """Return the name of a reconstruction's curl test."""
    return f"curl of {reconstruction}"


def null_tests(reduction: Reduction, group: int | None = None) -> list[NullTests | None]:
    """Return the tests of the data or of each held-out sky of a ``group``: None if none apply."""
    statistics = list(filter(None, _statistics(reduction, group)))
    skies = 1 if group is None else reduction.analysis.held_out[group].count
    if not statistics:
        return [None] * skies
    results: list[NullTests | None] = []
    for sky in range(skies):
        tests, simulated = zip(*(statistic(sky) for statistic in statistics), strict=True)
        results.append(NullTests(tests, np.transpose(simulated)))
    return results


def _statistics(reduction: Reduction, group: int | None) -> Iterator[Test | None]:
    named = reduction.named
    measured = {name: Measured(own, group) for name, own in named.items()}
    for name in (name for name, own in named.items() if own.lensing):
        yield kinds.curl(curl_name(name), measured[name])
    for first, second in reduction.analysis.compared_pairs:
        pair = f"{first} less {second}", measured[first], measured[second]
        if named[first].lensing and named[second].lensing:
            yield kinds.lensing_difference(*pair)
        elif named[first].modulation and named[second].modulation:
            yield kinds.modulation_difference(*pair)
    for name, own in named.items():
        if own.modulation:
            yield kinds.shape(f"shape of {name}", measured[name], reduction.analysis.covariance)
        elif own.other:
            yield kinds.source_power(f"power of {name}", measured[name])
        elif not own.reconstruction.sims.has_sky:
            yield kinds.null_map(f"null map {name}", measured[name])
    main = reduction.main
    for spectrum in ("eb", "tb") if main.instrument.polarized else ():
        yield kinds.parity(spectrum, main.tested(group), main.simulations)


def series(reduction: Reduction) -> Series | None:
    """Return what each reconstruction measures on the data, if any is not a block."""
    amplitudes, modulations, powers, analysis = {}, {}, {}, reduction.analysis
    for name, own in reduction.named.items():
        if own.lensing:
            amplitudes[name] = Measured(own, None).own_amplitude()
        elif own.modulation:
            modulations[name] = own.modulation.block(own.data, analysis.covariance)
        elif own.other:
            values, errors = own.other.of_data(own.data), own.other.errors
            powers[name] = SourceBandpowers(own.reconstruction.bins, values, errors)
    has_more = {*amplitudes, *modulations, *powers} - {analysis.lensing, analysis.tau_nl}
    return Series(amplitudes, modulations, powers) if has_more else None
