"""Finding the posterior, and calling CAMB there until a surrogate predicts new points well."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.log import get_logger

from cmblenslike.base.errors import InputError
from cmblenslike.sampling.evaluations import Evaluations
from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.pilot import explore, starting_cloud
from cmblenslike.sampling.posterior import SurrogatePosterior
from cmblenslike.sampling.region import Frame, Plan
from cmblenslike.sampling.store import Call
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.theory.spectra import Array

_FEWEST_PROBES = 6
_VARIANTS = 100
_PATIENCE = 8
_PROBES_PER_CALL = 0.15
_LOCATED_SCATTER = 30.0
"""Above this error in chi^2, the posterior may be elsewhere, and calls are spent sparingly."""
_HEATED_ALLOWANCE = 1.5
"""Probes come from the heated chain, where errors are several times those in the posterior."""
_MISSES_BEFORE_TRIMMING = 2
_TRIMMED_SHARE = 0.015
_TRIMMED_OVERHANG = 0.05


class SurrogateError(InputError):
    """No surrogate that passes the check could be fitted."""


def announce(message: str) -> None:
    """Log ``message`` once, however many MPI ranks there are."""
    if mpi.is_main_process():
        get_logger("cmblenslike").info("%s", message)


class Trainer:
    """Alternates fits, pilot chains and CAMB calls. All MPI ranks take the same steps.

    Given a ``surrogate``, it starts with a pilot on that, and calls CAMB only to `train`.
    """

    def __init__(
        self,
        exact: ExactRun,
        info: Mapping[str, Any],
        *,
        max_calls: int,
        rng: np.random.Generator,
        surrogate: Surrogate | None = None,
    ) -> None:
        self.exact, self._info, self._max_calls, self.rng = exact, info, max_calls, rng
        self._misses = 0
        self._range: tuple[Any, Any] = -np.inf, np.inf
        if exact.reused:
            announce(f"Found {exact.reused} stored CAMB calls that serve this run.")
        self.cloud = starting_cloud(exact.model, rng)
        self.posterior = SurrogatePosterior(info, surrogate or self._first_fit())
        # Stored calls may lie at the posterior already, so move there before testing a fit.
        if exact.reused or surrogate:
            self.cloud = explore(self.posterior, self.cloud, rng)

    def _first_fit(self) -> Surrogate:
        self._call(self._gaps(degree=1), "first points")
        if len(self.exact.calls) <= len(self.exact.store.setup.varied):
            raise InputError(
                "CAMB or a likelihood fails around the starting point: give each parameter a "
                "`ref` near the posterior and a `proposal` near its width"
            )
        return self._fit()

    def train(self, tolerance: float) -> Surrogate:
        """Return a fit that covers the posterior and is likely to pass the check.

        Each round runs a pilot chain on the latest fit, measures that fit's error in chi^2 with
        new CAMB calls at random points of the chain, and adds calls where a polynomial is least
        well determined. It ends when the error is small, or has long stopped falling.

        Parameters
        ----------
        tolerance
            The scatter of chi^2 that the check will allow.

        Raises
        ------
        SurrogateError
            If more calls no longer help, or would exceed ``max_calls``.
        """
        scatters: list[float] = []
        while True:
            self._explore()
            scatter = mpi.share(self._probe())
            announce(
                f"With {len(self.exact.calls)} CAMB calls, chi^2 scatters by {scatter:.3g} "
                "over the widened posterior."
            )
            self._call(self._gaps(degree=2 if scatter < _LOCATED_SCATTER else 1), "tails")
            if scatter < _HEATED_ALLOWANCE * tolerance:
                surrogate = self._refit()
                self._misses = _MISSES_BEFORE_TRIMMING  # It trains again only if the check fails.
                return surrogate
            self._misses += scatter < _LOCATED_SCATTER
            scatters.append(scatter)
            if len(scatters) - np.argmin(scatters) > _PATIENCE:
                raise SurrogateError(
                    "more CAMB calls no longer improve the surrogate, whose chi^2 scatters by "
                    f"{min(scatters):.3g} at best. If that is CAMB's own noise, raise its "
                    "AccuracyBoost. Otherwise run the same input with cobaya-run"
                )

    def _explore(self) -> None:
        self._refit()
        self.cloud = explore(self.posterior, self.cloud, self.rng)
        if self._misses >= _MISSES_BEFORE_TRIMMING:
            self._trim()
            self._refit()

    def _trim(self) -> None:
        """Leave the far tails of a hard posterior to exact CAMB.

        A heated chain can reach models that no polynomial fits beside the rest, such as w near 0.
        They hold next to nothing of the true posterior, and a few calls there spoil the whole fit.
        """
        inputs = self.exact.inputs(self.cloud.points)
        low, high = np.quantile(inputs, [_TRIMMED_SHARE, 1 - _TRIMMED_SHARE], axis=0)
        is_kept = ((low <= inputs) & (inputs <= high)).all(axis=1)
        self.cloud = replace(self.cloud, points=self.cloud.points[is_kept])
        margin = _TRIMMED_OVERHANG * (high - low)
        self._range = low - margin, high + margin

    def _calls(self) -> list[Call]:
        """Return the calls to fit: those within a trimmed cloud's range, if they are enough."""
        calls, (low, high) = self.exact.calls, self._range
        within = [call for call in calls if ((low <= call.inputs) & (call.inputs <= high)).all()]
        return within if len(within) > 4 * len(self.exact.store.setup.varied) else calls

    def _refit(self) -> Surrogate:
        surrogate = self._fit()
        if surrogate.setup.request == self.posterior.surrogate.setup.request:
            self.posterior.surrogate = surrogate
        else:
            self.posterior = SurrogatePosterior(self._info, surrogate)
        return surrogate

    def _fit(self) -> Surrogate:
        exact = self.exact
        return Surrogate.fit(exact.store.setup, exact.inputs(self.cloud.points), self._calls())

    def _gaps(self, *, degree: int) -> Array:
        """Return the points that a polynomial lacks, each followed by its cheap variants."""
        exact, cloud = self.exact, self.cloud.points
        inputs = exact.inputs(cloud)
        frame = Frame.around(exact.store.setup.varied, inputs)
        plan = Plan(frame, np.array([call.inputs for call in self._calls()]), degree=degree)
        points = []
        for row in plan.picks(inputs):
            variants = self._variants(cloud[row])
            points += [cloud[row], *variants[list(plan.picks(exact.inputs(variants)))]]
        # Ranks on unlike machines round differently, but must take the same steps.
        shared: Array = mpi.share(np.array(points))
        return shared

    def _variants(self, point: Array) -> Array:
        """Return points that spread as the cloud does at the transfer functions of ``point``."""
        cloud, slow = self.cloud.points, self.exact.moves_transfers
        centred = cloud - cloud.mean(axis=0)
        scale = cloud[:, slow].std(axis=0)
        slopes = np.linalg.lstsq(centred[:, slow] / scale, centred)[0]
        others = cloud[:: ceil(len(cloud) / _VARIANTS)]
        moved = np.where(slow, point, others + (point - others)[:, slow] / scale @ slopes)
        return moved[[self.exact.model.logprior(row) > -np.inf for row in moved]]

    def _probe(self) -> float:
        """Call CAMB at random points of the cloud, and return the scatter of the fit's chi^2."""
        full_calls = self.exact.attempts - self.exact.on_same_transfers
        count = max(_FEWEST_PROBES, int(_PROBES_PER_CALL * full_calls))
        count = min(count, len(self.cloud.points))
        points = self.rng.choice(self.cloud.points, count, replace=False)
        exact = self._call(points, "new points")
        errors = exact.chi2 - self.posterior(points).chi2
        errors = errors[np.isfinite(errors)]
        return float(errors.std(ddof=1)) if len(errors) > count / 2 else np.inf

    def _call(self, points: Array, purpose: str) -> Evaluations:
        if self.exact.attempts + len(points) > self._max_calls:
            raise SurrogateError(
                f"no surrogate was accurate enough within {self._max_calls} CAMB calls. Run the "
                "same input with cobaya-run, or again with a larger max_calls: the calls are kept"
            )
        return self.exact.evaluate(points, purpose)
