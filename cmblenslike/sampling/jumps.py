"""A distribution that is fitted to a posterior, from which to draw points all over it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import gammaln, softmax

from cmblenslike.theory.spectra import Array

_LEAST_FREEDOM = 6
_COMPONENTS = (1, 2, 4, 8)
_LEAST_GAIN = 0.02
"""In the mean log density of points that a fit did not see."""
_ITERATIONS = 20
_MOST_POINTS = 3000


@dataclass(frozen=True, eq=False)
class Mixture:
    """A sum of Student's t distributions. Nothing about it depends on the parameters' units."""

    shares: Array
    means: Array
    """Shape (components, parameters)."""
    roots: Array
    """The Cholesky factor of each component's scale matrix."""
    whitening: Array
    """The inverses of `roots`."""

    @classmethod
    def of(cls, shares: Any, means: Any, scales: Any) -> Self:
        """Return the mixture with these shares, means and scale matrices."""
        roots = np.linalg.cholesky(scales)
        widths = np.linalg.norm(roots, axis=-1)
        whitening = np.linalg.inv(roots / widths[..., None]) / widths[:, None]
        return cls(np.divide(shares, np.sum(shares)), np.array(means), roots, whitening)

    @classmethod
    def fit(cls, points: Array, rival: Self | None = None) -> Self:
        """Fit as many components as predict the later ``points`` better from the earlier ones.

        A ``rival`` that predicts them better still is returned itself. In many dimensions, a short
        chain says less about its posterior than the curvature at the peak does.
        """
        points = points[:: -(-len(points) // _MOST_POINTS)]
        seen, unseen = np.array_split(points, 2)
        best, score = 1, -np.inf
        for count in _COMPONENTS:
            found = cls._fit(seen, count).log_density(unseen).mean()
            if not found > score + _LEAST_GAIN:
                break
            best, score = count, found
        if rival and not score > rival.log_density(unseen).mean():
            return rival
        return cls._fit(points, best)

    @classmethod
    def _fit(cls, points: Array, count: int) -> Self:
        """Run expectation-maximization, from slices across the direction of greatest skew."""
        size, overall = points.shape[1], np.atleast_2d(np.cov(points.T))
        mixture = cls.of([1], [points.mean(axis=0)], [overall])
        if count == 1:
            return mixture
        whitened = (points - mixture.means) @ mixture.whitening[0].T
        ranks = np.argsort(np.argsort(whitened @ (np.vecdot(whitened, whitened) @ whitened)))
        membership = np.eye(count)[:, ranks * count // len(points)]
        for _ in range(_ITERATIONS):
            counts = membership.sum(axis=1) + 1e-9
            means = membership @ points / counts[:, None]
            offsets = points - means[:, None]
            scatters = (membership[..., None] * offsets).mT @ offsets
            # A few imagined points of the overall spread keep a component from collapsing.
            scales = (scatters + size * overall / count) / (counts + size)[:, None, None]
            mixture = cls.of(counts, means, scales)
            membership = softmax(mixture._log_densities(points), axis=0)
        return mixture

    def beside(self, other: Self, share: float = 0.15) -> Self:
        """Return the mixture that gives ``share`` of its draws to ``other``.

        A fit knows only where the chain has been. A wider ``other`` keeps the rest within reach.
        """
        both = zip(vars(self).values(), vars(other).values(), strict=True)
        _, *rest = map(np.concatenate, both)
        return type(self)(np.append((1 - share) * self.shares, share * other.shares), *rest)

    def narrowed(self, factor: float) -> Self:
        """Return the mixture with all distances from its mean divided by ``factor``."""
        mean = self.shares @ self.means
        means = mean + (self.means - mean) / factor
        return type(self)(self.shares, means, self.roots / factor, self.whitening * factor)

    @property
    def freedom(self) -> float:
        """The degrees of freedom. In many dimensions, heavy tails waste more of the points."""
        return max(_LEAST_FREEDOM, 0.6 * int(self.means.shape[1]))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Return ``count`` independent points."""
        chosen = rng.choice(len(self.shares), count, p=self.shares)
        stretch = np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        return np.asarray(self.means[chosen] + stretch * self._normal(chosen, rng))

    def steps(self, count: int, rng: np.random.Generator) -> Array:
        """Return steps of a random walk, each in the shape of some component."""
        scales = 2.4 / np.sqrt(self.means.shape[1]) * np.exp(rng.uniform(-1, 0, (count, 1)))
        chosen = rng.choice(len(self.shares), count, p=self.shares)
        return np.asarray(scales * self._normal(chosen, rng))

    def log_density(self, points: Array) -> Array:
        """Return ln of the normalized density at each point."""
        return np.asarray(np.logaddexp.reduce(self._log_densities(points), axis=0))

    def _normal(self, chosen: Any, rng: np.random.Generator) -> Array:
        noise = rng.normal(size=(len(chosen), self.means.shape[1]))
        return np.asarray(np.matvec(self.roots[chosen], noise))

    def _log_densities(self, points: Array) -> Array:
        """Return ln of each component's share times its density, of shape (components, points)."""
        nu, size = self.freedom, points.shape[1]
        whitened = (points - self.means[:, None]) @ self.whitening.mT
        constant = gammaln((nu + size) / 2) - gammaln(nu / 2) - size / 2 * np.log(nu * np.pi)
        heights = np.log(self.shares) - np.log(np.linalg.diagonal(self.roots)).sum(axis=1)
        fall = (nu + size) / 2 * np.log1p(np.vecdot(whitened, whitened) / nu)
        return np.asarray(constant + heights[:, None] - fall)


def learn_jumps(sampler: Any) -> None:
    """Do nothing. The inputs that version 0.2 stored name this callback, and must still run."""
