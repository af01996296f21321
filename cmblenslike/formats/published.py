"""Bandpowers in their publisher's conventions, and their conversion to ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import PUBLISHED, DataSet
from cmblenslike.dataset.bandpowers import Bandpowers, require_array
from cmblenslike.formats.spectrum_table import Convention, Unit, stored_per_raw
from cmblenslike.formats.windows import nominal_bins, require_aligned, trimmed
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.block_names import block_name
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.terms import block_slices, split_term


@dataclass(frozen=True, eq=False, kw_only=True)
class PublishedBlock:
    """The bandpowers of one spectrum, in their publisher's convention and unit."""

    spectrum: str
    """``tt``, ``te``, ``ee``, ``bb``, ``pp`` or ``kk``."""
    values: Array
    """Shape (bandpowers,)."""
    windows: Array
    """Shape (bandpowers, lmax + 1), from l = 0."""
    bins: Bins | None = None
    """The published ends of the bins. Without them, they are found from the windows."""
    centres: Array | None = None
    """The published multipole of each bandpower. It serves only to check the windows."""
    corrections: Mapping[str, Array] = field(default_factory=dict)
    """For each spectrum, the derivative of the bandpowers by it, laid out like `windows`."""
    offset: Array | None = None
    """Added to the prediction. Shape (bandpowers,)."""
    templates: Mapping[str, Array] = field(default_factory=dict)
    """For each parameter, what a unit of it adds to the prediction. Shape (bandpowers,)."""
    calibration: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """As in `Bandpowers.calibration`."""
    experiment: str = ""
    """Whose bandpowers they are, if the files hold those of several experiments."""


@dataclass(frozen=True)
class SpectrumUnits:
    """What the bandpowers are, what the windows act on, and the unit of both."""

    values: Convention
    windows: Convention
    unit: Unit

    def acted_on(self, spectrum: str, rows: Array) -> Array:
        """Return the factor from raw C_l to the spectrum that ``rows`` act on."""
        return stored_per_raw(spectrum, self.windows, self.unit, rows.shape[1] - 1)

    def to_ours(self, spectrum: str, bins: Bins) -> Array:
        """Return the factor that makes each bandpower D_l in uK^2, at the centre of its bin."""
        ours = stored_per_raw(stored_as(spectrum), "D_l", "uK^2", bins.lmax)
        theirs = stored_per_raw(spectrum, self.values, self.unit, bins.lmax)
        ell = np.arange(1, bins.lmax + 1)
        return np.asarray(np.interp(bins.centres, ell, ours[1:] / theirs[1:]))


def stored_as(spectrum: str) -> str:
    """Return the spectrum in whose form we hold ``spectrum``: kappa is stored as phi."""
    return spectrum.replace("kk", "pp")


def converted(
    published: Sequence[PublishedBlock],
    covariance: Array,
    conventions: SpectrumUnits,
    *,
    origin: str,
    check: bool = True,
) -> DataSet:
    """Convert published bandpowers to a data set. A reader of a new format ends with this.

    Each bandpower is multiplied by one number, the ratio of our D_l to the publisher's quantity at
    the centre of its bin. Its window, corrections and covariance take the same factor, so chi^2 is
    unchanged. Windows and corrections are also made to act on raw C_l, and kappa becomes phi.

    Parameters
    ----------
    published
        The blocks, in the order of `covariance`.
    covariance
        Of all their values, in the same convention. Shape (bandpowers, bandpowers).
    conventions
        What the values are, and what the windows act on.
    origin
        Names the files, at the start of any message.
    check
        Whether to refuse windows that lie elsewhere than the stated bins or centres.

    Returns
    -------
    DataSet
        Marked as measured, with the one covariance term ``published``.

    Raises
    ------
    InputError
        If the covariance has the wrong shape or is not positive definite, a window has no positive
        weight, or both phi and kappa are given.
    """
    size = sum(len(block.values) for block in published)
    require_array(f"{origin}: the covariance of its {size} bandpowers", covariance, (size, size))
    blocks, scales = {}, []
    for block in published:
        name = block_name(block.experiment, stored_as(block.spectrum))
        label = f"{origin}: {block_name(block.experiment, block.spectrum)}"
        if name in blocks:
            raise InputError(f"{origin} holds both phi and kappa: choose one")
        if (empty := ~(block.windows[:, 1:] > 0).any(axis=1)).any():
            raise InputError(f"{label}: window {empty.argmax() + 1} has no positive weight")
        if check:
            require_aligned(label, block.windows, bins=block.bins, centres=block.centres)
        bins = block.bins or nominal_bins(block.windows)
        scales.append(conventions.to_ours(block.spectrum, bins))
        blocks[name] = _rescaled(block, bins, scales[-1], conventions)
    scale = np.concatenate(scales)
    covariance = covariance * np.outer(scale, scale)
    precision_matrix(covariance, f"{origin}: the covariance")
    term = split_term(covariance, block_slices(blocks))
    return DataSet(blocks=blocks, terms={PUBLISHED: term}, simulated=False)


def _rescaled(block: PublishedBlock, bins: Bins, scale: Array, units: SpectrumUnits) -> Bandpowers:
    def on_raw(spectrum: str, rows: Array) -> Array:
        rows = trimmed(rows)
        return np.asarray(scale[:, None] * rows * units.acted_on(spectrum, rows))

    return Bandpowers(
        bins=bins,
        values=scale * block.values,
        windows=on_raw(block.spectrum, block.windows),
        corrections={stored_as(n): on_raw(n, rows) for n, rows in block.corrections.items()},
        offset=None if block.offset is None else scale * block.offset,
        templates={name: scale * vector for name, vector in block.templates.items()},
        calibration=block.calibration,
    )
