"""How well each block of a data set fits, with or without showing what it measures."""

from dataclasses import replace

import numpy as np

from cmblenslike.dataset import DataSet
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood


def fiducial_fits(dataset: DataSet, *, free: bool = False) -> dict[str, tuple[float, int]]:
    """Return the chi^2 of each block by itself at the fiducial model, and its degrees of freedom.

    Parameters
    ----------
    dataset
        One with fiducial spectra.
    free
        Whether each block's amplitude, and each CMB spectrum's smoothing by lensing, are fitted
        first. What is left does not depend on them, so a blind data set may show it.
    """
    assert dataset.fiducial is not None
    lensed, unlensed, fits = dataset.fiducial.lensed, dataset.fiducial.unlensed, {}
    for name, precision in dataset.block_precisions().items():
        block, whitening = dataset.blocks[name], np.linalg.cholesky(precision).T
        seen, block = block.seen(lensed, unlensed), replace(block, delensing=None)
        model = block.predict(name, seen)
        residuals, fitted = whitening @ (block.values - model), 0
        if free:
            others = [2 * seen[name], *([] if name == "pp" else [unlensed[name]])]
            changes = [block.predict(name, {**seen, name: other}) - model for other in others]
            shapes = whitening @ np.transpose(changes)
            amounts, _, fitted, _ = np.linalg.lstsq(shapes, residuals)
            residuals = residuals - shapes @ amounts
        fits[name] = float(residuals @ residuals), len(block) - int(fitted)
    if spectrum := dataset.tau_nl:
        likelihood = TauNLLikelihood(spectrum)
        values = likelihood.grid() if free else np.zeros(1)
        fits["tau_nl"] = float(likelihood.chi_squared_on(values).min()), len(spectrum.ells) - free
    return fits
