# The parameters of Schmittfull et al.'s Fisher analysis (arXiv:1308.0286, footnote 13).
# A_s is at k = 0.05/Mpc, and the mass is that of Omega_nu h^2 = 0.005. The priors only bound the steps.
theory:
  camb:
    extra_args: {lens_potential_accuracy: 1, lmax: 3000, num_massive_neutrinos: 3}

likelihood:
  cmblenslike.CMBLensLike:
    dataset: schmittfull2013
    use: [tt, pp]

params:
  ombh2: {prior: [0.01, 0.04], ref: 0.0226, proposal: 0.0002}
  omch2: {prior: [0.05, 0.2], ref: 0.1123, proposal: 0.001}
  H0: {prior: [40, 100], ref: 70.4, proposal: 0.3}
  tau: {prior: [0.01, 0.2], ref: 0.087, proposal: 0.005}
  As: {prior: [1.0e-9, 4.0e-9], ref: 2.167e-9, proposal: 2.0e-11}
  ns: {prior: [0.8, 1.2], ref: 0.963, proposal: 0.005}
  mnu: {prior: [0, 2], ref: 0.4657, proposal: 0.03}
  omk: {prior: [-0.1, 0.1], ref: 0.0, proposal: 0.001}
