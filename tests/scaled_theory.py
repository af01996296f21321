"""A cobaya theory with a parameter that acts, so that tests need not run CAMB."""

from functools import cache

from cobaya.theory import Theory

import cmblenslike
from cmblenslike.theory import spectra as conventions

load = cache(cmblenslike.load)


class Scaled(Theory):
    """A data set's fiducial spectra times ``amplitude``, and its lenses times ``lenses`` too."""

    dataset = "schmittfull2013"
    lenses = 1.0
    params = {"amplitude": None}  # noqa: RUF012

    def initialize(self):
        fiducial, self.stored = load(self.dataset).fiducial, {}
        for kind in ("lensed", "unlensed"):
            raw = dict(getattr(fiducial, kind))
            raw["pp"] = self.lenses * raw["pp"]
            scaled = {n: cl * conventions.ell_factor(n, fiducial.lmax) for n, cl in raw.items()}
            self.stored |= {(kind, False): raw, (kind, True): scaled}

    def get_can_provide_params(self):
        return ["lens_rms"]

    def calculate(self, state, want_derived=True, **values):
        state["amplitude"] = values["amplitude"]
        state["derived"] = {"lens_rms": (self.lenses * values["amplitude"]) ** 0.5}

    def _spectra(self, kind, scaled):
        spectra = self.stored[kind, scaled]
        return {name: self.current_state["amplitude"] * cl for name, cl in spectra.items()}

    def get_Cl(self, ell_factor=False, units="FIRASmuK2"):
        return self._spectra("lensed", ell_factor)

    def get_unlensed_Cl(self, ell_factor=False, units="FIRASmuK2"):
        return self._spectra("unlensed", ell_factor)
