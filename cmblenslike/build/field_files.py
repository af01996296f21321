"""One reconstruction as FITS files, whose headers state their conventions."""

from importlib.metadata import version
from pathlib import Path

from cmblenslike.build.reconstruction import CALIBRATION_TAU_NL
from cmblenslike.build.reduce.field import ReconstructedField, SimulatedField
from cmblenslike.build.sealing import DATA_MAP, SEALED_MAP, sealed_file
from cmblenslike.dataset.blind import BlindDataSet
from cmblenslike.maps.fits.writing import Notes, write_alm, write_mask, write_spectra
from cmblenslike.maps.frames import HEALPIX_LETTERS
from cmblenslike.theory.sources import LENSING, MODULATION, ROTATION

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
_ROTATION = "The field is the angle alpha, in radians, of a factor exp(2i alpha) on Q + iU."
_FILTERS = {"IsotropicFilter": "isotropic", "AnisotropicFilter": "optimal"}
_FIELDS = {LENSING: _KAPPA, MODULATION: _MODULATION, ROTATION: _ROTATION}


def write_field(
    folder: Path,
    name: str,
    field: ReconstructedField,
    numbers: range,
    *,
    blind: BlindDataSet | None,
) -> None:
    """Write ``field``, with its first simulations under these ``numbers``.

    The data's own file is sealed if their data set is ``blind``.
    """
    notes, sims = _notes(name, field), field.reconstruction.sims
    origin = {"SIMULATE": (sims.simulated, "Whether the sky is simulated")}

    def write_data(path: Path) -> None:
        write_alm(path, field.data, notes + Notes(origin, _ESTIMATE))

    if blind:
        (folder / SEALED_MAP).write_bytes(sealed_file(blind, DATA_MAP, write_data))
    else:
        write_data(folder / DATA_MAP)
    if field.mean_field is not None:
        write_alm(
            folder / "mean_field_alm.fits", field.mean_field, notes + Notes({}, [_MEAN_FIELD])
        )
    pixels = sims.instrument.geometry, sims.instrument.frame
    write_mask(folder / "mask.fits", field.mask, *pixels, notes + Notes({}, [_MASK]))
    spectra = {"NOISE": field.noise, "FIDUCIAL": field.fiducial, "RESPONSE": field.response}
    write_spectra(folder / "noise_cl.fits", spectra, notes + Notes({}, [_SPECTRA]))
    plain = notes + Notes({"SIMULATE": (True, "Whether the sky is simulated")})
    for index, number in enumerate(numbers):
        _write_simulation(folder / f"simulation_{number:04d}", field.simulation(index), plain)
    modulated = plain + Notes({"TAU_NL": (CALIBRATION_TAU_NL, "That of the input modulation")})
    for number, sky in zip(numbers, field.modulated(), strict=False):
        _write_simulation(folder / f"modulated_{number:04d}", sky, modulated)


def _write_simulation(stem: Path, sky: SimulatedField, notes: Notes) -> None:
    write_alm(Path(f"{stem}_alm.fits"), sky.estimate, notes + Notes({}, _ESTIMATE))
    if sky.input is not None:
        write_alm(Path(f"{stem}_input_alm.fits"), sky.input, notes + Notes({}, [_INPUT]))


def _notes(name: str, field: ReconstructedField) -> Notes:
    """Return what every file of one reconstruction says."""
    own, frame = field.reconstruction, field.reconstruction.sims.instrument.frame
    ranges = own.filter.ranges
    with_t = "minimum_variance" if "e" in ranges else "temperature"
    quantity = "KAPPA" if field.is_lensing else own.source.name.upper()
    kind = type(own.filter).__name__
    cards: dict[str, tuple[str | float, str]] = {
        "CREATOR": (f"cmblenslike {version('cmblenslike')}", ""),
        "RECONSTR": (name, "Reconstruction"),
        "FIELD": (quantity, "What is reconstructed"),
        "COORDSYS": (HEALPIX_LETTERS[frame], frame),
        "ESTIMATR": (with_t if "t" in ranges else "polarization", "The CMB fields that it uses"),
        "HARDENED": (own.hardened_against is not None, "Whether it is blind to sources"),
        "FILTER": (_FILTERS.get(kind, kind), "How the maps were weighted"),
        "NULL": (not own.sims.has_sky, "Whether the maps are a difference, with no sky"),
        "NSIMS": (field.count, "Simulations behind mean field and noise"),
        "MCNORM": (field.has_measured_response, "Whether they corrected the normalization"),
        "W1": (own.filter.moment(1), "Mean of mask.fits on the sky"),
        "W2": (own.filter.moment(2), "Mean of its square"),
    }
    for letter, (lowest, highest) in ranges.items():
        cards[f"LMIN_{letter.upper()}"] = lowest, f"First multipole of {letter.upper()} in use"
        cards[f"LMAX_{letter.upper()}"] = highest, f"Last multipole of {letter.upper()} in use"
    return Notes(cards, [_FIELDS[own.source]] if own.source in _FIELDS else [])
