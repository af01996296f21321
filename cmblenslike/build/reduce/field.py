"""Each reconstruction as a field on the sky: the convergence kappa, a modulation f, or another."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmblenslike.build.reduce.reconstructed import Reconstructed
from cmblenslike.build.reduce.reduction import BuildResult
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import cross_spectrum, multiply, resized, truncate
from cmblenslike.theory.sources import LENSING, MODULATION
from cmblenslike.theory.spectra import Array, padded

_EXPECTED_MISMATCH = 0.1  # Of the analytic response: overall, and again over a factor of e in L.
_NODES = 40


@dataclass(frozen=True, eq=False)
class SimulatedField:
    """One simulation's reconstruction, and the unmasked field that went into it if it is known."""

    estimate: Harmonics
    input: Harmonics | None


class ReconstructedField:
    """One reconstruction with its mean field removed, normalized to the field that it estimates.

    With g_LM the unnormalized estimate, A_L the analytic normalization and r_L the `response`,

        x_LM = u_L A_L (g_LM - <g_LM>) / r_L,

    where u_L is L (L + 1) / 2 for lensing, so that x is the convergence kappa, and 1 for any
    other source. The mean of the map x is then `mask` times the true field. Harmonics are one
    row in healpy's order, and spectra are raw C_L from L = 0. Both end at `lmax`.

    `reconstructed_fields` gives those of a build.
    """

    def __init__(self, reconstructed: Reconstructed) -> None:
        self._own, self._worker = reconstructed, reconstructed.worker
        self.reconstruction = reconstruction = reconstructed.reconstruction
        self.lmax = reconstruction.map_lmax or reconstruction.bins.lmax
        """Its ``map_lmax``, or else the last L of its bins or range."""
        self.is_lensing = reconstruction.source == LENSING
        ell = np.arange(self.lmax + 1.0)
        self._unit = ell * (ell + 1) / 2 if self.is_lensing else np.ones_like(ell)
        if reconstruction.is_isotropic:
            self._unit[0] = 0  # Even on a whole sky the monopole has a mean field, unmeasured here.
        self._amplitude = reconstruction.normalization[0, 0, : self.lmax + 1]
        self.count = len(self._worker.simulations)

    @property
    def mask(self) -> Maps:
        """The weight that the field has in its reconstruction, on the pixels of the maps.

        It is the square of the apodized mask or, with the optimal filter, the mask before that.
        """
        pattern = self.reconstruction.filter.response_pattern
        return np.ones(self._own.instrument.geometry.npix) if pattern is None else pattern

    @cached_property
    def mean_field(self) -> Harmonics | None:
        """The normalized mean of the simulations' estimates, unless the sky is whole and even."""
        halves = self._own.mean_field
        return self._normalized(halves.sums.sum(axis=0) / self.count) if halves else None

    @cached_property
    def data(self) -> Harmonics:
        """The data's reconstruction."""
        estimate = self._normalized(self._worker.store.read(self._worker.data)["estimate"])
        return estimate if self.mean_field is None else estimate - self.mean_field

    def simulation(self, index: int) -> SimulatedField:
        """Return one simulation, counted from zero. It is left out of its own mean field."""
        record = self._worker.store.read(self._worker.simulations[index])
        if "estimate" not in record:  # Only its spectra were kept.
            sky = self.reconstruction.sims.sim(index)
            record["estimate"] = self.reconstruction.estimates(sky.observation)
            if sky.potential is not None:
                record["potential"] = resized(sky.potential, self.lmax)
        estimate = self._normalized(record["estimate"])
        if self.mean_field is not None:
            estimate = (estimate - self.mean_field) * self.count / (self.count - 1)
        if not self.is_lensing or "potential" not in record:
            return SimulatedField(estimate, None)
        potential = truncate(record["potential"], self.lmax)
        return SimulatedField(estimate, multiply(potential, self._unit))

    def modulated(self) -> Iterator[SimulatedField]:
        """Yield the first simulations again, each with a known modulation. Lensing has none."""
        for index, record in enumerate(self._own.modulated):
            plain = self.simulation(index).estimate
            estimate = plain + self._normalized(record["change"])
            yield SimulatedField(estimate, truncate(record["field"], self.lmax))

    @property
    def fiducial(self) -> Array:
        """The fiducial C_L^kappakappa, a modulation's power at tau_NL = 1, or else zero."""
        model = self.reconstruction.sims.model.fiducial
        known = {LENSING: model.lensed["pp"], MODULATION: model.zeta}
        spectrum = known.get(self.reconstruction.source, np.zeros(1))
        return np.asarray(padded(spectrum[: self.lmax + 1], self.lmax) * self._unit**2)

    @cached_property
    def noise(self) -> Array:
        """The mean power of all but the field itself, over the sky's mean of `mask` squared.

        For lensing that is N0, N1 and the bias from the stated sources. Past the bins, and for
        another source, it is the simulations' power less their input's. The Monte Carlo error of
        the mean field is included.
        """
        end, scale = self.lmax + 1, (self._unit / self.response) ** 2
        noise, signal = self._own.mean_power[:end] * scale, np.zeros(end)
        if lensing := self._own.lensing:
            signal, inputs = self.fiducial, self._own.simulations.get("input")
            noise -= signal if inputs is None else inputs.mean(axis=0)[:end] * self._unit**2
            biases = lensing.map_noise[0] + lensing.n1[0] + lensing.source_bias
            noise[: len(biases)] = biases * scale[: len(biases)]
        return noise if self.mean_field is None else noise + (noise + signal) / self.count

    @property
    def has_measured_response(self) -> bool:
        """Whether the simulations have corrected the analytic normalization."""
        lensing, modulation = self._own.lensing, self._own.modulation
        return bool(modulation or (lensing and lensing.reconstruction.monte_carlo_normalization))

    @cached_property
    def response(self) -> Array:
        """r_L: how much of their input the simulations recover with the analytic normalization.

        It is 1 unless `has_measured_response`. The mask's mean is not in it. If the inputs
        are not known, it is the root of the lensing bandpowers' Monte Carlo normalization.
        """
        if not self.has_measured_response:
            return np.ones(self.lmax + 1)
        if not self.is_lensing:
            return 1 + self._modulation_departure()
        if "input" in self._own.simulations:
            return 1 + self._lensing_departure()
        assert self._own.lensing is not None
        centres, factors = self._own.lensing.model.bins.centres, self._own.lensing.normalization
        return np.asarray(np.interp(np.arange(self.lmax + 1), centres, np.sqrt(factors)))

    def _lensing_departure(self) -> Array:
        skies, end = self._own.simulations, self.lmax + 1
        mean, mean_square = map(self.reconstruction.filter.moment, (1, 2))
        inputs = skies["input"].mean(axis=0)[:end]
        crossed = self._amplitude * skies["with_input"].mean(axis=0)[:end] / mean - inputs
        residual = self._own.mean_power[:end] * mean_square / mean**2 - 2 * crossed - inputs
        return _smoothed_ratio(inputs, crossed, residual, self.count)

    def _modulation_departure(self) -> Array:
        """Take each sky's own masked input off first, since the mask mixes a steep spectrum."""
        assert self._own.modulation is not None
        mean, spectra = self.reconstruction.filter.moment(1), []
        for record in self._own.modulated:
            whole = record["change"][0], self._own.modulation.seen(record["field"])
            change, seen, field = (truncate(x, self.lmax) for x in (*whole, record["field"]))
            rest = (multiply(change, self._amplitude) - seen) / mean
            pairs = (field, field), (rest, field), (rest, rest)
            spectra.append([cross_spectrum(*pair) for pair in pairs])
        inputs, crossed, residual = np.mean(spectra, axis=0)
        return _smoothed_ratio(inputs, crossed, residual, len(spectra))

    def _normalized(self, estimate: Harmonics) -> Harmonics:
        factors = self._unit * self._amplitude / self.response
        return multiply(truncate(estimate[0, :1], self.lmax), factors)


def reconstructed_fields(result: BuildResult) -> dict[str, ReconstructedField]:
    """Return each reconstruction of a build as a field, by its name."""
    return {name: ReconstructedField(own) for name, own in result.reduction.named.items()}


def _smoothed_ratio(inputs: Array, crossed: Array, residual: Array, count: int) -> Array:
    """Return crossed / inputs, as far as its errors allow: the mean of a Gaussian process.

    These are mean spectra of ``count`` skies' inputs, and of what their estimates hold beyond them.
    One L's ratio has the variance residual / (inputs (2L + 1) count). The prior is smooth in
    ln L, so that noisy multipoles follow their neighbours, or else stay at zero.
    """
    ell = np.arange(len(inputs))
    place = np.log(ell + 1)
    nodes = np.linspace(0, place[-1], _NODES)
    basis = np.array([np.interp(place, nodes, row) for row in np.eye(_NODES)])
    prior = _EXPECTED_MISMATCH**2 * (1 + np.exp(-((nodes - nodes[:, None]) ** 2) / 2))
    weights = (2 * ell + 1) * count / np.where(residual > 0, residual, np.inf)
    information = (basis * weights * inputs) @ basis.T
    pull = basis @ (weights * crossed)
    values = prior @ np.linalg.solve(np.eye(_NODES) + information @ prior, pull)
    return np.asarray(values @ basis)
