"""What a run asks of CAMB, and CAMB's answers as named arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.theory.spectra import Array

Products = Mapping[str, Array]
"""``Cl/tt`` and the like: D_l in uK^2 from l = 2; ``z/Hubble``: one value a redshift;
``derived/sigma8``: one value."""

FIRST_ELL = 2
SPECTRA = ("Cl", "unlensed_Cl", "lensed_scal_Cl")
_CMB = ("tt", "te", "ee", "bb")
_CROSS = ("pt", "pe")
REDSHIFT_PAIRS = "angular_diameter_distance_2"
OF_REDSHIFT = (
    "Hubble",
    "Omega_b",
    "Omega_cdm",
    "Omega_nu_massive",
    "angular_diameter_distance",
    "comoving_radial_distance",
    "fsigma8",
    "sigma8_z",
    REDSHIFT_PAIRS,
)


def _redshift_option(quantity: str) -> str:
    return "z_pairs" if quantity == REDSHIFT_PAIRS else "z"


@dataclass(frozen=True)
class Request:
    """The products of one CAMB call, in plain JSON values."""

    lmax: int
    spectra: dict[str, list[str]]
    """The names, such as ``tt``, that are wanted of each kind in `SPECTRA`."""
    redshifts: dict[str, list[Any]]
    """The redshifts, or pairs of them, that are wanted of each quantity in `OF_REDSHIFT`."""
    derived: list[str]

    @classmethod
    def from_requirements(cls, requirements: Mapping[Any, Any]) -> Self:
        """Read the requirements that cobaya has gathered for a Boltzmann code."""
        lmax, spectra, redshifts, derived = 0, {}, {}, []
        for name, options in requirements.items():
            if name in SPECTRA:
                spectra[name] = sorted(options)
                lmax = max(lmax, *map(int, options.values()))
            elif name in OF_REDSHIFT:
                redshifts[name] = np.asarray(options[_redshift_option(name)], float).tolist()
            elif options is None and isinstance(name, str) and name != "CAMBdata":
                derived.append(name)
            else:
                raise InputError(
                    f"the run needs {name} from CAMB, but a surrogate holds only CMB spectra, "
                    "functions of redshift and derived parameters: use cobaya-run with camb"
                )
        return cls(lmax, spectra, redshifts, sorted(derived))

    def as_camb_answers(self) -> Self:
        """Add the spectra that cobaya's CAMB gives unasked, on which some likelihoods rely."""
        asked = {*self.spectra.get("Cl", ())}
        crossed = asked & {*_CROSS, *(name[::-1] for name in _CROSS)}
        lensing = {"pp", *_CROSS} if crossed else asked & {"pp"}
        spectra = {
            kind: sorted({*names, *_CMB, *(() if kind == "unlensed_Cl" else lensing)})
            for kind, names in self.spectra.items()
        }
        return replace(self, spectra=spectra)

    def requirements(self) -> dict[str, Any]:
        """Undo `from_requirements`."""
        return {
            **{kind: dict.fromkeys(names, self.lmax) for kind, names in self.spectra.items()},
            **{name: {_redshift_option(name): z} for name, z in self.redshifts.items()},
            **dict.fromkeys(self.derived),
        }

    def names(self) -> list[str]:
        """Return the name of every product."""
        return [
            *(f"{kind}/{name}" for kind, names in self.spectra.items() for name in names),
            *(f"z/{name}" for name in self.redshifts),
            *(f"derived/{name}" for name in self.derived),
        ]

    def lacks(self, wanted: "Request") -> list[str]:
        """Describe each part of ``wanted`` that this request does not cover."""
        held = self.names()
        missing = [name for name in wanted.names() if name not in held]
        if wanted.lmax > self.lmax:
            missing.append(f"multipoles from {self.lmax + 1} to {wanted.lmax}")
        for name in wanted.redshifts.keys() & self.redshifts.keys():
            if absent := [z for z in wanted.redshifts[name] if z not in self.redshifts[name]]:
                missing.append(f"{name} at z = {absent}")
        return missing

    def read(self, camb: Any) -> Products:
        """Take these products from the latest result of cobaya's CAMB component.

        The spectra run as far as CAMB gives them, which is some way past `lmax`.
        """
        products = {}
        for kind, names in self.spectra.items():
            spectra = getattr(camb, f"get_{kind}")(ell_factor=True)
            for name in names:
                products[f"{kind}/{name}"] = spectra[name][FIRST_ELL:].copy()
        for name, redshifts in self.redshifts.items():
            units = {"units": "1/Mpc"} if name == "Hubble" else {}
            products[f"z/{name}"] = getattr(camb, f"get_{name}")(redshifts, **units)
        for name in self.derived:
            products[f"derived/{name}"] = np.array([camb.get_param(name)], float)
        return products
