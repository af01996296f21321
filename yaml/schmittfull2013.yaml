# The two lensing amplitudes and tau_NL on the simulated experiment of Schmittfull et al.
# The cosmology is fixed at the simulation's own, so CAMB runs once.
theory:
  camb:
    extra_args: {lens_potential_accuracy: 4, lmax: 3000, pivot_scalar: 0.002, num_massive_neutrinos: 0}

likelihood:
  cmblenslike.CMBLensLike:
    dataset: schmittfull2013

params:
  H0: 70.4
  ombh2: 0.0226
  omch2: 0.1123
  tau: 0.087
  ns: 0.963
  As: 2.441e-9
  mnu: 0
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
  tau_NL:
    prior: {min: 0, max: 20000}
    ref: {min: 100, max: 600}
    proposal: 300
    latex: \tau_\mathrm{NL}

sampler:
  mcmc: {Rminus1_stop: 0.002, Rminus1_cl_stop: 0.1, learn_every: 400d}

output: chains/schmittfull2013
