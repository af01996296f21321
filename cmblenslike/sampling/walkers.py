"""Markov chains that step together, so that the posterior is evaluated at many points at once."""

from contextlib import suppress

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.sampling.evaluations import Evaluations
from cmblenslike.sampling.jumps import Mixture
from cmblenslike.sampling.posterior import Posterior
from cmblenslike.theory.spectra import Array

COUNT = 64
_CANDIDATES = 4 * COUNT
_LEAST_SHARE, _GREATEST_SHARE = 0.2, 0.9
_FIRST_STEPS, _MOST_STEPS = 8, 512
LOST = (
    "cannot locate the posterior: give each parameter a `ref` near it and a `proposal` near its "
    "width, or use cobaya-run"
)


class Walkers:
    """64 Metropolis-Hastings chains, which share a `Mixture` q that is fitted to their past.

    Most steps are jumps: a point x' is drawn from q wherever the chain is, and is taken with
    probability min(1, p(x') q(x) / [p(x) q(x')]). Each accepted jump is nearly an independent
    sample, for which a random walk in d dimensions needs about 3d steps. The other steps are such
    a walk, which finds what q misses. Their share rises if few jumps are accepted.

    Parameters
    ----------
    posterior
        Evaluates points.
    first
        A first q. The chains start at points from it, chosen by their importance weights.
    wide
        A distribution that reaches beyond p, and is a part of every q.
    rng
        The source of every step.
    temperature
        p is the posterior to the power of one over this.
    """

    def __init__(
        self,
        posterior: Posterior,
        first: Mixture,
        wide: Mixture,
        rng: np.random.Generator,
        *,
        temperature: float = 1.0,
    ) -> None:
        self._posterior, self._rng, self._temperature = posterior, rng, temperature
        self._low, self._high = posterior.model.prior.bounds().T
        self._wide, self._mixture, self._share = wide, first.beside(wide), _GREATEST_SHARE
        drawn = posterior(self._draw(_CANDIDATES))
        drawn = drawn[drawn.logpost > -np.inf]
        if len(drawn) <= drawn.points.shape[1]:
            raise InputError(LOST)
        scores = drawn.logpost / temperature - self._mixture.log_density(drawn.points)
        self._now = drawn[np.resize(np.argsort(-scores - rng.gumbel(size=len(drawn))), COUNT)]
        self._past: list[Evaluations] = []

    @property
    def steps(self) -> int:
        """How many steps each chain has taken since it last forgot them."""
        return len(self._past)

    def states(self) -> Evaluations:
        """Return the state after each of those steps: the first chain's, then the second's."""
        order = np.arange(self.steps * COUNT).reshape(-1, COUNT).T.ravel()
        return Evaluations.joined(self._past)[order]

    def advance(self, steps: int) -> None:
        """Take so many steps, and then fit q anew to all that are remembered."""
        rng, mixture, jumps, accepted = self._rng, self._mixture, 0, 0
        wrap = self._posterior.model.prior.reduce_periodic
        for _ in range(steps):
            now, is_jump = self._now, rng.uniform(size=COUNT) < self._share
            walked = list(map(wrap, now.points + mixture.steps(COUNT, rng)))
            trial = self._posterior(np.where(is_jump[:, None], self._draw(COUNT), walked))
            odds = (trial.logpost - now.logpost) / self._temperature
            odds += is_jump * (mixture.log_density(now.points) - mixture.log_density(trial.points))
            taken = odds > -rng.exponential(size=COUNT)
            trial[~taken] = now[~taken]
            self._now = trial
            self._past.append(trial)
            jumps, accepted = jumps + is_jump.sum(), accepted + (taken & is_jump).sum()
        self._share = float(np.clip(4 * accepted / max(jumps, 1), _LEAST_SHARE, _GREATEST_SHARE))
        with suppress(np.linalg.LinAlgError):  # The chains have hardly moved.
            if (fitted := Mixture.fit(self.states().points, mixture)) is not mixture:
                self._mixture = fitted.beside(self._wide)

    def settle(self, samples: int) -> None:
        """Run ever longer stretches, until the last alone has so many independent ``samples``.

        The earlier ones are forgotten as burn-in. A stretch that is still too short after 512
        steps is kept as it is.
        """
        steps = _FIRST_STEPS
        self.advance(steps)
        while True:
            steps, self._past = 2 * steps, []
            self.advance(steps)
            if self._independent_samples() >= samples or steps >= _MOST_STEPS:
                return

    def restart(self, posterior: Posterior) -> None:
        """Forget the past, and go on under a ``posterior`` that is nearly the same."""
        now = posterior(self._now.points)
        if not len(allowed := np.flatnonzero(now.logpost > -np.inf)):
            raise InputError(LOST)
        self._posterior, self._now, self._past = posterior, now[np.resize(allowed, COUNT)], []

    def _draw(self, count: int) -> Array:
        """Draw from q, within the bounds if possible. That only changes its normalization."""
        points = self._mixture.draw(4 * count, self._rng)
        is_outside = ((points < self._low) | (points > self._high)).any(axis=1)
        return points[np.argsort(is_outside, kind="stable")[:count]]

    def _independent_samples(self) -> float:
        """Return the worst parameter's variance over that of its mean, from the chains' scatter."""
        points = np.array([each.points for each in self._past])
        return float(COUNT * np.min(points.var(axis=(0, 1)) / points.mean(axis=0).var(axis=0)))
