"""Chains and Fisher forecasts, in the one form that figures and tables take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from getdist import MCSamples
from getdist.gaussian_mixtures import GaussianND
from scipy.stats import norm

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.formats.getdist_gaussian import is_gaussian, read_gaussian
from cmblenslike.plots.chain_files import StoredChain, priors_of, quiet_getdist
from cmblenslike.plots.text import one_label_each, parameter_label
from cmblenslike.theory.spectra import Array

Interval = tuple[float | None, float | None]
"""The lower and upper limit. One is None where the posterior runs into its prior."""
_LEVELS = (0.68, 0.95)
_PRIOR_LIKE = 0.8
"""A posterior whose error is above this share of its prior's owes most of it to the prior."""


@dataclass(frozen=True)
class Marginal:
    """The posterior of one parameter."""

    mean: float
    error: float
    limits: Sequence[Interval]
    """At 68% and at 95%."""
    set_by_prior: str | None = None
    """How the prior, and not the data, sets these limits, if it does."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """A chain or a Fisher forecast, with its label."""

    label: str
    """Its name in legends and tables. Mathematics goes between dollar signs."""
    distribution: MCSamples | GaussianND
    """getdist's samples of a chain, or its Gaussian for a forecast."""
    warning: str | None = None
    """Why it should not be trusted."""
    priors: Mapping[str, Any] = field(default_factory=dict)
    """The prior of each sampled parameter, as a frozen distribution of scipy's."""

    @property
    def names(self) -> list[str]:
        """Its sampled and derived parameters."""
        return list(self.distribution.paramNames.list())

    def marginal(self, name: str) -> Marginal:
        """Return one parameter's mean, error and limits."""
        if isinstance(self.distribution, GaussianND):
            mean = self.distribution.means[0][self.names.index(name)]
            error = np.sqrt(self.covariance([name])[0, 0])
            return Marginal(mean, error, [norm.interval(level, mean, error) for level in _LEVELS])
        with quiet_getdist():
            found = self.distribution.getMargeStats().parWithName(name)
        limits = [
            (
                limit.lower if limit.twotail or limit.onetail_lower else None,
                limit.upper if limit.twotail or limit.onetail_upper else None,
            )
            for limit in found.limits[: len(_LEVELS)]
        ]
        return Marginal(found.mean, found.err, limits, self._role_of_prior(name, found.err, limits))

    def _role_of_prior(self, name: str, error: float, limits: Sequence[Interval]) -> str | None:
        prior, edges = self.priors.get(name), self.distribution.ranges
        if prior is not None and error > _PRIOR_LIKE * prior.std():
            return "the posterior is about as wide as the prior"
        # A limit counts the mass from the edge. Only zero, under a flat prior, is no one's choice.
        is_flat = prior is None or prior.dist.name == "uniform"
        ends = zip(limits[-1], (edges.getLower(name), edges.getUpper(name)), strict=True)
        for edge in (edge for limit, edge in ends if limit is None and edge is not None):
            if edge or not is_flat:
                kind = "" if prior is None or is_flat else f"{prior.dist.name} "
                return f"the posterior runs into the edge of its {kind}prior at {edge:g}"
        return None

    def covariance(self, names: Sequence[str]) -> Array:
        """Return the covariance of some of its parameters."""
        indices = [self.names.index(name) for name in names]
        if isinstance(self.distribution, GaussianND):
            return np.asarray(self.distribution.covs[0][np.ix_(indices, indices)])
        return np.asarray(self.distribution.cov(indices))

    def independent_samples(self, name: str) -> float:
        """Return how many independent samples of a parameter it is worth."""
        if isinstance(self.distribution, GaussianND):
            return np.inf
        return float(self.distribution.getEffectiveSamples(self.names.index(name)))


def load_posteriors(
    roots: Sequence[Path | str],
    *,
    labels: Sequence[str] | None = None,
    burn_in: float = 0.3,
    needed: Sequence[str] = (),
) -> list[Posterior]:
    """Read chains, and forecasts that ``cmblenslike fisher --output`` saved.

    Parameters
    ----------
    roots
        A chain's prefix, its folder or one of its files, or a forecast's prefix.
    labels
        A name for each. By default, its prefix.
    burn_in
        The fraction to drop from the start of each chain file, unless ``cobaya-post`` has dropped
        one already or a nested sampler wrote the chain.
    needed
        Parameters whose columns must be finite. Any other that holds NaN or inf is left out.

    Raises
    ------
    InputError
        If one is missing, damaged or too short, or counts Planck's data twice.
    """
    if not roots:
        raise InputError("no chain was given")
    sources = [_source(Path(root)) for root in roots]
    prefixes = [each if isinstance(each, Path) else Path(each.prefix) for each in sources]
    titles = one_label_each(labels, distinct_names(prefixes), "chain")
    return [
        Posterior(title, read_gaussian(source))
        if isinstance(source, Path)
        else Posterior(
            title,
            source.samples(burn_in=burn_in, needed=needed),
            source.warning(),
            priors_of(source.info),
        )
        for title, source in zip(titles, sources, strict=True)
    ]


def _source(root: Path) -> Path | StoredChain:
    if not is_gaussian(root):
        return StoredChain.at(root)
    if (chain := Path(f"{root}.updated.yaml")).is_file():
        raise InputError(
            f"{root} is both a chain and a Fisher forecast: give {chain} for the chain, and save "
            "the forecast under a prefix of its own"
        )
    return root


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Return the last part of each path, or all of it if two of those are the same."""
    names = [path.name for path in paths]
    return names if len(set(names)) == len(names) else [str(path) for path in paths]


def chosen_parameters(
    posteriors: Sequence[Posterior], params: Sequence[str] | None
) -> dict[str, str]:
    """Return the symbol of each of ``params``, or else of every sampled parameter, by name."""
    described = [p for each in posteriors for p in each.distribution.paramNames.names]
    labels = {p.name: p.label for p in reversed(described)}  # The first to have it names it.
    for name in params or ():
        require_choice("parameter", name, dict.fromkeys(p.name for p in described))
    names = params or [p.name for p in described if not p.isDerived]
    return {name: parameter_label(name, labels[name]) for name in names}
