"""Catching misstated conventions, by comparing bandpowers with the fiducial prediction."""

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import Bandpowers
from cmblenslike.theory.spectra import (
    Array,
    Spectra,
    binned,
    ell_factor,
    raw_per_scaled,
    spectrum_scale,
)

# Wider than viable cosmologies differ, and narrower than the pi / 2 between kappa and phi.
_AMPLITUDES = (0.75, 1.3)
_SHAPE_SLACK = 0.1
_LARGEST_SHIFT = 1.5


def require_plausible(part: DataSet, fiducial: Spectra, origin: str) -> None:
    """Refuse bandpowers that no cosmology near the fiducial one gives.

    Each block is tested for the size of its linear corrections, for its amplitude and its shape,
    for a shift of the acoustic peaks, and for the size of its errors against cosmic variance.
    Templates are fitted along with the spectrum.

    Parameters
    ----------
    part
        The bandpowers and their covariance.
    fiducial
        The lensed spectra and ``pp``, as raw C_l from l = 0, at least as far as the windows go.
    origin
        Names the part, at the start of the message.
    """
    covariance = part.covariance(hartlap=False)
    for name, place in part.slices.items():
        block, own = part.blocks[name], covariance[place, place]
        fault = (
            _corrections_fault(block.spectrum, block, fiducial)
            or _values_fault(block.spectrum, block, own, fiducial)
            or _errors_fault(block.spectrum, block, own, fiducial)
        )
        if fault:
            raise InputError(
                f"{origin}: {name} {fault}. If the files are right as stated, give a `cosmology` "
                "that is closer to them, or set check_conventions: false"
            )


def _corrections_fault(name: str, block: Bandpowers, fiducial: Spectra) -> str | None:
    """The response goes as the CMB power, so the bandpowers go about as its square."""
    parts = [binned(fiducial[n], rows) for n, rows in block.corrections.items() if n != "pp"]
    if name != "pp" or not parts:
        return None
    slope = np.median(abs(np.sum(parts, axis=0) / binned(fiducial[name], block.windows)))
    if 0.02 < slope < 50:
        return None
    return (
        f"goes as the CMB power to the {slope:.3g}, by its corrections, and not about as its "
        "square: check the convention and the unit that they act on"
    )


def _values_fault(name: str, block: Bandpowers, covariance: Array, fiducial: Spectra) -> str | None:
    model = binned(fiducial[name], block.windows)
    values = block.values - (block.predict(name, fiducial) - model)
    templates = list(block.templates.values())
    size = binned(spectrum_scale(name, fiducial), abs(block.windows))
    precision = precision_matrix(covariance, f"the covariance of {name}")
    amplitude, error, _ = _fit(values, precision, [model, *templates])
    if not _AMPLITUDES[0] < amplitude < _AMPLITUDES[1] and abs(amplitude - 1) > 3 * error:
        return (
            f"is {amplitude:.3g} times the fiducial prediction: check C_l against D_l, the unit, "
            "phi against kappa, and the order of the spectra"
        )
    loose = precision_matrix(covariance + np.diag((_SHAPE_SLACK * size) ** 2), name)
    misfit = _fit(values, loose, [model, *templates])[2]
    # Far above chance, which gives at most len(block) +- sqrt(2 len(block)).
    if misfit > 3 * len(block) + 25:
        return (
            f"does not have the fiducial shape (chi^2 = {misfit:.3g} for {len(block)} bandpowers, "
            f"allowing {_SHAPE_SLACK:.0%} in each): check that values and windows are in one order"
        )
    shift, error = _shift(name, block, values - model, precision, fiducial[name])
    if abs(shift) - 3 * error > _LARGEST_SHIFT:
        return f"fits best with its windows moved by {shift:+.1f} in l: check where they start"
    return None


def _shift(
    name: str, block: Bandpowers, residuals: Array, precision: Array, spectrum: Array
) -> tuple[float, float]:
    """Fit a shift in l, beside the changes that another cosmology would make."""
    lmax = block.windows.shape[1] - 1
    if name == "pp" or lmax < 500:  # Only acoustic peaks can show one.
        return 0.0, 0.0
    x = np.arange(lmax + 1) / 1000
    scaled = spectrum[: lmax + 1] * ell_factor(name, lmax)
    slope = np.gradient(scaled)
    # A shift; then a stretch in l, the amplitude, two tilts, and a smoothing of the peaks.
    changes = [slope, x * slope, scaled, x * scaled, x**2 * scaled, x * np.gradient(slope)]
    shapes = [block.windows @ (change * raw_per_scaled(name, lmax)) for change in changes]
    return _fit(residuals, precision, [*shapes, *block.templates.values()])[:2]


def _fit(values: Array, precision: Array, shapes: list[Array]) -> tuple[float, float, float]:
    """Return the amplitude of the first of ``shapes``, its error, and the best chi^2."""
    design = np.array(shapes)
    norms = np.sqrt(np.sum(design @ precision * design, axis=1))
    design = design / np.where(norms > 0, norms, 1)[:, None]
    # The small ridge gives a huge error, not a failure, where shapes are degenerate.
    inverse = np.linalg.inv(design @ precision @ design.T + 1e-10 * np.eye(len(design)))
    best = inverse @ design @ precision @ values
    residuals = values - best @ design
    norm = norms[0] or 1e-30
    return best[0] / norm, np.sqrt(inverse[0, 0]) / norm, float(residuals @ precision @ residuals)


def _errors_fault(name: str, block: Bandpowers, covariance: Array, fiducial: Spectra) -> str | None:
    power = spectrum_scale(name, fiducial) ** 2 + fiducial[name] ** 2
    cosmic = binned(power / (2 * np.arange(len(power)) + 1), block.windows**2)
    ratio = np.sqrt(np.divide(np.diag(covariance), cosmic, where=cosmic > 0, out=cosmic + np.inf))
    if np.median(ratio) > 0.5 and ratio.min() < 1e4:
        return None
    return (
        f"has errors {np.median(ratio):.3g} times full-sky cosmic variance: check that the "
        "covariance is in the convention and unit of the values, and is not an inverse"
    )
