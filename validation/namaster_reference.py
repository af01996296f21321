"""Write NaMaster's results for a few small cases, for tests/maps/test_namaster.py.

It needs pymaster and nothing of ours: python validation/namaster_reference.py
The file holds the inputs too. Rows of spectra are TT, TE, EE and BB.
"""

from pathlib import Path

import healpy
import numpy as np
import pymaster

OUTPUT = Path(__file__).parent.parent / "tests" / "maps" / "namaster.npz"
NSIDE, LMAX, SKIES = 32, 63, 2000
EDGES = np.array([2, 8, 16, 24, 32, 40, 48, 56, 64])
ELL = np.arange(LMAX + 1)
SIGNAL = np.outer([9, 3, 3, 0.03], (ELL > 1) / (ELL + 10))
NOISES = {"noisy": 0.1, "deep": 1e-4}  # The white N_l of each of T, Q and U.


def masks():
    """Return a mask with no power past l = 5, and a cap with a hole and a cosine taper."""
    x, y, z = healpy.pix2vec(NSIDE, np.arange(12 * NSIDE**2))
    height = 0.6 * x + 0.8 * z
    cut = 1.0 * ((height > -0.4) & (y < 0.99))
    tapered = pymaster.mask_apodization(cut, 20, apotype="C2")
    return {"smooth": height**4 * (2 + y) / 3, "tapered": tapered.astype(np.float32).astype(float)}


def fields(mask, maps, *, pure):
    """Sum over pixels with no iteration. NaMaster purifies only if mask and map share an lmax."""
    of_mask = {"lmax_mask": LMAX} if pure else {"lmax_mask": 2 * LMAX, "n_iter_mask": 0}
    options, kept = {"lmax": LMAX, "n_iter": 0, **of_mask}, maps * (mask > 0)
    temperature = pymaster.NmtField(mask, kept[:1], **options)
    return temperature, pymaster.NmtField(mask, kept[1:], purify_b=pure, **options)


def pairs(t, p):
    return (t, t), (t, p), (p, p)


def by_pair(rows):
    """Lay TT, TE, EE and BB out as NaMaster does, with zeros for TB, EB and BE."""
    tt, te, ee, bb = rows
    return np.array([tt]), np.array([te, 0 * te]), np.array([ee, 0 * ee, 0 * ee, bb])


def as_rows(tt, tp, pp):
    return np.array([tt[0], tp[0], pp[0], pp[3]])


def pseudo_spectra(mask, maps, *, pure):
    return as_rows(
        *(pymaster.compute_coupled_cell(*p) for p in pairs(*fields(mask, maps, pure=pure)))
    )


class Estimator:
    def __init__(self, mask, *, pure):
        self.mask, bins = mask, pymaster.NmtBin.from_edges(EDGES[:-1], EDGES[1:], is_Dell=True)
        self.pairs = pairs(*fields(mask, np.zeros((3, len(mask))), pure=pure))
        self.workspaces = [pymaster.NmtWorkspace.from_fields(*pair, bins) for pair in self.pairs]

    def coupled(self, rows):
        return as_rows(*map(pymaster.NmtWorkspace.couple_cell, self.workspaces, by_pair(rows)))

    def decoupled(self, rows):
        return as_rows(*map(pymaster.NmtWorkspace.decouple_cell, self.workspaces, by_pair(rows)))

    def covariance(self, noise):
        """Return that of all bandpowers, in the improved narrow-kernel approximation."""
        total = self.coupled(SIGNAL) / np.mean(self.mask**2) + noise * np.c_[[1, 0, 1, 1]]
        spectra, count = by_pair(total), len(EDGES) - 1
        spins = (0, 0), (0, 1), (1, 1)
        places = (0, 0), (1, 0), (2, 0), (2, 3)  # Each spectrum's pair of fields, and row there.

        def block(first, second):
            (i, row), (j, column) = first, second
            legs = [spectra[a + b] for a in spins[i] for b in spins[j]]
            coupling = pymaster.NmtCovarianceWorkspace.from_fields(*self.pairs[i], *self.pairs[j])
            whole = coupling.gaussian_covariance(*legs, self.workspaces[i], self.workspaces[j])
            return whole.reshape(count, len(spectra[i]), count, -1)[:, row, :, column]

        return np.block([[block(first, second) for second in places] for first in places])


def draw_harmonics():
    tt, te, ee, bb = SIGNAL
    return healpy.synalm([tt, ee, bb, te], LMAX, new=True).astype(np.complex64)


def to_maps(harmonics):
    return healpy.alm2map(harmonics.astype(complex), NSIDE)


def deep_sky():
    deviation = np.sqrt(NOISES["deep"] / healpy.nside2pixarea(NSIDE))
    maps = to_maps(draw_harmonics())
    return maps + deviation * np.random.standard_normal(maps.shape)  # noqa: NPY002


def main():
    np.random.seed(0)  # noqa: NPY002, since healpy draws from the global generator.
    harmonics, both = draw_harmonics(), masks()
    arrays = {"version": pymaster.__version__, "harmonics": harmonics, "edges": EDGES}
    arrays |= {"signal": SIGNAL, "skies": SKIES} | {f"noise/{n}": v for n, v in NOISES.items()}
    for name, mask in both.items():
        arrays[f"{name}/mask"] = mask = mask.astype(np.float32)
        for kind, pure in ("plain", False), ("pure", True):
            estimator, key = Estimator(mask.astype(float), pure=pure), f"{name}/{kind}"
            pseudo = arrays[f"{key}/pseudo"] = pseudo_spectra(mask, to_maps(harmonics), pure=pure)
            arrays[f"{key}/bandpowers"] = estimator.decoupled(pseudo)
            arrays[f"{key}/mean"] = estimator.coupled(SIGNAL)
            if name == "tapered":
                for depth, noise in NOISES.items():
                    arrays[f"{key}/{depth}"] = estimator.covariance(noise).astype(np.float32)
                skies = (pseudo_spectra(mask, deep_sky(), pure=pure) for _ in range(SKIES))
                rows = [estimator.decoupled(sky).ravel() for sky in skies]
                arrays[f"{key}/simulated"] = np.cov(rows, rowvar=False).astype(np.float32)
    np.savez_compressed(OUTPUT, **arrays)
    print(f"Wrote {OUTPUT}")


if __name__ == "__main__":
    main()
