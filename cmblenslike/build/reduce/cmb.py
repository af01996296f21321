"""CMB bandpowers from the pseudo-spectra of data and simulations."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.reduce.measurements import Stack
from cmblenslike.build.sims import Form, Sims
from cmblenslike.dataset.bandpowers import Bandpowers
from cmblenslike.experiment.analytic import single_precision
from cmblenslike.maps.band_limit import sky_reach
from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.instrument import Instrument, continued_beam
from cmblenslike.maps.pseudo_cl import Coupling
from cmblenslike.maps.pseudo_covariance import bandpower_covariance
from cmblenslike.maps.purification import Purification
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.splits import map_pairs
from cmblenslike.theory.terms import Term

_LEAST_KEPT = 0.2


class CMBBandpowers:
    """Decouples the mean cross-spectra of all splits, or the spectra of one map less its noise."""

    def __init__(self, sims: Sims, bins: Mapping[str, Bins]) -> None:
        self._sims, self._bins = sims, bins
        instrument, fiducial = sims.instrument, sims.model.fiducial
        reach = sky_reach(instrument, sims.model, instrument.apodized)
        self._instrument = instrument = replace(instrument, sky_lmax=reach).with_mean_filter()
        # Past the windows, real maps still have the CMB's power, which limits B's purity.
        self._lensed = {
            name: np.append(cl[: reach + 1], fiducial.lensed[name][reach + 1 :])
            for name, cl in sims.model.spectra.items()
        }
        self._kept = {name: _kept(instrument, name, own) for name, own in bins.items()}
        coupling = Coupling.from_mask(
            instrument.geometry,
            instrument.apodized,
            lmax=instrument.lmax,
            lmax_theory=instrument.sky_lmax,
            polarized=instrument.polarized,
            threads=instrument.threads,
        )
        if purifier := instrument.purifier:
            complete = Purification.complete(purifier, lmax_theory=instrument.sky_lmax)
            coupling = coupling.purified(complete.tuned(self._beamed(), instrument.noises))
        binning = {name: own.windows(name) for name, own in bins.items()}
        self._decoupling = coupling.decouple(binning, *instrument.transfers)
        is_filtered = instrument.filtering is not None
        has_unknown_noise = len(instrument.noises) == 1 and (
            sims.sims_form != "ours" or _is_coloured_patch(instrument)
        )
        self.bias_is_sampled = has_unknown_noise or is_filtered or not sims.has_exact_windows
        """Whether the simulations' mean excess over the fiducial signal is subtracted.

        That is their noise, and what the windows lack, such as a filter's turning E into B.
        """
        # Across splits, BB's excess holds no noise. It stays in, and the block predicts it from EE.
        self._leaks = is_filtered and len(instrument.noises) > 1 and "bb" in self._bins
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

    def of_skies(self, skies: Stack, simulations: Stack, form: Form) -> dict[str, Array]:
        """Return each spectrum's bandpowers, with a row for each of ``skies``.

        They get back the power that skies of their ``form`` lack.
        """
        decoupling, bias = self._decoupling, self._bias(simulations)
        if self._leaks:
            del bias["bb"]
        values, added = decoupling.bandpowers(skies["pseudo"]), self._missing(form)
        return {name: rows + added[name] - bias.get(name, 0) for name, rows in values.items()}

    def _missing(self, form: Form) -> dict[str, Array]:
        """Return the bandpowers of what a sky of this ``form`` lacks."""
        sims, end, lacking = self._sims, self._sims.instrument.sky_lmax + 1, {}
        for name, spectrum in self._lensed.items():
            within = sims.missing[name][:end] if form == "ours" else np.zeros(end)
            lacking[name] = np.append(within, spectrum[end:] * (form != "maps"))
        return self._decoupling.expected(lacking)

    def _bias(self, simulations: Stack) -> dict[str, Array]:
        instrument, decoupling = self._instrument, self._decoupling
        if self.bias_is_sampled:
            signal, missing = decoupling.expected(self._lensed), self._missing(self._sims.sims_form)
            totals = decoupling.bandpowers(simulations["pseudo"])
            return {
                name: rows.mean(axis=0) - signal[name] + missing[name]
                for name, rows in totals.items()
            }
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
        end, kept = self._instrument.sky_lmax + 1, self._instrument.mask_moment(2)
        colours = np.broadcast_to(noise.colour[..., :end], (len(flat), end))
        white = {n: cl[2] / own[2] for (n, cl), own in zip(flat.items(), colours, strict=True)}
        excess = {n: (own - 1) * white[n] for n, own in zip(flat, colours, strict=True)}
        matrices = coupling.matrices
        spread = {"tt": matrices["00"] @ excess["tt"]}
        for own, other in [("ee", "bb"), ("bb", "ee")] if "ee" in flat else []:
            spread[own] = matrices["++"] @ excess[own] + matrices["--"] @ excess[other]
        return {n: white[n] + spread[n] / kept for n in flat}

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
        ell = np.arange(self._instrument.sky_lmax + 1)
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
    return noise.colour is not None and (has_gaps or isinstance(instrument.geometry, Car))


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
