"""Which of the published data another author's likelihood holds, as told by its names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cmblenslike.theory.block_names import block_name

_CMB = ("tt", "te", "ee")
# Parts of the names of classes and of their data files. PR4's ISW-lensing likelihoods are not among
# them, since they subtract the TT and lensing that they use.
_LENSING_MARKS = {
    "planck": ("planck_2018_lensing", "planckpr4lensing.planckpr4lensing", "consext8"),
    "act": ("act_dr6_lens", "act_dr6_kk"),
    "spt3g": ("spt3g_2018_lens", "spt3g_2018_pp", "spt3g_d1_kk"),
}
# Planck is first, since ACT's package also has a class for a cut of plik_lite.
_CMB_MARKS = {
    "planck": (
        "planck_2018_highl",
        "planck_npipe_highl",
        "planck_pliklite",
        "plik_",
        "hillipop",
        "planckactcut",
        "plancknpipeactcut",
    ),
    "act": ("act_dr6_cmb", "act_dr6_mflike", "act_dr6_ttteee", "act_dr4", "pyactlike"),
    "spt3g": (
        "spt3g_2018_ttteee",
        "spt3g_d1_t",
        "spt3g_d1_e",
        "spt3g_2020",
        "spt3g_2022",
        "spt3g_y1",
    ),
}
_JOINT_LENSING_MARKS = ("act_dr6_lenslike", "act_dr6_spt_lenslike")


def blocks_of(likelihood: type | str, options: Mapping[str, Any]) -> list[str]:
    """Return the blocks, such as ``act.tt``, that a class or a class's name holds under options."""
    origin = likelihood if isinstance(likelihood, str) else _full_names(likelihood)
    file = Path(str(options.get("dataset_file") or options.get("data_set_file"))).name
    names, variant = f"{origin} {file}".lower(), str(options.get("variant") or "")
    if "actplanck" in variant.lower() or any(mark in names for mark in _JOINT_LENSING_MARKS):
        # Their variants run the experiments' names together, as in actplanckspt3g_baseline.
        return [block_name(n, "pp") for n in _LENSING_MARKS if n in (variant.lower() or "act")]
    if "muse3glike" in names:
        components = options.get("components") or ["pp", "EE"]
        components = [components] if isinstance(components, str) else components
        return ["spt3g.ee" if name == "EE" else "spt3g.pp" for name in components]
    for experiment, marks in _LENSING_MARKS.items():
        if any(mark in names for mark in marks):
            return [block_name(experiment, "pp")]
    for experiment, marks in _CMB_MARKS.items():
        if any(mark in names for mark in marks):
            return [block_name(experiment, name) for name in _spectra(origin, file, options)]
    return []


def _full_names(cls: type) -> str:
    """Return the full names of a class, last, and of its bases."""
    return " ".join(f"{base.__module__}.{base.__name__}" for base in reversed(cls.__mro__))


def _spectra(origin: str, file: str, options: Mapping[str, Any]) -> list[str]:
    """Return the CMB spectra that a likelihood's names and options leave it."""
    chosen = (options.get("dataset_params") or {}).get("use_cl")
    statements = [
        str(chosen).upper() if "lite" in f"{origin} {file}".lower() else "",  # plik_lite's
        " ".join(options.get("ell_cuts") or ()),  # ACT's
        str(options.get("variant")),  # candl's
        origin.rpartition(".")[2],  # As in TTTEEE.
        str(options.get("data_set_file")).rpartition("/")[2],
    ]
    stated = ([name for name in _CMB if name.upper() in text] for text in statements)
    spectra = next(filter(None, stated), list(_CMB))
    selection = options.get("data_selection")
    for phrase in selection if isinstance(selection, list) else [selection]:
        subject, _, action = str(phrase).lower().partition(" ")
        if subject in _CMB and action == "only":
            spectra = [name for name in spectra if name == subject]
        if subject in _CMB and action == "remove":
            spectra = [name for name in spectra if name != subject]
    return spectra
