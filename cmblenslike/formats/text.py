"""A data set as plain tables, with the settings that join them again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cmblenslike.base.yaml_text import yaml_text
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import Bandpowers, TauNLSpectrum
from cmblenslike.formats.table import safe_name, table_bytes
from cmblenslike.theory.spectra import Array, ell_factor, raw_per_scaled

_D_L = "D_l in uK^2, and [L(L+1)]^2 C_L / 2pi for pp"
_SETTINGS = "join.yaml"
_LIST = "# Exported with it:"


class _Folder:
    """Collects files by name, and marks each one that holds simulated data."""

    def __init__(self, *, simulated: bool) -> None:
        self.files: dict[str, bytes] = {}
        self._prefix = "Simulated. " if simulated else ""

    def add(self, stem: str, title: str, contents: Mapping[str, Any] | Array) -> str:
        name = f"{safe_name(stem)}.txt"
        while name.lower() in map(str.lower, self.files):
            name = f"_{name}"
        self.files[name] = table_bytes(contents, title=self._prefix + title)
        return name

    def add_matrix(self, stem: str, title: str, rows: Array) -> str:
        columns = {f"bin{index}": row for index, row in enumerate(rows, 1)}
        return self.add(stem, title, {"l": np.arange(rows.shape[1]), **columns})


def text_files(dataset: DataSet) -> dict[str, bytes]:
    """Return the contents of each file by its name: tables in D_l, and last ``join.yaml``."""
    folder = _Folder(simulated=dataset.simulated)
    settings: dict[str, Any] = {"simulated": dataset.simulated, "check_conventions": False}
    if dataset.blocks:
        settings["joint"] = {"tables": _tables(folder, dataset, "")}
        for label in dataset.terms:
            title = f"One term of the covariance, in the order {', '.join(dataset.blocks)}"
            folder.add(f"covariance_{label}", title, dataset.covariance([label]))
    if dataset.lensing_alone:
        tables = _tables(folder, dataset.lensing_alone, "marginalized_")
        settings["joint"]["marginalized"] = {"tables": tables}
    if dataset.tau_nl:
        settings["tau_nl"] = _tau_nl(folder, dataset.tau_nl)
    if dataset.fiducial:
        for group in ("lensed", "unlensed", "gradient"):
            spectra = getattr(dataset.fiducial, group)
            scaled = {n: cl * ell_factor(n, len(cl) - 1) for n, cl in spectra.items()}
            ells = np.arange(len(spectra["tt"]))
            folder.add(f"fiducial_{group}", f"Fiducial spectra: {_D_L}", {"l": ells, **scaled})
    command = f"# cmblenslike join {_SETTINGS} --output DATASET"
    text = f"{command}\n{yaml_text(settings)}{_LIST} {' '.join(folder.files)}\n"
    return folder.files | {_SETTINGS: text.encode()}


def listed_files(folder: Path) -> list[Path]:
    """Return the tables in ``folder`` that an earlier export lists as its own."""
    if not (settings := folder / _SETTINGS).is_file():
        return []
    listed = settings.read_text(errors="replace").partition(_LIST)[2].partition("\n")[0].split()
    return [path for path in sorted(folder.glob("*.txt")) if path.name in listed]


def _tables(folder: _Folder, dataset: DataSet, prefix: str) -> dict[str, Any]:
    covariance = dataset.covariance()
    errors = np.sqrt(np.diag(covariance))
    title = f"The covariance of the bandpowers, in the order {', '.join(dataset.blocks)}"
    return {
        "convention": "D_l",
        "unit": "uK^2",
        "covariance": folder.add(f"{prefix}covariance", title, covariance),
        "spectra": {
            name: _spectrum(folder, name, block, errors[dataset.slices[name]], prefix + name)
            for name, block in dataset.blocks.items()
        },
    }


def _spectrum(
    folder: _Folder, name: str, block: Bandpowers, errors: Array, stem: str
) -> dict[str, Any]:
    def add_weights(label: str, spectrum: str, rows: Array) -> str:
        weights = rows * raw_per_scaled(spectrum, rows.shape[1] - 1)
        return folder.add_matrix(f"{stem}_{label}", f"Weights on {spectrum}: {_D_L}", weights)

    ends = {"l_min": block.bins.ell_min, "l_max": block.bins.ell_max}
    files: dict[str, Any] = {
        "values": folder.add(
            f"{stem}_bandpowers", _D_L, ends | {"value": block.values, "error": errors}
        ),
        "windows": add_weights("windows", block.spectrum, block.windows),
        "corrections": {
            n: add_weights(f"correction_{n}", n, m) for n, m in block.corrections.items()
        },
        "templates": {
            label: folder.add(f"{stem}_template_{label}", "Added per unit amplitude", vector)
            for label, vector in block.templates.items()
        },
        "calibration": {label: dict(powers) for label, powers in block.calibration.items()},
    }
    if delensing := block.delensing:
        title = "The CMB spectra are the unlensed ones lensed by (1 - W)^2 C + W^2 N, as raw pp"
        columns = {"L": np.arange(delensing.lmax + 1), "W": delensing.filter, "N": delensing.noise}
        files["delensing"] = folder.add(f"{stem}_delensing", title, columns)
    if block.corrections or block.offset is not None:
        offset = np.zeros(len(block)) if block.offset is None else block.offset
        files["offset"] = folder.add(f"{stem}_offset", "Added to the prediction", offset)
    return {key: value for key, value in files.items() if value}


def _tau_nl(folder: _Folder, spectrum: TauNLSpectrum) -> dict[str, Any]:
    columns = {name.replace("estimates", "estimate"): v for name, v in spectrum.vectors.items()}
    unit = "In units of C_L^zeta*"
    return {
        "file": folder.add("tau_nl", unit, {"L": spectrum.ells, **columns}),
        "convention": "tau_NL",
        "covariance": folder.add("tau_nl_covariance", unit, spectrum.covariance),
        "windows": folder.add_matrix("tau_nl_windows", "Weights on tau_NL(L)", spectrum.windows),
        "simulations": spectrum.simulations,
    }
