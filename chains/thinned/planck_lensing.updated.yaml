theory:
  cmblenslike.sampling.CambSurrogate:
    file: planck_lensing.surrogate.npz
    camb:
      extra_args:
        lens_potential_accuracy: 1
        num_massive_neutrinos: 1
        nnu: 3.044
        theta_H0_range:
        - 40
        - 100
    stop_at_error: true
    speed: 3000
    extra_args: null
    renames: null
    version: 2.1.0
    input_params:
    - ombh2
    - omch2
    - tau
    - ns
    - mnu
    - As
    - cosmomc_theta
    output_params:
    - H0
    - omegam
    - sigma8
likelihood:
  cmblenslike.Planck:
    lensing: pr4
    use:
    - pp
    cross_covariance:
    - E8
    - D4
    ell_range: null
    cmb_marginalized: true
    conditional: false
    calibration: shared
    parameter_names: null
    tau_nl_lensing_bias: true
    tau_nl_debiased: true
    max_theory_error: 0.5
    stop_at_error: true
    type: CMB
    speed: 5000
    version: 0.3.0+d78a038ff7eb8db7
    input_params: []
    output_params: []
params:
  ombh2:
    prior:
      dist: norm
      loc: 0.0222
      scale: 0.0005
    ref:
      dist: norm
      loc: 0.02220360656224602
      scale: 0.0004825229249624986
    proposal: 0.0004
    latex: \Omega_\mathrm{b} h^2
    renames:
    - omegabh2
  omch2:
    prior:
      min: 0.001
      max: 0.99
    ref:
      dist: norm
      loc: 0.12376522542881037
      scale: 0.0024060337882579
    proposal: 0.005
    latex: \Omega_\mathrm{c} h^2
    renames:
    - omegach2
  theta_MC_100:
    prior:
      min: 0.5
      max: 10
    ref:
      dist: norm
      loc: 1.133531212091058
      scale: 0.011269466639607918
    proposal: 0.01
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    value: 0.055
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.2018999928280127
      scale: 0.027731524570265082
    proposal: 0.03
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      dist: norm
      loc: 0.96
      scale: 0.02
    ref:
      dist: norm
      loc: 0.960988767327999
      scale: 0.01614472243550775
    proposal: 0.015
    latex: n_\mathrm{s}
  mnu:
    value: 0.06
  As:
    value: 'lambda logA: 1e-10 * np.exp(logA)'
    derived: false
  cosmomc_theta:
    value: 'lambda theta_MC_100: theta_MC_100 / 100'
    derived: false
  H0:
    latex: H_0
    min: 40
    max: 100
    derived: true
  omegam:
    latex: \Omega_\mathrm{m}
    derived: true
  sigma8:
    latex: \sigma_8
    derived: true
  s8omegamp25:
    derived: 'lambda sigma8, omegam: sigma8 * omegam**0.25'
    latex: \sigma_8 \Omega_\mathrm{m}^{0.25}
  chi2__CMB:
    latex: \chi^2_\mathrm{CMB}
    derived: true
sampler:
  mcmc:
    sampler_type: mcmc
    supports_periodic_params: true
    burn_in: 0
    max_tries: 40d
    covmat: null
    covmat_params: null
    proposal_scale: 1.9
    output_every: 60s
    learn_every: 100d
    temperature: 1
    learn_proposal: true
    learn_proposal_Rminus1_max: 2.0
    learn_proposal_Rminus1_max_early: 30.0
    learn_proposal_Rminus1_min: 0.0
    max_samples: .inf
    Rminus1_stop: 0.004
    Rminus1_cl_stop: 0.2
    Rminus1_cl_level: 0.95
    Rminus1_single_split: 4
    measure_speeds: true
    oversample_power: 0.4
    oversample_thin: true
    drag: false
    blocking: null
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: null
output: planck_lensing
version: 3.6.2
post:
  skip: 0.3
