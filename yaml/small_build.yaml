# The lensing amplitude of the data set that data/settings/small_build.yaml builds.
theory:
  camb:
    extra_args: {lens_potential_accuracy: 4, lmax: 2500}

likelihood:
  cmblenslike.CMBLensLike:
    dataset: small.npz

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
  A_cal:
    prior: {min: 0.9, max: 1.1}
    ref: {dist: norm, loc: 1, scale: 0.001}
    proposal: 0.001
    latex: A_\mathrm{cal}

sampler:
  mcmc: {Rminus1_stop: 0.005, learn_every: 400d}

output: chains/small_build
