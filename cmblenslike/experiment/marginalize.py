"""Lensing bandpowers for use alone, with the CMB spectra marginalized (arXiv:1807.06210)."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cmblenslike.dataset import DataSet
from cmblenslike.theory.spectra import Array, Spectra, padded_alike, spectrum_scale
from cmblenslike.theory.terms import split_term


def with_lensing_alone(
    dataset: DataSet, fiducial: Spectra, *, foregrounds: Collection[str] = ()
) -> DataSet:
    """Add ``lensing_alone`` to a data set that has lensing bandpowers.

    With T the linear corrections per CMB bandpower, the data become p - T c for the lensing and
    CMB bandpowers p and c. Their covariance is G S G^T with G = (-T, 1), so the cross terms cancel
    the part of the lensing variance that follows the measured CMB power. What that changes is the
    term ``cmb_marginalization``. A spectrum or multipole that was not measured stays at
    ``fiducial``. The templates named in ``foregrounds`` are first fitted to c and taken out of both
    p and c, since the reconstruction does not respond to their power as it does to the CMB's.
    """
    if not dataset.lensing_names:
        return dataset
    plain = dataset.select(dataset.lensing_names)
    transfer = cmb_transfer(dataset, fiducial)
    cmb_blocks = [dataset.blocks[name] for name in dataset.cmb_names]
    fitted = [label for label in foregrounds if any(label in b.templates for b in cmb_blocks)]
    if fitted:
        transfer = _blind_to(fitted, dataset, transfer)
    unlensed = dataset.fiducial.unlensed if dataset.fiducial else None
    shifts = transfer @ (dataset.values - dataset.predict(fiducial, unlensed))
    blocks = {}
    for name, block in plain.blocks.items():
        own = {source: rows for source, rows in block.corrections.items() if source == "pp"}
        free = {label: rows for label, rows in block.templates.items() if label not in fitted}
        fixed = replace(block, corrections=own, offset=None, templates=free, delensing=None)
        at_fiducial = block.predict(name, fiducial, unlensed) - fixed.predict(name, fiducial)
        blocks[name] = replace(fixed, offset=at_fiducial + shifts[plain.slices[name]])
    combination = np.eye(dataset.size)[dataset.lensing_rows] - transfer

    def carried(labels: Collection[str]) -> Array:
        return combination @ dataset.covariance(labels, hartlap=False) @ combination.T

    terms = dict(plain.terms)
    # A sample covariance of p and c gives that of p - T c, which keeps its Hartlap factor.
    sampled = [label for label in plain.terms if label in plain.sample_sizes]
    for label in sampled:
        whole = split_term(carried([label]), plain.slices)
        terms[label] = {pair: whole[pair] for pair in whole if {pair, pair[::-1]} & {*terms[label]}}
    added = carried([label for label in dataset.terms if label not in sampled])
    added -= plain.covariance([label for label in plain.terms if label not in sampled])
    alone = DataSet(
        blocks=blocks,
        terms={**terms, "cmb_marginalization": split_term(added, plain.slices)},
        sample_sizes={label: plain.sample_sizes[label] for label in sampled},
        simulated=dataset.simulated,
    )
    return replace(dataset, lensing_alone=alone)


def _blind_to(templates: Collection[str], dataset: DataSet, transfer: Array) -> Array:
    """Return T + (t_p - T t_c) A, where A c is the fit of the templates t to the CMB blocks."""
    shapes = np.zeros((dataset.size, len(templates)))
    for name, block in dataset.blocks.items():
        for column, label in enumerate(templates):
            shapes[dataset.slices[name], column] = block.templates.get(label, 0)
    cmb, blind = slice(dataset.lensing_rows.start), transfer.copy()
    whitening = np.linalg.inv(np.linalg.cholesky(dataset.covariance()[cmb, cmb]))
    # The pseudo-inverse allows two components of one shape.
    fit = np.linalg.pinv(whitening @ shapes[cmb], rcond=1e-6) @ whitening
    blind[:, cmb] += (shapes[dataset.lensing_rows] - transfer @ shapes) @ fit
    return blind


def cmb_transfer(dataset: DataSet, fiducial: Spectra) -> Array:
    """Return T, with a row for each lensing bandpower and a column for every bandpower.

    T takes changes in the CMB bandpowers to the linear corrections that they imply. Its columns
    for the lensing bandpowers are zero. Each spectrum is taken from the reconstruction's own
    experiment, and from the others at the multipoles that its own has not measured. Only maps
    that are delensed as the estimator's are, or not at all, measure the spectra that it follows.
    """
    slices, rows = dataset.slices, []
    for name in dataset.lensing_names:
        lensing = dataset.blocks[name]
        alike = [n for n in dataset.cmb_names if dataset.blocks[n].delensing == lensing.delensing]
        transfer = np.zeros((len(lensing), dataset.size))
        for spectrum, corrections in lensing.corrections.items():
            measured = [n for n in alike if dataset.blocks[n].spectrum == spectrum]
            measured.sort(key=lambda n: dataset.blocks[n].experiment != lensing.experiment)
            left = corrections
            for source in measured:
                left, windows = padded_alike([left, dataset.blocks[source].windows])
                part = _per_bandpower(left, windows, spectrum_scale(spectrum, fiducial))
                transfer[:, slices[source]] = part
                left = left - part @ windows
        rows.append(transfer)
    return np.vstack(rows)


def _per_bandpower(corrections: Array, windows: Array, scale: Array) -> Array:
    """Return the combination of ``windows`` that acts most like ``corrections``, of its length.

    The fit is to changes of the spectrum in proportion to ``scale``.
    """
    basis, target = (rows * scale[: rows.shape[1]] for rows in (windows, corrections))
    sizes = np.linalg.norm(basis, axis=1)
    return np.asarray(np.linalg.lstsq(basis.T / sizes, target.T)[0].T / sizes)
