# The two lensing amplitudes on Planck's data, with the cosmology fixed at its 2018 best fit.
# Get the data first: cobaya-install cmblenslike.Planck --packages-path packages --skip-global
theory:
  camb:
    extra_args: {lens_potential_accuracy: 4, lmax: 3000}

likelihood:
  cmblenslike.Planck:
    lensing: pr4
    cross_covariance: [E8, D4]

params:
  H0: 67.32117
  ombh2: 0.0223828
  omch2: 0.1201075
  tau: 0.05430842
  ns: 0.9660499
  As: 2.100549e-9
  mnu: 0.06
  A_phiphi:
    prior: {min: 0, max: 2}
    ref: {dist: norm, loc: 1, scale: 0.02}
    proposal: 0.02
    latex: A_{\phi\phi}
  A_smooth:
    prior: {min: 0, max: 2}
    ref: {dist: norm, loc: 1, scale: 0.03}
    proposal: 0.03
    latex: A_\mathrm{smooth}

sampler:
  mcmc: {Rminus1_stop: 0.001, Rminus1_cl_stop: 0.1, learn_every: 400d}

output: chains/planck_amplitudes
