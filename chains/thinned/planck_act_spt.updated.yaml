theory:
  cmblenslike.sampling.CambSurrogate:
    file: planck_act_spt.surrogate.npz
    camb:
      extra_args:
        num_massive_neutrinos: 1
        nnu: 3.044
        lens_potential_accuracy: 2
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
  planck_2018_lowl.EE_sroll2:
    type: CMB
    aliases:
    - lowE
    speed: -1
    stop_at_error: false
    version: null
    input_params:
    - A_planck
    output_params: []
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
    - A_planck
    - A_act
    - P_act
    - Tcal
    - Ecal
    output_params: []
  lognormal_tt.LognormalTT:
    path: planck_low_lognormal
    type: CMB
    stop_at_error: true
    speed: -1
    version: null
    python_path: thinned
    input_params:
    - A_planck
    output_params: []
params:
  ombh2:
    prior:
      min: 0.005
      max: 0.1
    ref:
      dist: norm
      loc: 0.02247007873494849
      scale: 8.09557827051767e-05
    proposal: 0.0001
    latex: \Omega_\mathrm{b} h^2
    renames:
    - omegabh2
  omch2:
    prior:
      min: 0.001
      max: 0.99
    ref:
      dist: norm
      loc: 0.120388269758384
      scale: 0.0004485669457074656
    proposal: 0.001
    latex: \Omega_\mathrm{c} h^2
    renames:
    - omegach2
  theta_MC_100:
    prior:
      min: 0.5
      max: 10
    ref:
      dist: norm
      loc: 1.0407989711354009
      scale: 0.0001876450391079801
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior:
      min: 0.01
      max: 0.8
    ref:
      dist: norm
      loc: 0.05868068478144462
      scale: 0.0006746345002778585
    proposal: 0.005
    latex: \tau
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.052082994882346
      scale: 0.0013248433405709406
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 0.9629018676198998
      scale: 0.001997531497453534
    proposal: 0.003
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
  A_planck:
    prior:
      dist: norm
      loc: 1
      scale: 0.0025
    ref:
      dist: norm
      loc: 0.9996682458549714
      scale: 0.0006753957054618262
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
      loc: 0.9988678187678205
      scale: 0.0014474750596015459
    proposal: 0.001
    latex: A_\mathrm{ACT}
  P_act:
    prior:
      min: 0.9
      max: 1.1
    ref:
      dist: norm
      loc: 1.0009081099685588
      scale: 0.002448816364882323
    proposal: 0.001
    latex: p_\mathrm{ACT}
  Tcal:
    prior:
      dist: norm
      loc: 1
      scale: 0.05
    ref:
      dist: norm
      loc: 0.994314911220478
      scale: 0.0025727172750917696
    proposal: 0.001
    latex: T_\mathrm{cal}
  Ecal:
    prior:
      dist: norm
      loc: 1
      scale: 0.05
    ref:
      dist: norm
      loc: 0.9992621801541475
      scale: 0.003383846088725746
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
    max_tries: 200d
    covmat:
    - - 8.368739415667552e-09
      - -1.7904929389671798e-08
      - 3.1216915232481364e-09
      - 7.60954105941307e-08
      - 1.7973866446689045e-07
      - 1.4347124413558079e-08
      - 1.4491281988751533e-08
      - 2.1864647640442367e-08
      - -2.4883121889952342e-08
      - 4.975117572734099e-08
      - 4.113402088782383e-08
    - - -1.7904929389671798e-08
      - 7.985416656199176e-07
      - -4.104537043119373e-08
      - -2.699568181212803e-06
      - -3.7373358055445024e-06
      - -1.9800633796163513e-06
      - -2.4033013780424116e-07
      - -2.999001326666746e-07
      - -4.111413496817419e-08
      - -1.92536075434264e-07
      - -4.602625730426132e-07
    - - 3.1216915232481364e-09
      - -4.104537043119373e-08
      - 4.1081086245218947e-08
      - 1.7669939951789122e-07
      - 3.071973386546429e-07
      - 2.0985960295143075e-07
      - 3.0561513631587966e-08
      - 4.62660284231055e-08
      - 9.799910055165558e-09
      - 1.3521306588893973e-08
      - 9.589164664209402e-08
    - - 7.60954105941307e-08
      - -2.699568181212803e-06
      - 1.7669939951789122e-07
      - 3.571395035364512e-05
      - 6.043209698081825e-05
      - 6.515393311839172e-06
      - -1.1806922315012735e-06
      - -1.4450114569720253e-06
      - -6.499702039238169e-07
      - -1.6260509441717388e-06
      - 3.279944213055139e-07
    - - 1.7973866446689045e-07
      - -3.7373358055445024e-06
      - 3.071973386546429e-07
      - 6.043209698081825e-05
      - 0.00012675183307526684
      - 8.312803731400859e-06
      - 8.290622599509166e-06
      - 8.108982015964754e-06
      - -2.057687916794912e-06
      - 6.836140395444824e-06
      - 1.2157906165827086e-05
    - - 1.4347124413558079e-08
      - -1.9800633796163513e-06
      - 2.0985960295143075e-07
      - 6.515393311839174e-06
      - 8.312803731400859e-06
      - 1.1566258738656782e-05
      - 1.2258432644641199e-06
      - 2.3490083535971963e-06
      - -4.2165173139326633e-07
      - 3.2050303128960335e-06
      - 2.8294663180808325e-06
    - - 1.4491281988751533e-08
      - -2.4033013780424116e-07
      - 3.0561513631587966e-08
      - -1.1806922315012735e-06
      - 8.290622599509166e-06
      - 1.2258432644641199e-06
      - 5.833767674293767e-06
      - 5.847687899448939e-06
      - -6.081871536240423e-07
      - 5.529785298412368e-06
      - 6.443905727363156e-06
    - - 2.1864647640442367e-08
      - -2.999001326666746e-07
      - 4.62660284231055e-08
      - -1.4450114569720256e-06
      - 8.108982015964754e-06
      - 2.3490083535971963e-06
      - 5.847687899448939e-06
      - 8.512671100750562e-06
      - -1.526850178679508e-06
      - 6.248156084092344e-06
      - 6.453017773381857e-06
    - - -2.4883121889952342e-08
      - -4.111413496817419e-08
      - 9.799910055165558e-09
      - -6.499702039238169e-07
      - -2.057687916794912e-06
      - -4.2165173139326633e-07
      - -6.081871536240423e-07
      - -1.526850178679508e-06
      - 6.796804210147788e-06
      - -1.0486375594622197e-06
      - -1.5536425141378936e-07
    - - 4.975117572734099e-08
      - -1.92536075434264e-07
      - 1.3521306588893973e-08
      - -1.6260509441717388e-06
      - 6.836140395444824e-06
      - 3.2050303128960335e-06
      - 5.529785298412368e-06
      - 6.248156084092344e-06
      - -1.0486375594622197e-06
      - 1.3077708785700042e-05
      - 7.425245683911867e-06
    - - 4.11340208878238e-08
      - -4.6026257304261294e-07
      - 9.589164664209402e-08
      - 3.2799442130551246e-07
      - 1.2157906165827092e-05
      - 2.8294663180808304e-06
      - 6.443905727363158e-06
      - 6.453017773381861e-06
      - -1.5536425141378936e-07
      - 7.425245683911867e-06
      - 1.9194843469086913e-05
    covmat_params:
    - ombh2
    - omch2
    - theta_MC_100
    - tau
    - logA
    - ns
    - A_planck
    - A_act
    - P_act
    - Tcal
    - Ecal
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
        - tau
        - logA
        - ns
    - - 1
      - - A_planck
    - - 1
      - - A_act
        - P_act
        - Tcal
        - Ecal
    callback_function: import_module('cmblenslike.sampling.jumps').learn_jumps
    callback_every: 20d
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: planck_act_spt
version: 3.6.2
post:
  skip: 0.3
