"""Users' labels, made safe for matplotlib and for LaTeX.

What stands between dollar signs is mathematics if matplotlib can draw it. All else stays text.
"""

import re
from collections.abc import Callable, Sequence

from matplotlib.mathtext import MathTextParser

from cmblenslike.base.errors import InputError
from cmblenslike.extensions import label_for

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def one_label_each(labels: Sequence[str] | None, defaults: Sequence[str], what: str) -> list[str]:
    """Return the user's ``labels`` if there are any, and refuse too few or too many."""
    if labels and len(labels) != len(defaults):
        raise InputError(
            f"give one label for each {what}, in the order {', '.join(defaults)}: "
            f"that is {len(defaults)}, not {len(labels)}"
        )
    return list(labels or defaults)


def parameter_label(name: str, label: str) -> str:
    """Return a parameter's symbol, without dollar signs: the run's, ours, or its plain name."""
    symbol = label_for(name, label or name)
    if symbol != name and _is_mathematics(symbol):
        return symbol
    return r"\mathrm{" + re.sub(r"[\W_]", r"\\_", name) + "}"


def for_matplotlib(label: str) -> str:
    """Return ``label`` as matplotlib must be given it."""
    return _escaped(label, lambda text: text.replace("$", r"\$"))


def for_latex(label: str) -> str:
    """Return ``label`` as a cell of a LaTeX table."""
    return _escaped(" ".join(label.split()), lambda text: text.translate(_LATEX_ESCAPES))


def _escaped(label: str, escape: Callable[[str], str]) -> str:
    def piece(match: re.Match[str]) -> str:
        return match[0] if match[1] and _is_mathematics(match[1]) else escape(match[0])

    return re.sub(r"\$([^$]+)\$|[^$]+|\$", piece, label)


def _is_mathematics(text: str) -> bool:
    # These would end the formula, or the cell or line of a table.
    if re.search(r"(?<!\\)[$%&#\n]", text):
        return False
    try:
        MathTextParser("path").parse(f"${text}$")
    except ValueError:
        return False
    return True
