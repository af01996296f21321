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
from cmblenslike.experiment.foregrounds import lensing_templates, with_foreground_power
from cmblenslike.maps.foregrounds import SkyModel, Sources, parameter_of
from cmblenslike.theory.covariance import SkyCoverage
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.terms import split_term


def with_foregrounds(
    dataset: DataSet, sky_model: SkyModel, lensing: LensingBandpowers | None, sky: SkyCoverage
) -> DataSet:
    """Add the foregrounds to the blocks' predictions, and the term ``source_noise``.

    The Gaussian terms of ``dataset`` must hold the foregrounds' power already.
    """
    if not (sky_model.foregrounds and dataset.blocks):
        return dataset
    blocks = {n: with_foreground_power(dataset.blocks[n], n, sky_model) for n in dataset.cmb_names}
    if lensing:
        own = lensing.reconstruction.sims.model
        shifts = lensing_templates(lensing.model, own, lensing.source_biases)
        blocks["pp"] = replace(dataset.blocks["pp"], templates=shifts)
    dataset = replace(dataset, blocks=blocks)
    covariance = _shot_noise(dataset, sky_model, sky)
    if lensing:
        rows = dataset.slices["pp"]
        covariance[rows, rows] += _variance_of_bias(lensing) / sky.lensing
    terms = {"source_noise": split_term(covariance, dataset.slices)} if covariance.any() else {}
    priors = foreground_priors(dict.fromkeys(n for own in blocks.values() for n in own.templates))
    return replace(dataset, terms={**dataset.terms, **terms}, priors=priors)


def _shot_noise(dataset: DataSet, sky_model: SkyModel, sky: SkyCoverage) -> Array:
    """Return the covariance from how many sources happen to lie in the observed sky.

    For N sources on the whole sky and their template t, it is t t^T / (N f_sky).
    """
    scale = np.full((dataset.size, dataset.size), sky.cross_scale)
    cmb, lensing = slice(dataset.lensing_rows.start), dataset.lensing_rows
    scale[cmb, cmb], scale[lensing, lensing] = 1 / sky.cmb, 1 / sky.lensing
    total = np.zeros_like(scale)
    for name, component in sky_model.foregrounds.items():
        if isinstance(component, Sources):
            each = dataset.blocks.values()
            template = np.hstack([b.templates.get(parameter_of(name), 0 * b.values) for b in each])
            total += np.outer(template, template) / component.count
    return np.asarray(total * scale)


def _variance_of_bias(lensing: LensingBandpowers) -> Array:
    """Return what the sources' bias adds to Eq. 29 of Schmittfull et al., on the full sky."""
    model, bias = lensing.model, lensing.source_bias
    others = model.fiducial.lensed["pp"][: len(bias)] + model.n0 + model.n1
    others = others + model.split_noise.power
    variance = 2 * bias * (bias + 2 * others) / (2 * np.arange(len(bias)) + 1)
    return np.asarray((model.windows * variance) @ model.windows.T)
