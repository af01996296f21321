"""The data sets, settings and cobaya runs that ship with the package."""

from pathlib import Path

from cmblenslike.base.files import atomic_write, require_writable, user_path

_PACKAGE = Path(__file__).parents[1]
# A wheel holds these folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

DATA = _ROOT / "data"
SETTINGS = DATA / "settings"
RUNS = _ROOT / "yaml"
PLANCK_FIDUCIAL = DATA / "fiducial" / "planck2018.npz"


def bundled_datasets() -> dict[str, Path]:
    """Return the path of each bundled data set, by name."""
    return {path.stem: path for path in sorted(DATA.glob("*.npz"))}


def copy_examples(folder: Path, *, replace: bool = False) -> list[Path]:
    """Copy the example runs and settings into ``folder``, laid out as in a checkout.

    Return the files written. One that differs from ours is kept unless ``replace`` is set.
    """
    folder = user_path(folder)
    sources = [*sorted(RUNS.glob("*.yaml")), *sorted(SETTINGS.glob("*.yaml"))]
    contents = {folder / source.relative_to(_ROOT): source.read_bytes() for source in sources}
    wanted = [p for p, text in contents.items() if not p.is_file() or p.read_bytes() != text]
    for path in wanted:
        require_writable(path, replace=replace)
    for path in wanted:
        with atomic_write(path) as stream:
            stream.write(contents[path])
    return wanted
