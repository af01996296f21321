"""CMB bandpowers from the pseudo-spectra of data and simulations."""

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.reduce.measurements import Stack
from cmblenslike.build.skies.instrument import Instrument
from cmblenslike.build.skies.instrument_inputs import continued_beam
from cmblenslike.dataset.bandpowers import Bandpowers
from cmblenslike.experiment.analytic import single_precision
from cmblenslike.maps.pseudo_cl import Coupling
from cmblenslike.maps.pseudo_covariance import bandpower_covariance
from cmblenslike.maps.purification import Purification
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import Array, Spectra
from cmblenslike.theory.splits import map_pairs
from cmblenslike.theory.terms import Term

_LEAST_KEPT = 0.2


class CMBBandpowers:
    """Decouples the mean cross-spectra of all splits, or the spectra of one map less its noise."""

    def __init__(self, instrument: Instrument, lensed: Spectra, missing: Spectra) -> None:
        """``lensed`` goes on past the windows. ``missing`` is the power that simulations lack."""
        settings, instrument = instrument.settings, instrument.with_mean_filter()
        self._instrument, self._lensed = instrument, lensed
        self._bins = {str(name): bins.bins for name, bins in settings.cmb.items()}
        self._kept = {name: _kept(instrument, name, bins) for name, bins in self._bins.items()}
        coupling = Coupling.from_mask(
            instrument.geometry,
            instrument.apodized,
            lmax=settings.lmax,
            lmax_theory=settings.sky_lmax,
            polarized=settings.polarized,
            threads=instrument.threads,
        )
        if purifier := instrument.purifier:
            complete = Purification.complete(purifier, lmax_theory=settings.sky_lmax)
            coupling = coupling.purified(complete.tuned(self._beamed(), instrument.noises))
        binning = {name: bins.windows(name) for name, bins in self._bins.items()}
        self._decoupling = coupling.decouple(binning, *instrument.transfers)
        self._missing = self._decoupling.expected(missing)
        has_unknown_noise = len(settings.splits) == 1 and (
            settings.has_simulation_files or _is_coloured_patch(instrument)
        )
        self.bias_is_sampled = has_unknown_noise or settings.is_filtered
        """Whether the simulations' mean excess over the fiducial signal is subtracted.

        That is their noise, and what a filter does beyond its mean, such as turning E into B.
        """
        # Across splits, BB's excess holds no noise. It stays in, and the block predicts it from EE.
        self._leaks = settings.is_filtered and len(settings.splits) > 1 and "bb" in self._bins
        self.windows = {
            n: single_precision(rows[n]) for n, rows in self._decoupling.windows.items()
        }
        """Each spectrum's windows on itself."""

    def _beamed(self) -> dict[str, Array]:
        """Return EE and BB as the maps have them. Past its end, the beam goes on as a Gaussian."""
        beams = [transfer[-1] for transfer in self._instrument.transfers]
        known = np.mean([beams[a] * beams[b] for a, b in map_pairs(len(beams))], axis=0)
        beam = continued_beam(known, len(self._lensed["bb"]) - 1)
        return {name: self._lensed[name] * beam for name in ("ee", "bb")}

    def of_skies(self, skies: Stack, simulations: Stack, missing: Spectra) -> dict[str, Array]:
        """Return each spectrum's bandpowers, with a row for each of ``skies``.

        They get back the power that they are ``missing``.
        """
        decoupling, bias = self._decoupling, self._bias(simulations)
        if self._leaks:
            del bias["bb"]
        values, added = decoupling.bandpowers(skies["pseudo"]), decoupling.expected(missing)
        return {name: rows + added[name] - bias.get(name, 0) for name, rows in values.items()}

    def _bias(self, simulations: Stack) -> dict[str, Array]:
        instrument, decoupling = self._instrument, self._decoupling
        if self.bias_is_sampled:
            signal = decoupling.expected(self._lensed)
            signal = {name: rows - self._missing[name] for name, rows in signal.items()}
            totals = decoupling.bandpowers(simulations["pseudo"])
            return {name: rows.mean(axis=0) - signal[name] for name, rows in totals.items()}
        if len(instrument.noises) > 1:
            return {}
        white = {n: cl * instrument.mask_moment(2) for n, cl in instrument.noise_spectra[0].items()}
        pseudo = self._coupled(white) | {"te": 0 * white["tt"]}
        if purification := decoupling.coupling.purification:
            pseudo |= purification.noise(instrument.noises[0])
        return decoupling.bandpowers(pseudo)

    def _coupled(self, flat: dict[str, Array]) -> dict[str, Array]:
        """Let the mask spread the coloured part of the noise; white noise it only rescales."""
        noise, coupling = self._instrument.noises[0], self._decoupling.coupling
        if noise.colour is None:
            return flat
        excess = {n: (noise.colour - 1) * cl[2] / noise.colour[2] for n, cl in flat.items()}
        spread = {"tt": coupling.matrices["00"] @ excess["tt"]}
        if "ee" in flat:
            both = coupling.matrices["++"] + coupling.matrices["--"]
            spread["ee"] = spread["bb"] = both @ excess["ee"]
        kept = self._instrument.mask_moment(2)
        return {n: cl[2] / noise.colour[2] + spread[n] / kept for n, cl in flat.items()}

    def blocks(self, values: dict[str, Array], simulations: Stack) -> dict[str, Bandpowers]:
        """Return the blocks of one sky. What leaks between E and B is a linear correction."""
        blocks = {}
        for name, windows in self._decoupling.windows.items():
            if name == "bb" and self._leaks:
                windows = {**windows, "ee": windows["ee"] + self._filter_leak(simulations)}
            leaks = {
                n: single_precision(rows) for n, rows in windows.items() if n != name and rows.any()
            }
            own = self.windows[name]
            blocks[name] = Bandpowers(
                bins=self._bins[name], values=values[name], windows=own, corrections=leaks
            )
        return blocks

    def _filter_leak(self, simulations: Stack) -> Array:
        """Return windows on EE that share BB's mean excess over the E modes up to a bin's end."""
        ell = np.arange(self._instrument.settings.sky_lmax + 1)
        modes = (2 * ell + 1) * (ell >= 2) * (ell <= self._bins["bb"].ell_max[:, None])
        scale = self._bias(simulations)["bb"] / (modes @ self._lensed["ee"][ell])
        return np.asarray(scale[:, None] * modes)

    def gaussian_covariance(self) -> Term:
        """Return the analytic covariance of a Gaussian sky behind this mask and noise."""
        instrument = self._instrument
        term = bandpower_covariance(
            self._decoupling, self._lensed, instrument.noises, threads=instrument.threads
        )
        # A filter leaves fewer modes.
        kept = self._kept
        return {(a, b): m / np.sqrt(np.outer(kept[a], kept[b])) for (a, b), m in term.items()}


def _is_coloured_patch(instrument: Instrument) -> bool:
    """Whether coloured noise covers only part of the sky, and so lacks its largest scales."""
    noise = instrument.noises[0]
    has_gaps = noise.relative_variance is not None and not noise.relative_variance.all()
    return noise.colour is not None and (has_gaps or instrument.settings.car is not None)


def _kept(instrument: Instrument, name: str, bins: Bins) -> Array:
    """Return the fraction of each bin's modes that any filter leaves."""
    if instrument.filtering is None:
        return np.ones(len(bins))
    per_ell = instrument.filtering.of_spectrum(name)[: bins.lmax + 1]
    kept = bins.members @ per_ell / bins.members.sum(axis=1)
    if (lost := kept < _LEAST_KEPT).any():
        raise InputError(
            f"cmb.{name}: the filter leaves {kept[lost][-1]:.0%} of the power in the bin from "
            f"l = {bins.ell_min[lost][-1]}, and {_LEAST_KEPT:.0%} is needed: leave that bin out"
        )
    return np.asarray(kept)
