"""The command that draws figures."""

from pathlib import Path
from typing import Annotated

import typer

from cmblenslike.cli.options import (
    Force,
    PackagesPath,
    path_option,
)

commands = typer.Typer()


@commands.command()
def plot(
    inputs: Annotated[
        list[str],
        typer.Argument(help="Data sets and cobaya inputs, or chains and Fisher forecasts."),
    ],
    output: Annotated[Path, path_option("--output", "-o", help="A .png or .pdf file to write.")],
    label: Annotated[
        list[str] | None, typer.Option(help="The name of each chain or experiment; repeatable.")
    ] = None,
    panel: Annotated[
        list[str] | None,
        typer.Option(
            help="tt, te, ee, bb, pp, correlation or tau_nl; repeatable. "
            "Or, alone, a build's null_tests or series."
        ),
    ] = None,
    bin_width: Annotated[
        int | None, typer.Option(help="Average narrower CMB bins to this width. [default: 30]")
    ] = None,
    lmax: Annotated[int | None, typer.Option(help="Leave out bandpowers past this.")] = None,
    best_fit: Annotated[
        bool, typer.Option("--best-fit", help="Draw a run's bandpowers over its best fit.")
    ] = False,
    packages_path: PackagesPath = None,
    param: Annotated[
        list[str] | None, typer.Option(help="A parameter to show; repeatable.")
    ] = None,
    marker: Annotated[
        list[str] | None, typer.Option(help="NAME=VALUE of the reference model; repeatable.")
    ] = None,
    burn_in: Annotated[float, typer.Option(help="The fraction of each chain to drop.")] = 0.3,
    table: Annotated[Path | None, path_option(help="A LaTeX file to write the limits to.")] = None,
    force: Force = False,
) -> None:
    """Draw bandpowers over a model, or a triangle of chains with their limits."""
    from cmblenslike.plots.command import PlotCommand

    command = PlotCommand(
        inputs=inputs,
        labels=label,
        panels=panel,
        bin_width=bin_width,
        lmax=lmax,
        best_fit=best_fit,
        packages_path=packages_path,
        params=param,
        markers=marker,
        burn_in=burn_in,
        table=table,
    )
    print(command.run(output, replace=force))
