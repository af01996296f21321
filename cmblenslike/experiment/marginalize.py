"""Lensing bandpowers for use alone, with the CMB spectra marginalized (arXiv:1807.06210)."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cmblenslike.dataset import DataSet
from cmblenslike.theory.spectra import Array, Spectra, padded, spectrum_scale


def with_lensing_alone(dataset: DataSet, fiducial: Spectra) -> DataSet:
    """Add ``lensing_alone`` to a data set that has lensing bandpowers.

    With T the linear corrections per CMB bandpower, the data become p - T c for the lensing and
    CMB bandpowers p and c. Their covariance is G S G^T with G = (-T, 1), so the cross terms cancel
    the part of the lensing variance that follows the measured CMB power. What that changes is the
    term ``cmb_marginalization``. A spectrum or multipole that was not measured stays at
    ``fiducial``.
    """
    if "pp" not in dataset.blocks:
        return dataset
    lensing, slices = dataset.blocks["pp"], dataset.slices
    transfer = cmb_transfer(dataset, fiducial)
    residuals = np.zeros(dataset.size)
    for name in dataset.blocks.keys() & lensing.corrections.keys() - {"pp"}:
        block = dataset.blocks[name]
        residuals[slices[name]] = block.values - block.predict(name, fiducial)
    own = {name: rows for name, rows in lensing.corrections.items() if name == "pp"}
    fixed = replace(lensing, corrections=own, offset=None)
    offset = lensing.predict("pp", fiducial) - fixed.predict("pp", fiducial) + transfer @ residuals
    combination = np.eye(dataset.size)[slices["pp"]] - transfer

    def carried(labels: Collection[str]) -> Array:
        return combination @ dataset.covariance(labels, hartlap=False) @ combination.T

    plain = dataset.select(["pp"])
    terms = dict(plain.terms)
    # A sample covariance of p and c gives that of p - T c, which keeps its Hartlap factor.
    sampled = [label for label in plain.terms if label in plain.sample_sizes]
    terms |= {label: {("pp", "pp"): carried([label])} for label in sampled}
    added = carried([label for label in dataset.terms if label not in sampled])
    added -= plain.covariance([label for label in plain.terms if label not in sampled])
    alone = DataSet(
        blocks={"pp": replace(fixed, offset=offset)},
        terms={**terms, "cmb_marginalization": {("pp", "pp"): added}},
        sample_sizes={label: plain.sample_sizes[label] for label in sampled},
        simulated=dataset.simulated,
    )
    return replace(dataset, lensing_alone=alone)


def cmb_transfer(dataset: DataSet, fiducial: Spectra) -> Array:
    """Return T, with a row for each lensing bandpower and a column for every bandpower.

    T takes changes in the CMB bandpowers to the linear corrections that they imply. Its columns
    for the lensing bandpowers are zero.
    """
    lensing = dataset.blocks["pp"]
    transfer = np.zeros((len(lensing), dataset.size))
    for name, block in dataset.blocks.items():
        if name != "pp" and name in lensing.corrections:
            transfer[:, dataset.slices[name]] = _per_bandpower(
                lensing.corrections[name], block.windows, spectrum_scale(name, fiducial)
            )
    return transfer


def _per_bandpower(corrections: Array, windows: Array, scale: Array) -> Array:
    """Return the combination of ``windows`` that acts most like ``corrections``.

    The fit is to changes of the spectrum in proportion to ``scale``.
    """
    lmax = max(corrections.shape[1], windows.shape[1]) - 1
    basis, target = (padded(rows, lmax) * scale[: lmax + 1] for rows in (windows, corrections))
    sizes = np.linalg.norm(basis, axis=1)
    return np.asarray(np.linalg.lstsq(basis.T / sizes, target.T)[0].T / sizes)
