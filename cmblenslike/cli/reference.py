"""The command that describes the keys of a settings file."""

from enum import StrEnum
from typing import Annotated

import typer

commands = typer.Typer()
Builder = StrEnum("Builder", ["forecast", "build", "join"])


@commands.command()
def settings(
    command: Annotated[Builder, typer.Argument(help="Whose settings file to describe.")],
    key: Annotated[str | None, typer.Argument(help="Only this one, such as mask.")] = None,
) -> None:
    """Print the meaning and the default of every key of a settings file."""
    from cmblenslike.base.settings import Settings
    from cmblenslike.base.settings_reference import reference
    from cmblenslike.build.settings import BuildSettings
    from cmblenslike.forecast_settings import ForecastSettings
    from cmblenslike.join_settings import JoinSettings

    roots: tuple[type[Settings], ...] = ForecastSettings, BuildSettings, JoinSettings
    root = dict(zip(Builder, roots, strict=True))[command]
    typer.echo(reference(root, f"The settings of a {command}", key))
