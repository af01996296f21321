# LCDM + N_eff + one neutrino mass + r, on a forecast of a deep survey with delensed spectra.
# Make the data set first, as data/settings/deep_survey.yaml says.
# Run it with `cmblenslike fisher` or `cmblenslike sample`.
theory:
  camb:
    extra_args: {num_massive_neutrinos: 1, nt: 0}

likelihood:
  cmblenslike.CMBLensLike:
    dataset: deep.npz

params:
  ombh2:
    prior: {min: 0.005, max: 0.1}
    ref: {dist: norm, loc: 0.022383, scale: 0.0001}
    proposal: 0.0001
    latex: \Omega_\mathrm{b} h^2
  omch2:
    prior: {min: 0.001, max: 0.99}
    ref: {dist: norm, loc: 0.120108, scale: 0.0005}
    proposal: 0.001
    latex: \Omega_\mathrm{c} h^2
  theta_MC_100:
    prior: {min: 0.5, max: 10}
    ref: {dist: norm, loc: 1.040947, scale: 0.0001}
    proposal: 0.0002
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    # This stands in for Planck's low-l polarization. It is centred on the simulated sky's value.
    prior: {dist: norm, loc: 0.0543, scale: 0.007}
    ref: {dist: norm, loc: 0.0543, scale: 0.006}
    proposal: 0.005
    latex: \tau
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.04478, scale: 0.005}
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior: {min: 0.8, max: 1.2}
    ref: {dist: norm, loc: 0.96605, scale: 0.004}
    proposal: 0.003
    latex: n_\mathrm{s}
  mnu:
    prior: {min: 0, max: 5}
    ref: {dist: norm, loc: 0.06, scale: 0.01}
    proposal: 0.02
    latex: \sum m_\nu
  nnu:
    prior: {min: 1, max: 5}
    ref: {dist: norm, loc: 3.044, scale: 0.02}
    proposal: 0.03
    latex: N_\mathrm{eff}
  r:
    # The simulated sky has r = 0, and a Fisher error needs room on both sides of it.
    prior: {min: -0.01, max: 0.1}
    ref: {dist: norm, loc: 0, scale: 0.0001}
    proposal: 0.0002
    latex: r
  As: {value: "lambda logA: 1e-10 * np.exp(logA)", derived: false}
  cosmomc_theta: {value: "lambda theta_MC_100: theta_MC_100 / 100", derived: false}
  H0: {latex: H_0}

sampler:
  mcmc: {Rminus1_stop: 0.01, Rminus1_cl_stop: 0.2, proposal_scale: 1.9, learn_every: 100d}

output: chains/deep_survey
