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
    parameter_names: null
    tau_nl_lensing_bias: true
    tau_nl_debiased: true
    max_theory_error: 0.5
    stop_at_error: true
    type: CMB
    speed: 5000
    version: 0.2.0+47a17fef00ebed9d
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
      loc: 0.022510854407719095
      scale: 8.537597767263162e-05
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
      loc: 0.11939786514027326
      scale: 0.000445365859554105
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
      loc: 1.0406182950249074
      scale: 0.00019065211621226776
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior:
      min: 0.01
      max: 0.8
    ref:
      dist: norm
      loc: 0.06125585544819346
      scale: 0.0006447366154856316
    proposal: 0.005
    latex: \tau
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.0588190931320067
      scale: 0.001302148750963465
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 0.9659002487887802
      scale: 0.0019878331800014964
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
      loc: 1.0008183978686216
      scale: 0.0006687274106354096
    proposal: 0.0005
    latex: y_\mathrm{cal}
    renames: calPlanck
  A_act:
    prior:
      dist: norm
      loc: 1
      scale: 0.003
    ref:
      dist: norm
      loc: 0.9990066966804787
      scale: 0.0012165292776122587
    proposal: 0.001
    latex: A_\mathrm{ACT}
  P_act:
    prior:
      min: 0.9
      max: 1.1
    ref:
      dist: norm
      loc: 1.0028305294417323
      scale: 0.002433223138552662
    proposal: 0.001
    latex: p_\mathrm{ACT}
  Tcal:
    prior:
      dist: norm
      loc: 1
      scale: 0.004493
    ref:
      dist: norm
      loc: 0.9980184850275547
      scale: 0.002325917197365136
    proposal: 0.001
    latex: T_\mathrm{cal}
  Ecal:
    prior:
      dist: norm
      loc: 1
      scale: 0.007274
    ref:
      dist: norm
      loc: 1.0005347391032506
      scale: 0.002924733608514549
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
    - - 9.260957012281551e-09
      - -2.9103417425921356e-08
      - 4.1789245332630695e-09
      - 1.3315883164673555e-07
      - 2.5382977022797903e-07
      - 2.8862116705308524e-08
      - 8.286787190924537e-09
      - 1.7480112145682362e-08
      - -1.4989406834638142e-08
      - 1.655311377417093e-08
      - -4.2993702182717595e-09
    - - -2.9103417425921356e-08
      - 7.614688288238216e-07
      - -6.56775502528182e-08
      - -2.557054429995413e-06
      - -3.8015963591601627e-06
      - -1.5045131406769322e-06
      - -2.767754848042717e-07
      - -3.2720247117882674e-07
      - -4.136568849726943e-08
      - -2.285895108112098e-07
      - -3.0942304246056225e-07
    - - 4.1789245332630695e-09
      - -6.56775502528182e-08
      - 4.36383405837502e-08
      - 2.3261609281165213e-07
      - 3.8309367789273283e-07
      - 1.7528507434662706e-07
      - 2.7950970649526877e-08
      - 2.178795188841465e-08
      - 1.0402999260864026e-08
      - 4.4130096733721846e-08
      - 5.401914054318653e-08
    - - 1.3315883164673555e-07
      - -2.557054429995413e-06
      - 2.3261609281165213e-07
      - 3.364854613052161e-05
      - 5.9814220961937834e-05
      - 6.662288907938356e-06
      - -5.178865186170173e-07
      - 1.6508133743764693e-08
      - 7.455835433196112e-09
      - -1.1341199647397144e-07
      - -8.698796935678026e-08
    - - 2.5382977022797903e-07
      - -3.8015963591601627e-06
      - 3.8309367789273283e-07
      - 5.9814220961937834e-05
      - 0.00012063118312035805
      - 7.46847005396795e-06
      - 4.17789361282741e-06
      - 3.844538121730163e-06
      - 7.106854302614386e-07
      - 3.569044409937528e-06
      - 4.026731078647999e-06
    - - 2.8862116705308524e-08
      - -1.5045131406769322e-06
      - 1.7528507434662706e-07
      - 6.662288907938356e-06
      - 7.46847005396795e-06
      - 9.447199748689497e-06
      - -7.826289823527815e-08
      - 8.745543162605653e-07
      - -5.125251140589337e-08
      - 6.435924504718654e-07
      - 1.1517679118558746e-06
    - - 8.286787190924537e-09
      - -2.767754848042717e-07
      - 2.7950970649526877e-08
      - -5.178865186170173e-07
      - 4.17789361282741e-06
      - -7.826289823527815e-08
      - 3.0549244073764374e-06
      - 2.2703089044160645e-06
      - 3.051260321996431e-07
      - 2.0861579147018312e-06
      - 2.350713999470498e-06
    - - 1.7480112145682362e-08
      - -3.2720247117882674e-07
      - 2.178795188841465e-08
      - 1.6508133743764723e-08
      - 3.844538121730163e-06
      - 8.745543162605653e-07
      - 2.2703089044160645e-06
      - 3.5663490848817476e-06
      - -8.251464270037499e-07
      - 2.0061177898873765e-06
      - 1.8590568667259931e-06
    - - -1.4989406834638142e-08
      - -4.136568849726943e-08
      - 1.0402999260864026e-08
      - 7.455835433196112e-09
      - 7.106854302614386e-07
      - -5.125251140589337e-08
      - 3.051260321996431e-07
      - -8.251464270037499e-07
      - 6.73599075664677e-06
      - 2.7865352674606e-07
      - 8.144870472905676e-07
    - - 1.655311377417093e-08
      - -2.285895108112098e-07
      - 4.4130096733721846e-08
      - -1.1341199647397134e-07
      - 3.569044409937528e-06
      - 6.435924504718654e-07
      - 2.0861579147018312e-06
      - 2.0061177898873765e-06
      - 2.7865352674606e-07
      - 7.090394783302273e-06
      - 2.054264513324827e-06
    - - -4.2993702182717595e-09
      - -3.0942304246056225e-07
      - 5.401914054318653e-08
      - -8.69879693567802e-08
      - 4.026731078647999e-06
      - 1.1517679118558746e-06
      - 2.350713999470498e-06
      - 1.8590568667259931e-06
      - 8.144870472905676e-07
      - 2.054264513324827e-06
      - 1.091835043695921e-05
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
