"""The numerical errors of CAMB and CLASS at each setting, measured in Planck's cosmology.

``python -m cmblenslike.likelihood.theory_errors`` measures them again. It needs classy.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from cmblenslike.base.files import read_archive, unprefixed, write_archive
from cmblenslike.dataset.bandpowers import SPECTRA
from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.theory.spectra import Array, Spectra, ell_factor, spectrum_scale

_FILE = Path(__file__).with_suffix(".npz")
_FORMAT: dict[str, Any] = {"kind": "table of theory errors", "version": 1}
_ELLS = np.r_[2:10:2, 10:40:6, 40:12000:16]  # The multipoles at which errors are stored.

# In each series, the errors are differences from the last setting.
CAMB_ACCURACIES = (0, 1, 2, 3, 4, 6, 8, 12, 20)
CAMB_LMAXES = (200, 400, 700, 1000, 1500, 2000, 2500, 3000, 4000, 5000, 6500, 8500, 11000)
CLASS_LMAXES = (2500, 3000, 4000, 5000, 6500, 8500, 11000)


def stored_errors(series: str, setting: float, ells: Array) -> dict[str, Array]:
    """Return the error of each spectrum at ``ells``, as a fraction of its `spectrum_scale`.

    ``series`` is ``camb_accuracy``, ``camb_lmax`` or ``class_lmax``. A ``setting`` between two
    measured ones gets the errors of the lower. For an lmax they are stretched in l to end at it.
    """
    measured = {int(name): errors for name, errors in unprefixed(series, _table()).items()}
    lower = max((value for value in measured if value <= setting), default=min(measured))
    if series.endswith("lmax"):
        ells = ells * min(lower / setting, 1)
    return _interpolated(measured[lower], ells)


def measured_errors(coarse: Mapping[str, Any], ells: Array) -> dict[str, Array]:
    """Run CAMB with and without the arguments ``coarse``, and return the errors that they make."""
    common = {"lmax": int(ells[-1]), "lens_potential_accuracy": 1}
    return _interpolated(_errors(_camb(**common, **coarse), _camb(**common)), ells)


@cache
def _table() -> dict[str, Array]:
    return read_archive(_FILE, **_FORMAT)[0]


def _interpolated(errors: Array, ells: Array) -> dict[str, Array]:
    rows = zip(SPECTRA, errors, strict=True)
    return {name: np.interp(ells, _ELLS[: len(row)], row) for name, row in rows}


def _errors(spectra: Spectra, exact: Spectra) -> Array:
    ells = _ELLS[: np.searchsorted(_ELLS, len(spectra["tt"]))]
    return np.array(
        [(spectra[n][ells] - exact[n][ells]) / spectrum_scale(n, exact)[ells] for n in SPECTRA]
    )


def _cosmology() -> dict[str, Any]:
    return dict(load_fiducial(PLANCK_FIDUCIAL).origin["parameters"])


def _camb(**settings: Any) -> Spectra:
    import camb

    results = camb.get_results(camb.set_params(**_cosmology() | settings))
    lensed = results.get_lensed_scalar_cls(settings["lmax"]).T
    potential = results.get_lens_potential_cls(settings["lmax"])[:, 0]
    return dict(zip(("tt", "ee", "bb", "te"), lensed, strict=True)) | {"pp": potential}


def _class(lmax: int) -> Spectra:
    from classy import Class  # type: ignore[import-not-found, unused-ignore]

    names = {"H0": "H0", "omega_b": "ombh2", "omega_cdm": "omch2", "A_s": "As", "n_s": "ns"}
    cosmology, code = _cosmology(), Class()
    code.set({theirs: cosmology[ours] for theirs, ours in names.items()})
    code.set(tau_reio=cosmology["tau"], l_max_scalars=lmax)
    code.set(output="tCl pCl lCl", lensing="yes", non_linear="hmcode")
    code.compute()
    raw = code.lensed_cl(lmax)
    return {name: raw[name] * ell_factor(name, lmax) for name in SPECTRA}


def _series(name: str, settings: Iterable[int], run: Callable[[int], Spectra]) -> dict[str, Any]:
    spectra = {setting: run(setting) for setting in settings}
    exact = spectra[max(spectra)]
    return {f"{name}/{n}": _errors(own, exact).astype(np.float32) for n, own in spectra.items()}


def _measure() -> None:
    arrays = {
        **_series(
            "camb_accuracy", CAMB_ACCURACIES, lambda n: _camb(lmax=7000, lens_potential_accuracy=n)
        ),
        **_series("camb_lmax", CAMB_LMAXES, lambda n: _camb(lmax=n, lens_potential_accuracy=4)),
        **_series("class_lmax", CLASS_LMAXES, _class),
    }
    versions = {name: version(name) for name in ("camb", "classy")}
    write_archive(_FILE, arrays, {"versions": versions}, **_FORMAT)


if __name__ == "__main__":
    _measure()
