# LCDM on Planck and ACT DR6, the lensing of both, and DESI DR2 BAO.
# Get the data first: cobaya-install yaml/planck_act_desi.yaml --packages-path packages --skip-global
# Run it with `cmblenslike sample`, or far more slowly with cobaya-run.
theory:
  camb:
    extra_args: {num_massive_neutrinos: 1, nnu: 3.044}

likelihood:
  planck_2018_lowl.TT:
  planck_2018_lowl.EE_sroll2:
  cmblenslike.Published:
    cmb: [planck, act_dr6]
    lensing: [planck_pr4, act_dr6]
    # The covariance holds the sky that the two share, so Planck needs no cut.
    # docs/published.md gives the options for ACT's own recipe.
  bao.desi_dr2:

params:
  ombh2:
    prior: {min: 0.005, max: 0.1}
    ref: {dist: norm, loc: 0.0224, scale: 0.0001}
    proposal: 0.0001
    latex: \Omega_\mathrm{b} h^2
  omch2:
    prior: {min: 0.001, max: 0.99}
    ref: {dist: norm, loc: 0.12, scale: 0.001}
    proposal: 0.001
    latex: \Omega_\mathrm{c} h^2
  theta_MC_100:
    prior: {min: 0.5, max: 10}
    ref: {dist: norm, loc: 1.041, scale: 0.0003}
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior: {min: 0.01, max: 0.8}
    ref: {dist: norm, loc: 0.055, scale: 0.006}
    proposal: 0.005
    latex: \tau
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.045, scale: 0.005}
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior: {min: 0.8, max: 1.2}
    ref: {dist: norm, loc: 0.965, scale: 0.004}
    proposal: 0.003
    latex: n_\mathrm{s}
  mnu: 0.06
  As: {value: "lambda logA: 1e-10 * np.exp(logA)", derived: false}
  cosmomc_theta: {value: "lambda theta_MC_100: theta_MC_100 / 100", derived: false}
  H0: {latex: H_0}
  omegam:
    latex: \Omega_\mathrm{m}
  sigma8:
    latex: \sigma_8
  s8omegamp25:
    derived: "lambda sigma8, omegam: sigma8 * omegam**0.25"
    latex: \sigma_8 \Omega_\mathrm{m}^{0.25}

sampler:
  mcmc: {Rminus1_stop: 0.01, Rminus1_cl_stop: 0.2, proposal_scale: 1.9, learn_every: 100d}

output: chains/planck_act_desi
