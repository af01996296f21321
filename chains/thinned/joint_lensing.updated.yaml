theory:
  cmblenslike.sampling.CambSurrogate:
    file: joint_lensing.surrogate.npz
    camb:
      extra_args:
        num_massive_neutrinos: 1
        nnu: 3.044
        halofit_version: mead2016
        theta_H0_range:
        - 40
        - 100
        lens_potential_accuracy: 1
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
  cmblenslike.Published:
    cmb: []
    lensing:
    - planck_pr4
    - act_dr6
    - spt3g_muse
    use: null
    cross_covariance:
    - E8
    - D4
    ell_range: null
    cmb_marginalized: true
    conditional: false
    parameter_names: null
    tau_nl_lensing_bias: true
    tau_nl_debiased: true
    max_theory_error: 0.5
    stop_at_error: true
    type: CMB
    speed: 5000
    version: 0.2.0+463b4b5d081630ba
    input_params: []
    output_params: []
params:
  ombh2:
    prior:
      dist: norm
      loc: 0.02233
      scale: 0.00036
    ref:
      dist: norm
      loc: 0.02232853620953064
      scale: 0.0003373808134270845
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
      loc: 0.11696733484603083
      scale: 0.0013719147970917716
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
      loc: 0.9679283559722935
      scale: 0.007071261610909649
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
      loc: 2.905789936971004
      scale: 0.018436723021180424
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
      loc: 0.9564268951429729
      scale: 0.013810517791711312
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
  S8_lensing:
    derived: 'lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.25'
    latex: \sigma_8 (\Omega_\mathrm{m} / 0.3)^{0.25}
  chi2__CMB:
    latex: \chi^2_\mathrm{CMB}
    derived: true
sampler:
  mcmc:
    sampler_type: mcmc
    supports_periodic_params: true
    burn_in: 0
    max_tries: 200d
    covmat:
    - - 1.2972387916578326e-07
      - 9.123442378595002e-08
      - -5.363220292033521e-07
      - -1.4219400844982064e-07
      - 2.420202412455442e-07
    - - 9.123442378595002e-08
      - 5.336116857884737e-05
      - 0.00014353453679278385
      - -0.0003380695258671077
      - -7.34546841822428e-05
    - - -5.363220292033521e-07
      - 0.00014353453679278385
      - 0.0013916648655888163
      - 0.0016565006497294664
      - -4.200830026385635e-05
    - - -1.4219400844982064e-07
      - -0.0003380695258671077
      - 0.0016565006497294664
      - 0.009083535405358036
      - 0.0009131128705885075
    - - 2.420202412455442e-07
      - -7.34546841822428e-05
      - -4.200830026385635e-05
      - 0.0009131128705885075
      - 0.0003227184744223077
    covmat_params:
    - ombh2
    - omch2
    - theta_MC_100
    - logA
    - ns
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
    blocking:
    - - 1
      - - ombh2
        - omch2
        - theta_MC_100
        - logA
        - ns
    callback_function: import_module('cmblenslike.sampling.jumps').learn_jumps
    callback_every: 20d
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: joint_lensing
version: 3.6.2
post:
  skip: 0.3
