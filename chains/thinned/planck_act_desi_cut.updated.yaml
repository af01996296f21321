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
    parameter_names: null
    tau_nl_lensing_bias: true
    tau_nl_debiased: true
    max_theory_error: 0.5
    stop_at_error: true
    type: CMB
    speed: 5000
    version: 0.2.0+e1be79fed959adcb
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
      loc: 0.022522330893157326
      scale: 9.899784328512623e-05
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
      loc: 0.11688022844437057
      scale: 0.0004361423946709618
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
      loc: 1.0407683575662379
      scale: 0.00023150721293174785
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior:
      min: 0.01
      max: 0.8
    ref:
      dist: norm
      loc: 0.0628750785385845
      scale: 0.0007689034801886442
    proposal: 0.005
    latex: \tau
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.0571948070379023
      scale: 0.0015122385031710065
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 0.9776175419328231
      scale: 0.0024570274289234155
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
      loc: 1.0021021279088007
      scale: 0.0008565710777362854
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
      loc: 1.001891064928604
      scale: 0.0012453763334963432
    proposal: 0.001
    latex: A_\mathrm{ACT}
  P_act:
    prior:
      min: 0.9
      max: 1.1
    ref:
      dist: norm
      loc: 1.005047527660366
      scale: 0.00251705483201018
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
    - - 1.145996135568675e-08
      - -1.5352634893448646e-08
      - 4.39268748987979e-09
      - 6.908798319418702e-08
      - 1.353654529913177e-07
      - -5.393628489791994e-09
      - -4.954188282961854e-09
      - -3.394253500925684e-09
      - -1.3396980848128903e-08
    - - -1.5352634893448646e-08
      - 4.261376539152239e-07
      - 1.2346143718482168e-08
      - -1.5624632392925656e-06
      - -2.1736057979827115e-06
      - -1.1447688055262595e-06
      - -9.888376164451585e-09
      - 2.233462635847504e-08
      - -7.460280263434882e-08
    - - 4.39268748987979e-09
      - 1.2346143718482168e-08
      - 6.169279297505563e-08
      - 1.6333048451331182e-07
      - 4.349038821014028e-07
      - 6.617673408772097e-08
      - 5.543647573338604e-09
      - 2.0275901621569384e-08
      - 3.397626350071374e-08
    - - 6.908798319418702e-08
      - -1.5624632392925656e-06
      - 1.6333048451331182e-07
      - 3.696517859086608e-05
      - 6.512174553693342e-05
      - 4.936673087740596e-06
      - -1.8067950183125182e-06
      - -2.392695342682003e-06
      - -1.450542750647423e-07
    - - 1.353654529913177e-07
      - -2.1736057979827115e-06
      - 4.349038821014028e-07
      - 6.512174553693342e-05
      - 0.0001306431397413363
      - 5.016022324435201e-06
      - 3.305271136971311e-06
      - 1.1706757390670626e-06
      - -2.4063373382050736e-07
    - - -5.393628489791994e-09
      - -1.1447688055262595e-06
      - 6.617673408772097e-08
      - 4.936673087740596e-06
      - 5.016022324435201e-06
      - 1.2842587496627186e-05
      - -9.076323732488117e-07
      - 1.8181305703316686e-06
      - -3.72279440098805e-07
    - - -4.954188282961854e-09
      - -9.888376164451585e-09
      - 5.543647573338604e-09
      - -1.8067950183125182e-06
      - 3.305271136971311e-06
      - -9.076323732488117e-07
      - 3.822119505806064e-06
      - 2.6745691833045104e-06
      - 1.2823114719003418e-07
    - - -3.394253500925684e-09
      - 2.233462635847504e-08
      - 2.0275901621569384e-08
      - -2.392695342682003e-06
      - 1.1706757390670626e-06
      - 1.8181305703316686e-06
      - 2.6745691833045104e-06
      - 4.699927872972052e-06
      - -1.0319301972525704e-06
    - - -1.3396980848128903e-08
      - -7.460280263434882e-08
      - 3.397626350071374e-08
      - -1.450542750647423e-07
      - -2.4063373382050736e-07
      - -3.72279440098805e-07
      - 1.2823114719003418e-07
      - -1.0319301972525704e-06
      - 6.980738137150335e-06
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
output: planck_act_desi_cut
version: 3.6.2
post:
  skip: 0.3
