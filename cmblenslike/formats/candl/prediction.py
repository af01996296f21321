"""How one of candl's spectra is predicted, and its conversion to our conventions."""

from collections.abc import Mapping

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.formats.published import PublishedBlock, stored_as
from cmblenslike.formats.windows import nominal_bins
from cmblenslike.theory.spectra import Array

_KAPPA_PER_PHI = np.pi / 2  # C_L^kappakappa over [L(L+1)]^2 C_L^phiphi / 2pi


def spectrum_in(label: str) -> str:
    """Return our name for the spectrum that candl labels ``TE 90x150``, ``TE`` or ``kk``."""
    return stored_as(label[:2].lower())


def ours_per_theirs(label: str) -> float:
    """Return the factor from candl's form of a spectrum to D_l. Only its ``kk`` is not D_l."""
    return 1 / _KAPPA_PER_PHI if label == "kk" else 1.0


class LinearModel:
    """The bandpowers of one spectrum as a linear function of the theory, in candl's conventions.

    It starts as the windows, and the steps of a data model are folded in from the last to the
    first. Every matrix has a row for each bandpower, and columns from l = 0.
    """

    def __init__(self, label: str, windows: Array) -> None:
        self.label = label
        self.spectrum = spectrum_in(label)
        self.windows = windows
        self.lmax = windows.shape[1] - 1
        self.corrections: dict[str, Array] = {}
        self.offset: Array | None = None
        self.templates: dict[str, Array] = {}
        self.calibration: dict[str, dict[str, float]] = {}
        self._published_windows = windows

    def multiply(self, powers: Mapping[str, float]) -> None:
        """Multiply the spectrum by each parameter to its power."""
        for parameter, power in powers.items():
            if power:
                own = self.calibration.setdefault(self.spectrum, {})
                own[parameter] = own.get(parameter, 0.0) + power

    def add_template(self, parameter: str, bandpowers: Array) -> None:
        """Add a template, which takes the calibrations of the steps that follow it."""
        if parameter in self.templates:
            raise InputError(f"{parameter} is the amplitude of two templates of {self.label}")
        self.templates[parameter] = bandpowers
        if powers := self.calibration.get(self.spectrum):
            self.calibration[parameter] = dict(powers)

    def add_corrections(self, matrices: Mapping[str, Array], at_fiducial: Array) -> None:
        """Add matrices that act on the spectra of these labels, less their fiducial result."""
        for label, rows in matrices.items():
            if rows.any():
                name = spectrum_in(label)
                on_ours = rows / ours_per_theirs(label)
                self.corrections[name] = self.corrections.get(name, 0) + on_ours
        self.offset = -at_fiducial if self.offset is None else self.offset - at_fiducial

    def block(self, values: Array) -> PublishedBlock:
        """Return these measured bandpowers with their prediction, all as D_l."""
        scale = ours_per_theirs(self.label)
        return PublishedBlock(
            spectrum=self.spectrum,
            values=scale * values,
            windows=self.windows,
            # Aberration would move the labels, and give sharp windows tails.
            bins=nominal_bins(self._published_windows),
            corrections={name: scale * rows for name, rows in self.corrections.items()},
            offset=None if self.offset is None else scale * self.offset,
            templates={name: scale * vector for name, vector in self.templates.items()},
            calibration=self.calibration,
        )
