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
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.theory.spectra import Array, raw_per_scaled

_FIRAS_TEMPERATURE = 2.7255


class _HeldSpectra(dict[str, Any]):
    def __missing__(self, name: str) -> Array:
        raise InputError(
            f"a likelihood reads {name} without asking for it, and the surrogate does not hold it. "
            "If cobaya-run accepts the run, make the surrogate again with `cmblenslike sample`"
        )


class SurrogateProvider(BoltzmannBase):  # type: ignore[misc]
    """Answers with the polynomials wherever it is asked."""

    surrogate: Surrogate
    stop_at_error: bool = True
    speed: float = 3000
    extra_args: dict[str, Any] | None = None

    def initialize(self) -> None:
        super().initialize()
        self._names: list[str] = []
        self._spectra: dict[str, list[str]] = {}
        self._indices: dict[tuple[Any, ...], Any] = {}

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

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **values: float) -> bool:
        products = self.products_at(np.array([values[p] for p in self.surrogate.setup.varied]))
        if products is None:
            return False
        state["products"] = products
        if want_derived:
            state["derived"] = {p: products[f"derived/{p}"].T[0] for p in self.output_params}
        return True

    def products_at(self, inputs: Array) -> Products | None:
        """Return the products that the run needs, or None where CAMB would fail."""
        return self.predict(inputs) if self.surrogate.answers(inputs) else None

    def predict(self, inputs: Array) -> Products:
        """Return the products that the run needs, for one row of CAMB's inputs or for many."""
        return self.surrogate.predict(self.surrogate.region.frame.coordinates(inputs), self._names)

    def get_param(self, p: str) -> Any:
        return self.current_state["products"][f"derived/{p}"].T[0]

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
        temperature = state["params"].get("TCMB", setup.setting("TCMB", _FIRAS_TEMPERATURE))
        unit = self._cmb_unit_factor(units, temperature) / (1e6 * _FIRAS_TEMPERATURE)
        is_scaled, spectra = np.count_nonzero(unit - 1), _HeldSpectra()
        for name in self._spectra[kind]:
            product = state["products"][f"{kind}/{name}"]
            # A likelihood may change what it gets, so this is a copy.
            row = np.concatenate([np.zeros((*product.shape[:-1], FIRST_ELL)), product], axis=-1)
            if not ell_factor:
                row *= raw_per_scaled(name, row.shape[-1] - 1)
            # There is a unit for each field but phi.
            spectrum = row.T * unit ** (2 - name.count("p")) if is_scaled else row.T
            spectra[name] = spectra[name[::-1]] = spectrum
        spectra["ell"] = np.arange(len(spectrum))
        return spectra

    def _get_z_dependent(self, quantity: str, z: Any, pool: Any = None) -> Array:
        # A likelihood asks for the same redshifts at every point, and finding them is slow.
        key = (quantity, *np.asarray(z, float).ravel().tolist())
        if key not in self._indices:
            held = self.surrogate.setup.request.redshifts[quantity]
            pool = Pool2D(held) if quantity == REDSHIFT_PAIRS else Pool1D(held)
            self._indices[key] = pool.find_indices(z)
        values: Array = self.current_state["products"][f"z/{quantity}"].T[self._indices[key]]
        return values

    def _get_z_pair_dependent(self, quantity: str, z_pairs: Any, inv_value: float = 0) -> Array:
        pairs = np.asarray(z_pairs, float)
        ordered = pairs[:, 0] <= pairs[:, 1]
        values = np.full(len(pairs), inv_value, float)
        values[ordered] = self._get_z_dependent(quantity, pairs[ordered])
        return values


class GivenProducts(SurrogateProvider):
    """A provider that can also be handed its products: those of one point, or of many.

    With many, whatever a likelihood gets has a last axis more, which runs over the points.
    """

    given: Products | None = None

    @classmethod
    def of(cls, surrogate: Surrogate) -> type["GivenProducts"]:
        """Return a class for ``external`` in a cobaya input, which would copy an option."""

        class Holding(GivenProducts):
            def initialize(self) -> None:
                self.surrogate = surrogate
                super().initialize()

        return Holding

    def products_at(self, inputs: Array) -> Products | None:
        return self.given or super().products_at(inputs)

    def serve(self, inputs: Mapping[str, Any], products: Products) -> None:
        """Answer with ``products`` until the next point is computed."""
        self.given = products
        self.check_cache_and_compute({p: inputs[p] for p in self.input_params}, cached=False)
        self.given = None
