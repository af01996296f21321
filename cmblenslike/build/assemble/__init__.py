"""From settings to the stages of a build. Nothing under this reads a setting."""

from functools import partial
from itertools import permutations
from typing import Any

from cmblenslike.base.errors import InputError
from cmblenslike.build.analysis import HeldOut
from cmblenslike.build.assemble.foregrounds import truth_of
from cmblenslike.build.assemble.maps import NamedMaps, Survey
from cmblenslike.build.filters import AnisotropicFilter, Filter, IsotropicFilter
from cmblenslike.build.matching import Matched
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.pipeline import Pipeline
from cmblenslike.build.reconstruction import (
    LensingReconstruction,
    ModulationReconstruction,
    Reconstruction,
)
from cmblenslike.build.screening.observer import require_harmless_motion
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.maps import MAIN_MAPS
from cmblenslike.build.settings.reconstructions import ReconstructionSettings
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.sources import ROTATION


def assemble(
    settings: BuildSettings,
    *,
    fiducial: Fiducial | None = None,
    ranks: Ranks = Ranks(),  # noqa: B008
) -> Pipeline:
    """Check the files that ``settings`` name, and return their build as objects.

    Use ``dataclasses.replace`` to give it stages of your own. The other arguments are those of
    `cmblenslike.build.run.build`.
    """
    return pipeline_of(NamedMaps(Survey.of(settings, fiducial, ranks), None, ranks))


def pipeline_of(maps: NamedMaps) -> Pipeline:
    """Return the build of some maps."""
    settings, fiducial, filters = maps.settings, maps.model.fiducial, dict[str, Filter]()
    reconstructions = {}
    for name, wanted in settings.named.items():
        try:
            reconstructions[name] = _reconstruction(wanted, maps, filters)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
    doppler = settings.simulations.doppler
    has_frequencies = all(own.splits[0].frequency for own in settings.every_observed.values())
    is_known = doppler and (has_frequencies or "boost_factor" in doppler.model_fields_set)
    is_stated = settings.deboosted or is_known
    suspects = [] if is_stated else list(reconstructions)
    if doppler and not doppler.beta:  # The motion is to be measured, which the block cannot bear.
        suspects = [settings.tau_nl.label] if settings.tau_nl else []
    if settings.has_data and not settings.has_simulation_files:
        for own in map(reconstructions.get, suspects):
            if isinstance(own, ModulationReconstruction) and own.sims.has_sky:
                require_harmless_motion(own)
    used = [own.sims.observed[0] for own in reconstructions.values()]
    main = maps.sims(MAIN_MAPS)
    binned = {name: own.bins for name, own in settings.named.items() if own.source != "modulation"}
    return Pipeline(
        main if settings.cmb or main.observed[0] in used else used[0],
        count=settings.simulations.count,
        cmb={name: bins.bins for name, bins in settings.cmb.items()},
        reconstructions=reconstructions,
        lensing=settings.lensing.label if settings.lensing else None,
        tau_nl=settings.tau_nl.label if settings.tau_nl else None,
        comparisons=_compared_pairs(settings),
        covariance=settings.covariance,
        held_out=[HeldOut(g.count, truth_of(g, settings, fiducial)) for g in settings.held_out],
        blind=settings.blind,
        other_noise_allowed=settings.mismatch_allowed is not None,
        fewest_modes={
            name: own.fewest_modes for name, own in [*settings.cmb.items(), *binned.items()]
        },
        provenance=settings.model_dump(mode="json", exclude_none=True),
    )


def _reconstruction(
    wanted: ReconstructionSettings, maps: NamedMaps, known: dict[str, Filter]
) -> Reconstruction:
    """Return one reconstruction. Its filters are those that are ``known``, where they are equal."""
    settings, sims = maps.settings, maps.sims(wanted.maps)
    solver, splits = settings.observed(wanted.maps).filter, len(sims.instrument.noises)
    if wanted.across_splits and splits == 1:
        raise InputError("across_splits needs two splits or more")
    optimal = partial(AnisotropicFilter, tolerance=solver.tolerance)
    kind = optimal if solver.kind == "optimal" else IsotropicFilter
    filters = []
    for fields in wanted.estimators:
        own = kind(
            sims,
            wanted.cmb_range,
            fields=fields,
            polarization_ell_range=wanted.polarization_range,
            joint=wanted.joint_filter,
            b_modes=wanted.b_modes,
            pairing=wanted.pairing(splits),
        )
        filters.append(known.setdefault(repr([sims.identity, own.identity]), own))
    if count := settings.simulations.power_matching:
        sims = maps.once(Matched(sims, count, kind))
    shared: dict[str, Any] = {"lmax": wanted.lmax, "hardened_against": wanted.blind_to}
    shared |= wanted.model_dump(include={"map_lmax"})
    if wanted.source == "rotation":
        return Reconstruction(sims, filters[0], ROTATION, bins=wanted.bins.bins, **shared)
    if wanted.source == "modulation":
        shared |= wanted.model_dump(include={"n0", "modulated"})
        bins = Bins.from_edges([wanted.range[0], wanted.range[1] + 1])
        second = filters[1] if filters[1:] else None
        return ModulationReconstruction(sims, filters[0], bins=bins, second_filter=second, **shared)
    shared |= wanted.model_dump(
        include={"n0", "n1_pairs", "monte_carlo_normalization", "linear_corrections"}
    )
    shared["gradient_weights"] = wanted.weights == "gradient"
    return LensingReconstruction(sims, filters[0], bins=wanted.bins.bins, **shared)


def _compared_pairs(settings: BuildSettings) -> list[tuple[str, str]]:
    """Return the pairs of reconstructions whose difference is tested, each once.

    A reconstruction is compared with its ``compared_with``, or else with the first of its source.
    Temperature is also compared with polarization, where little else sets two apart.
    """
    named, pairs = settings.named, []
    for name, own in named.items():
        peers = [other for other in named if named[other].source == own.source]
        wanted = peers[:1] if own.compared_with is None else own.compared_with
        pairs += [(name, other) for other in wanted if other != name]
    for (first, a), (second, b) in permutations(named.items(), 2):
        is_plain = () not in (a.compared_with, b.compared_with) and not a.hardened_against
        is_alike = (a.source, a.maps, a.cmb_range) == (b.source, b.maps, b.cmb_range)
        if is_plain and is_alike and (a.estimator, b.estimator) == ("temperature", "polarization"):
            pairs.append((first, second))
    return [pair for n, pair in enumerate(pairs) if not {pair, pair[::-1]} & set(pairs[:n])]
