# The two lensing amplitudes on Planck, ACT DR6 and SPT-3G, with the cosmology fixed at Planck's
# 2018 best fit. The calibrations are free, with Planck's prior on the absolute one.
# Get the data first: cobaya-install yaml/joint_amplitudes.yaml --packages-path packages --skip-global
theory:
  camb:

likelihood:
  cmblenslike.Published:
    cmb: [planck, act_dr6, spt3g_2018]
    lensing: [planck_pr4, act_dr6, spt3g_muse]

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
  mcmc: {Rminus1_stop: 0.005, Rminus1_cl_stop: 0.1, learn_every: 100d}

output: chains/joint_amplitudes
