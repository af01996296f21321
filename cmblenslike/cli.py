"""The ``cmblenslike`` command. Each subcommand imports what it needs when it runs."""

import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from cmblenslike.base.errors import InputError

app = typer.Typer(
    help="Make, inspect and sample joint CMB, lensing and tau_NL data sets.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _expanded(path: Path | None) -> Path | None:
    if path is None:
        return None
    from cmblenslike.base.files import user_path

    return user_path(path)


_path_argument = partial(typer.Argument, callback=_expanded)
_path_option = partial(typer.Option, callback=_expanded)

SettingsFile = Annotated[Path, _path_argument(help="A YAML settings file.")]
DataSetName = Annotated[str, typer.Argument(help="A bundled name, or the path of a data set.")]
DataSetOutput = Annotated[Path, _path_option("--output", "-o", help="The data set to write.")]
DataFolder = Annotated[
    Path | None, _path_option(help="Where relative paths start, if not at the settings file.")
]
PackagesPath = Annotated[
    Path | None, _path_option("--packages-path", "-p", help="Where cobaya-install put the data.")
]
CambRun = Annotated[Path, _path_argument(help="A cobaya input that uses CAMB.")]
Prefix = Annotated[Path | None, _path_option("--output", "-o", help="The output's prefix.")]
CallFolder = Annotated[Path | None, _path_option(help="Where CAMB's results are kept.")]
MaxCalls = Annotated[int, typer.Option(help="Give up after this many CAMB calls.")]
Force = Annotated[bool, typer.Option("--force", "-f", help="Replace what is already there.")]


_RUNS_COBAYA = ("sample", "best-fit", "profile", "fisher", "plot")


@app.callback()
def _start(context: typer.Context) -> None:
    if context.invoked_subcommand in _RUNS_COBAYA:
        from cmblenslike.base.cobaya_start import skip_compilation

        skip_compilation()


@app.command()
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


@app.command()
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


@app.command()
def export(
    dataset: DataSetName,
    format: Annotated[str, typer.Option(help="sacc, cmblikes or text.")],
    output: Annotated[Path, _path_option("--output", "-o", help="The file or folder to write.")],
    force: Force = False,
) -> None:
    """Write a data set for other tools."""
    from cmblenslike.dataset.file import load
    from cmblenslike.export import export

    written = export(load(dataset), output, format=format, replace=force)
    more = len(written.files) - 1
    print(f"Wrote {written.files[0]}" + (f" and {more} more files" if more else ""))
    print("This format cannot hold:", *written.omissions, sep="\n- ")


@app.command()
def build(
    settings: SettingsFile,
    output: DataSetOutput,
    store: Annotated[
        Path | None,
        _path_option(help="Where finished work is kept. [default: OUTPUT's name.store]"),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only print time, memory and disk.")
    ] = False,
    maps: Annotated[
        Path | None, _path_option(help="A folder for each reconstruction as FITS files.")
    ] = None,
    map_simulations: Annotated[
        int, typer.Option(help="How many simulations go there too, each with its input.")
    ] = 0,
    force: Force = False,
) -> None:
    """Make a data set and a report from maps and simulations. Run it again to carry on."""
    from cmblenslike.build.memory import describe_cost
    from cmblenslike.build.products import map_outputs
    from cmblenslike.build.run import build_to_file, estimate_cost
    from cmblenslike.build.settings import BuildSettings

    wanted, folder = BuildSettings.from_file(settings), store or output.with_suffix(".store")
    if dry_run:
        map_outputs(maps, wanted, simulations=map_simulations, replace=True)
        print(describe_cost(wanted, partial(estimate_cost, wanted, folder)))
    elif summary := build_to_file(
        wanted, output, folder, replace=force, maps=maps, map_simulations=map_simulations
    ):
        print(summary)


@app.command()
def sample(
    run: CambRun,
    output: Prefix = None,
    packages_path: PackagesPath = None,
    store: CallFolder = None,
    max_calls: MaxCalls = 1000,
    resume: Annotated[bool, typer.Option("--resume", "-r", help="Carry on with a chain.")] = False,
    force: Force = False,
) -> None:
    """Sample on a surrogate for CAMB, and check the chain against CAMB itself."""
    from cmblenslike.sampling.run import sample

    sample(
        run,
        output=output,
        packages_path=packages_path,
        store=store,
        max_calls=max_calls,
        force=force,
        resume=resume,
    )


@app.command()
def best_fit(
    run: CambRun,
    output: Prefix = None,
    packages_path: PackagesPath = None,
    store: CallFolder = None,
    max_calls: MaxCalls = 1000,
    force: Force = False,
) -> None:
    """Print a run's best fit and each block's chi^2, found on a surrogate and checked by CAMB."""
    from cmblenslike.sampling.best_fit import best_fit

    _print_once(
        best_fit(
            run,
            output=output,
            packages_path=packages_path,
            store=store,
            max_calls=max_calls,
            force=force,
        )
    )


@app.command()
def profile(
    run: CambRun,
    parameter: Annotated[str, typer.Argument(help="One of the run's sampled parameters.")],
    output: Prefix = None,
    packages_path: PackagesPath = None,
    store: CallFolder = None,
    max_calls: MaxCalls = 1000,
    force: Force = False,
) -> None:
    """Print a parameter's profile likelihood and its intervals, which allow for its bounds."""
    from cmblenslike.sampling.best_fit import profile

    _print_once(
        profile(
            run,
            parameter,
            output=output,
            packages_path=packages_path,
            store=store,
            max_calls=max_calls,
            force=force,
        )
    )


def _print_once(result: object) -> None:
    from cobaya import mpi

    if mpi.is_main_process():
        print(result)


@app.command()
def fisher(
    run: Annotated[Path, _path_argument(help="A cobaya input.")],
    packages_path: PackagesPath = None,
    bias: Annotated[
        list[str] | None,
        typer.Option(help="A true sky that the run lacks: NAME=VALUE or a .yaml; repeatable."),
    ] = None,
    output: Annotated[
        Path | None, _path_option("--output", "-o", help="The prefix of the matrix's files.")
    ] = None,
    plot: Annotated[Path | None, _path_option(help="A .png or .pdf file for the ellipses.")] = None,
    force: Force = False,
) -> None:
    """Print a run's Fisher errors with and without the cross terms, and any biases."""
    from cmblenslike.analysis.fisher_bias import bias_of, read_truth, true_run
    from cmblenslike.analysis.fisher_run import derivatives
    from cmblenslike.cobaya_input import read_run
    from cmblenslike.formats.getdist_gaussian import require_gaussian_writable, write_gaussian
    from cmblenslike.likelihood.cobaya_base import reading_data_once

    info = read_run(run, packages_path=packages_path)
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
        figure.save_figure(chains.triangle([ellipses]), plot, bbox_inches="tight")
        print(f"Wrote {plot}")


@app.command()
def info(
    dataset: DataSetName,
    tau_nl_range: Annotated[
        tuple[int, int] | None, typer.Option(help="The lowest and highest L for tau_NL.")
    ] = None,
) -> None:
    """Describe a data set."""
    from cmblenslike.dataset.file import load, load_even_if_blind
    from cmblenslike.summary import summary_text

    if tau_nl_range:
        print(summary_text(load(dataset).cut({"tau_nl": tau_nl_range})))
    else:
        print(summary_text(load_even_if_blind(dataset)))


@app.command()
def unblind(
    dataset: Annotated[Path, _path_argument(help="The data set of a blind build.")],
    output: DataSetOutput,
    note: Annotated[str, typer.Option(help="Text to record with this step.")] = "",
    force: Force = False,
) -> None:
    """Open the seal of a blind data set, and record that in it."""
    from cmblenslike.base.files import require_writable
    from cmblenslike.dataset.blind import BlindDataSet
    from cmblenslike.dataset.file import load_even_if_blind

    require_writable(output, replace=force)
    blind = load_even_if_blind(dataset)
    if not isinstance(blind, BlindDataSet):
        raise InputError(f"{dataset} is not blind")
    blind.unblind(note).save(output)
    print(f"Wrote {output}. `cmblenslike info` now shows its results")


@app.command()
def plot(
    inputs: Annotated[
        list[str],
        typer.Argument(help="Data sets and cobaya inputs, or chains and Fisher forecasts."),
    ],
    output: Annotated[Path, _path_option("--output", "-o", help="A .png or .pdf file to write.")],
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
    burn_in: Annotated[float, typer.Option(help="The fraction of each chain to drop.")] = 0.3,
    table: Annotated[Path | None, _path_option(help="A LaTeX file to write the limits to.")] = None,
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
        burn_in=burn_in,
        table=table,
    )
    print(command.run(output, replace=force))


@app.command()
def examples(folder: Annotated[Path, _path_argument()] = Path(), force: Force = False) -> None:
    """Copy the example runs to yaml/ and the example settings to data/settings/."""
    from cmblenslike.dataset.bundled import copy_examples

    for path in copy_examples(folder, replace=force):
        print(f"Wrote {path}")


_with_location = warnings.formatwarning


def _format_warning(
    message: Warning | str, category: type[Warning], filename: str, *where: Any, **more: Any
) -> str:
    """Give a warning of ours as one plain line, and any other as Python does."""
    is_our_class = category.__module__.partition(".")[0] == __package__
    from_our_code = category is UserWarning and Path(filename).is_relative_to(Path(__file__).parent)
    if is_our_class or from_our_code:
        return f"cmblenslike: warning: {' '.join(str(message).split())}\n"
    return _with_location(message, category, filename, *where, **more)


def main() -> None:
    """Run the command line, and show a fault in the input as one message."""
    warnings.formatwarning = _format_warning
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"cmblenslike: {error}")
    except MemoryError as error:
        from cmblenslike.base.limits import memory_limit

        sys.exit(f"cmblenslike: out of memory ({str(error) or 'no size given'}); {memory_limit()}")
