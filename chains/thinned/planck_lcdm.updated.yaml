theory:
  cmblenslike.sampling.CambSurrogate:
    file: planck_lcdm.surrogate.npz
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
      loc: 0.022310057891058378
      scale: 0.00010864949079734867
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
      loc: 0.12082378202901278
      scale: 0.0005094961169460631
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
      loc: 1.0407656713533797
      scale: 0.00026889990989043607
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior:
      min: 0.01
      max: 0.8
    ref:
      dist: norm
      loc: 0.04853003848244922
      scale: 0.000754853077613382
    proposal: 0.005
    latex: \tau
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.0400196943960576
      scale: 0.0015026059707211616
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 0.963265605369871
      scale: 0.0029679309389337525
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
      loc: 1.0025645305088287
      scale: 0.0007014321670218086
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
    - - 2.3551630206195288e-08
      - -1.1081527580891498e-07
      - 1.5809795179047434e-08
      - 3.9472722735397474e-07
      - 6.265855923238247e-07
      - 2.0982115623803444e-07
      - -2.3169338955889194e-09
    - - -1.1081527580891498e-07
      - 1.3060304233851355e-06
      - -8.856508353179711e-08
      - -3.7878223153267808e-06
      - -5.245010199292877e-06
      - -2.5613434946188003e-06
      - -1.5217993366379886e-07
    - - 1.5809795179047434e-08
      - -8.856508353179711e-08
      - 8.513631838627649e-08
      - 4.283722329197873e-07
      - 8.052177317891998e-07
      - 2.5840264301223056e-07
      - 3.0780104801297345e-08
    - - 3.9472722735397474e-07
      - -3.7878223153267804e-06
      - 4.283722329197872e-07
      - 6.088953346630138e-05
      - 0.00010862859403738938
      - 9.145517179748715e-06
      - -2.2582337488717285e-06
    - - 6.265855923238247e-07
      - -5.245010199292877e-06
      - 8.052177317891998e-07
      - 0.00010862859403738938
      - 0.000224433198828512
      - 1.211482526412155e-05
      - 8.12814297183812e-06
    - - 2.0982115623803444e-07
      - -2.5613434946188003e-06
      - 2.5840264301223056e-07
      - 9.145517179748715e-06
      - 1.211482526412155e-05
      - 1.448293288147902e-05
      - 6.032597976429335e-08
    - - -2.3169338955889194e-09
      - -1.5217993366379886e-07
      - 3.0780104801297345e-08
      - -2.2582337488717285e-06
      - 8.12814297183812e-06
      - 6.032597976429335e-08
      - 6.292412980590902e-06
    covmat_params:
    - ombh2
    - omch2
    - theta_MC_100
    - tau
    - logA
    - ns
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
output: planck_lcdm
version: 3.6.2
post:
  skip: 0.3
