"""The commands that make, describe and export data sets with no maps."""

from pathlib import Path
from typing import Annotated

import typer

from cmblenslike.cli.options import (
    DataFolder,
    DataSetName,
    DataSetOutput,
    Force,
    SettingsFile,
    path_argument,
    path_option,
)

commands = typer.Typer()


@commands.command()
def forecast(
    settings: SettingsFile, output: DataSetOutput, data: DataFolder = None, force: Force = False
) -> None:
    """Make a simulated data set from an experiment's numbers."""
    from cmblenslike.base.files import require_writable
    from cmblenslike.forecast import forecast
    from cmblenslike.forecast_settings import ForecastSettings

    require_writable(output, replace=force)
    forecast(ForecastSettings.from_file(settings, folder=data)).save(output)
    print(f"Wrote {output}")


@commands.command()
def join(
    settings: SettingsFile, output: DataSetOutput, data: DataFolder = None, force: Force = False
) -> None:
    """Make a data set from published bandpowers."""
    from cmblenslike.base.files import require_writable
    from cmblenslike.join import join
    from cmblenslike.join_settings import JoinSettings

    require_writable(output, replace=force)
    join(JoinSettings.from_file(settings, folder=data)).save(output)
    print(f"Wrote {output}")


@commands.command()
def export(
    dataset: DataSetName,
    format: Annotated[str, typer.Option(help="sacc, cmblikes or text.")],
    output: Annotated[Path, path_option("--output", "-o", help="The file or folder to write.")],
    force: Force = False,
) -> None:
    """Write a data set for other tools."""
    from cmblenslike.dataset.file import load
    from cmblenslike.export import export

    written = export(load(dataset), output, format=format, replace=force)
    more = len(written.files) - 1
    print(f"Wrote {written.files[0]}" + (f" and {more} more files" if more else ""))
    print("This format cannot hold:", *written.omissions, sep="\n- ")


@commands.command()
def info(
    dataset: DataSetName,
    tau_nl_range: Annotated[
        tuple[int, int] | None, typer.Option(help="The lowest and highest L for tau_NL.")
    ] = None,
    settings: Annotated[
        bool, typer.Option("--settings", help="Also show the settings that made it.")
    ] = False,
) -> None:
    """Give a data set's results, and describe it."""
    from cmblenslike.dataset.file import load, load_even_if_blind
    from cmblenslike.summary import summary_text

    cut = load(dataset).cut({"tau_nl": tau_nl_range}) if tau_nl_range else None
    print(summary_text(cut or load_even_if_blind(dataset), settings=settings))


@commands.command()
def examples(folder: Annotated[Path, path_argument()] = Path(), force: Force = False) -> None:
    """Copy the example runs to yaml/ and the example settings to data/settings/."""
    from cmblenslike.dataset.bundled import copy_examples

    for path in copy_examples(folder, replace=force):
        print(f"Wrote {path}")
