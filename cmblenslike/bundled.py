"""The data sets, settings and cobaya runs that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds these folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

DATA = _ROOT / "data"
SETTINGS = DATA / "settings"
RUNS = _ROOT / "yaml"
PLANCK_FIDUCIAL = DATA / "fiducial" / "planck2018.npz"


def bundled_datasets() -> dict[str, Path]:
    """Return the path of each bundled data set, by name."""
    return {path.stem: path for path in sorted(DATA.glob("*.npz"))}
