"""What our cobaya likelihoods share."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, MutableMapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.metadata import version
from numbers import Real
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.likelihood.accuracy import AccuracyNeeds, is_boltzmann_code
from cmblenslike.likelihood.combinations import Holdings, require_sound_combination
from cmblenslike.likelihood.joint import JointLikelihood, LikelihoodOptions, NotFiniteError
from cmblenslike.likelihood.mixed_skies import mixed_skies_warning
from cmblenslike.likelihood.parameters import DEFAULTS
from cmblenslike.likelihood.sharing import Nuisances
from cmblenslike.theory.spectra import Array, Spectra

_DATASETS: ContextVar[dict[str, DataSet]] = ContextVar("datasets")


@contextmanager
def reading_data_once() -> Iterator[None]:
    """Let the models that are opened in this context, all of one input, share their data sets."""
    token = _DATASETS.set({})
    try:
        yield
    finally:
        _DATASETS.reset(token)


@contextmanager
def logged_errors(log: Any) -> Iterator[None]:
    """Turn an `InputError` into the error at which cobaya always stops."""
    try:
        yield
    except InputError as error:
        raise LoggedError(log, "%s", error) from error


def common_options(options: Mapping[str, Any]) -> LikelihoodOptions:
    """Return those of a cobaya block's options that every data set understands."""
    given = {name: options[name] for name in LikelihoodOptions.model_fields if name in options}
    return LikelihoodOptions.from_dict(given, name="options")


class CobayaLikelihood(Likelihood):  # type: ignore[misc]
    """A `JointLikelihood` as a cobaya component. Subclasses supply the data set.

    The options and their defaults are in the YAML file of each class.
    """

    max_theory_error: Any
    parameter_names: Any
    version: Any

    # What `calibration` changes shows in the priors and in the version, which are compared.
    _at_resume_prefer_new = [  # noqa: RUF012
        *Likelihood._at_resume_prefer_new,
        "max_theory_error",
        "calibration",
    ]

    @classmethod
    def get_defaults(cls, return_yaml: bool = False, *args: Any, **options: Any) -> Any:
        if not return_yaml:
            return super().get_defaults(return_yaml, *args, **options)
        # cobaya-doc would leave out the options that a class inherits.
        ours = (base for base in cls.__mro__ if issubclass(base, CobayaLikelihood))
        return "".join(base.get_associated_file_content(".yaml") or "" for base in ours)

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        # An input that was copied from a chain's has that chain's version, which is no option of
        # ours. With none, cobaya hands us the version of the chain that it resumes, and only then.
        if isinstance(input_options, MutableMapping):
            input_options.pop("version", None)
        # `initialize` reports a bad option, and cobaya would bury the message here.
        with suppress(InputError):
            if params := cls.sampled_by_default(input_options or {}):
                defaults["params"] = params | defaults.get("params", {})
        return defaults

    @classmethod
    def sampled_by_default(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return cobaya's ``params`` for the nuisances that act under a run's ``options``."""
        return {}

    @abstractmethod
    def read_dataset(self, options: LikelihoodOptions) -> DataSet:
        """Return the data set. This is the one method that a subclass must define.

        Parameters
        ----------
        options
            The run's options. They are applied to the result afterwards, so they serve here only
            to skip work on parts that will not be used.
        """

    def initialize(self) -> None:
        given = {name: getattr(self, name) for name in LikelihoodOptions.model_fields}
        with logged_errors(self.log):
            if not isinstance(self.max_theory_error, Real) or not float(self.max_theory_error) > 0:
                raise InputError(f"max_theory_error: {self.max_theory_error!r} is not above zero")
            options, known = LikelihoodOptions.from_dict(given, name="options"), _DATASETS.get({})
            if self.get_name() not in known:
                known[self.get_name()] = self.read_dataset(options)
            dataset = known[self.get_name()]
            self.joint = JointLikelihood(dataset, **given)
            self.nuisances = Nuisances(dataset, self.joint.nuisances, self.parameter_names)
        used = self.joint.dataset
        self.holdings = Holdings(dataset, self.joint, self.nuisances)
        self.accuracy_note = ""
        self._theory_is_checked = False
        sizes = ", ".join(f"{len(part)} of {name}" for name, part in used.parts.items())
        self.log.info("Bandpowers: %s. Covariance: %s.", sizes, ", ".join(used.terms) or "tau_nl")
        if used.simulated:
            self.log.warning("These data are simulated.")
        own = {name for block in dataset.blocks.values() for name in block.parameters}
        others = (p for p in dataset.priors if not p.absolute and own.isdisjoint(p.parameters))
        if priors := "; ".join(map(str, others)):
            self.log.info("The publishers recommend priors that only the run can add: %s.", priors)
        instance = self.get_name().rpartition(".")[2]
        self._block_of = {f"chi2_{n.replace('.', '_')}_{instance}": n for n in used.parts}

    def get_version(self) -> str:
        # cobaya stores this with a chain, and hands it back as our `version` when it resumes.
        return f"{version('cmblenslike')}+{self.joint.fingerprint()}"

    def initialize_with_provider(self, provider: Any) -> None:
        super().initialize_with_provider(provider)
        if self.joint.dataset.simulated and (
            mixed := mixed_skies_warning(provider.model.likelihood)
        ):
            self.log.warning("%s", mixed)
        with logged_errors(self.log):
            if self.version:
                self.require_unchanged(self.version)
            require_sound_combination(provider.model, self)
            if self.joint.lmax:
                note = AccuracyNeeds(self.joint, self.max_theory_error).meet(provider.model)
                if note != self.accuracy_note:
                    self.mpi_info("%s", note)
                self.accuracy_note = note
                self._theory_is_checked = is_boltzmann_code(provider.requirement_providers["Cl"])

    def require_unchanged(self, chains_version: str) -> None:
        """Refuse to add to a chain unless the version that it stored shows these same data."""
        fingerprint = str(chains_version).partition("+")[2]
        if not fingerprint:
            raise InputError(
                f"cannot resume: an earlier cmblenslike began this chain, and kept no record of "
                f"the data of {self}. Start again with --force. If you know that neither the data "
                "nor CAMB's accuracy has changed, use cobaya-run --resume --allow-changes"
            )
        if fingerprint != self.joint.fingerprint():
            raise InputError(
                f"cannot resume: the data of {self} have changed since the chain began, so it "
                "would mix two posteriors. Restore them, choose another output, or start again "
                "with --force"
            )

    def get_can_support_params(self) -> list[str]:
        of_the_sky = [name for name in self.joint.parameters if name not in self.joint.nuisances]
        return [*of_the_sky, *self.nuisances.own_names]

    def get_can_provide_params(self) -> list[str]:
        return list(self._block_of)

    def initialize_with_params(self) -> None:
        own_names = self.nuisances.own_names
        if held := [
            n for n, own in own_names.items() if n not in self.input_params and own not in DEFAULTS
        ]:
            values = ", ".join(f"{n} = {self.joint.defaults[own_names[n]]:g}" for n in held)
            self.log.info("Held fixed, since the run does not name them: %s.", values)
        if self.joint.tau_nl and "tau_NL" not in self.input_params:
            raise LoggedError(
                self.log,
                "The tau_nl block needs the parameter tau_NL: add it under params, "
                "or leave tau_nl out of use.",
            )

    def get_requirements(self) -> dict[str, Any]:
        lmax = self.joint.lmax
        requirements = {"Cl": dict(lmax)} if lmax else {}
        if unlensed := self.joint.unlensed_lmax(self.input_params):
            requirements["unlensed_Cl"] = unlensed
        return requirements

    def own_parameters(self, parameters: dict[str, float]) -> dict[str, float]:
        """Return the run's parameters as `JointLikelihood` names them."""
        own_names = self.nuisances.own_names
        return {own_names.get(name, name): value for name, value in parameters.items()}

    def _theory(self, parameters: Collection[str]) -> tuple[Spectra, Spectra | None]:
        """Return the provider's lensed D_l and, if they are needed, the unlensed ones."""
        spectra = self.provider.get_Cl(ell_factor=True) if self.joint.lmax else {}
        self.joint.check_lengths(spectra, self.joint.lmax, "the theory")
        if not (lmax := self.joint.unlensed_lmax(parameters)):
            return spectra, None
        unlensed = self.provider.get_unlensed_Cl(ell_factor=True)
        self.joint.check_lengths(unlensed, lmax, "the unlensed theory")
        return spectra, unlensed

    def _check_theory(self, lensed: Spectra, unlensed: Spectra | None) -> None:
        """Check the conventions of a theory that we do not know, at its first finite point."""
        remedy = "with ell_factor=True it must give D_l in uK^2, and [L(L+1)]^2 C_L / 2pi for pp"
        joint = self.joint
        if joint.lmax:
            raw = self.provider.get_Cl(ell_factor=False)
            joint.check_conventions(raw, lensed, joint.lmax, "the theory", remedy=remedy)
        if unlensed is not None:
            raw = self.provider.get_unlensed_Cl(ell_factor=False)
            lmax = joint.unlensed_lmax(self.input_params)
            joint.check_conventions(
                raw, unlensed, lmax, "the unlensed theory", remedy=remedy, unlensed=True
            )
        self._theory_is_checked = True

    def predict(self, parameters: dict[str, float]) -> Array:
        """Return the Gaussian bandpowers of the theory that was computed last."""
        assert self.joint.gaussian is not None
        spectra, unlensed = self._theory(parameters)
        values = self.joint.defaults | self.own_parameters(parameters)
        return self.joint.gaussian.predict(spectra, values, unlensed)

    def block_fits(self) -> dict[str, tuple[float, int]]:
        """Return each block's own chi^2 and its size, at the point that was computed last."""
        parameters, parts = self.current_state["params"], self.joint.dataset.parts
        own = self.own_parameters(parameters)
        chi2 = self.joint.evaluate(*self._theory(parameters), own, blocks=parts)
        return {name: (chi2[name], len(part)) for name, part in parts.items()}

    def logp(self, _derived: dict[str, float] | None = None, **parameters: float) -> float:
        """Return -chi^2 / 2, and put the chi^2 of each block that the run lists in ``_derived``."""
        wanted = {} if _derived is None else {p: self._block_of[p] for p in self.output_params}
        try:
            theory = self._theory(parameters)
            own = self.own_parameters(parameters)
            results = self.joint.evaluate(*theory, own, blocks=wanted.values())
            if not self._theory_is_checked:
                self._check_theory(*theory)
        except InputError as error:
            if isinstance(error, NotFiniteError) and not self.stop_at_error:
                if _derived is not None:
                    _derived.update(dict.fromkeys(wanted, np.nan))
                return -np.inf
            raise LoggedError(self.log, "%s", error) from error
        if _derived is not None:
            _derived.update({parameter: results[block] for parameter, block in wanted.items()})
        return -results["total"] / 2
