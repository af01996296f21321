"""What foregrounds add to a data set: their power, its templates, and the shot noise of sources.

A block's prediction holds each component at its stated level, and the parameter ``delta_NAME`` is
the fraction by which there is more of it. For sources, that means more of them. Its prior is as
wide as the checks of the maps allow.
"""

from dataclasses import replace

import numpy as np

from cmblenslike.build.reduce.lensing import LensingBandpowers
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.priors import foreground_priors
from cmblenslike.maps.foregrounds import SkyModel, Sources, parameter_of
from cmblenslike.theory.covariance import SkyCoverage
from cmblenslike.theory.response import n0_derivatives
from cmblenslike.theory.spectra import Array, binned
from cmblenslike.theory.terms import split_term


def with_foregrounds(
    dataset: DataSet, sky_model: SkyModel, lensing: LensingBandpowers | None, sky: SkyCoverage
) -> DataSet:
    """Add the foregrounds to the blocks' predictions, and the term ``source_noise``.

    The Gaussian terms of ``dataset`` must hold the foregrounds' power already.
    """
    if not (sky_model.foregrounds and dataset.blocks):
        return dataset
    blocks, templates = {}, {name: np.zeros(dataset.size) for name in sky_model.foregrounds}
    for label in dataset.cmb_names:
        block = dataset.blocks[label]
        linear = replace(block, offset=None)
        for name, template in templates.items():
            template[dataset.slices[label]] = linear.predict(label, sky_model.spectra_of(name))
        blocks[label] = replace(block, offset=block.predict(label, sky_model.foreground_spectra))
    if lensing:
        blocks["pp"] = dataset.blocks["pp"]
        for name, shift in _lensing_shifts(sky_model, lensing).items():
            templates[name][dataset.slices["pp"]] = shift
    for label, rows in dataset.slices.items():
        own = {parameter_of(name): t[rows] for name, t in templates.items() if t[rows].any()}
        blocks[label] = replace(blocks[label], templates=own)
    covariance = _shot_noise(dataset, sky_model, templates, sky)
    if lensing:
        rows = dataset.slices["pp"]
        covariance[rows, rows] += _variance_of_bias(lensing) / sky.lensing
    terms = {"source_noise": split_term(covariance, dataset.slices)} if covariance.any() else {}
    priors = foreground_priors(map(parameter_of, sky_model.foregrounds))
    return replace(dataset, blocks=blocks, terms={**dataset.terms, **terms}, priors=priors)


def _lensing_shifts(sky_model: SkyModel, lensing: LensingBandpowers) -> dict[str, Array]:
    """Return what each component adds to the bandpowers: by its trispectrum, and a fixed N0."""
    model = lensing.model
    slopes = {} if model.realization_dependent else n0_derivatives(model.estimator, model.windows)
    shifts = {}
    for name in sky_model.foregrounds:
        spectra, shifts[name] = sky_model.spectra_of(name), np.zeros(len(model.bins))
        for spectrum, rows in slopes.items():
            shifts[name] += binned(spectra[spectrum], rows)
        if name in lensing.source_biases:
            shifts[name] += binned(lensing.source_biases[name], model.windows)
    return shifts


def _shot_noise(
    dataset: DataSet, sky_model: SkyModel, templates: dict[str, Array], sky: SkyCoverage
) -> Array:
    """Return the covariance from how many sources happen to lie in the observed sky.

    For N sources on the whole sky and their template t, it is t t^T / (N f_sky).
    """
    scale = np.full((dataset.size, dataset.size), sky.cross_scale)
    cmb, lensing = slice(dataset.lensing_rows.start), dataset.lensing_rows
    scale[cmb, cmb], scale[lensing, lensing] = 1 / sky.cmb, 1 / sky.lensing
    total = np.zeros_like(scale)
    for name, component in sky_model.foregrounds.items():
        if isinstance(component, Sources):
            total += np.outer(templates[name], templates[name]) / component.count
    return np.asarray(total * scale)


def _variance_of_bias(lensing: LensingBandpowers) -> Array:
    """Return what the sources' bias adds to Eq. 29 of Schmittfull et al., on the full sky."""
    model, bias = lensing.model, lensing.source_bias
    others = model.fiducial.lensed["pp"][: len(bias)] + model.n0 + model.n1
    others = others + model.split_noise.power
    variance = 2 * bias * (bias + 2 * others) / (2 * np.arange(len(bias)) + 1)
    return np.asarray((model.windows * variance) @ model.windows.T)
