"""The estimator's weights at one L, on a lattice in the flat-sky Fourier plane.

The two legs are l1 = L/2 + q and l2 = L/2 - q, with L along x. Mirror symmetry and the exchange
of the legs leave one quadrant of q. Matrices over fields are in the T, Q, U basis, where lensing
acts on each field alike, and have shape ``(fields, fields, x, y)``.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.n1.lags import deposit
from cmblenslike.theory.sources import LENSING, MODULATION
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, Matrices, field_indices

MAX_STEP = 40.0
"""The coarsest lattice step, which still resolves the acoustic peaks. It errs by up to 1.5%."""
FINE_STEP = 20.0
"""That for an N1 that is subtracted. In deep maps, 1% of it can be a bandpower's whole error."""
MIN_POINTS = 32
"""The least number of steps across a quadrant, as a geometric mean of its two sides."""
MARGIN = int(MAX_STEP)
"""How far tables reach past the last multipole, for the cells that the edge cuts."""
MIRROR_SIGNS = np.array([1, 1, -1])
"""What a mirror in the x axis does to T, Q and U."""
_FLAT_FROM = 100
"""The L from which the sky's curvature changes the weights by less than 1e-4."""


def product(left: Array, right: Array) -> Array:
    """Multiply two matrices over fields at each lattice point."""
    return np.asarray(np.einsum("ijxy,jkxy->ikxy", left, right))


def transposed(matrix: Array) -> Array:
    """Transpose a matrix over fields at each lattice point."""
    return matrix.swapaxes(0, 1)


def _rows(matrices: Matrices) -> Array:
    """Return the TT, TE, EE and BB elements as rows."""
    return np.array([matrices[:, *field_indices(name)] for name in CMB_SPECTRA])


def _continued(spectra: Matrices) -> Array:
    """The weights at low L are differences of spectra, so the slope has to carry on too."""
    return np.pad(_rows(spectra), [(0, 0), (0, MARGIN)], mode="reflect", reflect_type="odd")


@dataclass(frozen=True, eq=False)
class Tables:
    """An estimator's TT, TE, EE and BB elements, as rows that reach ``MARGIN`` past ``lmax``."""

    spectra: Array
    """The spectra in the weights, with the shape (4, l)."""
    filters: Array
    """The filter of both legs or of each, with the shape (1 or 2, 4, l)."""
    edges: tuple[int, ...]
    """The multipoles at which the set of filtered fields changes."""
    fields: slice
    """Which of T, Q and U are in use."""
    hardening: Array | None
    """The spectra that are modulated by the source against which the estimator is hardened."""
    profile: Array
    """That source's profile, as one row."""

    @classmethod
    def from_estimator(cls, estimator: QuadraticEstimator) -> Self:
        """Tabulate the weights' spectra and each map's filter."""
        if estimator.source != LENSING:
            raise ValueError("N1 is only available for an estimator of lensing")
        filters = np.stack([_rows(matrices) for matrices in estimator.averaged.filters])
        filters = np.pad(filters, [(0, 0), (0, 0), (0, MARGIN)])
        other = estimator.hardened_against
        if other and (other.spin or other.leg_weight != MODULATION.leg_weight):
            raise ValueError(f"N1 is not available with hardening against {other.name}")
        kept = filters != 0
        edges = np.flatnonzero(np.diff(kept).any(axis=(0, 1))) + 1
        if not edges.size:
            raise ValueError("the estimator's filters leave out every multipole")
        tt, _, ee, bb = kept.any(axis=(0, 2))
        fields = slice(0 if tt else 1, 3 if ee or bb else 1)
        hardening = _continued(estimator.change_by(other).spectra) if other else None
        profile = np.pad((other or LENSING).profile_to(estimator.lmax), (0, MARGIN), mode="edge")
        spectra = _continued(estimator.weights)
        return cls(spectra, filters, tuple(edges.tolist()), fields, hardening, profile)

    @property
    def lmax(self) -> int:
        """The highest multipole that a filter keeps."""
        return self.edges[-1] - 1

    def softened_filters(self, step: float) -> Array:
        """Turn each cut into a ramp, so that a cell counts by the part of it that is kept."""
        filters = self.filters.copy()
        for edge in self.edges:
            width = min(step, edge)  # Keeps clear of the steep spectra near l = 0.
            ell = np.arange(int(edge - width / 2), int(edge + width / 2) + 1)
            ramp = np.clip(0.5 + (ell + 0.5 - edge) / width, 0, 1)
            jump = self.filters[..., edge] - self.filters[..., edge - 1]
            filters[..., ell] += jump[..., None] * (ramp - np.heaviside(ell - edge, 1))
        return filters


@dataclass(frozen=True, eq=False)
class Leg:
    """One leg's wavevectors. Multipole l stands for the length l + 1/2."""

    x: Array
    y: Array
    below: np.ndarray[tuple[int, ...], np.dtype[np.intp]]
    """The tabulated multipole below each wavevector's length."""
    fraction: Array
    """How far each lies towards the next multipole."""
    cos: Array
    """The cosine of twice the wavevector's angle."""
    sin: Array
    fields: slice

    @classmethod
    def at(cls, x: Array, y: Array, tables: Tables) -> Self:
        """Locate wavevectors between the multipoles of ``tables``."""
        squared = x**2 + y**2
        ell = np.clip(np.sqrt(squared) - 0.5, 0, tables.spectra.shape[-1] - 2)
        below = ell.astype(np.intp)
        cos, sin = (x**2 - y**2) / squared, 2 * x * y / squared
        return cls(x, y, below, ell - below, cos, sin, tables.fields)

    def interpolated(self, table: Array) -> Array:
        """Return a row over multipoles, or each of several, at the wavevectors."""
        slopes = np.diff(table).take(self.below, axis=-1)
        return np.asarray(table.take(self.below, axis=-1) + self.fraction * slopes)

    def matrix(self, table: Array) -> Array:
        """Interpolate TT, TE, EE and BB rows, and rotate them to T, Q, U."""
        tt, te, ee, bb = self.interpolated(table)
        tq, tu = te * self.cos, te * self.sin
        qq, qu = bb + (ee - bb) * self.cos**2, (ee - bb) * self.cos * self.sin
        matrix = np.array([[tt, tq, tu], [tq, qq, qu], [tu, qu, ee + bb - qq]])
        return matrix[self.fields, self.fields]

    def table_gradient(self, gradient: Array, size: int) -> Array:
        """Apply the adjoint of ``matrix``, for a table of ``size`` multipoles."""
        full = np.zeros((3, 3, *self.below.shape))
        full[self.fields, self.fields] = gradient
        (tt, tq, tu), (qt, qq, qu), (ut, uq, uu) = full
        te = (tq + qt) * self.cos + (tu + ut) * self.sin
        ee = uu + (qq - uu) * self.cos**2 + (qu + uq) * self.cos * self.sin
        ell = self.below + self.fraction
        return np.array([deposit(ell, row, size) for row in (tt, te, ee, qq + uu - ee)])


@dataclass(frozen=True, eq=False)
class Plane:
    """The normalized estimator at one L: a sum of X(l1)^T ``weight`` X(l2) over all q."""

    step: float
    """The lattice's spacing, in multipoles."""
    legs: tuple[Leg, Leg]
    spectra: tuple[Array, Array]
    """The weights' spectra on each leg."""
    weight: Array
    curl: bool

    @classmethod
    def at(cls, tables: Tables, ell: int, *, curl: bool, max_step: float) -> Self | None:
        """Lay out the weights of Hu and Okamoto (astro-ph/0111606), or None if all vanish."""
        if not 0 < ell <= 2 * tables.lmax:
            return None
        half = np.sqrt(ell * (ell + 1.0)) / 2
        step, x, y = _lattice(tables, half, max_step)
        first, second = Leg.at(half + x, y, tables), Leg.at(half - x, -y, tables)
        spectra = first.matrix(tables.spectra), second.matrix(tables.spectra)
        along = (first.y, second.y) if curl else (first.x, second.x)
        response = 2 * half * (along[0] * spectra[0] + along[1] * spectra[1])
        if not curl and ell < _FLAT_FROM:
            response = _with_curved_shear(response, ell, tables, first, second)
        filters = tables.softened_filters(step)
        # The two splits take each leg in turn.
        orders = zip(filters, filters[::-1], strict=True)
        sides = [(first.matrix(one), second.matrix(other)) for one, other in orders]

        def filtered(change: Array) -> Array:
            return np.asarray(sum(product(product(one, change), other) for one, other in sides))

        weight = filtered(response)
        if tables.hardening is not None and not curl:
            unwanted = first.matrix(tables.hardening) + second.matrix(tables.hardening)
            unwanted *= first.interpolated(tables.profile) * second.interpolated(tables.profile)
            its_weight = filtered(unwanted)
            if its_response := np.vdot(its_weight, unwanted):
                weight -= np.vdot(weight, unwanted) / its_response * its_weight
        total = 4 * np.vdot(weight, response)  # Over all four quadrants.
        if total == 0:
            return None
        return cls(step, (first, second), spectra, np.asarray(weight / total), curl)


def _with_curved_shear(response: Array, ell: int, tables: Tables, first: Leg, second: Leg) -> Array:
    """Weaken the response to shear against that to convergence, as on the sphere at low L.

    Their ratio is sqrt[(L-1)(L+2) / L(L+1)] times the flat sky's: a dipole has no shear.
    """
    squared = ell * (ell + 1)
    length = np.arange(tables.spectra.shape[-1]) + 0.5
    dilation = 2 * tables.spectra + length * np.gradient(tables.spectra, axis=-1)
    convergence = squared / 4 * (first.matrix(dilation) + second.matrix(dilation))
    return np.asarray(convergence + np.sqrt(1 - 2 / squared) * (response - convergence))


def _lattice(tables: Tables, half: float, max_step: float) -> tuple[float, Array, Array]:
    """Return the step and the cell centres that cover the q with both legs within the filters."""
    radius = tables.lmax + 1
    area = (radius - half) * np.sqrt(radius**2 - half**2)
    # At low L both legs can lie on the steep spectra of the largest scales, if those are kept.
    # Resolving them may ask for no more than 120 steps across the radius.
    large_scales = max(tables.edges[0], half, radius / 120)
    step = float(min(max_step, MAX_STEP, np.sqrt(area) / MIN_POINTS, large_scales))
    reach = radius + step / 2
    x = np.arange(step / 2, reach - half, step)
    y = np.arange(step / 2, np.sqrt(reach**2 - half**2), step)
    return step, x[:, None], y[None, :]
