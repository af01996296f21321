theory:
  cmblenslike.sampling.CambSurrogate:
    file: planck_like_tau_nl.surrogate.npz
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
  cmblenslike.CMBLensLike:
    dataset: planck_like
    use:
    - tt
    - te
    - ee
    - pp
    - tau_nl
    cross_covariance:
    - E8
    - D4
    ell_range: null
    cmb_marginalized: null
    tau_nl_lensing_bias: true
    tau_nl_debiased: false
    type: CMB
    speed: 5000
    stop_at_error: true
    version: 0.1.0
    input_params:
    - tau_NL
    output_params: []
params:
  ombh2:
    prior:
      min: 0.005
      max: 0.1
    ref:
      dist: norm
      loc: 0.022233271830101688
      scale: 8.531127112948384e-05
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
      loc: 0.11938390870787098
      scale: 0.00043999700875622407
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
      loc: 1.0407698447334601
      scale: 0.0002214962174577466
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior:
      dist: norm
      loc: 0.0543
      scale: 0.007
    ref:
      dist: norm
      loc: 0.05702640156509708
      scale: 0.00047889340993446163
    proposal: 0.005
    latex: \tau
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.0494114377118993
      scale: 0.0009653371719154236
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 0.9638470207505135
      scale: 0.001381019685775366
    proposal: 0.003
    latex: n_\mathrm{s}
  mnu:
    value: 0.06
  tau_NL:
    prior:
      min: 0
      max: 20000
    ref:
      dist: norm
      loc: 152.72529014731657
      scale: 602.982072815834
    proposal: 300
    latex: \tau_\mathrm{NL}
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
    - - 1.0750549211226222e-08
      - -4.990171094586637e-08
      - 8.18487546932168e-09
      - 8.794777394800858e-08
      - 9.385373273028834e-08
      - 4.162426337550813e-08
      - -5.797070613255161e-05
    - - -4.990171094586637e-08
      - 1.0753522614340219e-06
      - -8.640848146889125e-08
      - -2.048554282683254e-06
      - -1.5420757621412395e-06
      - -2.079580403226669e-06
      - -0.006266877375509339
    - - 8.18487546932168e-09
      - -8.640848146889125e-08
      - 6.592756753527474e-08
      - 2.2897995387442733e-07
      - 2.980372103948452e-07
      - 2.405501778769717e-07
      - -0.0034125066891943683
    - - 8.794777394800858e-08
      - -2.048554282683254e-06
      - 2.2897995387442733e-07
      - 3.5392549296537986e-05
      - 6.60394695009891e-05
      - 4.416179540125144e-06
      - -0.009171950554390714
    - - 9.385373273028834e-08
      - -1.5420757621412395e-06
      - 2.980372103948452e-07
      - 6.60394695009891e-05
      - 0.00013069297686659428
      - 1.8209600570493145e-06
      - -0.01567279236017256
    - - 4.162426337550813e-08
      - -2.079580403226669e-06
      - 2.405501778769717e-07
      - 4.416179540125144e-06
      - 1.8209600570493145e-06
      - 8.369256777315525e-06
      - 0.009046446095716863
    - - -5.79707061325517e-05
      - -0.0062668773755093455
      - -0.0034125066891943696
      - -0.00917195055439073
      - -0.015672792360172504
      - 0.009046446095716847
      - 364395.97037075966
    covmat_params:
    - ombh2
    - omch2
    - theta_MC_100
    - tau
    - logA
    - ns
    - tau_NL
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
      - - tau_NL
    callback_function: null
    callback_every: null
    seed: 1
    check_every: null
    oversample: null
    drag_limits: null
    fallback_covmat_scale: 4
    version: 3.6.2
output: planck_like_tau_nl
version: 3.6.2
post:
  skip: 0.3
