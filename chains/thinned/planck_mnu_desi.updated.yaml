theory:
  cmblenslike.sampling.CambSurrogate:
    file: planck_mnu_desi.surrogate.npz
    camb:
      extra_args:
        lens_potential_accuracy: 1
        num_massive_neutrinos: 3
        nnu: 3.044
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
  planck_2018_lowl.EE:
    type: CMB
    aliases:
    - lowE
    speed: -1
    stop_at_error: false
    version: null
    input_params:
    - A_planck
    output_params: []
  cmblenslike.Planck:
    lensing: pr4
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
    version: 0.3.0+306ce3bcd1cbfd10
    input_params:
    - A_planck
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
      loc: 0.022500976442445655
      scale: 0.00011695975970941069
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
      loc: 0.11824379680958656
      scale: 0.00041608723875102415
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
      loc: 1.0411335519721825
      scale: 0.00025485493328853624
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior:
      min: 0.01
      max: 0.8
    ref:
      dist: norm
      loc: 0.05594624679549954
      scale: 0.0007898063876674997
    proposal: 0.005
    latex: \tau
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.0435083366142845
      scale: 0.0015992451674353297
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 0.9693610455259447
      scale: 0.0026651052729162955
    proposal: 0.003
    latex: n_\mathrm{s}
  mnu:
    prior:
      min: 0
      max: 5
    ref:
      dist: norm
      loc: 0.0
      scale: 0.02375217166131391
    proposal: 0.02
    latex: \sum m_\nu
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
      loc: 1.0006247240378354
      scale: 0.0007653798208668627
    proposal: 0.0005
    latex: y_\mathrm{cal}
    renames: calPlanck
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
output: planck_mnu_desi
version: 3.6.2
post:
  skip: 0.3
