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
    calibration: shared
    parameter_names: null
    tau_nl_lensing_bias: true
    tau_nl_debiased: true
    max_theory_error: 0.5
    stop_at_error: true
    type: CMB
    speed: 5000
    version: 0.3.0+c0836219e952dc5c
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
      loc: 0.022701883180167318
      scale: 8.5466725940177e-05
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
      loc: 0.11793773906796984
      scale: 0.0004113386230953679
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
      loc: 1.0411963862449944
      scale: 0.00020116761746976096
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior:
      min: 0.01
      max: 0.8
    ref:
      dist: norm
      loc: 0.06684159295106275
      scale: 0.000698885073981937
    proposal: 0.005
    latex: \tau
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.066724203209836
      scale: 0.001397586513092642
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 0.9697586818084896
      scale: 0.002082939038506385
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
      loc: 1.0008166546335553
      scale: 0.0007081559961803509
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
      loc: 0.999994444097988
      scale: 0.0014138842954380887
    proposal: 0.001
    latex: A_\mathrm{ACT}
  P_act:
    prior:
      min: 0.9
      max: 1.1
    ref:
      dist: norm
      loc: 1.0002519159478571
      scale: 0.002299230711969806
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
    - - 8.501722003441662e-09
      - -1.0257594405267822e-08
      - 3.0602107335017606e-09
      - 3.9257582524734925e-08
      - 8.522895695032116e-08
      - -2.0795465893269033e-08
      - -2.29577868950812e-09
      - 4.716920410002482e-09
      - -2.084272605893112e-08
    - - -1.0257594405267822e-08
      - 3.5227975100386456e-07
      - -2.7860155011004257e-09
      - -9.209878189751514e-07
      - -1.2385905996436165e-06
      - -7.596327471560767e-07
      - -1.4578763711756504e-07
      - -1.8327796796095877e-07
      - -8.576749646057521e-08
    - - 3.0602107335017606e-09
      - -2.7860155011004257e-09
      - 4.2897137442539217e-08
      - 1.1147060505789428e-07
      - 2.3400005779821796e-07
      - 4.921461331902079e-08
      - -5.826114355904858e-09
      - 9.126262930675348e-10
      - -5.283779268490462e-09
    - - 3.9257582524734925e-08
      - -9.209878189751514e-07
      - 1.1147060505789425e-07
      - 4.0111894202705415e-05
      - 7.368489005270621e-05
      - 4.095133824291541e-06
      - -1.5455193755402462e-06
      - -2.0070661647591023e-06
      - 1.4979856469777603e-06
    - - 8.522895695032116e-08
      - -1.2385905996436165e-06
      - 2.3400005779821796e-07
      - 7.368489005270621e-05
      - 0.00016101053325957764
      - 4.000196259765029e-06
      - 8.09431310934514e-06
      - 7.2702784045789535e-06
      - 2.7038958530550044e-06
    - - -2.0795465893269033e-08
      - -7.596327471560767e-07
      - 4.921461331902079e-08
      - 4.095133824291541e-06
      - 4.000196259765029e-06
      - 8.33656681471439e-06
      - -1.2717554240754512e-07
      - 1.049010016223133e-06
      - -3.2799320000915714e-07
    - - -2.29577868950812e-09
      - -1.4578763711756504e-07
      - -5.826114355904858e-09
      - -1.5455193755402467e-06
      - 8.09431310934514e-06
      - -1.2717554240754512e-07
      - 5.80750823259612e-06
      - 5.6974185430524744e-06
      - -2.3379423590052074e-07
    - - 4.716920410002482e-09
      - -1.8327796796095877e-07
      - 9.126262930675348e-10
      - -2.0070661647591023e-06
      - 7.2702784045789535e-06
      - 1.049010016223133e-06
      - 5.6974185430524744e-06
      - 8.186385801571045e-06
      - -1.2265585137890874e-06
    - - -2.0842726058931112e-08
      - -8.576749646057523e-08
      - -5.283779268490458e-09
      - 1.497985646977759e-06
      - 2.7038958530550027e-06
      - -3.279932000091571e-07
      - -2.3379423590052082e-07
      - -1.2265585137890876e-06
      - 5.97338249252313e-06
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
