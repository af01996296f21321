"""Triangle plots of cobaya chains, and the table of their limits."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from getdist import MCSamples, ParamInfo
from getdist.plots import get_subplot_plotter
from matplotlib import pyplot
from matplotlib.mathtext import MathTextParser

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.plots.chain_files import StoredChain, quiet_getdist
from cmblenslike.plots.figure import image_format, save_figure

_MOST_CORRELATED = 8


def plot_chains(
    roots: Sequence[Path],
    output: Path,
    *,
    params: Sequence[str] | None = None,
    burn_in: float = 0.3,
) -> str:
    """Draw a triangle plot of cobaya chains, and return the table of their limits.

    Parameters
    ----------
    roots
        Each chain's prefix, its folder, or one of its files.
    output
        The picture to write or replace. Its suffix, such as ``.png`` or ``.pdf``, sets the format.
    params
        The parameters to show. By default, all that any of the chains sampled.
    burn_in
        The fraction to drop from the start of each chain file, unless ``cobaya-post`` has dropped
        one already or a nested sampler wrote the chain.

    Returns
    -------
    str
        Each chain's means, errors, and 68% and 95% limits, with the correlations of up to eight
        parameters, and how each later chain differs from the first. It opens with a warning for
        each chain whose surrogate for CAMB has not passed its check.

    Raises
    ------
    InputError
        If a chain is missing, damaged or too short, or counts Planck's data twice, or if one of
        ``params`` is in no chain.
    """
    if not roots:
        raise InputError("no chain was given")
    image_format(output)
    stored = [StoredChain.at(root) for root in roots]
    chains = [each.samples(burn_in=burn_in, needed=params or ()) for each in stored]
    titles = _titles([Path(each.prefix) for each in stored])
    warnings = [
        f"WARNING: {title}: {warning}"
        for title, each in zip(titles, stored, strict=True)
        if (warning := each.warning())
    ]
    names = _choose_parameters(chains, params)
    with quiet_getdist():
        table = _table(chains, titles, names)
        _draw(chains, titles, names, output)
    return "\n\n".join([*warnings, table])


def load_chain(root: Path, *, burn_in: float = 0.3) -> MCSamples:
    """Read a cobaya chain as getdist samples of its posterior.

    A tempered chain is cooled, and a column that holds NaN or inf is left out.

    Parameters
    ----------
    root
        The chain's prefix, its folder, or one of its files.
    burn_in
        The fraction to drop from the start of each chain file, as in `plot_chains`.
    """
    return StoredChain.at(root).samples(burn_in=burn_in)


def _titles(prefixes: Sequence[Path]) -> list[str]:
    names = [prefix.name for prefix in prefixes]
    return names if len(set(names)) == len(names) else [str(prefix) for prefix in prefixes]


def _choose_parameters(chains: Sequence[MCSamples], params: Sequence[str] | None) -> list[str]:
    if not params:
        sampled = (name for chain in chains for name in chain.paramNames.getRunningNames())
        return list(dict.fromkeys(sampled))
    known = dict.fromkeys(name for chain in chains for name in chain.paramNames.list())
    for name in params:
        require_choice("parameter", name, known)
    return list(dict.fromkeys(params))


def _table(chains: Sequence[MCSamples], titles: Sequence[str], names: Sequence[str]) -> str:
    sections = []
    for chain, title in zip(chains, titles, strict=True):
        held = [name for name in names if name in chain.index]
        sections.append(f"{title}\n{_limits(chain, held)}")
        if 2 <= len(held) <= _MOST_CORRELATED:
            sections.append(f"{title}: correlations\n{_correlations(chain, held)}")
    for chain, title in zip(chains[1:], titles[1:], strict=True):
        shared = [name for name in names if name in chain.index and name in chains[0].index]
        sections.append(f"{title} against {titles[0]}\n{_changes(chains[0], chain, shared)}")
    return "\n\n".join(sections)


def _limits(chain: MCSamples, names: Sequence[str]) -> str:
    rows = [["parameter", "mean", "error", "68%", "95%"]]
    statistics = chain.getMargeStats()
    for name in names:
        found = statistics.parWithName(name)
        cells = [_rounded(value, found.err) for value in (found.mean, found.err)]
        for limit in found.limits[:2]:
            lower, upper = _rounded(limit.lower, found.err), _rounded(limit.upper, found.err)
            if limit.twotail:
                cells.append(f"[{lower}, {upper}]")
            elif limit.onetail_upper:
                cells.append(f"< {upper}")
            else:
                cells.append(f"> {lower}" if limit.onetail_lower else "prior")
        rows.append([name, *cells])
    return _aligned(rows)


def _correlations(chain: MCSamples, names: Sequence[str]) -> str:
    matrix = chain.corr([chain.index[name] for name in names])
    rows = [[name, *(f"{r:.3f}" for r in row)] for name, row in zip(names, matrix, strict=True)]
    return _aligned([["", *names], *rows])


def _changes(first: MCSamples, chain: MCSamples, names: Sequence[str]) -> str:
    """Tabulate each change beside the sampling noise that two independent chains give it."""
    rows = [["parameter", "shift of mean / sigma", "change of error"]]
    for name in names:
        shift = (chain.mean(name) - first.mean(name)) / first.std(name)
        change = chain.std(name) / first.std(name) - 1
        noise = np.sqrt(sum(1 / c.getEffectiveSamples(c.index[name]) for c in (first, chain)))
        rows.append(
            [name, f"{shift:+.3f} +- {noise:.3f}", f"{change:+.1%} +- {noise / np.sqrt(2):.1%}"]
        )
    return _aligned(rows) + "\n  (+- is the sampling noise of two independent chains)"


def _rounded(value: float, error: float) -> str:
    """Write ``value`` down to the third significant digit of ``error``."""
    last = int(np.floor(np.log10(error))) - 2
    if last >= -7:  # Beyond seven decimals, an exponent reads better.
        return f"{value:.{max(-last, 0)}f}"
    first = int(np.floor(np.log10(max(abs(value), error))))
    return f"{value:.{first - last}e}"


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in rows
    )


def _math_label(name: str, label: str) -> str:
    """Return a LaTeX label that matplotlib can draw: the run's own, or else the plain name."""
    if label != name:
        with contextlib.suppress(ValueError):
            MathTextParser("path").parse(f"${label}$")
            return label
    return r"\mathrm{" + re.sub(r"[\W_]", r"\\_", name) + "}"


def _draw(
    chains: Sequence[MCSamples], titles: Sequence[str], names: Sequence[str], output: Path
) -> None:
    parameters: dict[str, ParamInfo] = {}
    for chain in chains:
        for found in chain.paramNames.names:
            if found.name in names:
                found.label = _math_label(found.name, found.label)
                parameters.setdefault(found.name, found)
    plotter = get_subplot_plotter(subplot_size=min(max(9 / len(names), 1.4), 3.0))
    try:
        plotter.triangle_plot(
            list(chains),
            [parameters[name] for name in names],
            filled=True,
            legend_labels=["chain"] * len(chains),
            legend_loc="upper right",
        )
        for text, title in zip(plotter.legend.get_texts(), titles, strict=True):
            text.set(text=title, parse_math=False, usetex=False)
        save_figure(plotter.fig, output, dpi=120, bbox_inches="tight")
    finally:
        pyplot.close(plotter.fig)
