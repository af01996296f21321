"""The test values by which a release shows that it was installed and read correctly."""

from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.formats.candl import read_candl_spectra
from cmblenslike.theory.spectra import Spectra

TOLERANCE = 0.01
"""In chi^2. Some publishers give only two decimals."""


@dataclass(frozen=True)
class KnownChi2:
    """A chi^2 that the publisher's code gives, beside ours."""

    label: str
    expected: float
    found: float

    @property
    def is_met(self) -> bool:
        """Whether the two agree."""
        return abs(self.found - self.expected) <= TOLERANCE


def chi_squared(dataset: DataSet, spectra: Spectra, **parameters: float) -> float:
    """Return chi^2 of raw C_l, with no prior. Calibrations default to 1, and templates to 0."""
    predictions = []
    for name, block in dataset.blocks.items():
        gains = {
            label: prod(parameters.get(key, 1.0) ** power for key, power in powers.items())
            for label, powers in block.calibration.items()
        }
        model = block.predict(name, {n: cl * gains.get(n, 1.0) for n, cl in spectra.items()})
        for label, template in block.templates.items():
            model = model + parameters.get(label, 0.0) * gains.get(label, 1.0) * template
        predictions.append(model)
    residuals = dataset.values - np.concatenate(predictions)
    return float(residuals @ np.linalg.solve(dataset.covariance(), residuals))


def on_planck_fiducial(dataset: DataSet, **parameters: float) -> float:
    """Return chi^2 of our stored spectra, for a release that comes with no test of its own."""
    return chi_squared(dataset, load_fiducial(PLANCK_FIDUCIAL).lensed, **parameters)


def on_candl_spectra(dataset: DataSet, path: Path, **parameters: float) -> float:
    """Return chi^2 of one of candl's test spectra."""
    return chi_squared(dataset, read_candl_spectra(path), **parameters)
