"""A joint CMB, lensing and tau_NL likelihood for cobaya, and the builders of its data sets."""

from importlib import import_module
from typing import Any

# Imported on first use, so that a command loads only what it needs.
_MODULES = {
    "CMBLensLike": "likelihood.cobaya_dataset",
    "Planck": "likelihood.cobaya_planck",
    "Published": "likelihood.cobaya_published",
    "ForecastBAO": "likelihood.cobaya_bao",
    "JointLikelihood": "likelihood.joint",
    "DataSet": "dataset",
    "InputError": "base.errors",
    "load": "dataset.file",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
