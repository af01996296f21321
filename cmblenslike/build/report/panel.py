"""One picture of the report."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeAlias

from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

Panel: TypeAlias = Callable[[SubFigure], None]
_Arguments = ParamSpec("_Arguments")


def panel(
    draw: Callable[Concatenate[Axes, _Arguments], None],
    /,
    *args: _Arguments.args,
    **kwargs: _Arguments.kwargs,
) -> Panel:
    """Return the panel of one pair of axes, on which ``draw`` is called with these arguments."""
    return lambda figure: draw(figure.add_subplot(), *args, **kwargs)
