"""A cobaya run's best fit, by damped Gauss-Newton steps, and its model to first order there."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.optimize import lsq_linear

from cmblenslike.analysis.amplitudes import fiducial_bandpowers
from cmblenslike.analysis.consistency.comparisons import Amplitudes
from cmblenslike.analysis.consistency.linear import Block, LinearModel
from cmblenslike.analysis.fisher_model import FisherModel, Prediction
from cmblenslike.base.errors import InputError
from cmblenslike.base.progress import progress_bar
from cmblenslike.dataset.priors import LOOSE_ERROR
from cmblenslike.theory.spectra import Array

_MOST_ROUNDS, _MOST_HALVINGS = 15, 5
_SETTLED = 0.05  # What may be left to gain in chi^2. The linear fit takes that.
_MOST_GAIN = 4.0  # A point further than two sigma from the minimum is none to expand about.
_DAMPINGS = (0, 0.03, 0.1, 0.3, 1, 3, 10, 30)  # Levenberg's, tried in turn until chi^2 falls.
_WIDEST_STEP = 3.0  # In a parameter's error with all others fixed.
_LEAST_CURVATURE = 1e-4


@dataclass(frozen=True, eq=False)
class Expansion:
    """A run about its best fit."""

    model: LinearModel
    amplitudes: Amplitudes
    """Empty unless the run has both CMB and lensing bandpowers."""
    at_bounds: dict[str, float]
    """The parameters that are held at an end of their prior, and so are not in `model`."""
    gain: float
    """How far the linear model's minimum lies below the lowest chi^2 that was found."""

    @property
    def is_settled(self) -> bool:
        """Whether the linear model's best fit is the run's own."""
        return self.gain < 2 * _SETTLED


@dataclass(frozen=True, eq=False)
class _Row:
    """A Gaussian statement that ``weights`` times the parameters is ``mean`` +- ``error``."""

    name: str
    kind: Any
    weights: Array
    mean: float
    error: float


class RunFit:
    """The data of a run, its Gaussian priors, and a quadratic for whatever else it holds."""

    def __init__(self, run: FisherModel) -> None:
        self._run = run
        if conditional := [str(each) for each in run.ours if each.joint.options.conditional]:
            raise InputError(
                f"{conditional[0]} is conditional on a CMB likelihood whose bandpowers are not "
                "known. To test ours, drop `conditional` and that likelihood"
            )
        self._values = np.concatenate(
            [*(d.values for d in run.datasets), *(b.data["value"] for b in run.bao)]
        )
        self._covariance = block_diag(*run.covariances())
        self._root = np.linalg.cholesky(self._covariance)
        self._low, self._high = np.reshape(run.bounds, (-1, 2)).T
        self._steps = np.minimum(run.steps, (self._high - self._low) / 4)
        self._unit = dict(zip(run.names, np.eye(len(run.names)), strict=True))
        loose = {name for each in run.ours for name in each.holdings.absolute_priors}
        self._loose = {
            n for n, p in run.priors.items() if n in loose and np.isclose(p.std(), LOOSE_ERROR)
        }
        self._priors = list(self._gaussian_priors())

    def best(self, *, progress: bool) -> Expansion:
        """Descend from the centre of each parameter's ``ref``."""
        point, here = self._run.centre, self._run.evaluate(self._run.centre)
        for done in progress_bar(range(_MOST_ROUNDS + 1), "Best fit", unit="round", shown=progress):
            model = self._expanded_within_walls(point, here)
            step, gain = self._step(model, point)
            is_last = gain < _SETTLED or done == _MOST_ROUNDS
            if is_last or not (lower := self._lower(model, point, here)):
                break
            point, here = lower
            # The first steps were guesses, and the data can now size them.
            sizes = np.sqrt(np.sum(model.slopes * (model.precision @ model.slopes), axis=0))
            self._steps = self._steps / np.maximum(sizes * self._steps / _WIDEST_STEP, 1)
        if gain > _MOST_GAIN:
            raise InputError(
                f"the search for the best fit stopped with {gain:.2g} in chi^2 still to gain. "
                "Move each `ref` nearer to it, with a `proposal` near the parameter's error"
            )
        reach = 1e-6 * self._steps
        free = (point + step > self._low + reach) & (point + step < self._high - reach)
        names, ends = np.array(self._run.names, str), point + step
        model = replace(
            model,
            parameters=dict(zip(names[free].tolist(), point[free], strict=True)),
            residuals=model.residuals - model.slopes[:, ~free] @ step[~free],
            slopes=model.slopes[:, free],
        )
        held = dict(zip(names[~free].tolist(), ends[~free].tolist(), strict=True))
        return Expansion(
            model, self._amplitudes(len(model.residuals), {**here.values, **held}), held, gain
        )

    def _chi_squared(self, found: Prediction) -> float:
        whitened = solve_triangular(self._root, self._values - found.data, lower=True)
        return float(whitened @ whitened + 2 * found.rest)

    def _lower(
        self, model: LinearModel, point: Array, here: Prediction
    ) -> tuple[Array, Prediction] | None:
        """Return a point with a lower chi^2 and its prediction, by ever more cautious steps."""
        for damping in _DAMPINGS:
            trial = np.clip(point + self._step(model, point, damping)[0], self._low, self._high)
            with suppress(InputError):  # The posterior is zero there.
                found = self._run.evaluate(trial)
                if self._chi_squared(found) < self._chi_squared(here) - _SETTLED / 5:
                    return trial, found
        return None

    def _step(self, model: LinearModel, point: Array, damping: float = 0) -> tuple[Array, float]:
        """Return the step to the linear model's minimum within the bounds, and its gain."""
        if not len(point):
            return point, 0.0
        rows = model.fitted
        root = np.linalg.cholesky(model.covariance[np.ix_(rows, rows)])
        slopes = solve_triangular(root, model.slopes[rows] * self._steps, lower=True)
        residuals = solve_triangular(root, model.residuals[rows], lower=True)
        # The prior's width holds back a parameter that nothing else constrains.
        brake = np.diag(self._steps / [10 * p.std() for p in self._run.priors.values()] + damping)
        limits = [(end - point) / self._steps for end in (self._low, self._high)]
        found = lsq_linear(np.r_[slopes, brake], np.r_[residuals, 0 * point], limits, "bvls")
        return found.x * self._steps, float(residuals @ residuals - 2 * found.cost)

    def _expanded_within_walls(self, point: Array, here: Prediction) -> LinearModel:
        """Shorten the steps while one ends where the posterior is zero, as past a range of H0."""
        for _ in range(_MOST_HALVINGS):
            with suppress(InputError):
                return self._expanded(point, here)
            self._steps = self._steps / 2
        return self._expanded(point, here)

    def _expanded(self, point: Array, here: Prediction) -> LinearModel:
        # The differences are taken a step inside the bounds.
        centre = np.clip(point, self._low + 1.001 * self._steps, self._high - 1.001 * self._steps)
        ends = [
            [self._run.evaluate(centre + s * step) for s in (1, -1)]
            for step in np.diag(self._steps)
        ]
        slopes = np.reshape(
            [up.data - down.data for up, down in ends], (len(point), len(here.data))
        )
        middle = here.rest if np.array_equal(centre, point) else self._run.rest(centre)
        rests = np.reshape([[each.rest for each in pair] for pair in ends], (-1, 2))
        rows = [*self._priors, *self._others(centre, middle, rests), *self._expectations(here)]
        size = len(here.data)
        weights = np.reshape([row.weights for row in rows], (len(rows), len(point)))
        predicted = np.r_[here.data, weights @ point]
        blocks = [Block(row.name, row.kind, np.array([size + i])) for i, row in enumerate(rows)]
        return LinearModel(
            parameters=dict(zip(self._run.names, point, strict=True)),
            blocks=[*self._data_blocks(), *blocks],
            predicted=predicted,
            residuals=np.r_[self._values, [row.mean for row in rows]] - predicted,
            covariance=block_diag(self._covariance, *(row.error**2 for row in rows)),
            slopes=np.r_[slopes.T / (2 * self._steps), weights],
        )

    def _others(self, centre: Array, middle: float, rests: Array) -> Iterator[_Row]:
        """Yield rows whose chi^2 has the slope and curvature of the other likelihoods and priors.

        ``middle`` is `Prediction.rest` at ``centre``, and ``rests`` has it a step up and down.
        """

        def of_priors(points: Array) -> Any:
            pulls = ((points @ row.weights - row.mean) / row.error for row in self._priors)
            return sum(pull**2 for pull in pulls) / 2

        shifts, base = np.diag(self._steps), middle - of_priors(centre)
        up = rests[:, 0] - of_priors(centre + shifts) - base
        down = rests[:, 1] - of_priors(centre - shifts) - base
        acting, curvature = np.flatnonzero(abs(up) + abs(down) > 1e-7), np.diag(up + down)
        for i, j in combinations(acting, 2):
            corner = centre + shifts[i] + shifts[j]
            both = self._run.rest(corner) - of_priors(corner) - base
            curvature[i, j] = curvature[j, i] = both - up[i] - up[j]
        if not np.isfinite(curvature).all():
            raise InputError("a prior ends within a step of the fit: give smaller proposals")
        bends, axes = np.linalg.eigh(curvature[np.ix_(acting, acting)])
        for bend, axis in zip(bends.clip(min=_LEAST_CURVATURE), axes.T, strict=True):
            weights = np.zeros(len(centre))
            weights[acting] = axis / self._steps[acting]
            mean = weights @ centre - axis @ (up - down)[acting] / 2 / bend
            yield _Row("other likelihoods", "other", weights, mean, bend**-0.5)

    def _gaussian_priors(self) -> Iterator[_Row]:
        for name, pdf in self._run.priors.items():
            if pdf.dist.name == "norm":
                kind = "other" if name in self._loose else "prior"
                yield _Row(f"{name} less its prior", kind, self._unit[name], pdf.mean(), pdf.std())

    def _expectations(self, here: Prediction) -> Iterator[_Row]:
        """Yield what a publisher's prior says of each calibration that the fit was left to fix."""
        unit = self._unit
        for holdings in (each.holdings for each in self._run.ours):
            stated, absolute = holdings.absolute_priors, holdings.absolute_calibration
            if absolute is None or absolute not in {**unit, **here.values}:
                continue
            for name, (mean, error) in stated.items():
                if name in self._loose and name != absolute:
                    own_mean, own_error = stated[absolute]
                    weights = unit[name] - unit.get(absolute, 0)
                    expected = mean - own_mean + (0 if absolute in unit else here.values[absolute])
                    spread = np.sqrt(max(error**2 - own_error**2, (error / 10) ** 2))
                    yield _Row(f"{name} less {absolute}", "expectation", weights, expected, spread)

    def _data_blocks(self) -> Iterator[Block]:
        start = 0
        for likelihood in self._run.ours:
            owner = likelihood.get_name().rpartition(".")[2] if len(self._run.ours) > 1 else ""
            for name, block in likelihood.joint.dataset.blocks.items():
                experiment, rows = block.experiment or owner, start + np.arange(len(block))
                kind: Any = "lensing" if block.spectrum == "pp" else "cmb"
                label = f"{owner}.{name}" if owner else name
                yield Block(label, kind, rows, experiment, block.spectrum, block.bins)
                start += len(block)
        for survey in self._run.bao:
            yield Block(str(survey), "bao", start + np.arange(len(survey.invcov)), str(survey))
            start += len(survey.invcov)

    def _amplitudes(self, size: int, fixed: dict[str, float]) -> Amplitudes:
        """Return the derivatives by both lensing amplitudes, at each data set's fiducial model."""
        datasets = self._run.datasets
        has_both = any(d.cmb_names for d in datasets) and any(d.lensing_names for d in datasets)
        if not has_both or not all(d.fiducial for d in datasets):
            return {}

        def predicted(lensing: float, smoothing: float) -> Array:
            parts = [fiducial_bandpowers(d, lensing=lensing, smoothing=smoothing) for d in datasets]
            return np.pad(own := np.concatenate(parts), (0, size - len(own)))

        floors = {"A_smooth": predicted(1, 0), "A_phiphi": predicted(0, 1)}
        return {name: (fixed.get(name, 1.0), predicted(1, 1) - f) for name, f in floors.items()}
