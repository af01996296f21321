"""SACC files. The library is imported on use, since a chain never needs it."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

import numpy as np

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.base.limits import MAX_BANDPOWERS, MAX_ELL, require_at_most
from cmblenslike.base.settings import ExistingPath, LowerCase, Settings
from cmblenslike.dataset import DataSet
from cmblenslike.formats.published import PublishedBlock, SpectrumUnits, converted
from cmblenslike.formats.spectrum_table import Convention, Unit
from cmblenslike.formats.windows import from_zero
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.block_names import block_name, experiment_of, spectrum_of
from cmblenslike.theory.spectra import Array, padded_alike

_Field = Annotated[Literal["temperature", "polarization", "kappa", "phi"], LowerCase]
_QUANTITIES = {
    "temperature": "cmb_temperature",
    "polarization": "cmb_polarization",
    "kappa": "cmb_convergence",
}
# Each spectrum's generic data type, and the fields of its two tracers.
_GENERIC = {
    "tt": ("cl_00", "temperature", "temperature"),
    "te": ("cl_0e", "temperature", "polarization"),
    "ee": ("cl_ee", "polarization", "polarization"),
    "bb": ("cl_bb", "polarization", "polarization"),
    "kk": ("cl_00", "kappa", "kappa"),
    "pp": ("cl_00", "phi", "phi"),
}
_BY_FIELDS = {key: name for name, key in _GENERIC.items()}
_CMB_FIELDS = {"temperature", "polarization"}
# Between CMB tracers these mean one thing, in either order and if one tracer stands for T, Q and U.
_POLARIZED = {"cl_0e": "te", "cl_e0": "te", "cl_ee": "ee", "cl_bb": "bb"}
_BY_TYPE = {
    "cmb_temperature_cl": "tt",
    "cmb_temperaturePolarization_cl_e": "te",
    "cmb_polarization_cl_ee": "ee",
    "cmb_polarization_cl_bb": "bb",
    "cmb_convergence_cl": "kk",
}
_OURS = "cmblenslike"
_CORRECTION = "cmblenslike_{}_correction_{}"
_WRITTEN = SpectrumUnits("C_l", "C_l", "uK^2")


class SaccFile(Settings):
    """A SACC file. Its data types say C_l even where it holds D_l, so that must be stated."""

    file: ExistingPath
    """It needs a covariance, and an ``ell`` and a ``BandpowerWindow`` for every point in use."""
    convention: Convention
    """Of the values and the covariance: ``C_l``, ``D_l`` or ``CLASS``."""
    window_convention: Convention | None = None
    """What the windows act on, if that is not `convention`."""
    unit: Unit
    """Of the CMB spectra, such as ``uK^2``."""
    tracers: dict[str, _Field] | None = None
    """The tracers to use and what each is. By default all, as their quantities say."""

    def read(self, *, check: bool = True) -> DataSet:
        """Read TT, TE, EE, BB and the lensing auto-spectrum, each in order of rising l.

        Parameters
        ----------
        check
            Whether to refuse windows that lie elsewhere than the stated bins or centres.

        Returns
        -------
        DataSet
            In D_l, with lensing as phi, and with the one covariance term ``published``. A file that
            `sacc_bytes` wrote also gives back its bins, linear corrections and templates.
        """
        data = _load(self.file)
        groups = self._groups(data)
        order = [index for indices in groups.values() for index in indices]
        require_at_most(f"{self.file}: the number of bandpowers", len(order), MAX_BANDPOWERS)
        units = SpectrumUnits(self.convention, self.window_convention or self.convention, self.unit)
        ours = json.loads(data.metadata.get(_OURS, "{}"))
        if ours and units != _WRITTEN:
            raise InputError(f"{self.file} says that it holds C_l in uK^2")
        blocks = [
            _block(self.file, name, [data.data[i] for i in indices], data.metadata)
            for name, indices in groups.items()
        ]
        covariance = np.asarray(data.covariance.dense, float)[np.ix_(order, order)]
        dataset = converted(blocks, covariance, units, origin=str(self.file), check=check)
        return replace(dataset, simulated=ours.get("simulated", False))

    def _fields(self, data: Any) -> dict[str, Any]:
        """Return the field of each tracer in use, or None for one that is not the CMB's."""
        if self.tracers:
            for name in self.tracers:
                require_choice(f"{self.file}: tracers", name, data.tracers)
            return self.tracers
        unnamed = {point.tracers for point in data.data if point.data_type.startswith("cl_")}
        if any(data.tracers[name].quantity == "generic" for pair in unnamed for name in pair):
            raise InputError(
                f"{self.file} does not say what its tracers are. Choose from "
                f"{', '.join(data.tracers)} under `tracers`, and say what each is"
            )
        by_quantity = {quantity: field for field, quantity in _QUANTITIES.items()}
        return {name: by_quantity.get(tracer.quantity) for name, tracer in data.tracers.items()}

    def _groups(self, data: Any) -> dict[str, list[int]]:
        """Return the positions of each spectrum's points."""
        fields = self._fields(data)
        experiments = json.loads(data.metadata.get(_OURS, "{}")).get("experiments", {})
        found: dict[str, dict[tuple[str, ...], list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, point in enumerate(data.data):
            in_use = all(tracer in fields for tracer in point.tracers)
            if in_use and (name := self._spectrum(point, fields)):
                experiment = experiments.get(point.tracers[0], "")
                found[block_name(experiment, name)][point.data_type, *point.tracers].append(index)
        if not found:
            raise InputError(f"{self.file} has no CMB or lensing spectrum among these tracers")
        groups = {}
        for name, kinds in found.items():
            if len({frozenset(tracers) for _, *tracers in kinds}) > 1:
                pairs = ", ".join(sorted({" x ".join(tracers) for _, *tracers in kinds}))
                raise InputError(f"{self.file} holds {name} of {pairs}: choose with `tracers`")
            points = self._once(name, list(kinds.values()), data)
            groups[name] = sorted(points, key=lambda index: data.data[index].tags.get("ell", 0))
        return groups

    def _once(self, name: str, copies: list[list[int]], data: Any) -> list[int]:
        """Return one of the copies of a spectrum, such as the TE and ET of the same maps."""
        first, *others = (sorted(data.data[index].value for index in copy) for copy in copies)
        for other in others:
            if len(other) != len(first) or not np.allclose(other, first, rtol=1e-6, atol=0):
                raise InputError(
                    f"{self.file} holds {name} twice for the same tracers, with different "
                    "values: remove one"
                )
        return copies[0]

    def _spectrum(self, point: Any, fields: dict[str, Any]) -> str | None:
        """Return the spectrum that a point belongs to, or None if it is none of ours."""
        own = [fields[tracer] for tracer in point.tracers]
        if set(own) <= _CMB_FIELDS:
            if point.data_type in _POLARIZED:
                return _POLARIZED[point.data_type]
            if point.data_type == "cl_00" and "polarization" in own:
                raise InputError(
                    f"{self.file} holds cl_00 of {' x '.join(point.tracers)}, which polarization "
                    "cannot have: say under `tracers` which are temperature"
                )
        return _BY_TYPE.get(point.data_type) or _BY_FIELDS.get((point.data_type, *own))


def _load(path: Path) -> Any:
    import sacc

    try:
        data = sacc.Sacc.load(str(path))
    except Exception as error:  # Its readers fail in many ways.
        raise InputError(f"{path} is truncated, damaged or not a SACC file: {error!r}") from error
    if not data.has_covariance():
        raise InputError(f"{path} has no covariance")
    return data


def _block(path: Path, name: str, points: list[Any], metadata: dict[str, Any]) -> PublishedBlock:
    rows = [_window(f"{path}: {name}", point.tags) for point in points]
    block = PublishedBlock(
        spectrum=spectrum_of(name),
        experiment=experiment_of(name),
        values=np.array([point.value for point in points], float),
        windows=np.array(padded_alike(rows)),
        centres=np.array([point.tags["ell"] for point in points], float),
    )
    if not (ours := json.loads(metadata.get(_OURS, "{}")).get(name)):
        return block
    # Other tools may have dropped or reordered points; the tag tells which each one was.
    kept = [int(point.tags["row"]) for point in points]
    keys = {source: _CORRECTION.format(name, source) for source in _GENERIC}
    return replace(
        block,
        bins=Bins(np.array(ours["ell_min"])[kept], np.array(ours["ell_max"])[kept]),
        corrections={
            n: np.array(metadata[key], float)[kept] for n, key in keys.items() if key in metadata
        },
        offset=None if ours["offset"] is None else np.array(ours["offset"])[kept],
        templates={n: np.array(vector)[kept] for n, vector in ours["templates"].items()},
        calibration=ours.get("calibration", {}),
    )


def _window(label: str, tags: dict[str, Any]) -> Array:
    window: Any = tags.get("window")
    if "ell" not in tags or "window_ind" not in tags or not hasattr(window, "nv"):
        raise InputError(f"{label} needs an ell and a BandpowerWindow for every point")
    ells = np.asarray(window.values)
    require_at_most(f"{label}: the last multipole", ells[-1], MAX_ELL)
    if ells[0] < 0 or ells[0] % 1 or (np.diff(ells) != 1).any():
        raise InputError(f"{label}: its windows need a weight for every whole multipole")
    weights = np.asarray(window.weight[:, int(tags["window_ind"])], np.float64)
    return np.asarray(from_zero(weights[None], int(ells[0]), label)[0])


def sacc_bytes(dataset: DataSet) -> bytes:
    """Return the Gaussian blocks as a FITS file of C_l in uK^2, with lensing as kappa.

    What SACC has no place for goes in its metadata. Each correction is an array of its own. The key
    ``cmblenslike`` holds JSON: ``simulated``; the ``experiments`` of the tracers; and for each
    block its ``calibration``, and ``ell_min``, ``ell_max``, ``offset`` and ``templates``, which are
    indexed by a point's tag ``row``.
    """
    import sacc

    data = sacc.Sacc()
    ours: dict[str, Any] = {"simulated": dataset.simulated, "experiments": {}}
    scales = []
    for name, block in dataset.blocks.items():
        experiment, spectrum = experiment_of(name), block.spectrum.replace("pp", "kk")
        written_name = block_name(experiment, spectrum)
        data_type, *fields = _GENERIC[spectrum]
        tracers = [f"{experiment}_{field}" if experiment else field for field in fields]
        for tracer, field in zip(tracers, fields, strict=True):
            if tracer not in data.tracers:
                _add_tracer(data, tracer, field)
                ours["experiments"][tracer] = experiment
        scale = 1 / _WRITTEN.to_ours(spectrum, block.bins)
        scales.append(scale)
        weights = _as_written(spectrum, block.windows, scale)
        window = sacc.BandpowerWindow(np.arange(weights.shape[1]), weights.T)
        for row, value in enumerate(scale * block.values):
            tags = {"ell": block.bins.centres[row], "window": window, "window_ind": row, "row": row}
            data.add_data_point(data_type, tracers, value, **tags)
        for source, rows in block.corrections.items():
            source = source.replace("pp", "kk")
            data.metadata[_CORRECTION.format(written_name, source)] = _as_written(
                source, rows, scale
            )
        ours[written_name] = {
            "calibration": block.calibration,
            **vars(block.bins),
            "offset": None if block.offset is None else scale * block.offset,
            "templates": {label: scale * vector for label, vector in block.templates.items()},
        }
    scale = np.concatenate(scales)
    data.add_covariance(dataset.covariance() * np.outer(scale, scale))
    data.metadata["conventions"] = "C_l in uK^2; lensing is C_L of kappa; windows act on the same"
    data.metadata["simulated"] = dataset.simulated
    data.metadata[_OURS] = json.dumps(ours, default=np.ndarray.tolist)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "data.fits"
        data.save_fits(str(path))
        return path.read_bytes()


def _add_tracer(data: Any, name: str, field: str) -> None:
    data.add_tracer(
        "Map",
        name,
        quantity=_QUANTITIES[field],
        spin=2 if field == "polarization" else 0,
        ell=np.array([0, MAX_ELL]),
        beam=np.ones(2),
        map_unit="none" if field == "kappa" else "uK",
    )


def _as_written(spectrum: str, rows: Array, scale: Array) -> Array:
    factor = _WRITTEN.acted_on(spectrum, rows)
    return np.divide(scale[:, None] * rows, factor, out=np.zeros(rows.shape), where=factor > 0)
