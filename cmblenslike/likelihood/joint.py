"""The whole likelihood in plain NumPy."""

from collections.abc import Collection, Mapping
from functools import cached_property
from math import isfinite
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.base.files import short_digest
from cmblenslike.base.settings import EllRange, LowerCase, Settings
from cmblenslike.dataset import CROSS_TERMS, DataSet
from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.likelihood import conventions
from cmblenslike.likelihood.gaussian import GaussianLikelihood
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.likelihood.parameters import DEFAULTS, defaults_with
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, Spectra, ell_factor, padded

_BlockName = Annotated[Literal["tt", "te", "ee", "bb", "pp", "tau_nl"], LowerCase]
_AsList = BeforeValidator(lambda v: v.replace(",", " ").split() if isinstance(v, str) else v)
_UpperCase = BeforeValidator(lambda value: str(value).upper())


class NotFiniteError(InputError):
    """The spectra or parameters of one point hold NaN or inf."""


class LikelihoodOptions(Settings):
    """Which parts of a data set enter the likelihood. docs/likelihood.md describes each."""

    use: Annotated[list[_BlockName], _AsList] | None = None
    cross_covariance: Annotated[list[Annotated[str, _UpperCase]], _AsList] = list(CROSS_TERMS)  # noqa: RUF012
    ell_range: dict[_BlockName, EllRange] | None = None
    cmb_marginalized: bool | None = None
    tau_nl_lensing_bias: bool = True
    tau_nl_debiased: bool = True

    def apply(self, dataset: DataSet) -> DataSet:
        """Return what these options leave of ``dataset``."""
        if self.use is not None:
            dataset = dataset.select(self.use)
        dataset = dataset.cut({str(name): ends for name, ends in (self.ell_range or {}).items()})
        dataset = dataset.with_cross_terms(self.cross_covariance)
        lensing_alone = list(dataset.blocks) == ["pp"]
        if lensing_alone and self.cmb_marginalized is None:
            raise InputError(
                "cmb_marginalized must be given when pp is used with no CMB block: true for "
                "lensing alone, false if another likelihood in the run constrains the CMB spectra"
            )
        if self.cmb_marginalized and not lensing_alone:
            raise InputError(
                "cmb_marginalized: true needs pp and no CMB block, but the blocks in use are "
                f"{', '.join(dataset.parts)}"
            )
        return dataset.marginalized() if self.cmb_marginalized else dataset


class JointLikelihood:
    """The likelihood of ``dataset``, with the ``options`` of :class:`LikelihoodOptions`."""

    def __init__(self, dataset: DataSet, **options: Any) -> None:
        self.options = LikelihoodOptions.from_dict(options, name="likelihood options")
        self.dataset = self.options.apply(dataset)
        self.gaussian = GaussianLikelihood(self.dataset) if self.dataset.blocks else None
        self.tau_nl = None
        if self.dataset.tau_nl is not None:
            self.tau_nl = TauNLLikelihood(
                self.dataset.tau_nl,
                lensing_bias=self.options.tau_nl_lensing_bias,
                debiased=self.options.tau_nl_debiased,
            )
        self.lmax: Mapping[str, int] = self.gaussian.lmax if self.gaussian else {}
        """The last multipole that is needed of each spectrum."""
        templates = self.gaussian.templates if self.gaussian else {}
        if clashes := templates.keys() & {*DEFAULTS, "tau_NL"}:
            raise InputError(f"a template has the name of the parameter {clashes.pop()}")
        self.defaults = defaults_with(templates)
        self.cmb_spectra = cmb = [name for name in CMB_SPECTRA if name in self.lmax]
        """The CMB spectra that are needed."""
        acting = {
            "A_phiphi": "pp" in self.lmax,
            "n_phiphi": "pp" in self.lmax,
            "A_smooth": bool(cmb),
            "A_cal": bool(cmb),
            "P_cal": any(name != "tt" for name in cmb),
            "tau_NL": self.tau_nl is not None,
            "n_tau_NL": self.tau_nl is not None,
        }
        self.parameters = [name for name, acts in acting.items() if acts] + list(templates)
        """The parameters that act on the blocks in use."""

    def chi_squared(
        self,
        spectra: Spectra | None = None,
        *,
        unlensed: Spectra | None = None,
        **parameters: float,
    ) -> float:
        """Return -2 ln L, with no determinant.

        ``spectra`` are raw C_l from l = 0, in uK^2 for the CMB. ``A_smooth`` needs ``unlensed``.
        """
        return self.chi_squared_by_block(spectra, unlensed=unlensed, **parameters)["total"]

    def chi_squared_by_block(
        self,
        spectra: Spectra | None = None,
        *,
        unlensed: Spectra | None = None,
        **parameters: float,
    ) -> dict[str, float]:
        """Return the ``total`` of :meth:`chi_squared`, and each block's own chi^2."""
        for name in parameters:
            require_choice("parameter", name, self.parameters)
        if self.tau_nl and "tau_NL" not in parameters:
            raise InputError("tau_NL must be given, since the tau_nl block is in use")
        scaled = self._scaled(spectra or {}, self.lmax, "the spectra")
        smoothing = None
        if "A_smooth" in parameters:
            origin = "A_smooth's unlensed spectra"
            smoothing = self._scaled(unlensed or {}, self.cmb_spectra, origin)
        return self.evaluate(scaled, smoothing, parameters, blocks=self.dataset.parts)

    def evaluate(
        self,
        scaled: Spectra,
        unlensed: Spectra | None,
        parameters: Mapping[str, float],
        *,
        blocks: Collection[str] = (),
    ) -> dict[str, float]:
        """Return the ``total`` chi^2, and that of each of ``blocks``, from unchecked D_l."""
        values = {**self.defaults, **parameters}
        results = {"total": 0.0}
        if self.gaussian:
            prediction = self.gaussian.predict(scaled, values, unlensed)
            results["total"] = self.gaussian.chi_squared(prediction)
            for name in blocks:
                if name != "tau_nl":
                    results[name] = self.gaussian.block_chi_squared(prediction, name)
        if self.tau_nl:
            results["tau_nl"] = self.tau_nl.chi_squared(values["tau_NL"], values["n_tau_NL"])
            results["total"] += results["tau_nl"]
        if not isfinite(results["total"]):
            raise NotFiniteError(
                f"the theory's spectra or the parameters {parameters} hold NaN or inf"
            )
        return results

    def check_lengths(self, spectra: Spectra, names: Collection[str], origin: str) -> None:
        """Refuse ``spectra`` that lack one of ``names`` or end too early."""
        for name in names:
            if len(spectra.get(name, ())) <= self.lmax[name]:
                found = f"ends at l = {len(spectra[name]) - 1}" if name in spectra else "is missing"
                raise InputError(f"{name} of {origin} {found}; it must reach l = {self.lmax[name]}")

    def check_conventions(
        self,
        raw: Spectra,
        scaled: Spectra,
        names: Collection[str],
        origin: str,
        *,
        remedy: str,
        faded: float = 0.0,
    ) -> None:
        """Refuse spectra, given as both C_l and D_l, that are shifted, padded or in wrong units.

        One may turn to zeros early if it has fallen to ``faded`` times its peak.
        """
        lmax = {name: self.lmax[name] for name in names}
        conventions.require_start_at_zero(raw, lmax, origin)
        conventions.require_complete(scaled, lmax, origin, faded)
        if lmax:
            conventions.require_typical_size(scaled, self.typical_spectra, lmax, origin, remedy)

    @cached_property
    def typical_spectra(self) -> Spectra:
        """The D_l of the data set's fiducial, or else of Planck's, and zero past their end."""
        fiducial = self.dataset.fiducial or load_fiducial(PLANCK_FIDUCIAL)
        reach = max(self.lmax.values(), default=0)
        return {
            name: padded(spectrum[: reach + 1], reach) * ell_factor(name, reach)
            for name, spectrum in fiducial.lensed.items()
        }

    def fingerprint(self) -> str:
        """Return a digest that changes with the likelihood, but not with a machine's rounding."""
        probe = {
            name: spectrum * (1 + 0.01 * np.cos(np.arange(len(spectrum)) / 100))
            for name, spectrum in self.typical_spectra.items()
        }
        changes = [{}, *({name: 1.0} for name in sorted(self.defaults.keys() - DEFAULTS.keys()))]
        results = (self.evaluate(probe, None, {"tau_NL": 1000.0} | change) for change in changes)
        return short_digest(" ".join(f"{result['total']:.6e}" for result in results))

    def _scaled(self, spectra: Spectra, names: Collection[str], origin: str) -> dict[str, Array]:
        """Check raw C_l, and return their D_l."""
        self.check_lengths(spectra, names, origin)
        ends = {name: self.lmax[name] for name in names}
        scaled = {
            n: np.asarray(spectra[n])[: end + 1] * ell_factor(n, end) for n, end in ends.items()
        }
        remedy = "give raw C_l in uK^2 (not D_l or K^2), and phi (not kappa)"
        # The spectra behind ACT's published chi^2 are zero from l = 5001, and its windows are not.
        self.check_conventions(spectra, scaled, names, origin, remedy=remedy, faded=1e-3)
        return scaled
