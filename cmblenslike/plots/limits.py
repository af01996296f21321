"""The limits of posteriors, as plain text and as a LaTeX table."""

from collections.abc import Sequence

import numpy as np

from cmblenslike.base.tables import aligned
from cmblenslike.plots.posteriors import Interval, Marginal, Posterior, chosen_parameters
from cmblenslike.plots.text import for_latex

_MOST_CORRELATED = 8
_LEAST_ASYMMETRY = 0.1  # Two errors that differ by less than this share are given as one.
_MOST_DECIMALS = 7  # Beyond these, an exponent reads better.
_FIRST_LINE = "From cmblenslike: means with 68% intervals, or 95% limits at the edge of a prior."
_ABOUT_CHANGES = """\
  The shift is in the first one's errors, and is no tension. +- is the sampling noise of two chains.
  The tension is in both errors together. It does not hold if the two share data or sky."""
_DAGGER = r"$^\dagger$"


def limits_text(posteriors: Sequence[Posterior], params: Sequence[str] | None = None) -> str:
    """Return the means, errors, and 68% and 95% limits of each posterior.

    The correlations of up to eight parameters follow, and how each later posterior differs from
    the first. It opens with any warning that a posterior carries.

    Parameters
    ----------
    posteriors
        As `load_posteriors` returns them.
    params
        The parameters to list. By default, all that any of them sampled.
    """
    names, sections = chosen_parameters(posteriors, params), _warnings(posteriors)
    for posterior in posteriors:
        held = [name for name in names if name in posterior.names]
        sections.append(f"{posterior.label}\n{_limits(posterior, held)}")
        if 2 <= len(held) <= _MOST_CORRELATED:
            sections.append(f"{posterior.label}: correlations\n{_correlations(posterior, held)}")
    first, *others = posteriors
    for other in others:
        shared = [name for name in names if name in other.names and name in first.names]
        sections.append(f"{other.label} against {first.label}\n{_changes(first, other, shared)}")
    return "\n\n".join(sections)


def limits_latex(posteriors: Sequence[Posterior], params: Sequence[str] | None = None) -> str:
    """Return a LaTeX ``tabular`` with a row for each parameter and a column for each posterior.

    A cell has the mean with its 68% interval, to two digits of the error. If the 95% interval
    runs into the prior, it has the 95% limit instead, and says so. A dagger marks what the prior
    sets. No package is needed.

    Parameters
    ----------
    posteriors
        As `load_posteriors` returns them.
    params
        The parameters to list. By default, all that any of them sampled.
    """
    header = ["Parameter", *(for_latex(each.label) for each in posteriors)]
    rows = [
        [f"${symbol}$", *(latex_limit(each, name) for each in posteriors)]
        for name, symbol in chosen_parameters(posteriors, params).items()
    ]
    return tabular(header, rows, [_FIRST_LINE, *_warnings(posteriors)])


def tabular(header: Sequence[str], rows: Sequence[Sequence[str]], comments: Sequence[str]) -> str:
    """Return cells as a LaTeX ``tabular``, under ``comments``, and with a note on any dagger."""
    head, *body = (" & ".join(row) + r" \\" for row in (header, *rows))
    note = rf"\multicolumn{{{len(header)}}}{{l}}{{{_DAGGER}Set by the prior.}} \\"
    return "\n".join(
        [
            *(f"% {' '.join(comment.split())}" for comment in comments),
            r"{\renewcommand{\arraystretch}{1.3}%",
            rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}",
            *(r"\hline\hline", head, r"\hline", *body, r"\hline"),
            *([note] if _DAGGER in "".join(body) else []),
            "\\end{tabular}}\n",
        ]
    )


def _warnings(posteriors: Sequence[Posterior]) -> list[str]:
    return [f"WARNING: {each.label}: {each.warning}" for each in posteriors if each.warning]


def _limits(posterior: Posterior, names: Sequence[str]) -> str:
    rows = [["parameter", "mean", "error", "68%", "95%"]]
    notes = []
    for name in names:
        found = posterior.marginal(name)
        cells = [_rounded(value, found.error) for value in (found.mean, found.error)]
        rows.append([name, *cells, *(_interval(limit, found.error) for limit in found.limits)])
        if found.set_by_prior:
            notes.append(f"  The prior sets the limits of {name}: {found.set_by_prior}.")
    return "\n".join([aligned(rows, indent="  "), *notes])


def _interval(limit: Interval, error: float) -> str:
    lower, upper = (None if end is None else _rounded(end, error) for end in limit)
    if lower and upper:
        return f"[{lower}, {upper}]"
    if upper:
        return f"< {upper}"
    return f"> {lower}" if lower else "prior"


def _correlations(posterior: Posterior, names: Sequence[str]) -> str:
    covariance = posterior.covariance(names)
    matrix = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    rows = [[name, *(f"{r:.3f}" for r in row)] for name, row in zip(names, matrix, strict=True)]
    return aligned([["", *names], *rows], indent="  ")


def _changes(first: Posterior, other: Posterior, names: Sequence[str]) -> str:
    """Tabulate each change beside the sampling noise that two independent chains give it."""
    rows = [["parameter", "shift of mean / sigma", "change of error", "tension if independent"]]
    for name in names:
        before, after = first.marginal(name), other.marginal(name)
        shift, change = (after.mean - before.mean) / before.error, after.error / before.error - 1
        noise = np.sqrt(sum(1 / each.independent_samples(name) for each in (first, other)))
        tension = abs(after.mean - before.mean) / np.hypot(before.error, after.error)
        changes = f"{shift:+.3f} +- {noise:.3f}", f"{change:+.1%} +- {noise / np.sqrt(2):.1%}"
        rows.append([name, *changes, f"{tension:.2f} sigma"])
    return "\n".join([aligned(rows, indent="  "), _ABOUT_CHANGES])


def _rounded(value: float, error: float) -> str:
    """Write ``value`` down to the third significant digit of ``error``."""
    last = _exponent(error) - 2
    if last >= -_MOST_DECIMALS:
        return f"{value:.{max(-last, 0)}f}"
    return f"{value:.{_exponent(max(abs(value), error)) - last}e}"


def _exponent(value: float) -> int:
    return int(np.floor(np.log10(value)))


def text_limit(posterior: Posterior, name: str) -> str:
    """Return a parameter's mean with its 68% interval, or its 95% limit, as plain text."""
    cell = latex_limit(posterior, name).removesuffix(_DAGGER)
    plain = {"$": "", r"\pm": "+-", r"\%": "%", r"\times ": "x ", "^{+": " +", "}_{": " "}
    for latex, text in (plain | {"{": "", "}": ""}).items():
        cell = cell.replace(latex, text)
    return f"{name} {cell}" if cell[0] in "<>u" else f"{name} = {cell}"


def latex_limit(posterior: Posterior, name: str) -> str:
    """Return a parameter's cell in `limits_latex`."""
    if name not in posterior.names:
        return "--"
    found = posterior.marginal(name)
    if found.limits[1] == (None, None):
        return "unconstrained"
    last, power = _exponent(float(f"{found.error:.1e}")) - 1, 0
    if abs(last) > _MOST_DECIMALS:
        power = _exponent(max(abs(found.mean), found.error))
    return _formula(found, last, power) + (_DAGGER if found.set_by_prior else "")


def _formula(found: Marginal, last: int, power: int) -> str:
    """Write a constraint down to the digit 10^``last``, in units of 10^``power``."""

    def number(value: float) -> str:
        return f"{round(value, -last) / 10.0**power:z.{max(power - last, 0)}f}"

    times = rf" \times 10^{{{power}}}" if power else ""
    (low, high), (lowest, highest) = found.limits
    if lowest is None and highest is not None:
        return rf"$< {number(highest)}{times}$ (95\%)"
    if highest is None and lowest is not None:
        return rf"$> {number(lowest)}{times}$ (95\%)"
    assert low is not None and high is not None  # The 68% interval lies inside the other.
    above, below = high - found.mean, found.mean - low
    if abs(above - below) < _LEAST_ASYMMETRY * found.error:
        text = rf"{number(found.mean)} \pm {number((above + below) / 2)}"
    else:
        text = f"{number(found.mean)}^{{+{number(above)}}}_{{-{number(below)}}}"
    return f"$({text}){times}$" if power else f"${text}$"
