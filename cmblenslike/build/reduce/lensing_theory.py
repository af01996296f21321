"""The analytic terms of a build's lensing bandpowers, which need no sky."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmblenslike.build.estimators.reconstruction import Reconstruction
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.skies.foregrounds import Foregrounds, Sources
from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.theory.n1 import n1_bias
from cmblenslike.theory.response import n0_filtered_gradient
from cmblenslike.theory.spectra import Array, Matrices


@dataclass(frozen=True, eq=False)
class LensingTheory:
    """What `LensingBandpowers` needs beyond the `LensingModel`, and can have before any sky."""

    model: LensingModel
    reconstruction: Reconstruction

    @cached_property
    def scale(self) -> Array:
        """The analytic normalization of the power, as (row, L)."""
        return self.reconstruction.power_normalization("lensing")[:, : self.model.bins.lmax + 1]

    @cached_property
    def n1(self) -> Array:
        """The analytic N1, as (row, L)."""
        model = self.model
        arguments = model.estimator, model.fiducial.lensed["pp"], model.bins.lmax
        return np.array([n1_bias(*arguments, curl=curl) for curl in (False, True)])

    @cached_property
    def n0_slopes(self) -> Matrices:
        """Schmittfull et al. Eq. 31, by the stored spectra: (row, bin, pair of maps, l, 3, 3)."""
        estimator = self.model.estimator
        rows = []
        for curl in (False, True):
            parts = n0_filtered_gradient(estimator, self.model.windows, curl=curl)
            orders = [parts.keys() & {pair, pair[::-1]} for pair in estimator.n0_pairs]
            sums = [np.sum([parts[order] for order in both], axis=0) for both in orders]
            rows.append(np.stack(sums, axis=1))
        # The optimal filter's spectra also hold the modes that the estimator leaves out.
        used = np.einsum("lii->li", estimator.filters[0]) > 0
        slopes = np.array(rows) * (used[:, :, None] & used[:, None, :])
        # A mask lowers the filtered power of a sky by the mean of the response's pattern.
        return np.asarray(slopes / self.reconstruction.pattern_moment(1))


def source_biases(settings: BuildSettings, model: LensingModel) -> dict[str, Array]:
    """Return the raw C_L^phiphi that each stated component of sources adds to the gradient."""
    components = Foregrounds.from_settings(settings, model.fiducial).components.items()
    sources = {name: part for name, part in components if isinstance(part, Sources)}
    biases = {n: part.bias_of(model.estimator, model.bins.lmax) for n, part in sources.items()}
    # Of sources that the estimator is hardened against, only rounding errors are left.
    return {name: bias for name, bias in biases.items() if (bias > 1e-12 * model.n0).any()}
