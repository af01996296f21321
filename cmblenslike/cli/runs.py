"""The commands that take a cobaya input."""

from pathlib import Path
from typing import Annotated

import typer

from cmblenslike.cli.options import (
    CallFolder,
    CambRun,
    Force,
    MaxCalls,
    Models,
    PackagesPath,
    Prefix,
    Rivals,
    Tolerance,
    path_argument,
    path_option,
)

commands = typer.Typer()


@commands.command()
def sample(
    run: CambRun,
    model: Models = None,
    output: Prefix = None,
    packages_path: PackagesPath = None,
    store: CallFolder = None,
    tolerance: Tolerance = 0.1,
    max_calls: MaxCalls = 1000,
    resume: Annotated[bool, typer.Option("--resume", "-r", help="Carry on with a chain.")] = False,
    force: Force = False,
) -> None:
    """Sample on a surrogate for CAMB, and check the chain against CAMB itself."""
    from cmblenslike.sampling.run import sample

    sample(
        run,
        models=model or (),
        output=output,
        packages_path=packages_path,
        store=store,
        tolerance=tolerance,
        max_calls=max_calls,
        force=force,
        resume=resume,
    )


@commands.command()
def best_fit(
    run: CambRun,
    model: Models = None,
    output: Prefix = None,
    packages_path: PackagesPath = None,
    store: CallFolder = None,
    tolerance: Tolerance = 0.1,
    max_calls: MaxCalls = 1000,
    force: Force = False,
) -> None:
    """Print a run's best fit and each block's chi^2, found on a surrogate and checked by CAMB."""
    from cmblenslike.sampling.best_fit import best_fit

    _print_once(
        best_fit(
            run,
            models=model or (),
            output=output,
            packages_path=packages_path,
            store=store,
            tolerance=tolerance,
            max_calls=max_calls,
            force=force,
        )
    )


@commands.command()
def profile(
    run: CambRun,
    parameter: Annotated[str, typer.Argument(help="One of the run's sampled parameters.")],
    model: Models = None,
    output: Prefix = None,
    packages_path: PackagesPath = None,
    store: CallFolder = None,
    tolerance: Tolerance = 0.1,
    max_calls: MaxCalls = 1000,
    force: Force = False,
) -> None:
    """Print a parameter's profile likelihood and its intervals, which allow for its bounds."""
    from cmblenslike.sampling.best_fit import profile

    _print_once(
        profile(
            run,
            parameter,
            models=model or (),
            output=output,
            packages_path=packages_path,
            store=store,
            tolerance=tolerance,
            max_calls=max_calls,
            force=force,
        )
    )


@commands.command()
def compare(
    run: CambRun,
    model: Rivals,
    output: Prefix = None,
    packages_path: PackagesPath = None,
    store: CallFolder = None,
    table: Annotated[Path | None, path_option(help="A LaTeX file to write the table to.")] = None,
    tolerance: Tolerance = 0.1,
    max_calls: MaxCalls = 1000,
    force: Force = False,
) -> None:
    """Print each extension's limits, delta chi^2 and evidence. Run it again to carry on."""
    from cmblenslike.sampling.compare import compare

    _print_once(
        compare(
            run,
            model,
            output=output,
            packages_path=packages_path,
            store=store,
            table=table,
            tolerance=tolerance,
            max_calls=max_calls,
            force=force,
        )
    )


def _print_once(result: object) -> None:
    from cobaya import mpi

    if mpi.is_main_process():
        print(result)


@commands.command()
def consistency(
    source: Annotated[
        str, typer.Argument(help="A cobaya input, or a data set to test at its fiducial cosmology.")
    ],
    model: Models = None,
    packages_path: PackagesPath = None,
    plot: Annotated[Path | None, path_option(help="A .png or .pdf file for the figure.")] = None,
    force: Force = False,
) -> None:
    """Test each block's fit, and whether experiments and the two lensing amplitudes agree."""
    from cmblenslike.analysis.consistency import consistency
    from cmblenslike.base.errors import InputError
    from cmblenslike.cobaya_input import read_run
    from cmblenslike.dataset.file import is_dataset, load
    from cmblenslike.extensions import extended

    if plot:
        from cmblenslike.plots.consistency import plot_consistency
        from cmblenslike.plots.figure import require_picture_writable

        require_picture_writable(plot, replace=force)
    if not is_dataset(source):
        info = extended(read_run(Path(source), packages_path=packages_path), model or ())
        result = consistency(info, progress=True)
    elif model:
        raise InputError(f"--model needs a cobaya input: the cosmology of {source} is held fixed")
    else:
        result = consistency(load(source))
    print(result)
    if plot:
        plot_consistency(result, plot)
        print(f"Wrote {plot}")


@commands.command()
def fisher(
    run: Annotated[Path, path_argument(help="A cobaya input.")],
    model: Models = None,
    packages_path: PackagesPath = None,
    bias: Annotated[
        list[str] | None,
        typer.Option(help="A true sky that the run lacks: NAME=VALUE or a .yaml; repeatable."),
    ] = None,
    output: Annotated[
        Path | None, path_option("--output", "-o", help="The prefix of the matrix's files.")
    ] = None,
    plot: Annotated[Path | None, path_option(help="A .png or .pdf file for the ellipses.")] = None,
    force: Force = False,
) -> None:
    """Print a run's Fisher errors with and without the cross terms, and any biases."""
    from cmblenslike.analysis.fisher_bias import bias_of, read_truth, true_run
    from cmblenslike.analysis.fisher_run import derivatives
    from cmblenslike.cobaya_input import read_run
    from cmblenslike.extensions import extended
    from cmblenslike.formats.getdist_gaussian import require_gaussian_writable, write_gaussian
    from cmblenslike.likelihood.cobaya_base import reading_data_once

    info = extended(read_run(run, packages_path=packages_path), model or ())
    if output:
        require_gaussian_writable(output, replace=force)
    if plot:
        from cmblenslike.plots import chains, figure, posteriors

        figure.require_picture_writable(plot, replace=force)
    with reading_data_once():
        truths = {text: true_run(info, read_truth(text)) for text in bias or ()}
        found = derivatives(info, progress=True)
        biases = {text: bias_of(found.forecast, truth) for text, truth in truths.items()}
    print(found.errors())
    for text, shifts in biases.items():
        print(f"\nBias if the sky follows {text}\n{shifts}")
    if output:
        write_gaussian(found.forecast.to_getdist(), output)
        print(f"Wrote {output}.covmat, .cov, .means and .paramnames")
    if plot:
        ellipses = posteriors.Posterior(f"Fisher forecast: {run.stem}", found.forecast.to_getdist())
        drawn = chains.triangle([ellipses], markers=found.forecast.centre)
        figure.save_figure(drawn, plot, bbox_inches="tight")
        print(f"Wrote {plot}")
