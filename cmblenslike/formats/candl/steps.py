"""The modules of candl's data model that are linear in the spectra, by their names in candl."""

from abc import abstractmethod
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field, ValidationInfo

from cmblenslike.base.errors import InputError
from cmblenslike.base.settings import ExistingPath, ParameterName, Settings
from cmblenslike.dataset.bandpowers import require_array
from cmblenslike.formats.candl.arrays import read_by_multipole, read_rows, read_vector
from cmblenslike.formats.candl.prediction import LinearModel, spectrum_in
from cmblenslike.formats.table import read_matrix, read_table
from cmblenslike.formats.windows import extent
from cmblenslike.theory.spectra import ell_factor, raw_per_scaled

_CORRECTION_COLUMNS = ("tt", "te", "ee", "bb", "pp")
# The power of a calibration in every spectrum, and its further power for each E in the spectrum.
_SCALAR_POWERS = {
    "common.CalibrationSingleScalar": (-1, 0),
    "common.CalibrationSingleScalarSquared": (-2, 0),
    "common.PolarisationCalibration": (0, 1),
    "common.PolarisationCalibrationDivision": (0, -1),
}


def _found(path: Path, info: ValidationInfo) -> Path:
    """Look beside the description, and in candl's own folder, which is two above its data sets."""
    assert info.context is not None
    folder: Path = info.context["folder"]
    places = [folder / path, folder.parent.parent / path]
    if path.parent.name == folder.name:  # The data set's folder may have been copied out of candl.
        places.append(folder / path.name)
    for place in places:
        if place.is_file():
            return place
    raise ValueError(f"there is no {' or '.join(map(str, places))}")


_TemplateFile = Annotated[Path, AfterValidator(_found)]


class Step(Settings):
    """One module of a data model, with its arguments."""

    module: str
    descriptor: str = ""

    @abstractmethod
    def fold_into(self, model: LinearModel) -> None:
        """Put this step before those that ``model`` holds already."""


class AberrationCorrection(Step):
    """C_l becomes C_l - a l dC_l/dl, with the differences of `numpy.gradient` from l = 2."""

    aberration_coefficient: float

    def fold_into(self, model: LinearModel) -> None:
        on_slope = model.windows * ell_factor("tt", model.lmax) * np.arange(model.lmax + 1)
        # The transpose of the gradient, which is central except at its two ends.
        on_spectrum = np.zeros_like(on_slope)
        on_spectrum[:, 4:] += on_slope[:, 3:-1] / 2
        on_spectrum[:, 2:-2] -= on_slope[:, 3:-1] / 2
        on_spectrum[:, 2:4] += on_slope[:, [2]] * [-1, 1]
        on_spectrum[:, -2:] += on_slope[:, [-1]] * [-1, 1]
        change = self.aberration_coefficient * on_spectrum * raw_per_scaled("tt", model.lmax)
        model.windows = model.windows - change


class ScalarCalibration(Step):
    """Each spectrum is multiplied by the power of one parameter that `_SCALAR_POWERS` gives."""

    cal_param: ParameterName

    def fold_into(self, model: LinearModel) -> None:
        overall, per_e = _SCALAR_POWERS[self.module]
        model.multiply({self.cal_param: overall + per_e * model.spectrum.count("e")})


class CalibrationAuto(Step):
    """Each spectrum is divided by the product of its parameters."""

    spec_param_dict: dict[str, list[ParameterName]]

    def divisors(self, label: str) -> list[str]:
        return self.spec_param_dict.get(label, [])

    def fold_into(self, model: LinearModel) -> None:
        counts = Counter(self.divisors(model.label))
        model.multiply({parameter: -count for parameter, count in counts.items()})


class CalibrationCross(CalibrationAuto):
    """Each spectrum is divided by (a b + c d) / 2, which is a product only if a b is c d."""

    def divisors(self, label: str) -> list[str]:
        names = super().divisors(label)
        if sorted(names[:2]) != sorted(names[2:]):
            raise InputError(
                f"{self.module} of {label} is the mean of two different products, {names}, "
                "and only a single product is supported"
            )
        return names[:2]


class PoissonPower(Step):
    """Adds an amplitude times (l / ell_ref)^2 to D_l."""

    spec_param_dict: dict[str, ParameterName]
    ell_ref: Annotated[float, Field(gt=0)]

    def fold_into(self, model: LinearModel) -> None:
        if parameter := self.spec_param_dict.get(model.label):
            shape = (np.arange(model.lmax + 1) / self.ell_ref) ** 2
            model.add_template(parameter, model.windows @ shape)


class KSZTemplateForeground(Step):
    """Adds an amplitude times a table of D_l, which is scaled to one at a positive ``ell_ref``."""

    template_file: _TemplateFile
    amp_param: ParameterName
    affected_specs: list[str]
    ell_ref: int

    def fold_into(self, model: LinearModel) -> None:
        if model.label in self.affected_specs:
            shape = read_by_multipole(self.template_file, max(model.lmax, self.ell_ref))[0]
            unit = shape[self.ell_ref] if self.ell_ref > 0 else 1
            model.add_template(self.amp_param, model.windows @ shape[: model.lmax + 1] / unit)


class BinnedTemplateForeground(Step):
    """Adds an amplitude times the second column of a table to the bandpowers."""

    template_file: _TemplateFile
    amp_param: ParameterName

    def fold_into(self, model: LinearModel) -> None:
        table = read_matrix(self.template_file, (len(model.windows), 2))
        model.add_template(self.amp_param, table[:, 1])


class ResponseFunctionM(Step):
    """Adds linear corrections, which come as one file for each bandpower."""

    m_matrices_folder: ExistingPath
    mmodes: list[Literal["TT", "TE", "EE", "BB", "pp", "kk"]]
    fiducial_correction_file: ExistingPath

    def fold_into(self, model: LinearModel) -> None:
        count, width = len(model.windows), len(_CORRECTION_COLUMNS)
        by_bin = []
        for number in range(count):
            path = self.m_matrices_folder / f"window_{number}.txt"
            by_bin.append(read_by_multipole(path, model.lmax))
            require_array(f"{path} without its multipoles", by_bin[-1].T, (None, width))
        columns = {mode: _CORRECTION_COLUMNS.index(spectrum_in(mode)) for mode in self.mmodes}
        fiducial = read_table(self.fiducial_correction_file).matrix()
        if fiducial.shape[1] == width:
            fiducial = fiducial[:, list(columns.values())].sum(axis=1)
        require_array(str(self.fiducial_correction_file), fiducial.ravel(), (count,))
        matrices = np.stack(by_bin, axis=1)
        model.add_corrections({m: matrices[i] for m, i in columns.items()}, fiducial.ravel())


class NormCorr(Step):
    """Adds -2 (dA_L/dC_l) C_l / A_L times the fiducial lensing spectrum, binned."""

    template_file_dal_dc_tt: _TemplateFile
    template_file_dal_dc_te: _TemplateFile
    template_file_dal_dc_ee: _TemplateFile
    template_file_dal_dc_bb: _TemplateFile
    template_file_fal: _TemplateFile
    template_file_fiducial_cl_kk: _TemplateFile
    template_file_fiducial_correction: _TemplateFile

    def fold_into(self, model: LinearModel) -> None:
        size = model.lmax - 1  # These files start at l = 2.
        # Only the rows under the windows are needed, and the rest are slow to decompress.
        used = slice(0, extent(model.windows != 0).lmax - 1)
        lensing = read_vector(self.template_file_fiducial_cl_kk, size)[used]
        normalization = read_vector(self.template_file_fal, size)[used]
        weights = -2 * model.windows[:, 2:][:, used] * lensing / normalization
        files = {
            "TT": self.template_file_dal_dc_tt,
            "TE": self.template_file_dal_dc_te,
            "EE": self.template_file_dal_dc_ee,
            "BB": self.template_file_dal_dc_bb,
        }
        matrices = {
            label: np.pad(weights @ read_rows(path, size, used), [(0, 0), (2, 0)])
            * raw_per_scaled("tt", model.lmax)
            for label, path in files.items()
        }
        model.add_corrections(
            matrices, read_vector(self.template_file_fiducial_correction, len(model.windows))
        )


CMB_STEPS: dict[str, type[Step]] = {
    "common.AberrationCorrection": AberrationCorrection,
    **dict.fromkeys(_SCALAR_POWERS, ScalarCalibration),
    "common.CalibrationAuto": CalibrationAuto,
    "common.CalibrationCross": CalibrationCross,
    "common.PoissonPower": PoissonPower,
    "common.kSZTemplateForeground": KSZTemplateForeground,
}
"""What may act on CMB spectra, before they are binned."""
LENSING_STEPS: dict[str, type[Step]] = {
    "common_lensing.BinnedTemplateForeground": BinnedTemplateForeground,
    "common_lensing.ResponseFunctionM": ResponseFunctionM,
    "common_lensing.NormCorr": NormCorr,
}
"""What may act on lensing bandpowers."""
