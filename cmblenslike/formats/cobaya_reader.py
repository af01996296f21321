"""Reading a ``.dataset`` file with one of cobaya's own likelihood classes."""

from importlib import import_module
from pathlib import Path
from typing import Any

from cmblenslike.base.cobaya_start import skip_compilation
from cmblenslike.base.errors import InputError
from cmblenslike.base.files import user_path
from cmblenslike.base.limits import MAX_BANDPOWERS, MAX_ELL, require_at_most

_LIMITS = dict.fromkeys(["cl_lmax", "lmax"], MAX_ELL) | dict.fromkeys(
    ["nbins", "use_max", "nbintt", "nbinte", "nbinee"], MAX_BANDPOWERS
)


def read_with_cobaya(name: str, path: Path) -> Any:
    """Return an instance of cobaya's base class of this ``name`` that has loaded ``path``.

    Its ``ini`` holds the keys of the file.
    """
    # cobaya is loaded only here, since most exports and joins do not need it.
    skip_compilation()
    likelihood = getattr(import_module("cobaya.likelihoods.base_classes"), name)

    def init_params(self: Any, ini: Any) -> None:
        for key in filter(ini.hasKey, _LIMITS):
            require_at_most(f"{path}: {key}", ini.int(key), _LIMITS[key])
        self.ini = ini
        likelihood.init_params(self, ini)

    # Without install options, cobaya does not look for its own copy of the data.
    members = {"install_options": {}, "init_params": init_params}
    try:
        return type(name, (likelihood,), members)({"dataset_file": str(user_path(path).absolute())})
    except InputError:
        raise
    except Exception as error:  # Its readers fail in many ways, down to bare assertions.
        raise InputError(
            f"{path}, or a file that it names, is missing, truncated or damaged: {error!r}"
        ) from error
