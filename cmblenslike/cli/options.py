"""The arguments and options that several commands share."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer


def _expanded(path: Path | None) -> Path | None:
    if path is None:
        return None
    from cmblenslike.base.files import user_path

    return user_path(path)


path_argument = partial(typer.Argument, callback=_expanded)
path_option = partial(typer.Option, callback=_expanded)

SettingsFile = Annotated[Path, path_argument(help="A YAML settings file.")]
DataSetName = Annotated[str, typer.Argument(help="A bundled name, or the path of a data set.")]
DataSetOutput = Annotated[Path, path_option("--output", "-o", help="The data set to write.")]
DataFolder = Annotated[
    Path | None, path_option(help="Where relative paths start, if not at the settings file.")
]
PackagesPath = Annotated[
    Path | None, path_option("--packages-path", "-p", help="Where cobaya-install put the data.")
]
CambRun = Annotated[Path, path_argument(help="A cobaya input that uses CAMB.")]
Prefix = Annotated[Path | None, path_option("--output", "-o", help="The output's prefix.")]
CallFolder = Annotated[Path | None, path_option(help="Where CAMB's results are kept.")]
MaxCalls = Annotated[int, typer.Option(help="Give up after this many CAMB calls.")]
Tolerance = Annotated[float, typer.Option(help="The limit on the surrogate's error in chi^2.")]
_MODELS = "mnu, neff, omk, running, w, w0wa, alens or r, or several joined by +; repeatable."
Models = Annotated[list[str] | None, typer.Option("--model", "-m", help=f"Also free {_MODELS}")]
Rivals = Annotated[list[str], typer.Option("--model", "-m", help=f"An extension: {_MODELS}")]
Force = Annotated[bool, typer.Option("--force", "-f", help="Replace what is already there.")]
