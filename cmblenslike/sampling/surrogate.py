"""Polynomials fitted to CAMB calls, and their file."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.files import prefixed, read_archive, unprefixed, write_archive
from cmblenslike.sampling.polynomial import Powers, choose_powers, fit_coefficients, monomials
from cmblenslike.sampling.products import FIRST_ELL, SPECTRA, Products
from cmblenslike.sampling.region import Frame, Region
from cmblenslike.sampling.setup import CambSetup
from cmblenslike.sampling.store import Call
from cmblenslike.theory.spectra import Array

_VERSION = 2
_BAND_EDGES = (10, 30, 400, 1200)
"""Multipoles at which other physics takes over, so that a spectrum needs other terms."""
_CALLS_PER_TERM = 1.4
_NEGLIGIBLE_WEIGHT = 1e-3
_LARGEST_LOGARITHM = 80.0


@dataclass(frozen=True, eq=False)
class ProductFit:
    """The polynomial for one product, or for its logarithm if it is always positive."""

    terms: NDArray[np.int64]
    """Rows of the surrogate's powers."""
    coefficients: Array
    logarithmic: bool
    over_tt: bool = False
    """Whether the fit is of the product over the TT of its kind. TE changes sign, so it has no
    logarithm to make its dependence on the amplitude, the tilt and tau linear. TE / TT has none."""

    def evaluate(self, monomial_values: Array) -> Array:
        """Return the product, given the value of each of the surrogate's monomials."""
        values: Array = monomial_values[..., self.terms] @ self.coefficients
        if self.logarithmic:
            np.exp(np.minimum(values, _LARGEST_LOGARITHM, out=values), out=values)
        return values


@dataclass(frozen=True, eq=False)
class Surrogate:
    """CAMB's products as polynomials of its inputs, and the region where they can be trusted."""

    setup: CambSetup
    region: Region
    powers: Powers
    """The constant, the linear terms, and then every other monomial in use."""
    fits: dict[str, ProductFit]

    @classmethod
    def fit(cls, setup: CambSetup, cloud: Array, calls: Sequence[Call]) -> Self:
        """Fit every product, with terms that `choose_powers` picks for each band of multipoles.

        Parameters
        ----------
        setup
            How CAMB was called.
        cloud
            CAMB's varied inputs at points that cover the posterior, of shape (points, inputs).
            Calls outside it are weighted down.
        calls
            The results to fit.
        """
        frame = Frame.around(setup.varied, cloud)
        calls = [call for call in calls if frame.holds(call.inputs)]
        weights = frame.weights(frame.coordinates(np.array([call.inputs for call in calls])))
        # However far away the calls are, two for each input are kept.
        kept = weights >= _NEGLIGIBLE_WEIGHT * np.sort(weights)[-2 * len(setup.varied) :].min()
        calls = [call for call, keep in zip(calls, kept, strict=True) if keep]
        inputs, weights = np.array([call.inputs for call in calls]), weights[kept]
        rows: dict[tuple[int, ...], int] = {}
        fits = {}
        for name in setup.request.names():
            values = _stacked(calls, name)
            if over_tt := name.endswith(("/te", "/et")) and _tt_of(name) in calls[0].products:
                values /= _stacked(calls, _tt_of(name))
            edges = [ell - FIRST_ELL for ell in _BAND_EDGES] if name.startswith(SPECTRA) else []
            fit = _fit_product(frame.coordinates(inputs), values, weights, edges, rows)
            fits[name] = replace(fit, over_tt=over_tt)
        return cls(setup, Region.around(frame, cloud, inputs), np.array(list(rows)), fits)

    def predict(self, coordinates: Array, names: Iterable[str]) -> Products:
        """Return the named products at points of the region's frame, inside it or not.

        ``coordinates`` is one point, or has a row for each. Each product then has those rows.
        """
        # High powers run wild far out, so only the linear terms go on growing there.
        excess = np.maximum(self.region.frame.extent(coordinates), 1)
        values = monomials(coordinates / excess[..., None], self.powers)
        values[..., 1 : 1 + coordinates.shape[-1]] = coordinates
        products = {name: self.fits[name].evaluate(values) for name in names}
        for name in products:
            if self.fits[name].over_tt:
                tt = _tt_of(name)
                products[name] *= products[tt] if tt in products else self.fits[tt].evaluate(values)
        return products

    def answers(self, inputs: Array) -> NDArray[np.bool_]:
        """Say which ``inputs`` have coordinates, and an H0 in the range that CAMB searches."""
        frame, h0_range = self.region.frame, self.setup.h0_range
        is_held = frame.holds(inputs)
        if h0_range is None:
            return is_held
        lowest, highest = h0_range
        with np.errstate(invalid="ignore"):
            h0 = self.predict(frame.coordinates(inputs), ["derived/H0"])["derived/H0"][..., 0]
        return np.asarray(is_held & (lowest <= h0) & (h0 <= highest))

    def save(self, path: Path) -> None:
        """Write the surrogate to one file."""
        arrays = {
            "powers": self.powers,
            "region/powers": self.region.powers,
            "region/form": self.region.form,
            **prefixed("frame", asdict(self.region.frame)),
        }
        for name, fit in self.fits.items():
            arrays |= prefixed(name, asdict(fit))
        header = {"setup": asdict(self.setup)}
        write_archive(path, arrays, header, kind="surrogate", version=_VERSION)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote."""
        arrays, header = read_archive(path, kind="surrogate", version=_VERSION)
        setup = CambSetup.from_dict(header["setup"])
        region = Region(Frame(**unprefixed("frame", arrays)), **unprefixed("region", arrays))
        fits = {}
        for name in setup.request.names():
            fit = unprefixed(name, arrays)
            logarithmic, over_tt = bool(fit["logarithmic"]), bool(fit.get("over_tt"))
            fits[name] = ProductFit(fit["terms"], fit["coefficients"], logarithmic, over_tt)
        return cls(setup, region, arrays["powers"], fits)


def _tt_of(name: str) -> str:
    return f"{name.partition('/')[0]}/tt"


def _stacked(calls: Sequence[Call], name: str) -> Array:
    # Version 0.2 stored spectra only as far as they were asked for.
    length = min(len(call.products[name]) for call in calls)
    return np.array([call.products[name][:length] for call in calls])


def _fit_product(
    points: Array,
    values: Array,
    weights: Array,
    edges: Sequence[int],
    rows: dict[tuple[int, ...], int],
) -> ProductFit:
    """Fit each band of columns with terms of its own, and enter any new term in ``rows``."""
    logarithmic = bool((values > 0).all())
    if logarithmic:
        values = np.log(values)
    most = int(np.count_nonzero(weights > 0.1 * weights.max()) / _CALLS_PER_TERM)
    by_term: dict[int, Array] = {}
    for band in filter(len, np.split(np.arange(values.shape[1]), edges)):
        powers = choose_powers(points, values[:, band], weights, most=most)
        coefficients = fit_coefficients(points, values[:, band], weights, powers)
        for power, row in zip(powers, coefficients, strict=True):
            term = rows.setdefault(tuple(power), len(rows))
            by_term.setdefault(term, np.zeros(values.shape[1]))[band] = row
    return ProductFit(np.array(list(by_term)), np.array(list(by_term.values())), logarithmic)
