"""Noticing a run that fits one cosmology to a simulated sky and to the real one."""

from collections.abc import Mapping
from typing import Any

_COBAYAS_OWN = "cobaya.likelihoods."
_WITH_USERS_DATA = ("cobaya.likelihoods.bao.generic", "cobaya.likelihoods.base_classes")


def mixed_skies_warning(likelihoods: Mapping[str, Any]) -> str | None:
    """Return what to tell a run of simulated data, if any of its ``likelihoods`` is measured."""
    measured = {name: each for name, each in likelihoods.items() if _is_measured(each)}
    if not measured:
        return None
    warning = (
        f"These data are simulated, but those of {', '.join(measured)} are the real sky's. The two "
        "cosmologies differ, which shifts the posterior, and with it any limit at a prior's edge."
    )
    for name, likelihood in measured.items():
        if "BAO" in likelihood.type_list:
            return f"{warning} For a forecast, use `cmblenslike.ForecastBAO: {{survey: {name}}}`."
    return warning


def _is_measured(likelihood: Any) -> bool:
    """Tell whether it is known to be: one of ours, or one that cobaya ships with its data."""
    module = type(likelihood).__module__
    if module.startswith(_COBAYAS_OWN):
        # Those with no type, such as `one` and `gaussian`, hold no data.
        return bool(likelihood.type_list) and not module.startswith(_WITH_USERS_DATA)
    dataset = getattr(getattr(likelihood, "joint", None), "dataset", None)
    return dataset is not None and not dataset.simulated
