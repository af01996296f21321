"""A Gaussian posterior as the text files that getdist's ``GaussianND`` and cobaya's sampler read.

| File | Content |
|---|---|
| ``PREFIX.means`` | The centre of every parameter |
| ``PREFIX.cov`` | Their covariance |
| ``PREFIX.paramnames`` | Their names and labels. A star marks a derived one |
| ``PREFIX.covmat`` | The covariance of the sampled parameters, with their names above it |
"""

from pathlib import Path

import numpy as np
from getdist.gaussian_mixtures import GaussianND

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import require_writable, user_path, write_together
from cmblenslike.formats.table import table_bytes

_ENDINGS = ("means", "cov", "paramnames", "covmat")


def gaussian_files(prefix: Path) -> dict[str, Path]:
    """Return the path of each file, by its ending."""
    return {ending: Path(f"{user_path(prefix)}.{ending}") for ending in _ENDINGS}


def is_gaussian(prefix: Path) -> bool:
    """Tell whether `write_gaussian` has written to this prefix."""
    files = gaussian_files(prefix)
    return files["means"].is_file() and files["cov"].is_file()


def require_gaussian_writable(prefix: Path, *, replace: bool) -> None:
    """Refuse a prefix whose files could not or may not be written."""
    for path in gaussian_files(prefix).values():
        require_writable(path, replace=replace)


def write_gaussian(gaussian: GaussianND, prefix: Path) -> None:
    """Write or replace the four files."""
    parameters, covariance = gaussian.paramNames.names, gaussian.covs[0]
    sampled = [index for index, each in enumerate(parameters) if not each.isDerived]
    header = " ".join(parameters[index].name for index in sampled)
    lines = (" ".join(each.string(wantComments=False).split()) + "\n" for each in parameters)
    contents = {
        "means": table_bytes(gaussian.means[0]),
        "cov": table_bytes(covariance),
        "paramnames": "".join(lines).encode(),
        "covmat": table_bytes(covariance[np.ix_(sampled, sampled)], title=header),
    }
    write_together({path: contents[end] for end, path in gaussian_files(prefix).items()})


def read_gaussian(prefix: Path) -> GaussianND:
    """Undo `write_gaussian`."""
    files = gaussian_files(prefix)
    try:
        means, covariance = np.loadtxt(files["means"], ndmin=1), np.loadtxt(files["cov"], ndmin=2)
        names = files["paramnames"].read_text().splitlines()
        if covariance.shape != (len(names), len(names)) or len(means) != len(names):
            raise ValueError("its files differ in their number of parameters")
        return GaussianND(means, covariance, names=names)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the forecast {prefix}: {error}") from error
