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
    from cmblenslike.base.files import require_writable
    from cmblenslike.plots import chains, command, dataset, figure, points

    figure.require_picture_writable(output, replace=force)
    if command.are_chains(inputs, best_fit=best_fit):
        command.refuse({"--panel": panel, "--bin-width": bin_width, "--lmax": lmax}, "a triangle")
        if table:
            require_writable(table, replace=force)
        marked = dict(map(command.read_marker, marker or ()))
        limits = chains.plot_chains(
            inputs, output, params=param, burn_in=burn_in, labels=label, markers=marked, table=table
        )
        print(f"{limits}\nWrote {table}" if table else limits)
    else:
        command.refuse({"--param": param, "--marker": marker, "--table": table}, "bandpowers")
        if not command.draws_tests(inputs, panel or (), output):
            data, model = command.bandpowers(inputs, packages_path, best_fit=best_fit)
            width = points.BIN_WIDTH if bin_width is None else bin_width
            dataset.plot_dataset(
                data, output, model=model, panels=panel, labels=label, bin_width=width, lmax=lmax
            )
    print(f"Wrote {output}")
