"""The commands that work on maps."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cmblenslike.cli.options import (
    DataSetOutput,
    Force,
    SettingsFile,
    path_argument,
    path_option,
)

commands = typer.Typer()


@commands.command()
def build(
    settings: SettingsFile,
    output: DataSetOutput,
    store: Annotated[
        Path | None,
        path_option(help="Where finished work is kept. [default: OUTPUT's name.store]"),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only print time, memory and disk.")
    ] = False,
    maps: Annotated[
        Path | None, path_option(help="A folder for each reconstruction as FITS files.")
    ] = None,
    map_simulations: Annotated[
        int, typer.Option(help="How many simulations go there too, each with its input.")
    ] = 0,
    force: Force = False,
) -> None:
    """Make a data set and a report from maps and simulations. Run it again to carry on."""
    from cmblenslike.build.assemble.memory import describe_cost, memory_for_skies
    from cmblenslike.build.parallel import Ranks
    from cmblenslike.build.products import map_outputs
    from cmblenslike.build.run import build_to_file, estimate_cost
    from cmblenslike.build.settings import BuildSettings

    wanted, folder = BuildSettings.from_file(settings), store or output.with_suffix(".store")
    with memory_for_skies(wanted, processes=Ranks.from_environment().on_this_node):
        if dry_run:
            map_outputs(maps, wanted, simulations=map_simulations, replace=True)
            summary: str | None = describe_cost(wanted, partial(estimate_cost, wanted, folder))
        else:
            summary = build_to_file(
                wanted, output, folder, replace=force, maps=maps, map_simulations=map_simulations
            )
    if summary:
        print(summary)


@commands.command()
def unblind(
    dataset: Annotated[Path, path_argument(help="The data set of a blind build.")],
    output: DataSetOutput,
    note: Annotated[str, typer.Option(help="Text to record with this step.")] = "",
    maps: Annotated[
        Path | None, path_option(help="The blind build's --maps, where the data's are opened too.")
    ] = None,
    force: Force = False,
) -> None:
    """Open a blind build's data set, report and maps, and record that in the data set."""
    from cmblenslike.build.unblinding import unblind_to_file

    print(unblind_to_file(dataset, output, note=note, maps=maps, replace=force))
