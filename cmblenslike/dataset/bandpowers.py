"""The blocks of a data set: Gaussian bandpowers of one spectrum, and the tau_NL spectrum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.base.files import prefixed, unprefixed
from cmblenslike.base.limits import MAX_ELL, require_at_most
from cmblenslike.base.precision import hartlap_factor, precision_matrix
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.block_names import spectrum_of
from cmblenslike.theory.delensing import Delensing
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, Spectra, binned, padded_alike

Indices: TypeAlias = NDArray[np.intp]
SPECTRA = (*CMB_SPECTRA, "pp")
OFFSET = "offset"


def require_array(name: str, array: Array, shape: tuple[int | None, ...]) -> None:
    """Refuse an array that is not finite or not of ``shape``, in which None is any length."""
    if array.ndim != len(shape) or any(
        wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        wanted_shape = tuple("any" if length is None else length for length in shape)
        raise InputError(f"{name} has shape {array.shape}, not {wanted_shape}")
    if not np.isfinite(array).all():
        position = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{name} holds NaN or infinity, first at index {position}")


@dataclass(frozen=True, eq=False, kw_only=True)
class Bandpowers:
    """Measured bandpowers of one spectrum X, and how a model predicts them.

    The prediction for bandpower b is linear in the model's raw spectra C_l:

        sum_l windows[b, l] C_l^X
        + sum_Y sum_l corrections[Y][b, l] C_l^Y + offset[b]
        + sum_t amplitude_t templates[t][b]

    The corrections carry a lensing estimate's dependence on the true spectra, through its
    normalization and biases. Each spectrum and template is first multiplied by its `calibration`.
    The CMB spectra are the lensed ones, unless the block has a `delensing`.
    Below, n is the number of bandpowers, which ``len`` gives.
    """

    bins: Bins
    """Each bandpower's label: its nominal range of multipoles, which cuts go by."""
    values: Array
    """Shape (n,): D_l = l(l+1) C_l / 2pi in uK^2, or [L(L+1)]^2 C_L / 2pi for ``pp``."""
    windows: Array
    """Shape (n, lmax + 1). They act on raw C_l from l = 0, so they include the factors of l."""
    corrections: Mapping[str, Array] = field(default_factory=dict)
    """Matrices like `windows`, by the spectrum that each acts on. Each has its own lmax."""
    offset: Array | None = None
    """Shape (n,), in the units of `values`."""
    templates: Mapping[str, Array] = field(default_factory=dict)
    """Shape (n,) each: the bandpowers at unit amplitude, by the name of that amplitude."""
    calibration: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For a spectrum or template, the power of each parameter that multiplies it in this block.
    ``{"te": {"A_act": -2, "P_act": -1}}`` divides TE by A_act^2 P_act. A block that lists
    ``"offset"`` here has that and its templates in its maps, so `calibrated` scales them too."""
    delensing: Delensing | None = None
    """What its maps were delensed by. A lensing block has one if its estimator is iterative."""
    spectrum: str = ""
    """X, such as ``tt``. A data set fills it in from the block's name."""
    experiment: str = ""
    """Whose measurement it is, if that has a name."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def parameters(self) -> list[str]:
        """The names of the block's templates, and of the calibrations that act on it."""
        parts = (self.spectrum, *self.corrections, *self.templates)
        calibrations = (name for part in parts for name in self.calibration.get(part, {}))
        return list(dict.fromkeys([*self.templates, *calibrations]))

    def check(self, name: str) -> None:
        """Refuse inconsistent or non-finite contents, calling this block ``name``."""
        count = len(self.bins)
        if not count:
            raise InputError(f"{name} has no bandpowers")
        vectors = {"values": self.values, "offset": self.offset}
        vectors |= {f"template {label}": rows for label, rows in self.templates.items()}
        for label, vector in vectors.items():
            if vector is not None:
                require_array(f"{name} {label}", vector, (count,))
        for spectrum in self.corrections:
            require_choice(f"{name} corrections", spectrum, SPECTRA)
        for label, rows in {"windows": self.windows, **self.corrections}.items():
            require_array(f"{name} {label}", rows, (count, None))
            require_at_most(f"the last multipole of {name} {label}", rows.shape[1] - 1, MAX_ELL)
        for label, powers in self.calibration.items():
            require_choice(f"{name} calibration", label, [*SPECTRA, OFFSET, *self.templates])
            require_array(f"{name} calibration", np.array([*powers.values()], float), (None,))
        if self.delensing:
            for label, row in vars(self.delensing).items():
                require_array(f"{name} delensing {label}", row, (len(self.delensing.filter),))

    def take(self, indices: Indices) -> Self:
        """Return the bandpowers at the positions ``indices``, in that order."""
        return replace(
            self,
            bins=Bins(self.bins.ell_min[indices], self.bins.ell_max[indices]),
            values=self.values[indices],
            windows=self.windows[indices],
            corrections={name: rows[indices] for name, rows in self.corrections.items()},
            offset=None if self.offset is None else self.offset[indices],
            templates={name: rows[indices] for name, rows in self.templates.items()},
        )

    def linear_parts(self, name: str) -> list[tuple[str, Array]]:
        """Return each matrix of the prediction with the spectrum that it acts on."""
        return [(spectrum_of(name), self.windows), *self.corrections.items()]

    def predict(self, name: str, spectra: Spectra, unlensed: Spectra | None = None) -> Array:
        """Return the bandpowers that a model gives, with every template at zero.

        Parameters
        ----------
        name
            The block's name, which ends in the spectrum on which `windows` act.
        spectra
            Raw C_l by name, from l = 0 to the end of the windows and corrections, in uK^2 for
            the CMB.
        unlensed
            The unlensed CMB spectra and ``pp`` in the same form. Only a `delensing` needs them.

        Returns
        -------
        Array
            Shape (n,), in the units of `values`.
        """
        spectra = self.seen(spectra, unlensed)
        parts = [binned(spectra[source], rows, source) for source, rows in self.linear_parts(name)]
        return np.asarray(np.sum(parts, axis=0) + (0 if self.offset is None else self.offset))

    def seen(self, spectra: Spectra, unlensed: Spectra | None) -> Spectra:
        """Return the spectra on which the block acts, for the arguments of `predict`."""
        if self.delensing is None:
            return spectra
        if unlensed is None:
            raise InputError("delensed or iterative bandpowers need the model's unlensed spectra")
        return {**spectra, **self.delensing.spectra(unlensed)}

    def with_corrections(self, corrections: Mapping[str, Array], fiducial: Spectra) -> Self:
        """Return the block with these linear corrections, and the `offset` that goes with them.

        Parameters
        ----------
        corrections
            The derivative of the bandpowers by the raw C_l of each spectrum, of shape
            (n, lmax + 1).
        fiducial
            The raw C_l at which the corrections and the new offset cancel.
        """
        at_fiducial = [
            binned(fiducial[source], rows, source) for source, rows in corrections.items()
        ]
        return replace(self, corrections=corrections, offset=-np.sum(at_fiducial, axis=0))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return every array by its name in a data set's file."""
        arrays = {"values": self.values, "windows": self.windows, **vars(self.bins)}
        if self.offset is not None:
            arrays["offset"] = self.offset
        if self.delensing:
            arrays |= prefixed("delensing", vars(self.delensing))
        arrays |= prefixed("corrections", self.corrections)
        return arrays | prefixed("templates", self.templates)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], **labels: Any) -> Self:
        """Undo `to_arrays`. The ``labels`` are the fields that are not arrays."""
        delensing = unprefixed("delensing", arrays)
        return cls(
            bins=Bins(arrays["ell_min"], arrays["ell_max"]),
            values=arrays["values"],
            windows=arrays["windows"],
            corrections=unprefixed("corrections", arrays),
            offset=arrays.get("offset"),
            templates=unprefixed("templates", arrays),
            delensing=Delensing(**delensing) if delensing else None,
            **labels,
        )


def stacked(blocks: Sequence[Bandpowers]) -> Bandpowers:
    """Return several experiments' blocks of one spectrum as one block, with no calibration."""
    assert not any(block.delensing for block in blocks)

    def matrix(parts: Sequence[Array | None]) -> Array:
        each = zip(blocks, parts, strict=True)
        filled = [np.zeros((len(block), 1)) if rows is None else rows for block, rows in each]
        return np.vstack(padded_alike(filled))

    def vector(parts: Sequence[Array | None]) -> Array:
        return matrix([None if part is None else part[:, None] for part in parts])[:, 0]

    sources = dict.fromkeys(source for block in blocks for source in block.corrections)
    labels = dict.fromkeys(label for block in blocks for label in block.templates)
    offsets = [block.offset for block in blocks]
    return Bandpowers(
        bins=Bins(*np.hstack([(block.bins.ell_min, block.bins.ell_max) for block in blocks])),
        values=vector([block.values for block in blocks]),
        windows=matrix([block.windows for block in blocks]),
        corrections={n: matrix([block.corrections.get(n) for block in blocks]) for n in sources},
        offset=None if all(offset is None for offset in offsets) else vector(offsets),
        templates={n: vector([block.templates.get(n) for block in blocks]) for n in labels},
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class TauNLSpectrum:
    """The modulation power at each L, in units of C_L^zeta* (Marzouk et al. Sec. II D).

    In these units its mean is tau_NL, a pure number. For n multipoles, which ``len`` gives, each
    vector has the shape (n,), `covariance` has (n, n), and `windows` has (n, Lmax + 1).
    """

    ells: NDArray[np.int64]
    """The multipoles L: distinct, and at least 1."""
    estimates: Array
    """tau_NL(L) of Eq. 2.31, calibrated and with every bias subtracted."""
    noise: Array
    """The Gaussian noise that was subtracted from these data: N^RD,(0) of Eq. 2.35."""
    lensing_bias: Array
    """The lensing bias that was subtracted (Eq. 2.27)."""
    fiducial_noise: Array
    """The mean power of skies without modulation: N^MC,(0) of Eq. 2.33."""
    covariance: Array
    """M of Eq. 2.33: the covariance of the estimates on skies without modulation."""
    monte_carlo_variance: Array
    """Eq. 2.34, which the likelihood adds to the diagonal of the covariance."""
    windows: Array
    """The mean estimates per unit of true tau_NL(L), from L = 0. Each row sums to one."""
    simulations: int | None = None
    """The number of simulations, if the covariance is their sample covariance."""

    def __len__(self) -> int:
        return len(self.ells)

    @property
    def bins(self) -> Bins:
        """One bin for each multipole."""
        return Bins(self.ells, self.ells)

    @property
    def vectors(self) -> dict[str, Array]:
        """The fields that hold one number for each multipole."""
        names = ("estimates", "noise", "lensing_bias", "fiducial_noise", "monte_carlo_variance")
        return {name: getattr(self, name) for name in names}

    @property
    def hartlap(self) -> float:
        """The factor that unbiases the inverse of ``covariance``."""
        return hartlap_factor(self.simulations, len(self)) if self.simulations else 1

    def relative_covariance(self) -> Array:
        """Return the likelihood's covariance, of shape (n, n), in units of the fiducial noise N.

        That is (M + diag(`monte_carlo_variance`))_LL' / (N_L N_L'), divided by `hartlap`.
        """
        total = self.covariance + np.diag(self.monte_carlo_variance)
        return total / (np.outer(self.fiducial_noise, self.fiducial_noise) * self.hartlap)

    def relative_precision(self) -> Array:
        """Return the inverse of `relative_covariance`, or say why there is none."""
        return precision_matrix(self.relative_covariance(), "the covariance of tau_nl")

    def check(self, name: str) -> None:
        """Refuse inconsistent or non-finite contents, calling this block ``name``."""
        count = len(self)
        if not count or self.ells.min() < 1 or len(set(self.ells)) < count:
            raise InputError(f"{name} needs distinct multipoles from L = 1 up")
        for label, vector in self.vectors.items():
            require_array(f"{name} {label}", vector, (count,))
        require_array(f"{name} covariance", self.covariance, (count, count))
        require_array(f"{name} windows", self.windows, (count, None))
        lowest = np.min([self.noise, self.noise + self.lensing_bias, self.fiducial_noise], axis=0)
        if (lowest <= 0).any():
            raise InputError(f"{name} noise is not positive at L = {self.ells[lowest <= 0][0]}")

    def take(self, indices: Indices) -> Self:
        """Return the multipoles at the positions ``indices``, in that order."""
        vectors = {name: vector[indices] for name, vector in self.vectors.items()}
        return replace(
            self,
            ells=self.ells[indices],
            covariance=self.covariance[np.ix_(indices, indices)],
            windows=self.windows[indices],
            **vectors,  # type: ignore[arg-type]
        )

    def to_archive(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        """Return its arrays, and its entry in a header."""
        arrays = dict(vars(self))
        return arrays, {"simulations": arrays.pop("simulations")}

    @classmethod
    def from_archive(cls, arrays: Mapping[str, NDArray[Any]], header: Mapping[str, Any]) -> Self:
        """Undo `to_archive`."""
        return cls(**arrays, simulations=header["simulations"])
