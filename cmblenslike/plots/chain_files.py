"""Reading a cobaya chain as samples of its posterior."""

import contextlib
import io
import logging
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from cobaya.tools import get_scipy_1d_pdf
from getdist import MCSamples
from getdist.chains import WeightedSampleError, chainFiles
from getdist.cobaya_interface import get_range, get_sampler_temperature, get_sampler_type
from ruamel.yaml.error import YAMLError

from cmblenslike.base.chain_rows import rows_record
from cmblenslike.base.errors import InputError
from cmblenslike.base.files import user_path
from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.likelihood.overlap import require_published_once
from cmblenslike.theory.spectra import Array

_FEWEST_ROWS = 20
_POST = ".post."
_CHECK_AGAIN = "run `cmblenslike sample` with --resume"
_FILE_ENDING = r"(^|\.)(\d+\.txt|(input|updated)\.yaml)$|\.txt$"


def is_chain_file(path: Path) -> bool:
    """Tell whether a name ends as those of a chain's files do."""
    return bool(re.search(_FILE_ENDING, path.name))


def priors_of(info: Mapping[str, Any]) -> dict[str, Any]:
    """Return each proper prior of a full input's parameters, as a distribution of scipy's."""
    priors = {}
    for name, param in info["params"].items():
        if isinstance(param, Mapping) and "prior" in param:
            with contextlib.suppress(ValueError):
                priors[name] = get_scipy_1d_pdf(param["prior"])
    return priors


@contextlib.contextmanager
def quiet_getdist() -> Iterator[None]:
    """Hold back getdist's running commentary, which it prints and logs."""
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(previous)


@dataclass(frozen=True)
class StoredChain:
    """The files of a chain. As in cobaya, ``prefix`` ends in a slash if it is a whole folder."""

    prefix: str

    @classmethod
    def at(cls, root: Path) -> Self:
        """Find a chain from its prefix, its folder, or the name of one of its files."""
        root = user_path(root)
        if root.is_file():
            choices = [f"{root.parent}{os.sep}{re.sub(_FILE_ENDING, '', root.name)}"]
        else:
            choices = [str(root), f"{root}{os.sep}"]
        found = [chain for chain in map(cls, choices) if chain._is_complete()]
        if not found:
            first = cls(choices[-1] if root.is_dir() else choices[0])
            needed = " and ".join(str(first._file(end)) for end in ("1.txt", "updated.yaml"))
            raise InputError(f"no chain at {root}: it needs {needed}")
        if len(found) > 1:
            files = " or ".join(str(chain._file("updated.yaml")) for chain in found)
            raise InputError(f"{root} names both a chain and a folder that holds one: give {files}")
        return found[0]

    def samples(self, *, burn_in: float, needed: Collection[str] = ()) -> MCSamples:
        """Read the rows after ``burn_in``, weighted for a temperature of one.

        A column that holds NaN or inf is left out, or refused if it is ``needed``.
        """
        if not 0 <= burn_in < 1:
            raise InputError(
                f"burn_in is {burn_in}; give a fraction from 0 up to, not including, 1"
            )
        try:
            with quiet_getdist():
                return self._read(burn_in, needed)
        except (OSError, ValueError, LookupError, AttributeError, WeightedSampleError) as error:
            raise InputError(f"cannot read the chain {self.prefix}: {error}") from error

    def best_row(self) -> dict[str, float]:
        """Return the columns of the row of highest posterior."""
        chain = self.samples(burn_in=0)
        best = np.argmin(chain.loglikes)
        row = dict(zip(chain.paramNames.list(), chain.samples[best].tolist(), strict=True))
        return row | {"minuslogpost": float(chain.loglikes[best])}

    def minimum(self) -> dict[str, float]:
        """Return the columns of ``PREFIX.minimum.txt``, or none if there is no such file."""
        if not (path := self._file("minimum.txt")).is_file():
            return {}
        try:
            header = path.read_text().partition("\n")[0].removeprefix("#").split()
            return dict(zip(header, np.loadtxt(path).tolist(), strict=True))
        except (ValueError, TypeError) as error:
            raise InputError(f"cannot read {path}: {error}") from error

    def warning(self) -> str | None:
        """Say so if the chain was sampled on a surrogate that has not passed its check."""
        info = self.info
        if not any(name.endswith("CambSurrogate") for name in info.get("theory") or ()):
            return None
        for chain in self._lineage():
            if check := chain._yaml("check.yaml"):
                if check.get("passed") is True:
                    return chain._unchecked_rows(check)
                faults = "; ".join(map(str, check.get("faults") or ()))
                return f"it FAILED its check against CAMB, so do not use it: {faults}"
        # A reweighted chain need not lie beside the one that was checked.
        if "post" in info or not self._lineage()[-1].info.get("sampler"):
            return None
        return f"its surrogate is UNCHECKED against CAMB: {_CHECK_AGAIN}"

    def _unchecked_rows(self, check: Mapping[str, Any]) -> str | None:
        """Say so unless these are the rows that passed ``check``, or a selection made from them."""
        if "post" in self.info or not self._row_files():
            return None
        if check.get("rows") == rows_record(self._row_files()):
            return None
        reason = "was made on other rows" if "rows" in check else "does not say which rows it saw"
        return f"its rows are UNCHECKED against CAMB, since its check {reason}: {_CHECK_AGAIN}"

    def _read(self, burn_in: float, needed: Collection[str]) -> MCSamples:
        # This comes first, since getdist's YAML reader would run Python tags.
        info = self.info
        require_published_once(info["likelihood"], {})
        # What cobaya-post did, and to which sampler's chain, is only in the inputs.
        history = [info, *(chain._yaml("input.yaml") for chain in self._lineage())]
        sampler = next(
            (get_sampler_type(_samplers(i)) for i in history if i.get("sampler")), "mcmc"
        )
        skipped = any((each.get("post") or {}).get("skip") for each in history)
        if skipped or sampler in ("nested", "uncorrelated"):
            burn_in = 0
        tables = [table[round(burn_in * len(table)) :] for table in self._tables()]
        tables = [table for table in tables if len(table)]
        if (rows := sum(map(len, tables))) < _FEWEST_ROWS:
            raise InputError(f"it has only {rows} rows after burn-in")
        # Given the prefix, getdist would unpickle a cache, and fail on a log-uniform prior.
        priors = priors_of(info)
        ranges = {
            name: (*priors[name].support(), bool(p.get("periodic")))
            if name in priors
            else get_range(p)
            for name, p in info["params"].items()
        }
        chain = MCSamples(
            paramNamesFile=str(self._file("updated.yaml")),
            ranges=ranges,
            sampler=sampler,
            settings={"ignore_rows": 0},
        )
        chain.root = self._absolute()  # Where getBestFit looks.
        # A row holds its weight, minus its log posterior, and then the parameters.
        finite = np.asarray(np.isfinite(np.vstack(tables)[:, 2:]).all(axis=0))
        for name, is_finite in zip(chain.paramNames.list(), finite, strict=True):
            if name in needed and not is_finite:
                raise InputError(f"its column {name} holds NaN or inf")
        chain.paramNames.deleteIndices(np.flatnonzero(~finite).tolist())
        chain.readChains(
            [table[:, 2:][:, finite] for table in tables],
            weights=[table[:, 0] for table in tables],
            loglikes=[table[:, 1] for table in tables],
        )
        if (temperature := get_sampler_temperature(info) or 1) != 1:
            chain.cool(temperature)
            chain.updateBaseStatistics()
        return chain

    def _tables(self) -> list[Array]:
        """Read each file that has rows. A rank that has only just begun has none."""
        texts = (Path(file).read_text().splitlines() for file in self._row_files())
        rows = ([line for line in lines if not line.startswith("#")] for lines in texts)
        return [np.loadtxt(lines, ndmin=2) for lines in rows if lines]

    def _lineage(self) -> list["StoredChain"]:
        """Return this chain, and each that cobaya-post made it from."""
        parent, found, suffix = self.prefix.rpartition(_POST)
        if not found or os.sep in suffix:
            return [self]
        return [self, *StoredChain(parent)._lineage()]

    def _absolute(self) -> str:
        return os.path.join(Path.cwd(), self.prefix)  # noqa: PTH118  Path would drop the slash.

    def _file(self, ending: str) -> Path:
        return Path(self.prefix + ("" if self.prefix.endswith(os.sep) else ".") + ending)

    def _row_files(self) -> list[str]:
        return list(chainFiles(self._absolute(), separator="."))

    def _is_complete(self) -> bool:
        return self._file("updated.yaml").is_file() and bool(self._row_files())

    @cached_property
    def info(self) -> Mapping[str, Any]:
        """The run's input, with all its defaults."""
        return self._yaml("updated.yaml")

    def _yaml(self, ending: str) -> Mapping[str, Any]:
        """Read one of the chain's YAML files, if it is there."""
        path = self._file(ending)
        try:
            content = read_yaml(path) if path.is_file() else None
        except InputError as error:
            # The input as it was given may hold Python objects, which we never load.
            if ending == "input.yaml" and isinstance(error.__cause__, YAMLError):
                return {}
            raise
        return content if isinstance(content, Mapping) else {}


def _samplers(info: Mapping[str, Any]) -> dict[str, Any]:
    """Return the ``sampler`` block in the form that getdist reads, with no empty options."""
    return {"sampler": {name: options or {} for name, options in info["sampler"].items()}}
