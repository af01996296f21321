theory:
  cmblenslike.sampling.CambSurrogate:
    file: planck_lensing_2018.surrogate.npz
    camb:
      extra_args:
        lens_potential_accuracy: 1
        num_massive_neutrinos: 1
        nnu: 3.044
        theta_H0_range:
        - 40
        - 100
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
  cmblenslike.Planck:
    lensing: 2018
    use:
    - pp
    cross_covariance:
    - E8
    - D4
    ell_range: null
    cmb_marginalized: true
    tau_nl_lensing_bias: true
    type: CMB
    speed: 5000
    stop_at_error: true
    version: 0.1.0
    input_params: []
    output_params: []
params:
  ombh2:
    prior:
      dist: norm
      loc: 0.0222
      scale: 0.0005
    ref:
      dist: norm
      loc: 0.022226235824587836
      scale: 0.0004845929901899108
    proposal: 0.0004
    latex: \Omega_\mathrm{b} h^2
    renames:
    - omegabh2
  omch2:
    prior:
      min: 0.001
      max: 0.99
    ref:
      dist: norm
      loc: 0.11314065381165599
      scale: 0.002485549995265105
    proposal: 0.005
    latex: \Omega_\mathrm{c} h^2
    renames:
    - omegach2
  theta_MC_100:
    prior:
      min: 0.5
      max: 10
    ref:
      dist: norm
      loc: 1.0633360312233142
      scale: 0.012388835169045782
    proposal: 0.01
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    value: 0.055
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.1766561821887147
      scale: 0.030814270472780302
    proposal: 0.03
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      dist: norm
      loc: 0.96
      scale: 0.02
    ref:
      dist: norm
      loc: 0.9520544228363589
      scale: 0.016284203635171975
    proposal: 0.015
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
    min: 40
    max: 100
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
    - - 2.3611816187443226e-07
      - 1.2984914999842055e-07
      - 2.885744372922788e-07
      - 6.697565505874789e-08
      - -9.528793075043263e-08
    - - 1.298491499984206e-07
      - 0.00013071034843721926
      - 0.0002435684067649416
      - -0.001063508101999596
      - -6.3192431112453e-05
    - - 2.885744372922788e-07
      - 0.0002435684067649416
      - 0.00151114674624172
      - 0.0004993651487568299
      - -6.728461792962028e-05
    - - 6.697565505874789e-08
      - -0.001063508101999596
      - 0.0004993651487568299
      - 0.015806249008203422
      - 0.0010060133377707068
    - - -9.528793075043263e-08
      - -6.3192431112453e-05
      - -6.728461792962026e-05
      - 0.0010060133377707068
      - 0.00040336105221255614
    covmat_params:
    - ombh2
    - omch2
    - theta_MC_100
    - logA
    - ns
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
        - logA
        - ns
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: planck_lensing_2018
version: 3.6.2
post:
  skip: 0.3
