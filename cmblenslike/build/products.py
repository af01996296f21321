"""What ``build --maps`` writes: each reconstruction as FITS files, for cross-correlation."""

import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import require_writable, user_path
from cmblenslike.build.reduce.field import ReconstructedField, SimulatedField, reconstructed_fields
from cmblenslike.build.reduce.reduction import BuildResult
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.work import CALIBRATION_TAU_NL
from cmblenslike.maps.fits.writing import Notes, write_alm, write_mask, write_spectra
from cmblenslike.maps.frames import HEALPIX_LETTERS

_OUR_FILES = re.compile(
    r"(data_alm|mean_field_alm|mask|noise_cl|(simulation|modulated)_\d{4,}(_input)?_alm)\.fits"
)
_UNFINISHED = ".unfinished"  # Marks files whose build has yet to write its data set.
_KAPPA = (
    "The field is the lensing convergence, kappa_LM = L (L + 1) phi_LM / 2, which is positive on "
    "an overdensity. It has no unit."
)
_MODULATION = "The field is the f of a CMB that is multiplied by 1 + f. It has no unit."
_ESTIMATE = (
    "The mean field is removed, and the estimate is normalized. It has no beam, no pixel window "
    "and no Wiener filter. It is already masked: on average its map is mask.fits times the true "
    "field. So do not apply that mask again, and give NaMaster masked_on_input=True.",
    "Divide its cross-spectrum with a whole-sky field by W1. If that field has a mask of its own, "
    "divide by the sky's mean of the product of the two masks. Its own power over W2 is the "
    "field's plus the NOISE of noise_cl.fits. These factors leave in the coupling of multipoles.",
)
_INPUT = "This is the true field of that simulation, on the whole sky and with no mask."
_MEAN_FIELD = "This is the mean field, normalized as the data are. It has been subtracted."
_MASK = (
    "This is the weight that the true field has in the reconstruction. It is the square of the "
    "maps' apodized mask if FILTER is isotropic, and their mask before apodization if it is "
    "optimal. Holes that were filled have a weight of zero, and no taper. Do not square it."
)
_SPECTRA = (
    "Each column is a raw C_L or a factor, with a row for each L from 0. NOISE is the "
    "simulations' power beyond the field's own, over W2: N0, N1, the stated sources' bias and the "
    "mean field's error. FIDUCIAL is the model's power of kappa, or that of f for tau_NL = 1. "
    "RESPONSE is the correction to the analytic normalization, by which all estimates have been "
    "divided."
)


@dataclass(frozen=True)
class MapOutputs:
    """The folder for a build's reconstructions, and how many simulations go into it."""

    folder: Path
    simulations: int
    replace: bool

    def write(self, result: BuildResult, finish: Callable[[], None] = lambda: None) -> list[str]:
        """Write every reconstruction of ``result``, and return the lines that say so.

        A folder's old files go only once all its new ones are complete, so the two never mix.
        Until ``finish`` has returned, the new ones may be replaced without asking. So a build that
        is killed before then carries on with the same command.
        """
        lines, fields = [], reconstructed_fields(result)
        for name, field in fields.items():
            folder = self.folder / name
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(".partial", ".", folder) as staging:
                _write_field(Path(staging), name, field, self.simulations)
                _require_free(folder, replace=self.replace)
                (folder / _UNFINISHED).touch()
                for path in _earlier_files(folder):
                    path.unlink()
                for path in Path(staging).iterdir():
                    path.replace(folder / path.name)
            withheld = ", without the blind data's own" if field.part.settings.blind else ""
            lines.append(f"Wrote the reconstruction {name} to {folder}{withheld}")
        finish()
        for name in fields:
            (self.folder / name / _UNFINISHED).unlink(missing_ok=True)
        return lines


def map_outputs(
    folder: Path | None, settings: BuildSettings, *, simulations: int = 0, replace: bool = False
) -> MapOutputs | None:
    """Return what is to be written, and refuse before any work what could not or may not be.

    Parameters
    ----------
    folder
        It gets a folder for each reconstruction, under that reconstruction's name. With None,
        nothing is wanted, and None is returned.
    settings
        Those of the build.
    simulations
        How many of the first simulations are written beside the data.
    replace
        Whether an earlier export's files may be replaced. Any other file is left alone.
    """
    if folder is None:
        if simulations:
            raise InputError("--map-simulations needs a folder: give --maps too")
        return None
    if not settings.named:
        raise InputError("--maps: the settings have no reconstruction; add lensing or tau_nl")
    if not 0 <= simulations <= settings.simulations.count:
        raise InputError(
            f"--map-simulations: give 0 to {settings.simulations.count}, which is "
            f"simulations.count, not {simulations}"
        )
    folder = user_path(folder)
    for name in settings.named:
        _require_free(folder / name, replace=replace)
    return MapOutputs(folder, simulations, replace)


def _require_free(folder: Path, *, replace: bool) -> None:
    for path in [folder / "mask.fits", *_earlier_files(folder)]:
        require_writable(path, replace=replace or (folder / _UNFINISHED).exists())


def _earlier_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*.fits") if _OUR_FILES.fullmatch(path.name)]


def _write_field(folder: Path, name: str, field: ReconstructedField, simulations: int) -> None:
    notes, settings = _notes(name, field), field.part.settings
    origin = {"SIMULATE": (not settings.has_data, "Whether the sky is simulated")}
    if not settings.blind:
        write_alm(folder / "data_alm.fits", field.data, notes + Notes(origin, _ESTIMATE))
    if field.mean_field is not None:
        write_alm(
            folder / "mean_field_alm.fits", field.mean_field, notes + Notes({}, [_MEAN_FIELD])
        )
    pixels = field.part.instrument.geometry, settings.frame
    write_mask(folder / "mask.fits", field.mask, *pixels, notes + Notes({}, [_MASK]))
    spectra = {"NOISE": field.noise, "FIDUCIAL": field.fiducial, "RESPONSE": field.response}
    write_spectra(folder / "noise_cl.fits", spectra, notes + Notes({}, [_SPECTRA]))
    notes += Notes({"SIMULATE": (True, "Whether the sky is simulated")})
    first = settings.simulations.first if settings.has_simulation_files else 0
    plain = map(field.simulation, range(simulations))
    _write_simulations(folder / "simulation", first, plain, notes)
    notes += Notes({"TAU_NL": (CALIBRATION_TAU_NL, "That of the input modulation")})
    modulated = islice(field.modulated(), simulations)
    _write_simulations(folder / "modulated", first, modulated, notes)


def _write_simulations(
    stem: Path, first: int, skies: Iterable[SimulatedField], notes: Notes
) -> None:
    for number, sky in enumerate(skies, first):
        write_alm(Path(f"{stem}_{number:04d}_alm.fits"), sky.estimate, notes + Notes({}, _ESTIMATE))
        if sky.input is not None:
            path = Path(f"{stem}_{number:04d}_input_alm.fits")
            write_alm(path, sky.input, notes + Notes({}, [_INPUT]))


def _notes(name: str, field: ReconstructedField) -> Notes:
    """Return what every file of one reconstruction says."""
    part, wanted = field.part, field.settings
    cards: dict[str, tuple[str | float, str]] = {
        "CREATOR": (f"cmblenslike {version('cmblenslike')}", ""),
        "RECONSTR": (name, "Reconstruction"),
        "FIELD": ("KAPPA" if field.is_lensing else "MODULATION", "What is reconstructed"),
        "COORDSYS": (HEALPIX_LETTERS[part.settings.frame], part.settings.frame),
        "ESTIMATR": (wanted.estimator, "The CMB fields that it uses"),
        "HARDENED": (wanted.hardened_against is not None, "Whether it is blind to sources"),
        "FILTER": (part.settings.filter.kind, "How the maps were weighted"),
        "NULL": (part.settings.is_difference, "Whether the maps are a difference, with no sky"),
        "NSIMS": (len(part.plan.simulations), "Simulations behind mean field and noise"),
        "MCNORM": (field.has_measured_response, "Whether they corrected the normalization"),
        "W1": (part.reconstruction.pattern_moment(1), "Mean of mask.fits on the sky"),
        "W2": (part.reconstruction.pattern_moment(2), "Mean of its square"),
    }
    for letter, (lowest, highest) in wanted.ranges.items():
        cards[f"LMIN_{letter.upper()}"] = lowest, f"First multipole of {letter.upper()} in use"
        cards[f"LMAX_{letter.upper()}"] = highest, f"Last multipole of {letter.upper()} in use"
    return Notes(cards, [_KAPPA if field.is_lensing else _MODULATION])
