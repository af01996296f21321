"""What our cobaya likelihoods share."""

from abc import abstractmethod
from importlib.metadata import version
from typing import Any

from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError

from cmblenslike.dataset import DataSet
from cmblenslike.errors import InputError
from cmblenslike.likelihood.joint import JointLikelihood, LikelihoodOptions
from cmblenslike.theory.spectra import Array, Spectra


class CobayaLikelihood(Likelihood):  # type: ignore[misc]
    """A :class:`JointLikelihood` as a cobaya component. Subclasses supply the data set."""

    use: Any = None
    cross_covariance: Any = LikelihoodOptions.model_fields["cross_covariance"].default
    ell_range: Any = None
    cmb_marginalized: Any = None
    tau_nl_lensing_bias: Any = True
    tau_nl_debiased: Any = True

    type = "CMB"
    speed = 5000
    # Otherwise cobaya turns any exception in logp into a silent zero likelihood.
    stop_at_error = True

    @abstractmethod
    def read_dataset(self, options: LikelihoodOptions) -> DataSet:
        """Return the data set, of which ``options`` will choose the parts."""

    def initialize(self) -> None:
        given = {name: getattr(self, name) for name in LikelihoodOptions.model_fields}
        try:
            dataset = self.read_dataset(LikelihoodOptions.from_dict(given, name="options"))
            self.joint = JointLikelihood(dataset, **given)
        except InputError as error:
            raise LoggedError(self.log, "%s", error) from error
        used = self.joint.dataset
        sizes = ", ".join(f"{len(part)} of {name}" for name, part in used.parts.items())
        self.log.info("Bandpowers: %s. Covariance: %s.", sizes, ", ".join(used.terms) or "tau_nl")
        if used.simulated:
            self.log.warning("These data are simulated.")
        instance = self.get_name().rpartition(".")[2]
        self._block_of = {f"chi2_{block}_{instance}": block for block in used.parts}
        self._cmb = [name for name in self.joint.lmax if name != "pp"]

    def get_version(self) -> str:
        return version("cmblenslike")

    def get_can_support_params(self) -> list[str]:
        return self.joint.parameters

    def get_can_provide_params(self) -> list[str]:
        return list(self._block_of)

    def initialize_with_params(self) -> None:
        if self.joint.tau_nl and "tau_NL" not in self.input_params:
            raise LoggedError(
                self.log,
                "The tau_nl block needs the parameter tau_NL: add it under params, "
                "or leave tau_nl out of use.",
            )

    def get_requirements(self) -> dict[str, Any]:
        lmax = self.joint.lmax
        requirements = {"Cl": dict(lmax)} if lmax else {}
        if "A_smooth" in self.input_params:
            requirements["unlensed_Cl"] = {name: lmax[name] for name in self._cmb}
        return requirements

    def own_parameters(self, parameters: dict[str, float]) -> dict[str, float]:
        """Return the run's parameters as :class:`JointLikelihood` names them."""
        return parameters

    def _theory(self, *, smoothed: bool) -> tuple[Spectra, Spectra | None]:
        """Return the provider's lensed D_l and, if ``A_smooth`` needs them, the unlensed ones."""
        spectra = self.provider.get_Cl(ell_factor=True) if self.joint.lmax else {}
        self.joint.check_lengths(spectra, self.joint.lmax, "the theory")
        if not smoothed:
            return spectra, None
        unlensed = self.provider.get_unlensed_Cl(ell_factor=True)
        self.joint.check_lengths(unlensed, self._cmb, "the unlensed theory")
        return spectra, unlensed

    def predict(self, parameters: dict[str, float]) -> Array:
        """Return the Gaussian bandpowers of the theory that was computed last."""
        assert self.joint.gaussian is not None
        spectra, unlensed = self._theory(smoothed="A_smooth" in parameters)
        values = self.joint.defaults | self.own_parameters(parameters)
        return self.joint.gaussian.predict(spectra, values, unlensed)

    def logp(self, _derived: dict[str, float] | None = None, **parameters: float) -> float:
        wanted = {} if _derived is None else {p: self._block_of[p] for p in self.output_params}
        try:
            theory = self._theory(smoothed="A_smooth" in parameters)
            own = self.own_parameters(parameters)
            results = self.joint.evaluate(*theory, own, blocks=wanted.values())
        except InputError as error:
            raise LoggedError(self.log, "%s", error) from error
        if _derived is not None:
            _derived.update({parameter: results[block] for parameter, block in wanted.items()})
        return -results["total"] / 2
