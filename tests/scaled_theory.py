"""A cobaya theory with a parameter that acts, so that tests need not run CAMB."""

from cobaya.theory import Theory

import cmblenslike
from cmblenslike.theory import spectra as conventions


class Scaled(Theory):
    """A data set's fiducial spectra times ``amplitude``, and its lenses times ``lenses`` too."""

    dataset = "schmittfull2013"
    lenses = 1.0
    params = {"amplitude": None}  # noqa: RUF012

    def initialize(self):
        self.fiducial = cmblenslike.load(self.dataset).fiducial

    def get_can_provide_params(self):
        return ["lens_rms"]

    def calculate(self, state, want_derived=True, **values):
        state["amplitude"] = values["amplitude"]
        state["derived"] = {"lens_rms": (self.lenses * values["amplitude"]) ** 0.5}

    def _spectra(self, raw, scaled):
        spectra = {name: self.current_state["amplitude"] * cl for name, cl in raw.items()}
        spectra["pp"] = self.lenses * spectra["pp"]
        if not scaled:
            return spectra
        return {n: cl * conventions.ell_factor(n, len(cl) - 1) for n, cl in spectra.items()}

    def get_Cl(self, ell_factor=False, units="FIRASmuK2"):
        return self._spectra(self.fiducial.lensed, ell_factor)

    def get_unlensed_Cl(self, ell_factor=False, units="FIRASmuK2"):
        return self._spectra(self.fiducial.unlensed, ell_factor)
