theory:
  camb:
    version: 2.1.0
    path: null
    speed: 0.3
    stop_at_error: false
    extra_args: null
    ignore_obsolete: false
    external_primordial_pk: false
    use_non_linear_ratio: false
    renames:
      omegabh2: ombh2
      omegach2: omch2
      omegal: omega_de
      omegak: omk
      yhe: YHe
      yheused: YHe
      YpBBN: Y_p
    input_params:
    - ns
    - As
    - H0
    - ombh2
    - omch2
    - tau
    - mnu
    output_params: []
likelihood:
  cmblenslike.Published:
    cmb:
    - planck
    - act_dr6
    - spt3g_2018
    lensing:
    - planck_pr4
    - act_dr6
    - spt3g_muse
    use: null
    cross_covariance:
    - E8
    - D4
    ell_range: null
    cmb_marginalized: null
    conditional: false
    calibration: shared
    parameter_names: null
    tau_nl_lensing_bias: true
    tau_nl_debiased: true
    max_theory_error: 0.5
    stop_at_error: true
    type: CMB
    speed: 5000
    version: 0.3.0+6d13d1f3236b4e35
    input_params:
    - A_phiphi
    - A_smooth
    - A_planck
    - A_act
    - P_act
    - Tcal
    - Ecal
    output_params: []
params:
  H0:
    value: 67.32117
  ombh2:
    value: 0.0223828
    renames:
    - omegabh2
  omch2:
    value: 0.1201075
    renames:
    - omegach2
  tau:
    value: 0.05430842
  ns:
    value: 0.9660499
  As:
    value: 2.100549e-09
  mnu:
    value: 0.06
  A_phiphi:
    prior:
      min: 0
      max: 2
    ref:
      dist: norm
      loc: 1
      scale: 0.02
    proposal: 0.02
    latex: A_{\phi\phi}
  A_smooth:
    prior:
      min: 0
      max: 2
    ref:
      dist: norm
      loc: 1
      scale: 0.03
    proposal: 0.03
    latex: A_\mathrm{smooth}
  A_planck:
    prior:
      dist: norm
      loc: 1
      scale: 0.0025
    ref:
      dist: norm
      loc: 1
      scale: 0.002
    proposal: 0.0005
    latex: y_\mathrm{cal}
    renames: calPlanck
  A_act:
    prior:
      dist: norm
      loc: 1
      scale: 0.05
    ref:
      dist: norm
      loc: 1
      scale: 0.001
    proposal: 0.001
    latex: A_\mathrm{ACT}
  P_act:
    prior:
      min: 0.9
      max: 1.1
    ref:
      dist: norm
      loc: 1
      scale: 0.001
    proposal: 0.001
    latex: p_\mathrm{ACT}
  Tcal:
    prior:
      dist: norm
      loc: 1
      scale: 0.05
    ref:
      dist: norm
      loc: 1
      scale: 0.001
    proposal: 0.001
    latex: T_\mathrm{cal}
  Ecal:
    prior:
      dist: norm
      loc: 1
      scale: 0.05
    ref:
      dist: norm
      loc: 1
      scale: 0.001
    proposal: 0.001
    latex: E_\mathrm{cal}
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
    proposal_scale: 2.4
    output_every: 60s
    learn_every: 100d
    temperature: 1
    learn_proposal: true
    learn_proposal_Rminus1_max: 2.0
    learn_proposal_Rminus1_max_early: 30.0
    learn_proposal_Rminus1_min: 0.0
    max_samples: .inf
    Rminus1_stop: 0.004
    Rminus1_cl_stop: 0.1
    Rminus1_cl_level: 0.95
    Rminus1_single_split: 4
    measure_speeds: true
    oversample_power: 0.4
    oversample_thin: true
    drag: false
    blocking:
    - - 1
      - - A_phiphi
        - A_smooth
        - A_planck
        - A_act
        - P_act
        - Tcal
        - Ecal
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: joint_amplitudes
version: 3.6.2
post:
  skip: 0.3
