theory:
  cmblenslike.sampling.CambSurrogate:
    file: planck_act_desi.surrogate.npz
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
    lensing:
    - planck_pr4
    - act_dr6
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
    version: 0.2.0+73d338670dec521d
    input_params:
    - A_planck
    - A_act
    - P_act
    output_params: []
  bao.desi_dr2:
    path: null
    measurements_file: bao_data/desi_bao_dr2/desi_gaussian_bao_ALL_GCcomb_mean.txt
    cov_file: bao_data/desi_bao_dr2/desi_gaussian_bao_ALL_GCcomb_cov.txt
    rs_fid: 1
    aliases:
    - BAO
    speed: 2000
    type: BAO
    rs_rescale: null
    prob_dist: null
    invcov_file: null
    redshift: null
    observable_1: null
    observable_2: null
    observable_3: null
    grid_file: null
    stop_at_error: false
    version: null
    input_params: []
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
      loc: 0.022547183733315698
      scale: 8.793535450763251e-05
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
      loc: 0.11811974261369874
      scale: 0.00039992360651475655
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
      loc: 1.0409507006718128
      scale: 0.000187840000138661
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior:
      min: 0.01
      max: 0.8
    ref:
      dist: norm
      loc: 0.07207990762841972
      scale: 0.0006737604585209184
    proposal: 0.005
    latex: \tau
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.075238202449038
      scale: 0.001347907820162034
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 0.9715932310091089
      scale: 0.0020675155838737946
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
      loc: 1.0010884767447552
      scale: 0.0006962225701826428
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
      loc: 0.9985382730263678
      scale: 0.0013600036749676517
    proposal: 0.001
    latex: A_\mathrm{ACT}
  P_act:
    prior:
      min: 0.9
      max: 1.1
    ref:
      dist: norm
      loc: 1.0015494709055168
      scale: 0.0022762325558929835
    proposal: 0.001
    latex: p_\mathrm{ACT}
  chi2__BAO:
    latex: \chi^2_\mathrm{BAO}
    derived: true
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
    - - 9.274664427423551e-09
      - -6.99585562001158e-09
      - 1.0413105670758967e-09
      - 7.326187085556564e-08
      - 1.4442579974645425e-07
      - -4.595969172845421e-08
      - -1.5993918648263687e-08
      - -1.4290378214136072e-08
      - -3.711868308123224e-08
    - - -6.99585562001158e-09
      - 3.0044796326465173e-07
      - 1.9317691081185564e-09
      - -3.807613768747833e-07
      - -3.166747615010388e-07
      - -4.2752019226554124e-07
      - -1.3929797233938576e-07
      - -1.5305345679454594e-07
      - -4.128758776186952e-08
    - - 1.0413105670758967e-09
      - 1.9317691081185564e-09
      - 3.940224920427249e-08
      - -3.2460838659706937e-09
      - 4.7777013659085123e-08
      - 9.893391920969828e-08
      - 1.6189289368476732e-08
      - -1.5981510931807208e-09
      - -2.0236081031666313e-08
    - - 7.326187085556564e-08
      - -3.807613768747833e-07
      - -3.2460838659706937e-09
      - 4.201581579749818e-05
      - 7.42098273546637e-05
      - 2.683376153591786e-06
      - -4.180299147915989e-06
      - -3.1368192385906436e-06
      - -2.0774311346398973e-06
    - - 1.4442579974645425e-07
      - -3.166747615010388e-07
      - 4.7777013659085123e-08
      - 7.42098273546637e-05
      - 0.00014706611996710364
      - 1.0603700024141179e-06
      - -9.391109443620958e-07
      - -3.4591537467311815e-07
      - -2.8166669665977646e-06
    - - -4.595969172845421e-08
      - -4.2752019226554124e-07
      - 9.893391920969828e-08
      - 2.683376153591786e-06
      - 1.0603700024141179e-06
      - 7.558054321954239e-06
      - -7.229339329555015e-07
      - 4.5522846769357665e-07
      - -1.3947934889974287e-07
    - - -1.5993918648263687e-08
      - -1.3929797233938576e-07
      - 1.6189289368476732e-08
      - -4.180299147915988e-06
      - -9.391109443620958e-07
      - -7.229339329555015e-07
      - 3.9653884697338615e-06
      - 3.0183741245026856e-06
      - 7.265547287729249e-07
    - - -1.4290378214136072e-08
      - -1.5305345679454594e-07
      - -1.5981510931807208e-09
      - -3.1368192385906436e-06
      - -3.4591537467311815e-07
      - 4.5522846769357665e-07
      - 3.0183741245026856e-06
      - 4.673704162505204e-06
      - -3.207441303179616e-07
    - - -3.711868308123224e-08
      - -4.128758776186952e-08
      - -2.0236081031666313e-08
      - -2.0774311346398973e-06
      - -2.8166669665977646e-06
      - -1.3947934889974287e-07
      - 7.265547287729249e-07
      - -3.207441303179616e-07
      - 5.920252032102529e-06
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
    callback_function: import_module('cmblenslike.sampling.jumps').learn_jumps
    callback_every: 20d
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: planck_act_desi
version: 3.6.2
post:
  skip: 0.3
