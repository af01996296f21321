"""A saved surrogate as a cobaya theory, which hands over to CAMB outside its region."""

from collections import deque
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from cobaya.input import update_info
from cobaya.log import LoggedError, NoLogging
from cobaya.model import Model
from scipy.stats import chi2

from cmblenslike.base.files import user_path
from cmblenslike.likelihood.accuracy import ACCURACY
from cmblenslike.likelihood.cobaya_base import logged_errors
from cmblenslike.likelihood.reweighting import is_reweighting
from cmblenslike.sampling.products import Products
from cmblenslike.sampling.provider import GivenProducts, SurrogateProvider
from cmblenslike.sampling.setup import CambSetup, camb_options, fixed_inputs, with_accuracy
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.theory.spectra import Array

_TAIL_MASS = 1e-4
"""Points count as ruled out if a Gaussian posterior has less than this mass beyond them."""
_PEAK_EVERY, _PEAK_POINTS = 50, 100
_CALLS_BEFORE_WARNING = 30


def _camb_alone(setup: CambSetup, block: dict[str, Any], packages_path: str | None) -> Any:
    """Return a cobaya model whose sampled parameters are CAMB's varied inputs."""
    flat = {"external": lambda _self: 0.0, "requires": setup.request.requirements()}
    inputs = {name: {"prior": [-1e300, 1e300]} for name in setup.varied} | setup.fixed
    info = update_info({"params": inputs, "likelihood": {"flat": flat}, "theory": {"camb": block}})
    return Model(info["params"], info["likelihood"], None, info["theory"], packages_path)


def _differences(own: Mapping[str, Any], run: Mapping[str, Any]) -> Iterator[str]:
    """Describe each option that the surrogate (``own``) and a ``run`` set differently."""
    for key in sorted(own.keys() | run.keys()):
        first, second = own.get(key), run.get(key)
        given = [value for value in (first, second) if value]
        if given and all(isinstance(value, Mapping) for value in given):
            yield from _differences(first or {}, second or {})
        elif not np.array_equal(first, second):  # type: ignore[arg-type]
            first, second = ("not set" if value is None else value for value in (first, second))
            yield f"{key} is {second} in the run but {first} in the surrogate"


class Hopeless:
    """Tells the points outside a surrogate's region that a sampler will reject in any case."""

    def __init__(self, parameters: int) -> None:
        self._margin = chi2.isf(_TAIL_MASS, max(parameters, 1)) / 2
        self._peak, self._worst_miss = -np.inf, 0.0

    def __call__(self, guess: float) -> bool:
        """Judge a point by its extrapolated log posterior."""
        return bool(guess < self._peak - self._margin - 2 * self._worst_miss)

    def see(self, log_posterior: float) -> None:
        """Take note of a point inside the region."""
        self._peak = max(self._peak, log_posterior)

    def learn(self, guess: float, exact: float) -> None:
        """Take note of a point outside it that went to CAMB."""
        # A chain that walks away widens the margin as fast as the guesses get worse. Misses at
        # hopeless points must not count, or each would let in a worse one.
        if np.isfinite(guess) and exact > self._peak - self._margin / 2:
            self._worst_miss = max(self._worst_miss, exact - guess)


class _Rehearsal:
    """A second copy of a run's model, whose posterior is evaluated on products that it is given."""

    def __init__(self, model: Any, name: str, surrogate: Surrogate) -> None:
        info = model.info()
        theories = info["theory"] | {name: {"external": GivenProducts.of(surrogate)}}
        blocks = info["params"], info["likelihood"], info.get("prior"), theories
        with NoLogging():
            self._model = Model(*blocks, info.get("packages_path"))
        self._theory = self._model.theory[name]

    def log_posterior(self, point: Mapping[str, float], products: Products | None = None) -> float:
        """Evaluate sampled parameters as if these were CAMB's products, or on the polynomials."""
        self._theory.given = products
        return float(self._model.logpost(dict(point), cached=False))


class CambSurrogate(SurrogateProvider):
    """Polynomials inside the region that they were fitted to, and exact CAMB outside it.

    Most proposals outside the region are hopeless. CAMB is spared those whose extrapolated
    posterior is so far below the peak that the sampler will reject them.
    """

    file: str | None = None
    """The ``.surrogate.npz`` that ``cmblenslike sample`` wrote."""
    camb: dict[str, Any] | None = None
    """The run's ``camb`` block, which must be the one that the surrogate was fitted with."""

    def initialize(self) -> None:
        if not self.file:
            raise LoggedError(self.log, "Give `file`, a surrogate from `cmblenslike sample`.")
        if self.extra_args:
            raise LoggedError(self.log, "Put `extra_args` under this theory's `camb` option.")
        with logged_errors(self.log):
            self.surrogate = Surrogate.load(user_path(self.file))
        super().initialize()
        setup = self.surrogate.setup
        block = with_accuracy(self.camb or {}, setup.setting(ACCURACY, None))
        self._require_same(setup.options, camb_options(block))
        self._exact = _camb_alone(setup, block, self.packages_path)
        version = self._exact.theory["camb"].get_version()
        self._require_same({"CAMB's version": setup.version}, {"CAMB's version": version})
        self.camb_calls = 0
        self._evaluations = 0
        self._visited: deque[Mapping[str, float]] = deque(maxlen=_PEAK_POINTS)

    def get_can_support_params(self) -> list[str]:
        # All of CAMB's, so that one which the surrogate lacks is refused and not ignored.
        return [p for part in self._exact.theory.values() for p in part.get_can_support_params()]

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        setup = self.surrogate.setup
        fixed = fixed_inputs(provider.model, self.input_params)
        # A run may fix an input that the surrogate varies.
        held = {name: value for name, value in fixed.items() if name not in setup.varied}
        run = dict.fromkeys(self.input_params, "varied") | held
        self._require_same(dict.fromkeys(setup.varied, "varied") | setup.fixed, run)
        self._hopeless = Hopeless(provider.model.prior.d())

    def get_version(self) -> str:
        return self.surrogate.setup.version

    def products_at(self, inputs: Array) -> Products | None:
        products = super().products_at(inputs)
        if not self.surrogate.region.covers(inputs):
            return self._outside(inputs, products)
        if products is not None:
            if self._evaluations % _PEAK_EVERY == 0:
                self._visited.append(self.provider.model.parameterization.sampled_params())
            self._evaluations += 1
        return products

    def _outside(self, inputs: Array, guess: Products | None) -> Products | None:
        # With no guess, H0 is out of range and CAMB gives up at once. No chain's row is hopeless.
        if guess is None or is_reweighting(self.provider.model):
            return self._call_camb(inputs)
        while self._visited:
            self._hopeless.see(self._rehearsal.log_posterior(self._visited.pop()))
        point = self.provider.model.parameterization.sampled_params()
        guessed = self._rehearsal.log_posterior(point, guess)
        if self._hopeless(guessed):
            return guess
        products = self._call_camb(inputs)
        if products is not None:
            self._hopeless.learn(guessed, self._rehearsal.log_posterior(point, products))
        return products

    @cached_property
    def _rehearsal(self) -> _Rehearsal:
        return _Rehearsal(self.provider.model, self.get_name(), self.surrogate)

    def _call_camb(self, inputs: Array) -> Products | None:
        if self._exact.loglike(inputs, return_derived=False) == -np.inf:
            return None
        self.camb_calls += 1
        if self.camb_calls == _CALLS_BEFORE_WARNING:
            self.log.warning(
                "%d points so far lay outside the surrogate's region and went to CAMB. That is "
                "exact but slow: `cmblenslike sample` fits a surrogate to this run's posterior.",
                self.camb_calls,
            )
        return self.surrogate.setup.request.read(self._exact.theory["camb"])

    def _require_same(self, own: Mapping[str, Any], run: Mapping[str, Any]) -> None:
        if faults := "; ".join(_differences(own, run)):
            raise LoggedError(
                self.log,
                "%s was made for another run: %s. Make a new one with `cmblenslike sample`.",
                self.file,
                faults,
            )
