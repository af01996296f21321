"""Installing releases in cobaya's packages folder, and refusing any that fails its test."""

from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

from cobaya.log import get_logger
from cobaya.tools import resolve_packages_path

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import user_path
from cmblenslike.published.release import Publication
from cmblenslike.published.sources import Download

_REMEDY = "Run `cobaya-install YOUR_RUN.yaml --packages-path DIR`, and give that DIR"


def installed_data(publications: Collection[Publication], packages_path: Path | str | None) -> Path:
    """Return the ``data`` folder of the packages, which must hold every source of these."""
    packages = packages_path or resolve_packages_path()
    data = user_path(packages or "").absolute() / "data"
    for publication in publications:
        for source in publication.sources:
            if not packages:
                raise InputError(
                    f"the data of {publication.name} were not found: no packages path is set in "
                    "the run, on the command line, in COBAYA_PACKAGES_PATH or in cobaya's config "
                    f"file. {_REMEDY}"
                )
            if not (data / source.folder).is_dir():
                raise InputError(
                    f"the data of {publication.name} were not found: there is no "
                    f"{data / source.folder}. {_REMEDY}"
                )
    return data


def fault_of(publication: Publication, packages_path: Path) -> str | None:
    """Say why a publication is missing, cannot be read or fails a test. None means all is well."""
    try:
        checks = list(publication.checks(installed_data([publication], packages_path)))
    except InputError as error:
        return str(error)
    for check in checks:
        if not check.is_met:
            return (
                f"its test of {check.label} gives chi^2 = {check.found:.3f}, where the "
                f"publisher's code gives {check.expected:.3f}"
            )
    return None


def is_installed(publications: Collection[Publication], packages_path: Path) -> bool:
    """Tell whether all are in ``packages_path``, and pass their tests."""
    return all(fault_of(publication, packages_path) is None for publication in publications)


def install(
    publications: Collection[Publication], packages_path: Path, *, force: bool, quiet: bool
) -> bool:
    """Download what is missing or damaged, or all with ``force``. Return whether that worked.

    A download takes its place only once every publication that it was made for has passed its
    tests. One that fails changes nothing, and does not hold up the others.
    """
    log, data = get_logger("cmblenslike"), packages_path / "data"
    wanted = [each for each in publications if force or fault_of(each, packages_path)]
    sources = dict.fromkeys(source for each in wanted for source in each.sources)
    data.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=data, prefix=".unchecked-") as scratch:
        unchecked = Path(scratch, "data")
        unchecked.mkdir()
        arrived = {source for source in sources if source.download(unchecked, quiet)}
        refused: set[Download] = set()
        for publication in wanted:
            is_whole = arrived.issuperset(publication.sources)
            if fault := fault_of(publication, Path(scratch)) if is_whole else "its download failed":
                log.error("%s was not installed: %s", publication.name, fault)
                refused.update(publication.sources)
        for source in arrived - refused:
            if (data / source.folder).exists():
                (data / source.folder).rename(Path(scratch, source.folder))
            (unchecked / source.folder).rename(data / source.folder)
    return not refused
