"""The entry points of a build from settings."""

import dataclasses
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from cmblenslike.base.files import user_path
from cmblenslike.build.assemble import pipeline_of
from cmblenslike.build.assemble.maps import NamedMaps, Survey
from cmblenslike.build.assemble.memory import require_room
from cmblenslike.build.migration import Migration, with_earlier_skies
from cmblenslike.build.outputs import Outputs, figures_of
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.pipeline import Cost
from cmblenslike.build.products import map_outputs
from cmblenslike.build.reduce.reduction import BuildResult
from cmblenslike.build.sealing import sealed_file
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.blind import BlindDataSet
from cmblenslike.theory.cosmology import Fiducial


def build(
    settings: BuildSettings,
    store: Path,
    *,
    fiducial: Fiducial | None = None,
    ranks: Ranks = Ranks(),  # noqa: B008
    progress: bool = True,
) -> BuildResult | None:
    """Make a data set from maps and simulations, doing only what ``store`` does not yet hold.

    The input is checked first. Then each sky is read or simulated, filtered, reconstructed and
    stored, so a build that was stopped carries on where it was. Last, the stored skies are combined
    into bandpowers and their covariance.

    Parameters
    ----------
    settings
        The maps, the simulations and the bandpowers, as from ``BuildSettings.from_file``.
    store
        The folder for finished work, which is made if need be. Several builds may share one.
    fiducial
        Spectra that take the place of the settings' ``cosmology``.
    ranks
        The processes that share the skies: by default, this one alone. Under ``mpiexec``, every
        rank passes ``Ranks.from_environment()``.
    progress
        Whether one rank shows its progress on standard error.

    Returns
    -------
    BuildResult or None
        The result on the first rank, and None on the others. ``result.dataset.save(path)`` writes
        the data set, and ``result.stored.save(path)`` does so even if it is blind.

    Raises
    ------
    InputError
        If a file is unreadable or does not fit the settings, the build cannot fit in memory, or the
        simulations contradict its covariance. Finished skies are kept. With several ranks, any
        error is printed and ends the job instead.
    """
    with ranks.failing_together(), threadpool_limits(ranks.threads):
        store = user_path(store)
        require_room(settings, store, processes=ranks.on_this_node)
        survey = Survey.of(settings, fiducial, ranks)
        settings = ranks.on_first(partial(with_earlier_skies, survey, store))
        survey = dataclasses.replace(survey, settings=settings)
        maps = NamedMaps(survey, store, ranks, progress=progress)
        pipeline = pipeline_of(maps)
        ranks.on_first(Migration(maps, pipeline, store).carry_out)
    return pipeline.run(store, ranks, progress=progress)


def build_to_file(
    settings: BuildSettings,
    output: Path,
    store: Path,
    *,
    replace: bool = False,
    maps: Path | None = None,
    map_simulations: int = 0,
) -> str | None:
    """Build on every rank of this job, and write the data set with its figures beside it.

    Parameters
    ----------
    settings, store
        As for `build`.
    output
        The data set's file. The report of ``a.npz`` is ``a.report.png``.
    replace
        Whether a data set that is already at ``output`` may be replaced, and files in ``maps``.
    maps
        A folder in which each reconstruction is written as FITS files, for cross-correlation.
    map_simulations
        How many simulations are written there too, each with its input.

    Returns
    -------
    str or None
        The checks that the build made, as text, on the first rank. None on the others.
    """
    ranks = Ranks.from_environment()
    with ranks.failing_together():
        outputs = Outputs.at(output, replace=replace)
        products = map_outputs(maps, settings, simulations=map_simulations, replace=replace)
    result = build(settings, store, ranks=ranks)
    if result is None:
        return None
    from cmblenslike.build.checks import describe_checks
    from cmblenslike.build.report import plot_report

    stored, report = result.stored, None
    if isinstance(stored, BlindDataSet):
        draw = partial(plot_report, dataclasses.replace(result, stored=stored.unblind()))
        stored = dataclasses.replace(stored, report=sealed_file(stored, "report.png", draw))
    else:
        report = partial(plot_report, result)
    kept = f"No work is lost: run it again with another --output and with --store {store}"
    finish = partial(outputs.write, stored.save, figures_of(stored, report), kept)
    # The data set comes last, since a build that finds it there refuses to start.
    written = products.write(result, finish) if products else [finish()]
    return "\n".join([describe_checks(result), *written])


def estimate_cost(settings: BuildSettings, store: Path) -> Cost:
    """Check the input, time one task of each kind that is left, and write nothing.

    Parameters
    ----------
    settings, store
        As for `build`.
    """
    store, survey = user_path(store), Survey.of(settings, None, Ranks())
    settings = with_earlier_skies(survey, store)
    maps = NamedMaps(dataclasses.replace(survey, settings=settings), None, Ranks())
    pipeline = pipeline_of(maps)
    moves = Migration(maps, pipeline, store).moves
    return pipeline.cost(store, also_done={wanted.store.path(task) for wanted, task, *_ in moves})
