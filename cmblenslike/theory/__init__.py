"""Spectra in, spectra out. Imports nothing else of ours.

The papers are Schmittfull et al. (arXiv:1308.0286) and, for tau_NL, Marzouk et al.
(arXiv:2205.14408). These conventions hold throughout:

- A spectrum is raw C_l, indexed from l = 0, with T, E and B in uK and phi dimensionless.
- l is a multipole of the CMB, and L one of the lenses or of another source.
- ``windows`` have the shape (bandpower, multipole), start at zero, and act on raw C_l. Rows of the
  identity give single multipoles.
- The sky is full, unless a sky fraction is given.

To follow Schmittfull et al., read ``sources``, ``estimator`` and ``response`` (Eqs. 1 to 16), then
``lensed`` and ``cmb_covariance`` (Eqs. 20 to 27), and last ``covariance`` (Eqs. 29 to 36, D4, E8
and F3). ``pairs`` takes those to several experiments, and ``delensing`` and ``lenses`` to delensed
maps. ``kernel`` and ``wigner`` do their sums over multipoles.
"""
