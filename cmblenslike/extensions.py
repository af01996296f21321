"""The named extensions of LCDM, and the symbols and reference values of parameters."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from cmblenslike.base.errors import InputError, require_choice


@dataclass(frozen=True)
class Parameter:
    """One of CAMB's inputs that an extension frees."""

    reference: float
    """Its value in LCDM."""
    prior: tuple[float, float]
    """The ends of its flat prior."""
    step: float
    """About its error from the CMB with other data."""
    latex: str


@dataclass(frozen=True)
class Extension:
    """What a named model changes in a cobaya input."""

    parameters: tuple[str, ...]
    extra_args: Mapping[str, Any] = field(default_factory=dict)
    condition: str | None = None
    """What the parameters must satisfy, as Python."""
    allowed_share: float = 1.0
    """The share of their flat priors that does so."""


# The priors are Planck 2018's, but for dark energy's, which are DESI's.
PARAMETERS = {
    "mnu": Parameter(0.06, (0, 5), 0.02, r"\sum m_\nu"),
    "nnu": Parameter(3.044, (0.05, 10), 0.05, r"N_\mathrm{eff}"),
    "omk": Parameter(0.0, (-0.3, 0.3), 0.001, r"\Omega_K"),
    "nrun": Parameter(0.0, (-1, 1), 0.005, r"\mathrm{d}n_\mathrm{s}/\mathrm{d}\ln k"),
    "w": Parameter(-1.0, (-3, 1), 0.02, "w_0"),
    "wa": Parameter(0.0, (-3, 2), 0.05, "w_a"),
    "Alens": Parameter(1.0, (0, 10), 0.03, r"A_\mathrm{L}"),
    "r": Parameter(0.0, (0, 3), 0.01, "r"),
}
EXTENSIONS = {
    "mnu": Extension(("mnu",), {"num_massive_neutrinos": 3}),
    "neff": Extension(("nnu",)),
    # At its default, CAMB's own noise in closed models is 0.08 in Planck's chi^2.
    "omk": Extension(("omk",), {"Accuracy.IntkAccuracyBoost": 1.5}),
    "running": Extension(("nrun",)),
    "w": Extension(("w",)),
    # Only ppf lets w cross -1. The condition keeps an era of matter, and cuts off a triangle.
    "w0wa": Extension(("w", "wa"), {"dark_energy_model": "ppf"}, "w + wa < 0", 1 - 4.5 / 20),
    "alens": Extension(("Alens",)),
    "r": Extension(("r",)),
}
_OTHER_NAMES = {"nnu": "neff", "nrun": "running", "curvature": "omk", "w0-wa": "w0wa"}
_OURS = {
    "A_phiphi": (1.0, r"A_{\phi\phi}"),
    "n_phiphi": (0.0, r"n_{\phi\phi}"),
    "A_smooth": (1.0, r"A_\mathrm{smooth}"),
    "tau_NL": (0.0, r"\tau_\mathrm{NL}"),
    "n_tau_NL": (0.0, r"n_{\tau_\mathrm{NL}}"),
}
REFERENCE_VALUES = {name: each.reference for name, each in PARAMETERS.items()} | {
    name: value for name, (value, _) in _OURS.items()
}
"""The value in LCDM of each parameter that has one."""


def label_for(name: str, label: str | None) -> str:
    """Return a parameter's LaTeX: its own ``label``, or the usual one if that is only its name."""
    as_cobaya_writes_it = name.replace("_", r"\ ")
    if label and label not in (name, as_cobaya_writes_it):
        return label
    if name in PARAMETERS:
        return PARAMETERS[name].latex
    if name in _OURS:
        return _OURS[name][1]
    if match := re.fullmatch(r"(A|P|delta)_([A-Za-z0-9_]+)", name):  # Calibrations and templates.
        symbol = match[1].replace("delta", r"\delta")
        return symbol + r"_\mathrm{" + match[2].replace("_", r"\,") + "}"
    return label or as_cobaya_writes_it


def extension_names(models: Sequence[str]) -> list[str]:
    """Return the keys of `EXTENSIONS` that ``models`` name, each alone or joined by ``+``."""
    parts = (part.strip().lower() for model in models for part in model.split("+"))
    names = list(dict.fromkeys(_OTHER_NAMES.get(part, part) for part in parts))
    for name in names:
        require_choice("model", name, EXTENSIONS)
    if {"w", "w0wa"} <= set(names):
        raise InputError("model: w0wa frees w already, so give only one of w and w0wa")
    return names


def fixed_value(info: Mapping[str, Any], name: str) -> float:
    """Return the value at which a cobaya input holds one of `PARAMETERS`, or refuse it."""
    params = info.get("params") or {}
    given = params.get(name, _extra_args(info).get(name))
    if name == "omk" and "omegak" in params:
        raise InputError("model: the run sets omegak: call it omk, or leave it out")
    if isinstance(given, Mapping) and "prior" not in given:
        given = given.get("value")
    if given is None:
        return PARAMETERS[name].reference
    if not isinstance(given, Real):
        raise InputError(f"model: the run does not hold {name} fixed, so no extension can free it")
    return float(given)


def extended(info: Mapping[str, Any], models: Sequence[str]) -> dict[str, Any]:
    """Return a cobaya input with the parameters of some `EXTENSIONS` freed.

    Each starts at the value that the input holds it at.

    Parameters
    ----------
    info
        An input whose theory is ``camb``. It is left as it is.
    models
        Names of extensions, such as ``["mnu", "w0wa"]`` or ``["mnu+w0wa"]``. There may be none.

    Raises
    ------
    InputError
        If a name is unknown, the input has no CAMB, or it varies one of those parameters already.
    """
    if not (names := extension_names(models)):
        return dict(info)
    if not isinstance(info.get("theory"), Mapping) or "camb" not in info["theory"]:
        raise InputError("model: an extension needs `camb` under `theory`")
    params, priors = dict(info.get("params") or {}), dict(info.get("prior") or {})
    extra_args = dict(_extra_args(info))
    for name in names:
        extension = EXTENSIONS[name]
        for key in extension.parameters:
            own, start = PARAMETERS[key], fixed_value(info, key)
            params[key] = {
                "prior": dict(zip(("min", "max"), own.prior, strict=True)),
                "ref": {"dist": "norm", "loc": start, "scale": own.step},
                "proposal": own.step,
                "latex": own.latex,
            }
        for key in (*extension.parameters, *extension.extra_args):
            extra_args.pop(key, None)
        params = {key: value for key, value in params.items() if key not in extension.extra_args}
        extra_args |= extension.extra_args
        if extension.condition:
            arguments = ", ".join(extension.parameters)
            priors[name] = f"lambda {arguments}: 0 if {extension.condition} else -np.inf"
    camb = {**(info["theory"]["camb"] or {}), "extra_args": extra_args}
    changed = {"theory": {**info["theory"], "camb": camb}, "params": params}
    return {**info, **changed, **({"prior": priors} if priors else {})}


def _extra_args(info: Mapping[str, Any]) -> Mapping[str, Any]:
    return (info["theory"]["camb"] or {}).get("extra_args") or {}
