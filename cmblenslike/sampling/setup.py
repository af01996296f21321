"""How a run uses CAMB: all that must agree before its calls or its surrogate are reused."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from cmblenslike.base.errors import InputError
from cmblenslike.likelihood.accuracy import ACCURACY
from cmblenslike.sampling.products import Request

_ANGULAR_SCALES = frozenset({"cosmomc_theta", "thetastar"})
"""Inputs from which CAMB solves for H0, and fails if that is outside ``theta_H0_range``."""
_DEFAULTS = {"Alens": 1.0, "nnu": 3.044, "nrun": 0.0, "omk": 0.0, "w": -1.0, "wa": 0.0}
"""Inputs that CAMB treats exactly alike whether they are left out or given these values."""
_DARK_ENERGY = "dark_energy_model"
_WITHOUT_EFFECT = {"speed", "stop_at_error", "version", "input_params", "output_params"}


def camb_options(block: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the options of a ``camb`` block that can change its results."""
    return {
        key: value for key, value in (block or {}).items() if value and key not in _WITHOUT_EFFECT
    }


def with_accuracy(options: Mapping[str, Any], accuracy: float | None) -> dict[str, Any]:
    """Return a ``camb`` block with this ``lens_potential_accuracy``, unless it has its own."""
    extra_args = options.get("extra_args") or {}
    if accuracy is None or extra_args.get(ACCURACY) is not None:
        return dict(options)
    return {**options, "extra_args": {**extra_args, ACCURACY: accuracy}}


def fixed_inputs(model: Any, inputs: list[str]) -> dict[str, float]:
    """Return the values of those ``inputs`` that depend on no sampled parameter of ``model``."""
    parameters = model.parameterization
    dependents = parameters.sampled_input_dependence()
    varied = set(dependents).union(*dependents.values())
    values = parameters.to_input(model.prior.reference(warn_if_no_ref=False))
    return {name: float(values[name]) for name in inputs if name not in varied}


@dataclass(frozen=True)
class CambSetup:
    """CAMB's version, options and inputs, and the products asked of it, in plain JSON values."""

    version: str
    options: dict[str, Any]
    """The options of the run's ``camb`` block that can change its results."""
    fixed: dict[str, float]
    """The inputs that depend on no sampled parameter."""
    varied: list[str]
    """The other inputs, in the order of every array of inputs."""
    request: Request

    @classmethod
    def from_model(cls, model: Any, block: Mapping[str, Any] | None) -> Self:
        """Describe a cobaya model whose input has ``block`` as its ``theory: camb``."""
        camb = model.theory["camb"]
        options = camb_options(block)
        for option in ("external_primordial_pk", "use_non_linear_ratio", "requires", "external"):
            if option in options:
                raise InputError(f"camb's option {option} allows no surrogate: use cobaya-run")
        # cobaya fills this in when a likelihood asks for the lensing potential, and ours raise it.
        options = with_accuracy(options, camb.extra_args.get(ACCURACY))
        inputs = sorted(set(camb.get_attr_list_with_helpers("input_params")))
        fixed = fixed_inputs(model, inputs)
        requirements = dict(camb.requested())
        if _ANGULAR_SCALES.intersection(inputs):
            requirements["H0"] = None
        varied = [name for name in inputs if name not in fixed]
        request = Request.from_requirements(requirements).as_camb_answers()
        # Our likelihoods may have CAMB compute further than the run or its requirements ask.
        if (lmax := camb.extra_args.get("lmax", 0)) > options.get("extra_args", {}).get("lmax", 0):
            request = replace(request, lmax=lmax)
        return cls(camb.get_version(), options, fixed, varied, request)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Undo `dataclasses.asdict`."""
        return cls(**{**values, "request": Request(**values["request"])})

    def is_slice_of(self, other: "CambSetup") -> bool:
        """Say whether this is ``other`` with some of its varied inputs, or none, held fixed."""
        held = {name: value for name, value in self.held().items() if name not in other.varied}
        # The usual models of dark energy are alike for a cosmological constant.
        is_constant = (self.held().get("w"), self.held().get("wa")) == (-1, 0)
        mine, theirs = (each._other_options(any_dark_energy=is_constant) for each in (self, other))
        is_alike = (self.version, mine, held) == (other.version, theirs, other.held())
        return is_alike and {*self.varied, *self.held()} == {*other.varied, *other.held()}

    def held(self) -> dict[str, float]:
        """Return the inputs that do not vary, with any known default of CAMB's among them."""
        known = {name: self.setting(name, default) for name, default in _DEFAULTS.items()}
        return {n: value for n, value in (known | self.fixed).items() if n not in self.varied}

    def _other_options(self, *, any_dark_energy: bool) -> dict[str, Any]:
        """Return the options, less those ``extra_args`` that are among the `held` inputs."""
        extra = {n: x for n, x in self.options.get("extra_args", {}).items() if n not in _DEFAULTS}
        if any_dark_energy and extra.get(_DARK_ENERGY) in ("fluid", "ppf"):
            del extra[_DARK_ENERGY]
        return self.options | {"extra_args": extra}

    @property
    def h0_range(self) -> tuple[float, ...] | None:
        """The values of H0 beyond which CAMB fails, if it solves for H0 from an angle."""
        if _ANGULAR_SCALES.isdisjoint([*self.varied, *self.fixed]):
            return None
        return tuple(self.setting("theta_H0_range", (10, 100)))

    def setting(self, name: str, default: Any) -> Any:
        """Return a fixed argument of ``camb.set_params``."""
        return self.fixed.get(name, self.options.get("extra_args", {}).get(name, default))
