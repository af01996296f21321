"""Two experiments that see one lensed sky through overlapping masks, with independent noise.

Each sky of the small universe is lensed by phi and by -phi. In the mean of the two, most of the
chance correlation of the reconstruction's noise with the CMB's own scatter cancels.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import results
from small_universe import small_universe

from cmblenslike.base.files import prefixed, read_archive, write_archive
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import cmb_spectra, cross_spectrum, draw, mix, multiply, truncate
from cmblenslike.maps.lensing import LensedSky
from cmblenslike.maps.pseudo_cl import Coupling
from cmblenslike.maps.quadratic import QuadraticEngine
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.corrections import linear_corrections
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.n1 import n1_bias
from cmblenslike.theory.response import normalization
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import CMB_SPECTRA, binned, white_noise

PAIRS, PAIRS_IN_A_FILE, MEAN_FIELD_SKIES = 1500, 50, 300
SPECTRA = ("tt", "te", "ee")
LAST_INPUT, LAST_SEEN, LAST_LENS = 330, 280, 160
_TAPER = 30  # Degrees.
_FORMAT = {"kind": "validation skies", "version": 1}


@dataclass(frozen=True)
class Experiment:
    """A cap about a longitude on the equator, in degrees, with noise in uK-arcmin."""

    longitude: float
    radius: float
    temperature: float
    polarization: float
    beam: float
    cmb_range: tuple[int, int]
    cmb_edges: tuple[int, ...]
    lensing_edges: tuple[int, ...]

    def mask(self, grid):
        distance = np.degrees(np.arccos(np.clip(grid.cosine_from(self.longitude, 0)[0], -1, 1)))
        return np.sin(np.pi / 2 * np.clip((self.radius - distance) / _TAPER, 0, 1)) ** 2

    @cached_property
    def noise(self):
        levels = {"temperature": self.temperature, "polarization": self.polarization}
        return white_noise(**levels, fwhm_arcmin=self.beam, lmax=LAST_SEEN)

    @cached_property
    def estimator(self):
        sky = small_universe()
        return QuadraticEstimator.from_spectra(
            LENSING, sky.lensed, self.noise, ell_range=self.cmb_range, weights=sky.gradient
        )

    def binning(self, spectrum):
        edges = self.lensing_edges if spectrum == "pp" else self.cmb_edges
        return Bins.from_edges(edges).windows(spectrum)

    @cached_property
    def windows(self):
        """Those of its binned pseudo-spectra. The deflection is weighted by the mask's square."""
        mask, reach = self.mask(Grid.healpix(128)), {"lmax": LAST_SEEN, "lmax_theory": LAST_SEEN}
        cmb = Coupling.from_mask(Healpix(128), mask, **reach, threads=1).matrices
        lenses = Coupling.from_mask(
            Healpix(128), mask**2, **reach, polarized=False, threads=1
        ).matrices["00"]
        gradient = np.maximum(np.arange(LAST_LENS + 1) * np.arange(1, LAST_LENS + 2), 1)
        lenses = lenses[: LAST_LENS + 1, : LAST_LENS + 1] * gradient / gradient[:, None]
        couplings = {"tt": cmb["00"], "te": cmb["02"], "ee": cmb["++"], "pp": lenses}
        return {name: binned(matrix.T, self.binning(name)).T for name, matrix in couplings.items()}

    def biases(self):
        """Return its N1 and its linear corrections, which are slow to compute."""
        potential = small_universe().lensed["pp"]
        corrections = linear_corrections(self.estimator, self.windows["pp"], potential)
        return prefixed("corrections", corrections) | {
            "n1": n1_bias(self.estimator, potential, LAST_LENS)
        }


EXPERIMENTS = {
    "wide": Experiment(
        0, 130, 200, 60, 40, (12, 256), (20, 80, 130, 170, 210, 250), (8, 30, 70, 130)
    ),
    "deep": Experiment(60, 105, 120, 40, 30, (40, 230), (40, 90, 140, 190, 240), (8, 30, 65, 120)),
}


class Observer:
    """Masks the maps, and measures their pseudo-spectra and their lenses."""

    def __init__(self, experiment, grid):
        self.experiment, self.grid, self.mask = experiment, grid, experiment.mask(grid)
        self.engine = QuadraticEngine({"p": experiment.estimator}, {"p": LAST_LENS}, threads=1)
        self.amplitude = normalization(experiment.estimator, LAST_LENS)

    def masked(self, maps):
        return self.grid.analyze_stokes(maps * self.mask, lmax=LAST_SEEN, threads=1)

    def noise(self, rng):
        harmonics = draw(self.experiment.noise, "teb", LAST_SEEN, rng)
        return self.masked(self.grid.synthesize_stokes(harmonics, threads=1))

    def estimate(self, harmonics):
        legs = self.engine.legs(
            mix(self.engine.filters[0], truncate(harmonics, self.engine.cmb_lmax))
        )
        return multiply(self.engine.estimate(legs, legs)["p"][0], self.amplitude)

    def seen_lenses(self, deflection):
        """Return what the estimate follows: the potential of the mask squared times grad phi."""
        weighted = deflection * self.mask**2
        gradient = self.grid.analyze(weighted, spin=1, lmax=LAST_LENS, threads=1)[0]
        ell = np.arange(LAST_LENS + 1.0)
        return multiply(gradient, np.maximum(ell * (ell + 1), 1) ** -0.5)

    def cmb(self, harmonics):
        spectra = cmb_spectra(harmonics, harmonics)
        return {name: binned(spectra[name], self.experiment.binning(name)) for name in SPECTRA}

    def lensing(self, first, second):
        return binned(cross_spectrum(first, second), self.experiment.binning("pp"))


@cache
def _observers():
    grid = Grid.gauss_legendre(degree=2 * LAST_SEEN + 40)
    return grid, {name: Observer(experiment, grid) for name, experiment in EXPERIMENTS.items()}


def _mean_fields():
    grid, observers = _observers()
    rng, sums = np.random.default_rng([0, 0]), dict.fromkeys(observers, 0)
    lensed = {name: small_universe().lensed[name] for name in CMB_SPECTRA}
    for _ in range(MEAN_FIELD_SKIES):
        maps = grid.synthesize_stokes(draw(lensed, "teb", LAST_SEEN, rng), threads=1)
        for name, observer in observers.items():
            sums[name] += observer.estimate(observer.masked(maps) + observer.noise(rng))
    return {name: total / MEAN_FIELD_SKIES for name, total in sums.items()}


def _pair_of_skies(index, mean_fields):
    """Yield the binned pseudo-spectra of one sky lensed by phi, and then by -phi.

    - ``wide.tt``, ..., ``wide.pp``: as measured, with nothing subtracted but the mean field.
    - ``wide.input``, ``wide.with_input``: the power of the lenses that it sees, and their
      cross-power with its estimate.
    - ``wide.smoothing/tt``, ...: the noise-free lensed spectrum less the unlensed one.
    - ``errors``: the cross-power of the two estimates' errors.
    """
    (grid, observers), rng = _observers(), np.random.default_rng([1, index])
    spectra = {name: small_universe().unlensed[name] for name in (*SPECTRA, "pp")}
    fields = draw(spectra, "pte", LAST_INPUT, rng)
    phi, unlensed = fields[:1], fields[1:]
    plain = grid.synthesize_stokes(truncate(unlensed, LAST_SEEN), threads=1)
    deflection = grid.gradient(truncate(phi, LAST_SEEN).astype(complex), threads=1)
    fixed = {
        name: (each.noise(rng), each.cmb(each.masked(plain)), each.seen_lenses(deflection))
        for name, each in observers.items()
    }
    for sign in (1, -1):
        sky = LensedSky.from_unlensed(
            unlensed, sign * phi, lmax=LAST_SEEN, accuracy=1e-4, threads=1
        )
        maps, row, errors = grid.synthesize_stokes(sky.harmonics(threads=1), threads=1), {}, []
        for name, observer in observers.items():
            (noise, smooth, lenses), signal = fixed[name], observer.masked(maps)
            estimate = observer.estimate(signal + noise) - mean_fields[name]
            measured = observer.cmb(signal + noise) | {
                "pp": observer.lensing(estimate, estimate),
                "input": observer.lensing(lenses, lenses),
                "with_input": observer.lensing(estimate, sign * lenses),
            }
            measured |= {f"smoothing/{n}": c - smooth[n] for n, c in observer.cmb(signal).items()}
            row |= {f"{name}.{label}": values for label, values in measured.items()}
            errors.append(estimate - sign * lenses)
        yield row | {"errors": observers["deep"].lensing(*errors)}


def _stored(path, compute):
    if not path.exists():
        write_archive(path, compute(), {}, **_FORMAT)
    return read_archive(path, **_FORMAT)[0]


def _batch(start, mean_fields):
    indices = range(start, start + PAIRS_IN_A_FILE)
    rows = [row for index in indices for row in _pair_of_skies(index, mean_fields)]
    return {label: np.array([row[label] for row in rows]) for label in rows[0]}


def simulate(store, ranks):
    """Run the skies, on one process."""
    if ranks.rank:
        return
    (folder := store / "two_experiments").mkdir(parents=True, exist_ok=True)
    mean_fields = _stored(folder / "mean_fields.npz", _mean_fields)
    batches = [
        _stored(folder / f"{start}.npz", lambda start=start: _batch(start, mean_fields))
        for start in range(0, PAIRS, PAIRS_IN_A_FILE)
    ]
    skies = {label: np.concatenate([batch[label] for batch in batches]) for label in batches[0]}
    biases = {}
    for name, experiment in EXPERIMENTS.items():
        biases |= prefixed(name, experiment.biases())
    results.save("two_experiments", skies=skies, exact=biases)
