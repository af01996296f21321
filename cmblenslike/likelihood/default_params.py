"""The entries of cobaya's ``params`` by which a data set's nuisances are sampled by default."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from cmblenslike.dataset import DataSet
from cmblenslike.dataset.calibration import with_absolute_priors
from cmblenslike.dataset.priors import PLANCK_CALIBRATION, Prior, foreground_priors
from cmblenslike.published.choice import RELEASES

_LABELS = {
    "A_act": r"A_\mathrm{ACT}",
    "P_act": r"p_\mathrm{ACT}",
    "Tcal": r"T_\mathrm{cal}",
    "Ecal": r"E_\mathrm{cal}",
    "A_fg": r"A_\mathrm{fg}",
}
# cobaya wants two likelihoods that share a parameter to agree on all of it, so this is its own.
_A_PLANCK = {
    "ref": {"dist": "norm", "loc": 1, "scale": 0.002},
    "proposal": 0.0005,
    "latex": r"y_\mathrm{cal}",
    "renames": "calPlanck",
}
_CALIBRATION_STEP = 0.001


def default_params(
    priors: Iterable[Prior],
    acting: Collection[str],
    templates: Collection[str],
    parameter_names: object,
) -> dict[str, Any]:
    """Return cobaya's ``params`` for the nuisances that have a prior, by their names in the run.

    Each has its own marginal prior, so that a run can replace it alone.

    Parameters
    ----------
    priors
        Those of the data set.
    acting
        The nuisances that act on the bandpowers whose probability is wanted.
    templates
        Those among them that are amplitudes of templates, and not calibrations.
    parameter_names
        The likelihood's option of that name.
    """
    renamed = parameter_names if isinstance(parameter_names, Mapping) else {}
    entries: dict[str, Any] = {}
    for prior in priors:
        for (name, error), mean in zip(prior.errors.items(), prior.means, strict=True):
            if name in acting:
                step = float(f"{error / 10:.1g}") if name in templates else _CALIBRATION_STEP
                pdf = {"dist": "norm", "loc": mean, "scale": float(f"{error:.4g}")}
                entry = {
                    "prior": {"min": prior.limits[0], "max": prior.limits[1]}
                    if prior.limits
                    else pdf,
                    "ref": {"dist": "norm", "loc": mean, "scale": step},
                    "proposal": step,
                    **({"latex": _LABELS[name]} if name in _LABELS else {}),
                    **(_A_PLANCK if name == "A_planck" else {}),
                }
                entries.setdefault(str(renamed.get(name, name)), entry)
    return entries


def with_todays_priors(dataset: DataSet) -> DataSet:
    """Give a data set of version 0.1 or 0.2 the priors that its maker gives now."""
    record = dataset.provenance
    if record.get("versions", {}).get("cmblenslike") not in ("0.1.0", "0.2.0"):
        return dataset
    acting = dict.fromkeys(name for block in dataset.blocks.values() for name in block.parameters)
    known: tuple[Prior, ...] = (PLANCK_CALIBRATION,) if "A_planck" in acting else ()
    if record.get("command") == "build":
        known = foreground_priors(name for name in acting if name.startswith("delta_"))
    if published := record.get("settings", {}).get("published"):
        releases = (each for each in RELEASES if each.name in published[each.kind])
        known = tuple(prior for release in releases for prior in release.priors)
    return with_absolute_priors(dataset).with_priors(known)
