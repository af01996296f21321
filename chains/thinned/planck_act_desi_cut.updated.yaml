theory:
  cmblenslike.sampling.CambSurrogate:
    file: planck_act_desi_cut.surrogate.npz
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
    cross_covariance: []
    ell_range:
      planck.tt:
      - 30
      - 1000
      planck.te:
      - 30
      - 600
      planck.ee:
      - 30
      - 600
    cmb_marginalized: null
    conditional: false
    calibration: separate
    parameter_names: null
    tau_nl_lensing_bias: true
    tau_nl_debiased: true
    max_theory_error: 0.5
    stop_at_error: true
    type: CMB
    speed: 5000
    version: 0.3.0+e1be79fed959adcb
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
      loc: 0.022499335758885186
      scale: 9.494215682060923e-05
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
      loc: 0.11724642339116514
      scale: 0.0004552400930753073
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
      loc: 1.0409220457511217
      scale: 0.00022863533544703726
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior:
      min: 0.01
      max: 0.8
    ref:
      dist: norm
      loc: 0.0633213137773305
      scale: 0.0008305069346849689
    proposal: 0.005
    latex: \tau
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.0618926182290775
      scale: 0.0016326083458297362
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 0.9768730821113107
      scale: 0.002297025152309189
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
    latex: y_\mathrm{cal}
    renames: calPlanck
    value: 'lambda A_act: A_act'
    derived: true
  A_act:
    prior:
      dist: norm
      loc: 1
      scale: 0.003
    ref:
      dist: norm
      loc: 1.003864090473567
      scale: 0.0007993262397262383
    proposal: 0.001
    latex: A_\mathrm{ACT}
  P_act:
    prior:
      min: 0.9
      max: 1.1
    ref:
      dist: norm
      loc: 1.0017343222646857
      scale: 0.0022449457808838675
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
    - - 9.944798279335754e-09
      - -5.116204205134206e-09
      - 6.158819003521777e-10
      - 3.1534526439416564e-08
      - 7.807580029557988e-08
      - -3.541174374433876e-08
      - -8.113651632744819e-09
      - -2.498531546808681e-08
    - - -5.116204205134206e-09
      - 4.137996248522605e-07
      - 2.1510320436666092e-08
      - -1.079835460947976e-06
      - -1.7824909979754238e-06
      - -6.703407022962728e-07
      - -3.3420071732120503e-07
      - -6.618015097147244e-08
    - - 6.158819003521777e-10
      - 2.1510320436666092e-08
      - 5.69580077564707e-08
      - -5.4670038662730924e-08
      - 1.5025554168967213e-08
      - 6.45386515035367e-08
      - 1.8530300813645325e-08
      - 6.341123632786634e-08
    - - 3.1534526439416564e-08
      - -1.079835460947976e-06
      - -5.4670038662730924e-08
      - 3.281250282967893e-05
      - 5.323954541332566e-05
      - 2.953862919113321e-06
      - -3.8218188565262e-06
      - -2.8922625822967146e-06
    - - 7.807580029557988e-08
      - -1.7824909979754238e-06
      - 1.5025554168967213e-08
      - 5.323954541332566e-05
      - 0.0001097557448268691
      - 3.901663111041942e-06
      - 4.372922440934223e-06
      - -4.17538943143645e-06
    - - -3.541174374433876e-08
      - -6.703407022962728e-07
      - 6.45386515035367e-08
      - 2.953862919113321e-06
      - 3.901663111041942e-06
      - 7.577024191596369e-06
      - 7.090545799305392e-07
      - 5.45861688770623e-07
    - - -8.113651632744819e-09
      - -3.3420071732120503e-07
      - 1.8530300813645325e-08
      - -3.8218188565262e-06
      - 4.372922440934223e-06
      - 7.090545799305392e-07
      - 6.5354752285413e-06
      - 6.08168820638097e-07
    - - -2.498531546808681e-08
      - -6.618015097147244e-08
      - 6.341123632786634e-08
      - -2.8922625822967146e-06
      - -4.17538943143645e-06
      - 5.45861688770623e-07
      - 6.08168820638097e-07
      - 5.620180069911181e-06
    covmat_params:
    - ombh2
    - omch2
    - theta_MC_100
    - tau
    - logA
    - ns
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
      - - A_act
    - - 1
      - - P_act
    callback_function: import_module('cmblenslike.sampling.jumps').learn_jumps
    callback_every: 20d
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: planck_act_desi_cut
version: 3.6.2
post:
  skip: 0.3
