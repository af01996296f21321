# LCDM on ACT, Planck and SPT-3G lensing alone, with ACT's lensing priors (arXiv:2304.05202).
# Get the data first: cobaya-install yaml/joint_lensing.yaml --packages-path packages --skip-global
# Run it with `cmblenslike sample`, or far more slowly with cobaya-run.
theory:
  camb:
    extra_args:
      num_massive_neutrinos: 1
      nnu: 3.044
      halofit_version: mead2016  # The release recommends it.
      theta_H0_range: [40, 100]  # This is the prior on H0.

likelihood:
  cmblenslike.Published:
    cmb: []
    lensing: [planck_pr4, act_dr6, spt3g_muse]
    cmb_marginalized: true

params:
  ombh2:
    prior: {dist: norm, loc: 0.02233, scale: 0.00036}
    ref: {dist: norm, loc: 0.02233, scale: 0.00036}
    proposal: 0.0004
    latex: \Omega_\mathrm{b} h^2
  omch2:
    prior: {min: 0.001, max: 0.99}
    ref: {dist: norm, loc: 0.12, scale: 0.003}
    proposal: 0.005
    latex: \Omega_\mathrm{c} h^2
  theta_MC_100:
    prior: {min: 0.5, max: 10}
    ref: {dist: norm, loc: 1.041, scale: 0.002}
    proposal: 0.01
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau: 0.055
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.045, scale: 0.01}
    proposal: 0.03
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior: {dist: norm, loc: 0.96, scale: 0.02}
    ref: {dist: norm, loc: 0.965, scale: 0.02}
    proposal: 0.015
    latex: n_\mathrm{s}
  mnu: 0.06
  As: {value: "lambda logA: 1e-10 * np.exp(logA)", derived: false}
  cosmomc_theta: {value: "lambda theta_MC_100: theta_MC_100 / 100", derived: false}
  H0: {latex: H_0, min: 40, max: 100}
  omegam:
    latex: \Omega_\mathrm{m}
  sigma8:
    latex: \sigma_8
  S8_lensing:
    derived: "lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.25"
    latex: \sigma_8 (\Omega_\mathrm{m} / 0.3)^{0.25}

sampler:
  mcmc: {Rminus1_stop: 0.01, Rminus1_cl_stop: 0.2, proposal_scale: 1.9, learn_every: 100d}

output: chains/joint_lensing
