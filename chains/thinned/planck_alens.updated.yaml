theory:
  cmblenslike.sampling.CambSurrogate:
    file: planck_alens.surrogate.npz
    camb:
      extra_args:
        lens_potential_accuracy: 1
        num_massive_neutrinos: 1
        nnu: 3.044
    stop_at_error: true
    speed: 3000
    extra_args: null
    renames: null
    version: 2.0.5
    input_params:
    - ombh2
    - omch2
    - tau
    - ns
    - mnu
    - Alens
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
    lensing: 2018
    use: null
    cross_covariance:
    - E8
    - D4
    ell_range: null
    cmb_marginalized: null
    tau_nl_lensing_bias: true
    type: CMB
    speed: 5000
    stop_at_error: true
    version: 0.1.0
    input_params:
    - A_planck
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
      loc: 0.02237988879907775
      scale: 9.940297960009656e-05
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
      loc: 0.1184012233263733
      scale: 0.0004720586424023956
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
      loc: 1.0408162591981651
      scale: 0.00027866214436889796
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior:
      min: 0.01
      max: 0.8
    ref:
      dist: norm
      loc: 0.049814697722145904
      scale: 0.0007276789529530419
    proposal: 0.005
    latex: \tau
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.029987038061167
      scale: 0.00144255350768764
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 0.9684950230715075
      scale: 0.002754163792882545
    proposal: 0.003
    latex: n_\mathrm{s}
  mnu:
    value: 0.06
  Alens:
    prior:
      min: 0
      max: 10
    ref:
      dist: norm
      loc: 1.048940622536866
      scale: 0.02602341999393842
    proposal: 0.03
    latex: A_\mathrm{L}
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
      loc: 1.00023454561908
      scale: 0.0006999937239347871
    proposal: 0.0005
    latex: y_\mathrm{cal}
    renames: calPlanck
  chi2__CMB:
    latex: \chi^2_\mathrm{CMB}
    derived: true
sampler:
  mcmc:
    sampler_type: mcmc
    supports_periodic_params: true
    burn_in: 0
    max_tries: 40d
    covmat:
    - - 2.4454746558742383e-08
      - -1.4220059341761059e-07
      - 2.2646714651009584e-08
      - 2.1421423475395835e-08
      - -1.498570818861009e-07
      - 4.003075432191873e-07
      - 2.782965142407457e-06
      - 2.2819384108679393e-08
    - - -1.4220059341761059e-07
      - 2.0403739473556696e-06
      - -1.966623564814675e-07
      - 1.8872581429161384e-07
      - 4.78669655424264e-06
      - -5.212987564800204e-06
      - -3.657195731503808e-05
      - -2.3617314395028102e-07
    - - 2.2646714651009584e-08
      - -1.966623564814675e-07
      - 1.039540973251503e-07
      - 1.3134164429907476e-08
      - -2.3074175062197858e-07
      - 6.14132712188892e-07
      - 3.1879147088679843e-06
      - 6.686793387163175e-08
    - - 2.1421423475395812e-08
      - 1.8872581429161362e-07
      - 1.3134164429907476e-08
      - 8.099164061762817e-05
      - 0.00016482989914612744
      - 6.017434126580097e-07
      - -0.00019903488102078075
      - 1.6004283868580838e-06
    - - -1.498570818861009e-07
      - 4.78669655424264e-06
      - -2.3074175062197858e-07
      - 0.00016482989914612744
      - 0.0003737982067599987
      - -1.0915748505047114e-05
      - -0.000509819264668151
      - 1.5629151735279102e-05
    - - 4.003075432191873e-07
      - -5.212987564800204e-06
      - 6.14132712188892e-07
      - 6.017434126580101e-07
      - -1.0915748505047114e-05
      - 2.2136714637921244e-05
      - 9.799393069998276e-05
      - 8.236349401588284e-07
    - - 2.782965142407457e-06
      - -3.657195731503808e-05
      - 3.1879147088679843e-06
      - -0.00019903488102078075
      - -0.000509819264668151
      - 9.799393069998276e-05
      - 0.0018530373625368693
      - -1.1015023790177702e-05
    - - 2.2819384108679393e-08
      - -2.3617314395028102e-07
      - 6.686793387163175e-08
      - 1.6004283868580838e-06
      - 1.5629151735279102e-05
      - 8.236349401588284e-07
      - -1.1015023790177702e-05
      - 6.520146439537325e-06
    covmat_params:
    - ombh2
    - omch2
    - theta_MC_100
    - tau
    - logA
    - ns
    - Alens
    - A_planck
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
        - Alens
    - - 1
      - - A_planck
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: planck_alens
version: 3.6.2
post:
  skip: 0.3
