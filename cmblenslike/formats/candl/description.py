"""The YAML file that describes a data set to candl."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import user_path
from cmblenslike.base.limits import MAX_SIMULATIONS
from cmblenslike.base.settings import ExistingPath, Settings
from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.dataset.bandpowers import require_array
from cmblenslike.dataset.priors import Prior
from cmblenslike.formats.candl.steps import CMB_STEPS, LENSING_STEPS, Step
from cmblenslike.formats.table import read_table

_AsList = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_NoneIsEmpty = BeforeValidator(lambda value: value or [])
_Positive = Annotated[float, Field(gt=0)]
_Label = Annotated[str, StringConstraints(pattern=r"^((TT|TE|EE|BB) \w+|pp|kk)$")]


class _Hartlap(Settings):
    n_sims: Annotated[int, Field(ge=1, le=MAX_SIMULATIONS)]


class _Prior(Settings):
    par_names: Annotated[list[str], _AsList]
    central_value: Annotated[list[float], _AsList]
    prior_std: _Positive | None = None
    prior_covariance: _Positive | ExistingPath | None = None

    def read(self) -> Prior:
        label, size = f"the prior of {', '.join(self.par_names)}", len(self.par_names)
        stated = self.prior_std**2 if self.prior_std else self.prior_covariance
        if stated is None:
            raise InputError(f"{label} needs prior_std or prior_covariance")
        covariance = (
            read_table(stated).matrix() if isinstance(stated, Path) else np.array([[stated]])
        )
        require_array(f"the central_value of {label}", np.array(self.central_value), (size,))
        require_array(f"the covariance of {label}", covariance, (size, size))
        rows = tuple(tuple(row) for row in covariance.tolist())
        return Prior(tuple(self.par_names), tuple(self.central_value), rows)


class Description(Settings):
    """The keys that are understood. Any other might change the likelihood, and so is refused."""

    band_power_file: ExistingPath
    covariance_file: ExistingPath
    window_functions_folder: ExistingPath
    spectra_info: Annotated[list[dict[_Label, Annotated[int, Field(ge=1)]]], Field(min_length=1)]
    data_model: Annotated[list[Step], _NoneIsEmpty] = Field(default_factory=list)
    data_selection: list[str] | list[bool] | ExistingPath = Field(default_factory=list[str])
    hartlap_correction: _Hartlap | None = None
    priors: Annotated[list[_Prior], _NoneIsEmpty] = Field(default_factory=list)
    likelihood_form: Literal["gaussian"] = "gaussian"
    blinding: Literal[False] = False
    # These have no effect without the modules that we lack.
    name: Any = None
    feedback: Any = None
    log_file: Any = None
    effective_frequencies: Any = None
    bandpasses: Any = None

    @classmethod
    def from_file(cls, path: Path | str, *, folder: Path | None = None) -> Self:
        """Read a description. What matters most is named first: an index, or a lacking module."""
        path = user_path(path)
        values = read_yaml(path)
        if isinstance(values, Mapping) and "default" in values:
            variants = ", ".join(dict.fromkeys(map(str, values.values())))
            raise InputError(f"{path} is only an index. Name one of its variants: {variants}")
        entries = values.get("data_model") if isinstance(values, Mapping) else None
        modules = dict.fromkeys(map(_module_of, entries if isinstance(entries, list) else []))
        known = CMB_STEPS | LENSING_STEPS
        if lacking := [module for module in modules if module not in known]:
            raise InputError(
                f"{path}: cmblenslike lacks {', '.join(lacking)}. Of candl's modules it has "
                f"{', '.join(known)}"
            )
        return cls.from_dict(values, folder=folder or path.parent, name=str(path))

    @field_validator("data_model", mode="before")
    @classmethod
    def _as_steps(cls, entries: Any, info: ValidationInfo) -> Any:
        if not isinstance(entries, list):
            return entries
        assert info.context is not None
        steps, folder = CMB_STEPS | LENSING_STEPS, info.context["folder"]
        return [
            steps[module].from_dict(entry, folder=folder, name=module)
            for entry, module in zip(entries, map(_module_of, entries), strict=True)
        ]

    @field_validator("data_selection", mode="before")
    @classmethod
    def _as_selection(cls, value: Any) -> Any:
        if value is None or str(value).lower() == "none":
            return []
        return [value] if isinstance(value, str) and " " in value else value

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        is_lensing = bool(self.counts.keys() & {"pp", "kk"})
        if is_lensing and len(self.counts) > 1:
            raise ValueError("a lensing spectrum must be the only one in spectra_info")
        for step in self.data_model:
            if step.module not in (LENSING_STEPS if is_lensing else CMB_STEPS):
                raise ValueError(f"{step.module} is not supported for {', '.join(self.counts)}")
        return self

    @property
    def counts(self) -> dict[str, int]:
        """The number of bandpowers under each of candl's labels, in the files' order."""
        return {label: count for entry in self.spectra_info for label, count in entry.items()}


def _module_of(entry: Any) -> str:
    """Name an entry of a data model by its module, or else show it whole, as for a ``Block``."""
    return str(entry.get("Module", entry) if isinstance(entry, Mapping) else entry)
