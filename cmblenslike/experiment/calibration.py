"""The names of an experiment's calibration parameters, in the settings of a join or a forecast."""

from typing import Annotated, Self

from pydantic import AfterValidator

from cmblenslike.base.settings import LowerCase, ParameterName, Settings
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.calibration import calibrated
from cmblenslike.dataset.names import checked_experiment

ExperimentName = Annotated[str, LowerCase, AfterValidator(checked_experiment)]
"""The name of an experiment, which starts the names of its blocks."""


class CalibrationSettings(Settings):
    """The parameters that calibrate one experiment, as ``A_cal`` and ``P_cal`` would."""

    overall: ParameterName
    """Every CMB spectrum is divided by its square."""
    polarization: ParameterName | None = None
    """A spectrum is divided by it once for each E or B in its name."""

    @classmethod
    def named_after(cls, experiment: str) -> Self:
        """Return the default of a named experiment: ``A_NAME`` and ``P_NAME``."""
        names = {"overall": f"A_{experiment}", "polarization": f"P_{experiment}"}
        return cls.from_dict(names, name=f"the calibration of {experiment}")

    def apply(self, dataset: DataSet) -> DataSet:
        """Give these parameters to every block of ``dataset``."""
        return calibrated(dataset, self.overall, self.polarization)
