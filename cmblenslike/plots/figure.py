"""What our figures share."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.base.files import atomic_write, require_writable, short_digest, user_path

LABELS = {name: rf"$D_\ell^{{{name.upper()}}}$ [$\mu$K$^2$]" for name in ("tt", "te", "ee", "bb")}
LABELS["pp"] = r"$[L(L+1)]^2 C_L^{\phi\phi} / 2\pi$"
COLUMN_WIDTH, PAGE_WIDTH = 3.4, 7.1
"""Those of a journal with two columns, in inches."""
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")
"""Okabe and Ito's, which readers who are colour-blind can tell apart."""
_JOURNAL_STYLE: dict[Any, Any] = {
    "figure.dpi": 200,
    "font.family": "STIXGeneral",  # It comes with matplotlib, and matches Times.
    "mathtext.fontset": "stix",
    "font.size": 9,
    "legend.frameon": False,
    "axes.titlesize": "medium",
    "lines.linewidth": 1,
    "axes.linewidth": 0.6,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
}


def journal_style() -> AbstractContextManager[None]:
    """Return a context in which new figures have a journal's fonts and ticks."""
    return rc_context(_JOURNAL_STYLE)


def image_format(output: Path) -> str:
    """Return the format that the name of ``output`` asks for, if it can be written."""
    require_writable(output)
    suffix = output.suffix.removeprefix(".").lower()
    require_choice(f"the format of {output}", suffix, FigureCanvasBase.filetypes)
    return suffix


@contextmanager
def figure_in(output: Path, *, size: tuple[float, float], title: str) -> Iterator[Figure]:
    """Give a figure to draw on, which needs no display, and write it to ``output``."""
    image_format(output)
    figure = Figure(figsize=size, layout="constrained", dpi=110)
    figure.suptitle(title, parse_math=False)
    yield figure
    save_figure(figure, output)


@contextmanager
def page_in(output: Path, *, height: float, title: str) -> Iterator[Figure]:
    """Give a figure in `journal_style` that is a page wide, and write it to ``output``."""
    with journal_style():
        figure = Figure(figsize=(PAGE_WIDTH, height), layout="constrained")
        figure.suptitle(title)
        yield figure
        save_figure(figure, output)


def save_figure(figure: Figure, output: Path | str, **options: Any) -> None:
    """Write a figure atomically, with its fonts embedded as TrueType, which journals ask for.

    Parameters
    ----------
    figure
        The figure.
    output
        The file to write or replace. Its suffix, such as ``.png`` or ``.pdf``, sets the format.
    **options
        Those of matplotlib's ``savefig``, such as ``dpi``.
    """
    output = user_path(output)
    suffix, signature = image_format(output), _signature(output)
    if suffix in ("png", "pdf", "svg", "ps", "eps"):
        options["metadata"] = {"Creator": signature}
    elif suffix in ("jpg", "jpeg", "gif", "tif", "tiff"):
        options["pil_kwargs"] = {"comment": signature, "software": signature}
    with atomic_write(output) as stream, rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
        figure.savefig(stream, format=suffix, **options)


def require_own_picture(output: Path) -> None:
    """Refuse to replace any file but a picture that `save_figure` wrote under this name."""
    path = user_path(output)
    if path.is_file() and _signature(path).encode() not in path.read_bytes():
        raise InputError(
            f"{path} already exists, and is not signed as a picture of this command: "
            "choose another name, or add --force"
        )


def require_picture_writable(output: Path, *, replace: bool) -> None:
    """Refuse, before any work, a picture that a command could not or may not write."""
    image_format(output)
    if not replace:
        require_own_picture(output)


def _signature(output: Path) -> str:
    # With the name in it, neither a renamed picture nor a paper that holds one is taken for ours.
    return f"cmblenslike {short_digest(output.name)}"


def logarithmic_multipoles(axes: Axes) -> None:
    """Give the horizontal axis a logarithmic scale in L, with plain numbers."""
    axes.set(xscale="log", xlabel="$L$")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(which="minor", labelbottom=False)
