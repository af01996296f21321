"""cobaya's interface to a Boltzmann code, served from a surrogate's products."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from cobaya.theories.cosmo import BoltzmannBase
from cobaya.tools import Pool1D, Pool2D

from cmblenslike.base.errors import InputError
from cmblenslike.likelihood.cobaya_base import logged_errors
from cmblenslike.sampling.products import FIRST_ELL, REDSHIFT_PAIRS, Products, Request
from cmblenslike.sampling.setup import ANGULAR_SCALES
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.theory.spectra import Array, raw_per_scaled

_FIRAS_TEMPERATURE = 2.7255
_DEFAULT_H0_RANGE = (10, 100)


class _HeldSpectra(dict[str, Any]):
    def __missing__(self, name: str) -> Array:
        raise InputError(
            f"a likelihood reads {name} without asking for it, and the surrogate does not hold it. "
            "If cobaya-run accepts the run, make the surrogate again with `cmblenslike sample`"
        )


class SurrogateProvider(BoltzmannBase):  # type: ignore[misc]
    """Answers with the polynomials wherever it is asked. Only pilot chains use it as it is."""

    surrogate: Surrogate
    stop_at_error: bool = True
    speed: float = 3000
    extra_args: dict[str, Any] | None = None

    def initialize(self) -> None:
        super().initialize()
        self._names: list[str] = []
        self._spectra: dict[str, list[str]] = {}
        self._indices: dict[tuple[Any, ...], Any] = {}
        setup = self.surrogate.setup
        self._h0_range = None
        if ANGULAR_SCALES.intersection([*setup.varied, *setup.fixed]):
            self._h0_range = setup.setting("theta_H0_range", _DEFAULT_H0_RANGE)

    def camb_arguments(self) -> Mapping[str, Any]:
        """Return the ``extra_args`` that CAMB had, by which our likelihoods judge its accuracy."""
        setup = self.surrogate.setup
        lmax = max(setup.request.lmax, setup.setting("lmax", 0))
        return {**setup.options.get("extra_args", {}), "lmax": lmax}

    def get_allow_agnostic(self) -> bool:
        return False

    def get_can_support_params(self) -> list[str]:
        return [*self.surrogate.setup.varied, *self.surrogate.setup.fixed]

    def get_can_provide_params(self) -> list[str]:
        return self.surrogate.setup.request.derived

    def must_provide(self, **requirements: Any) -> None:
        super().must_provide(**requirements)
        with logged_errors(self.log):
            wanted = Request.from_requirements(self.requested())
            if missing := self.surrogate.setup.request.lacks(wanted):
                raise InputError(
                    f"The surrogate does not hold {', '.join(missing)}. "
                    "Make one for this run with `cmblenslike sample`."
                )
        held = self.surrogate.setup.request.spectra
        self._spectra = {kind: held[kind] for kind in wanted.spectra}
        self._names = replace(wanted, spectra=self._spectra).names()
        if self._h0_range and "derived/H0" not in self._names:
            self._names.append("derived/H0")

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **values: float) -> bool:
        products = self.products_at(np.array([values[p] for p in self.surrogate.setup.varied]))
        if products is None:
            return False
        state["products"] = products
        if want_derived:
            state["derived"] = {p: products[f"derived/{p}"][0] for p in self.output_params}
        return True

    def products_at(self, inputs: Array) -> Products | None:
        """Return the products that the run needs, or None where CAMB would fail."""
        frame = self.surrogate.region.frame
        return self._predict(frame.coordinates(inputs)) if frame.holds(inputs) else None

    def _predict(self, coordinates: Array) -> Products | None:
        """Evaluate the polynomials, or return None if CAMB would find no H0 in its range."""
        products = self.surrogate.predict(coordinates, self._names)
        if not self._h0_range:
            return products
        lowest, highest = self._h0_range
        return products if lowest <= products["derived/H0"][0] <= highest else None

    def get_param(self, p: str) -> float:
        return float(self.current_state["products"][f"derived/{p}"][0])

    def get_Cl(self, ell_factor: bool = False, units: str = "FIRASmuK2") -> Mapping[str, Any]:
        return self._get_spectra("Cl", ell_factor, units)

    def get_unlensed_Cl(
        self, ell_factor: bool = False, units: str = "FIRASmuK2"
    ) -> Mapping[str, Any]:
        return self._get_spectra("unlensed_Cl", ell_factor, units)

    def get_lensed_scal_Cl(
        self, ell_factor: bool = False, units: str = "FIRASmuK2"
    ) -> Mapping[str, Any]:
        return self._get_spectra("lensed_scal_Cl", ell_factor, units)

    def _get_spectra(self, kind: str, ell_factor: bool, units: str) -> Mapping[str, Any]:
        setup, state = self.surrogate.setup, self.current_state
        temperature = state["params"].get("TCMB") or setup.setting("TCMB", _FIRAS_TEMPERATURE)
        unit = self._cmb_unit_factor(units, temperature) / (1e6 * _FIRAS_TEMPERATURE)
        names = self._spectra[kind]
        lmax = FIRST_ELL + len(state["products"][f"{kind}/{names[0]}"]) - 1
        # Each likelihood asks at every step, and may change what it gets: so one table, copied.
        if kind not in state:
            state[kind] = np.zeros((len(names), lmax + 1))
            for row, name in zip(state[kind], names, strict=True):
                row[FIRST_ELL:] = state["products"][f"{kind}/{name}"]
        spectra = _HeldSpectra(ell=np.arange(lmax + 1))
        for row, name in zip(state[kind].copy(), names, strict=True):
            if unit != 1:
                row *= unit ** (2 - name.count("p"))  # One for each field but phi.
            if not ell_factor:
                row *= raw_per_scaled(name, lmax)
            spectra[name] = spectra[name[::-1]] = row
        return spectra

    def _get_z_dependent(self, quantity: str, z: Any, pool: Any = None) -> Array:
        # A likelihood asks for the same redshifts at every point, and finding them is slow.
        key = (quantity, *np.asarray(z, float).ravel().tolist())
        if key not in self._indices:
            held = self.surrogate.setup.request.redshifts[quantity]
            pool = Pool2D(held) if quantity == REDSHIFT_PAIRS else Pool1D(held)
            self._indices[key] = pool.find_indices(z)
        values: Array = self.current_state["products"][f"z/{quantity}"][self._indices[key]]
        return values

    def _get_z_pair_dependent(self, quantity: str, z_pairs: Any, inv_value: float = 0) -> Array:
        pairs = np.asarray(z_pairs, float)
        ordered = pairs[:, 0] <= pairs[:, 1]
        values = np.full(len(pairs), inv_value, float)
        values[ordered] = self._get_z_dependent(quantity, pairs[ordered])
        return values
