"""Reading a YAML settings file into a validated model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.base.files import user_path
from cmblenslike.base.limits import MAX_ELL
from cmblenslike.base.yaml_text import read_yaml


def _beside_settings(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return user_path(folder) / user_path(path)


def _existing(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    return path


def _ascending(ends: tuple[int, int]) -> tuple[int, int]:
    if ends[0] > ends[1]:
        raise ValueError(f"the range {list(ends)} is empty; give [lowest, highest]")
    return ends


def _unreserved(name: str) -> str:
    if name in LIKELIHOOD_PARAMETERS:
        raise ValueError(f"{name} is a parameter of the likelihood: give the template another name")
    return name


LIKELIHOOD_PARAMETERS = ("A_phiphi", "n_phiphi", "A_smooth", "tau_NL", "n_tau_NL", "A_cal", "P_cal")
LowerCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
"""Annotates a name that users may type in any letter case."""
SettingsPath = Annotated[Path, AfterValidator(_beside_settings)]
"""A path that may start with ``~`` or be relative to the settings file."""
ExistingPath = Annotated[SettingsPath, AfterValidator(_existing)]
Multipole = Annotated[int, Field(ge=0, le=MAX_ELL)]
EllRange = Annotated[tuple[Multipole, Multipole], AfterValidator(_ascending)]
"""The lowest and the highest multipole, both included."""
NonNegative = Annotated[float, Field(ge=0)]
Frequency = Annotated[float, Field(ge=5, le=1000)]
"""In GHz."""
SkyFraction = Annotated[float, Field(gt=0, le=1)]
ParameterName = Annotated[
    str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$"), AfterValidator(_unreserved)
]
"""The name of a template's amplitude."""


def given_keys(value: object) -> dict[str, Any]:
    """Return the entries of a group of settings, read or not, by their keys in lower case."""
    entries = vars(value) if isinstance(value, Settings) else value
    return {str(k).lower(): v for k, v in entries.items()} if isinstance(entries, Mapping) else {}


class Settings(BaseModel):
    """A frozen group of settings. Keys take any letter case, and unknown keys are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, values: Any) -> Any:
        if isinstance(values, str | float | int | list):
            keys = ", ".join(cls.model_fields)
            raise ValueError(f"give it as {{key: value}}. Its keys are {keys}")
        if not isinstance(values, Mapping):
            return values
        names = {name.lower(): name for name in cls.model_fields}
        matched: dict[str, Any] = {}
        for key, value in values.items():
            name = names.get(str(key).lower(), str(key))
            require_choice("unknown key", name, cls.model_fields)
            if name in matched:
                raise ValueError(f"{name} is given twice")
            inner = [str(key).lower() for key in value] if isinstance(value, Mapping) else []
            if repeated := [key for key in inner if inner.count(key) > 1]:
                raise ValueError(f"{name}: {repeated[0]} is given twice")
            matched[name] = value
        # An empty value stands for the default.
        fields = cls.model_fields
        return {n: v for n, v in matched.items() if v is not None or fields[n].is_required()}

    @classmethod
    def from_dict(cls, values: object, *, folder: Path = Path(), name: str = "settings") -> Self:
        """Validate settings that are given as Python values.

        Parameters
        ----------
        values
            A dictionary with the keys and nesting of the YAML file.
        folder
            Where relative paths start.
        name
            What an error calls these settings.

        Raises
        ------
        InputError
            If a key is unknown, missing or repeated, or a value is refused. It names the key.
        """
        try:
            return cls.model_validate(values, context={"folder": folder})
        except ValidationError as error:
            faults = []
            for fault in error.errors():
                # Bracketed steps are pydantic's own, such as the members of a union.
                key = ".".join(step for step in map(str, fault["loc"]) if "[" not in step)
                faults.append(f"{key}: {fault['msg']}" if key else fault["msg"])
            message = "; ".join(faults).replace("Value error, ", "")
            raise InputError(f"{name}: {message}") from error

    @classmethod
    def from_file(cls, path: Path | str, *, folder: Path | None = None) -> Self:
        """Read and validate a YAML settings file.

        Parameters
        ----------
        path
            The file.
        folder
            Where relative paths in it start. By default, at the file's own folder.

        Raises
        ------
        InputError
            If the file cannot be read, or `from_dict` refuses what it holds.
        """
        path = user_path(path)
        folder = user_path(folder or path.parent).absolute()
        return cls.from_dict(read_yaml(path), folder=folder, name=str(path))


def as_list(value: object) -> object:
    """Let one value be written without its list."""
    return [value] if isinstance(value, str | int | float) else value


def one_or_many(model: type[Settings]) -> BeforeValidator:
    """Annotate a list of settings of which a single one may be written without the list."""

    def as_list(value: object, info: ValidationInfo) -> object:
        # One is validated here, so that an error's key has no index that the user did not write.
        is_list = isinstance(value, list | tuple)
        return value if is_list else [model.model_validate(value, context=info.context)]

    return BeforeValidator(as_list)
