"""Lensing on the flat sky, written out for single wavevectors."""

import numpy as np


def look_up(table, vectors):
    """The row of each wavevector: multipole l covers lengths from l to l + 1."""
    ell = np.abs(vectors).astype(int)
    return table[np.minimum(ell, len(table) - 1)] * (ell < len(table))[:, None, None]


def pair_response(spectra, first, second, *, curl=False):
    """Hu and Okamoto's f(l1, l2) as a matrix over T, E and B. Wavevectors are complex numbers."""
    angle = 2 * np.angle(second / first)
    turn = np.zeros((len(first), 3, 3))
    turn[:, 0, 0], turn[:, 1, 1], turn[:, 2, 2] = 1, np.cos(angle), np.cos(angle)
    turn[:, 1, 2], turn[:, 2, 1] = -np.sin(angle), np.sin(angle)
    part = np.imag if curl else np.real
    one, two = (part(np.conj(first + second) * leg)[:, None, None] for leg in (first, second))
    return one * look_up(spectra, first) @ turn + two * turn @ look_up(spectra, second)


def source_response(source, lmax, first, second):
    """The same for unpolarized sources: their profile at both wavevectors, in the TT element."""
    profile = source.profile_to(lmax)[:, None, None]
    return look_up(profile, first) * look_up(profile, second) * np.diag([1.0, 0, 0])
