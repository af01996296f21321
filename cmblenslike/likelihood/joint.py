"""The whole likelihood in plain NumPy."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.base.files import short_digest
from cmblenslike.base.settings import LIKELIHOOD_PARAMETERS, EllRange, LowerCase, Settings
from cmblenslike.dataset import CROSS_TERMS, DataSet
from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.dataset.calibration import absolute_calibration_of, with_one_calibration
from cmblenslike.fiducial import load_fiducial
from cmblenslike.likelihood import conventions
from cmblenslike.likelihood.gaussian import GaussianLikelihood
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.likelihood.parameters import defaults_with
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, Spectra, ell_factor, padded

_BlockName = Annotated[str, LowerCase]
_AsList = BeforeValidator(lambda v: v.replace(",", " ").split() if isinstance(v, str) else v)
_UpperCase = BeforeValidator(lambda value: str(value).upper())


class NotFiniteError(InputError):
    """The spectra or parameters of one point hold NaN or inf."""


class LikelihoodOptions(Settings):
    """Which parts of a data set enter the likelihood, in Python and under cobaya alike."""

    use: Annotated[list[_BlockName], _AsList] | None = None
    """The blocks to use, such as ``tt`` for every experiment's, ``act.tt``, or ``act`` for all of
    its blocks. By default, all that the data set holds."""
    cross_covariance: Annotated[list[Annotated[str, _UpperCase]], _AsList] = list(CROSS_TERMS)  # noqa: RUF012
    """Any of ``E8`` and ``D4``. An empty list makes CMB and lensing independent, and leaves only
    published terms between experiments."""
    ell_range: dict[_BlockName, EllRange] | None = None
    """The lowest and highest multipole by block. Bins that lie wholly inside are kept."""
    cmb_marginalized: bool | None = None
    """Must be given when ``pp`` is used with no CMB block: true to marginalize over the CMB
    spectra, and false to take them from the theory."""
    conditional: bool = False
    """True gives the probability of the lensing given the CMB bandpowers, which are then not
    counted themselves. It is for use beside another likelihood of the same CMB sky."""
    calibration: Literal["shared", "separate"] = "shared"
    """``shared`` counts the absolute calibration once, as `with_one_calibration` describes.
    ``separate`` leaves each experiment as its publisher has it."""
    tau_nl_lensing_bias: bool = True
    """False gives x(L) of Marzouk et al. Eq. 2.35 as printed, without the lensing bias."""
    tau_nl_debiased: bool = True
    """False gives their Eq. 2.33 as printed, which peaks too high if multipoles are correlated."""

    def apply(self, dataset: DataSet) -> DataSet:
        """Return what these options leave of ``dataset``."""
        if self.use is not None:
            dataset = dataset.select(self.use)
        dataset = dataset.cut(self.ell_range or {})
        if self.conditional and not (dataset.cmb_names and dataset.lensing_names):
            raise InputError(
                "conditional: true needs pp and a CMB block to condition it on, but the blocks in "
                f"use are {', '.join(dataset.parts)}"
            )
        lensing_alone = bool(dataset.lensing_names) and not dataset.cmb_names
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
        dataset = dataset.marginalized() if self.cmb_marginalized else dataset
        dataset = with_one_calibration(dataset) if self.calibration == "shared" else dataset
        return dataset.with_cross_terms(self.cross_covariance)

    def counted(self, dataset: DataSet) -> DataSet:
        """Return what `apply` gave, less any CMB that the likelihood is conditional on."""
        given = dataset.cmb_names if self.conditional else []
        return dataset.select(name for name in dataset.parts if name not in given)


class JointLikelihood:
    """The likelihood of a data set, for use without cobaya.

    With d the Gaussian bandpowers, m their prediction and C their joint covariance,

        chi^2 = (d - m)^T C^-1 (d - m) + chi^2(tau_NL)

    C is fixed, so there is no determinant, and there is no prior. `GaussianLikelihood` gives the
    first term and says how each parameter acts on m. `TauNLLikelihood` gives the second.

    Parameters
    ----------
    dataset
        The data, as `cmblenslike.load` or a builder returns them.
    **options
        The fields of `LikelihoodOptions`: ``use``, ``cross_covariance``, ``ell_range``,
        ``cmb_marginalized``, ``conditional``, ``calibration``, ``tau_nl_lensing_bias`` and
        ``tau_nl_debiased``.

    Raises
    ------
    InputError
        If an option does not suit the data set, or a covariance cannot be inverted.
    """

    def __init__(self, dataset: DataSet, **options: Any) -> None:
        self.options = LikelihoodOptions.from_dict(options, name="likelihood options")
        self.dataset = self.options.apply(dataset)
        """What the options leave of the data set."""
        self.gaussian = None
        if self.dataset.blocks:
            self.gaussian = GaussianLikelihood(self.dataset, conditional=self.options.conditional)
        self.tau_nl = None
        if self.dataset.tau_nl is not None:
            self.tau_nl = TauNLLikelihood(
                self.dataset.tau_nl,
                lensing_bias=self.options.tau_nl_lensing_bias,
                debiased=self.options.tau_nl_debiased,
            )
        self.lmax: Mapping[str, int] = self.gaussian.lmax if self.gaussian else {}
        """The last multipole that is needed of each lensed spectrum, and of ``pp``."""
        self._templates = templates = self.gaussian.templates if self.gaussian else []
        calibrations = self.gaussian.calibrations if self.gaussian else []
        if clashes := set(templates) & {*LIKELIHOOD_PARAMETERS, *calibrations}:
            raise InputError(f"a template has the name of the parameter {clashes.pop()}")
        self.defaults = defaults_with(templates, calibrations)
        """The value that each parameter but ``tau_NL`` takes unless it is given."""
        seen = self.gaussian.spectra if self.gaussian else []
        self.cmb_spectra = cmb = [name for name in CMB_SPECTRA if name in seen]
        """The CMB spectra on which the blocks in use depend."""
        acting = {
            "A_phiphi": "pp" in seen,
            "n_phiphi": "pp" in seen,
            "A_smooth": bool(cmb),
            "tau_NL": self.tau_nl is not None,
            "n_tau_NL": self.tau_nl is not None,
        }
        self.nuisances = calibrations + templates
        """The parameters that describe an experiment and not the sky."""
        absolute = absolute_calibration_of(self.dataset)
        is_shared = self.options.calibration == "shared" and absolute in calibrations
        self.absolute_calibration = absolute if is_shared else None
        """The one calibration that has the absolute prior, if the experiments share it."""
        self._following = [
            name
            for name in self.dataset.lensing_names
            if self.dataset.blocks[name].parameters != dataset.blocks[name].parameters and is_shared
        ]
        self.parameters = [name for name, acts in acting.items() if acts] + self.nuisances
        """The parameters that act on the blocks in use."""

    @property
    def counted(self) -> DataSet:
        """The data whose probability this is: `dataset`, less any CMB that it is conditional on."""
        return self.options.counted(self.dataset)

    def unlensed_lmax(self, parameters: Collection[str] = ()) -> dict[str, int]:
        """Return the last multipole that is needed of each unlensed spectrum, if any is.

        Delensed blocks need all four. Lensed ones need theirs if ``A_smooth`` is in ``parameters``.
        """
        needed = {n: end for n, end in self.lmax.items() if n != "pp" and "A_smooth" in parameters}
        if end := self.gaussian.delensing_lmax if self.gaussian else 0:
            needed = {name: max(end, needed.get(name, 0)) for name in CMB_SPECTRA}
        return needed

    def chi_squared(
        self,
        spectra: Spectra | None = None,
        *,
        unlensed: Spectra | None = None,
        **parameters: float,
    ) -> float:
        """Return -2 ln L of one model, with no determinant.

        Parameters
        ----------
        spectra
            Lensed raw C_l by name, each from l = 0 to at least its `lmax`: in uK^2 for the CMB,
            and of the potential phi for ``pp``. The tau_nl block alone needs none.
        unlensed
            The unlensed CMB spectra in the same form. They are for ``A_smooth`` and for delensed
            blocks, and `unlensed_lmax` says how far they must reach.
        **parameters
            Any of `parameters`, such as ``A_phiphi=1.05``. The rest keep their `defaults`.
            ``tau_NL`` must be given if its block is in use.

        Raises
        ------
        InputError
            If a parameter is unknown, or a spectrum is missing, short or not finite, seems not to
            start at l = 0, or is over 100 times from the fiducial one, as D_l, K^2 or kappa are.
        """
        return self.chi_squared_by_block(spectra, unlensed=unlensed, **parameters)["total"]

    def chi_squared_by_block(
        self,
        spectra: Spectra | None = None,
        *,
        unlensed: Spectra | None = None,
        **parameters: float,
    ) -> dict[str, float]:
        """Return the joint chi^2 and each block's own, for the arguments of `chi_squared`.

        Returns
        -------
        dict[str, float]
            The joint chi^2 as ``total``, and under each block's name its chi^2 with its own
            covariance. These do not add up to the total where blocks are correlated.
        """
        for name in parameters:
            require_choice("parameter", name, self.parameters)
        if self.tau_nl and "tau_NL" not in parameters:
            raise InputError("tau_NL must be given, since the tau_nl block is in use")
        scaled = self._scaled(spectra or {}, self.lmax, "the spectra")
        before = None
        if lmax := self.unlensed_lmax(parameters):
            origin = "the" if self.unlensed_lmax() else "A_smooth's"
            before = self._scaled(unlensed or {}, lmax, f"{origin} unlensed spectra", unlensed=True)
        return self.evaluate(scaled, before, parameters, blocks=self.dataset.parts)

    def evaluate(
        self,
        scaled: Spectra,
        unlensed: Spectra | None,
        parameters: Mapping[str, float],
        *,
        blocks: Collection[str] = (),
    ) -> dict[str, float]:
        """Return chi^2 with no check of lengths, conventions or names: a sampler's fast path.

        Given many models, as `GaussianLikelihood.predict` takes them, it returns arrays.

        Parameters
        ----------
        scaled
            Lensed D_l in uK^2, and [L(L+1)]^2 C_L / 2pi for ``pp``, from l = 0.
        unlensed
            The unlensed CMB D_l. None leaves ``A_smooth`` without effect, if nothing is delensed.
        parameters
            Values to use in the place of `defaults`.
        blocks
            The Gaussian blocks whose own chi^2 is wanted too.

        Returns
        -------
        dict[str, float]
            The keys are ``total``, each of ``blocks``, and ``tau_nl`` if that is in use.

        Raises
        ------
        NotFiniteError
            If the total is NaN or inf.
        """
        values = {**self.defaults, **parameters}
        results = {"total": 0.0}
        if self.gaussian:
            prediction = self.gaussian.predict(scaled, values, unlensed)
            results["total"] = self.gaussian.chi_squared(prediction)
            for name in blocks:
                if name != "tau_nl":
                    results[name] = self.gaussian.block_chi_squared(prediction, name)
        if self.tau_nl:
            amplitude, tilt = values["tau_NL"], values["n_tau_NL"]
            chi2: Any = self.tau_nl.chi_squared_on(np.atleast_1d(amplitude), tilt)
            results["tau_nl"] = chi2 if np.ndim(amplitude) else float(chi2[0])
            results["total"] += results["tau_nl"]
        if not np.isfinite(results["total"]).all():
            raise NotFiniteError(
                f"the theory's spectra or the parameters {parameters} hold NaN or inf"
            )
        return results

    def check_lengths(self, spectra: Spectra, lmax: Mapping[str, int], origin: str) -> None:
        """Refuse ``spectra`` that lack one of the names in ``lmax``, or end before it."""
        for name, end in lmax.items():
            if len(spectra.get(name, ())) <= end:
                found = f"ends at l = {len(spectra[name]) - 1}" if name in spectra else "is missing"
                raise InputError(f"{name} of {origin} {found}; it must reach l = {end}")

    def check_conventions(
        self,
        raw: Spectra,
        scaled: Spectra,
        lmax: Mapping[str, int],
        origin: str,
        *,
        remedy: str,
        faded: float = 0.0,
        unlensed: bool = False,
    ) -> None:
        """Refuse spectra, given as both C_l and D_l, that are shifted, padded or in wrong units.

        One may turn to zeros early if it has fallen to ``faded`` times its peak. An
        ``unlensed`` BB may do so anywhere: it is that of tensors, which codes end near l = 600.
        """
        conventions.require_start_at_zero(raw, lmax, origin)
        # A model may end early if the data set's own does.
        own = self.dataset.fiducial.lensed if self.dataset.fiducial else {}
        needed = {
            name: end for name, end in lmax.items() if np.all(own.get(name, [])[end : end + 1])
        }
        if unlensed:
            needed.pop("bb", None)
        conventions.require_complete(scaled, needed, origin, faded)
        if lmax:
            conventions.require_typical_size(scaled, self.typical_spectra, lmax, origin, remedy)

    @cached_property
    def typical_spectra(self) -> Spectra:
        """The D_l of the data set's fiducial, or else of Planck's, and zero past their end."""
        return self._to_reach(self._fiducial.lensed)

    @cached_property
    def typical_unlensed(self) -> Spectra:
        """The unlensed ones that go with them."""
        return self._to_reach(self._fiducial.unlensed)

    @cached_property
    def _fiducial(self) -> Fiducial:
        return self.dataset.fiducial or load_fiducial(PLANCK_FIDUCIAL)

    def _to_reach(self, spectra: Spectra) -> Spectra:
        reach = max(self.lmax.values(), default=0)
        return {
            name: padded(spectrum[: reach + 1], reach) * ell_factor(name, reach)
            for name, spectrum in spectra.items()
        }

    def fingerprint(self) -> str:
        """Return a digest that changes with the likelihood, but not with a machine's rounding.

        It is that of chi^2 to seven digits at a fixed probe, alone and with each template. The
        probe is the typical spectra with a 1% ripple, so that even data without scatter have
        residuals for the covariance to act on. Chains store the digest: do not change the probe.
        """
        probe = [
            {n: cl * (1 + 0.01 * np.cos(np.arange(len(cl)) / 100)) for n, cl in spectra.items()}
            for spectra in (self.typical_spectra, self.typical_unlensed)
        ]
        changes = [{}, *({name: 1.0} for name in sorted(self._templates))]
        results = (self.evaluate(probe[0], probe[1], {"tau_NL": 1000.0} | c) for c in changes)
        numbers = [f"{result['total']:.6e}" for result in results]
        # The probe has every calibration at one, so it cannot see which a block follows.
        return short_digest(" ".join([*numbers, *self._following]))

    def _scaled(
        self, spectra: Spectra, lmax: Mapping[str, int], origin: str, *, unlensed: bool = False
    ) -> dict[str, Array]:
        """Check raw C_l, and return their D_l."""
        self.check_lengths(spectra, lmax, origin)
        scaled = {
            n: np.asarray(spectra[n])[: end + 1] * ell_factor(n, end) for n, end in lmax.items()
        }
        remedy = "give raw C_l in uK^2 (not D_l or K^2), and phi (not kappa)"
        # The spectra behind ACT's published chi^2 are zero from l = 5001, and its windows are not.
        self.check_conventions(
            spectra, scaled, lmax, origin, remedy=remedy, faded=1e-3, unlensed=unlensed
        )
        return scaled
