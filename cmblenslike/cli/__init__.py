"""The ``cmblenslike`` command. Each subcommand imports what it needs when it runs."""

import sys
import warnings
from pathlib import Path
from typing import Any

import typer

from cmblenslike.base.errors import InputError
from cmblenslike.cli import builds, datasets, figures, reference, runs

app = typer.Typer(
    help="Make, inspect and sample joint CMB, lensing and tau_NL data sets.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for topic in (datasets, builds, reference, runs, figures):
    app.add_typer(topic.commands)

_RUNS_COBAYA = ("sample", "best-fit", "profile", "compare", "consistency", "fisher", "plot")


@app.callback()
def _start(context: typer.Context) -> None:
    if context.invoked_subcommand in _RUNS_COBAYA:
        from cmblenslike.base.cobaya_start import skip_compilation

        skip_compilation()


_with_location = warnings.formatwarning


def _format_warning(
    message: Warning | str, category: type[Warning], filename: str, *where: Any, **more: Any
) -> str:
    """Give a warning of ours as one plain line, and any other as Python does."""
    is_our_class = category.__module__.partition(".")[0] == "cmblenslike"
    package = Path(__file__).parents[1]
    from_our_code = category is UserWarning and Path(filename).is_relative_to(package)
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
