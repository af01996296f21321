"""Lensing bandpowers for use alone, with the CMB spectra marginalized (arXiv:1807.06210)."""

from dataclasses import replace

import numpy as np

from cmblenslike.dataset import DataSet
from cmblenslike.theory.spectra import Array, Spectra, padded


def with_lensing_alone(dataset: DataSet, fiducial: Spectra) -> DataSet:
    """Add ``lensing_alone`` to a data set that has lensing bandpowers.

    The linear corrections are evaluated at the measured CMB bandpowers, whose errors they pass
    on to the covariance as the term ``cmb_marginalization``. A spectrum or multipole that was not
    measured stays at ``fiducial``.
    """
    if "pp" not in dataset.blocks:
        return dataset
    lensing, slices = dataset.blocks["pp"], dataset.slices
    transfer = np.zeros((len(lensing), dataset.size))
    residuals = np.zeros(dataset.size)
    for name, block in dataset.blocks.items():
        if name != "pp" and name in lensing.corrections:
            transfer[:, slices[name]] = _per_bandpower(
                lensing.corrections[name], block.windows, _smooth_scale(name, fiducial)
            )
            residuals[slices[name]] = block.values - block.predict(name, fiducial)
    own = {name: rows for name, rows in lensing.corrections.items() if name == "pp"}
    fixed = replace(lensing, corrections=own, offset=None)
    offset = lensing.predict("pp", fiducial) - fixed.predict("pp", fiducial) + transfer @ residuals
    alone = dataset.select(["pp"])
    added = transfer @ dataset.covariance(hartlap=False) @ transfer.T
    alone = DataSet(
        blocks={"pp": replace(fixed, offset=offset)},
        terms={**alone.terms, "cmb_marginalization": {("pp", "pp"): added}},
        sample_sizes=alone.sample_sizes,
        simulated=dataset.simulated,
    )
    return replace(dataset, lensing_alone=alone)


def _smooth_scale(name: str, fiducial: Spectra) -> Array:
    return np.asarray(np.sqrt(fiducial[name[0] * 2] * fiducial[name[1] * 2]))


def _per_bandpower(corrections: Array, windows: Array, scale: Array) -> Array:
    """Return the combination of ``windows`` that acts most like ``corrections``.

    The fit is to changes of the spectrum in proportion to ``scale``.
    """
    lmax = max(corrections.shape[1], windows.shape[1]) - 1
    basis, target = (padded(rows, lmax) * scale[: lmax + 1] for rows in (windows, corrections))
    sizes = np.linalg.norm(basis, axis=1)
    return np.asarray(np.linalg.lstsq(basis.T / sizes, target.T)[0].T / sizes)
