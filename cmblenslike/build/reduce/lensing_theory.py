"""The analytic terms of a build's lensing bandpowers, which need no sky."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmblenslike.build.reconstruction import LensingReconstruction
from cmblenslike.build.reduce.n0 import n0_slopes
from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.maps.foregrounds import Sources
from cmblenslike.theory.n1 import n1_bias
from cmblenslike.theory.spectra import Array, Matrices


@dataclass(frozen=True, eq=False)
class LensingTheory:
    """What `LensingBandpowers` can have before any sky."""

    reconstruction: LensingReconstruction

    @cached_property
    def model(self) -> LensingModel:
        """The windows, linear corrections and covariance of its isotropic form."""
        own = self.reconstruction
        arguments = own.estimators[0], own.sims.model.fiducial, own.bins
        return LensingModel.from_estimator(
            *arguments, realization_dependent=own.follows_realization
        )

    @cached_property
    def scale(self) -> Array:
        """The analytic normalization of the power, as (row, L)."""
        return self.reconstruction.power_normalization[:, : self.model.bins.lmax + 1]

    @cached_property
    def n1(self) -> Array:
        """The analytic N1, as (row, L)."""
        model = self.model
        arguments = model.estimator, model.fiducial.lensed["pp"], model.bins.lmax
        return np.array([n1_bias(*arguments, curl=curl) for curl in (False, True)])

    @cached_property
    def n0_slopes(self) -> Matrices:
        """Those of the binned N0, by the stored spectra."""
        return n0_slopes(self.reconstruction, self.model.windows)

    @cached_property
    def source_biases(self) -> dict[str, Array]:
        """The raw C_L^phiphi that each stated component of sources adds to the gradient."""
        model, components = self.model, self.reconstruction.sims.model.foregrounds.items()
        sources = {name: own for name, own in components if isinstance(own, Sources)}
        biases = {n: own.bias_of(model.estimator, model.bins.lmax) for n, own in sources.items()}
        # Of sources that the estimator is hardened against, only rounding errors are left.
        return {name: bias for name, bias in biases.items() if (bias > 1e-12 * model.n0).any()}
