"""A cobaya theory that returns given spectra, so that tests need not run CAMB."""

from cobaya.theory import Theory

from cmblenslike.theory import spectra as conventions


def stored_theory(lensed, unlensed=None):
    """Return the theory block of a cobaya input."""

    def scaled(raw):
        return {name: cl * conventions.ell_factor(name, len(cl) - 1) for name, cl in raw.items()}

    class Stored(Theory):
        params = {"stored": 1.0}  # noqa: RUF012  cobaya wants every theory to have a parameter.

        def get_Cl(self, ell_factor=False, units="FIRASmuK2"):
            return scaled(lensed) if ell_factor else lensed

        def get_unlensed_Cl(self, ell_factor=False, units="FIRASmuK2"):
            return scaled(unlensed) if ell_factor else unlensed

    return {"stored": {"external": Stored}}
