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
    lensing: pr4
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
      loc: 0.022407254809169788
      scale: 9.747269116474541e-05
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
      loc: 0.11800384720531829
      scale: 0.000417723698528725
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
      loc: 1.0410722981446494
      scale: 0.00026281132386102166
    proposal: 0.0003
    latex: 100\theta_\mathrm{MC}
    drop: true
  tau:
    prior:
      min: 0.01
      max: 0.8
    ref:
      dist: norm
      loc: 0.056768794864896256
      scale: 0.000768436574405327
    proposal: 0.005
    latex: \tau
  logA:
    prior:
      min: 1.61
      max: 3.91
    ref:
      dist: norm
      loc: 3.048153623580268
      scale: 0.0015392739042802905
    proposal: 0.005
    latex: \ln(10^{10} A_\mathrm{s})
    drop: true
  ns:
    prior:
      min: 0.8
      max: 1.2
    ref:
      dist: norm
      loc: 0.9668303259912575
      scale: 0.002553204314207939
    proposal: 0.003
    latex: n_\mathrm{s}
  mnu:
    prior:
      min: 0
      max: 5
    ref:
      dist: norm
      loc: 0.006554527382199341
      scale: 0.021359747229980415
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
      loc: 1.0019235833013374
      scale: 0.0007193357648342407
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
    covmat:
    - - 1.1971269602396144e-08
      - -8.051327565005528e-09
      - 6.292399536363193e-09
      - 1.0206493456553328e-07
      - 2.0175706341112831e-07
      - 1.8295484657132338e-08
      - 5.32432352786603e-07
      - -2.4845231266442974e-08
    - - -8.051327565005528e-09
      - 4.676739778851925e-07
      - 1.0604688364647101e-08
      - -1.9280293173669795e-06
      - -3.009021926730884e-06
      - -8.674844514502391e-07
      - -7.576751756979711e-06
      - -1.9708394998619646e-07
    - - 6.292399536363193e-09
      - 1.0604688364647101e-08
      - 7.629334425018596e-08
      - 1.0331944067157621e-07
      - 3.628675810055509e-07
      - 7.813124187192942e-08
      - 4.154122734234718e-07
      - 2.3374314497804776e-08
    - - 1.0206493456553328e-07
      - -1.9280293173669795e-06
      - 1.0331944067157621e-07
      - 5.346990584212962e-05
      - 9.751895965213088e-05
      - 4.423768596848232e-06
      - 5.984736603357149e-05
      - -1.988695814385124e-06
    - - 2.0175706341112831e-07
      - -3.009021926730884e-06
      - 3.628675810055509e-07
      - 9.751895965213088e-05
      - 0.00020721641530939923
      - 6.627091644751939e-06
      - 9.973051412088535e-05
      - 8.717226177543899e-06
    - - 1.8295484657132338e-08
      - -8.674844514502391e-07
      - 7.813124187192942e-08
      - 4.423768596848232e-06
      - 6.627091644751939e-06
      - 9.012054477754926e-06
      - 1.740857932643936e-05
      - 6.917569514141533e-07
    - - 5.324323527866031e-07
      - -7.576751756979711e-06
      - 4.1541227342347166e-07
      - 5.984736603357149e-05
      - 9.973051412088535e-05
      - 1.740857932643936e-05
      - 0.0006105404955749906
      - -3.293163568141106e-07
    - - -2.4845231266442974e-08
      - -1.9708394998619646e-07
      - 2.3374314497804776e-08
      - -1.988695814385124e-06
      - 8.717226177543899e-06
      - 6.917569514141533e-07
      - -3.293163568141106e-07
      - 6.533520064277167e-06
    covmat_params:
    - ombh2
    - omch2
    - theta_MC_100
    - tau
    - logA
    - ns
    - mnu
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
        - mnu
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
output: planck_mnu_desi
version: 3.6.2
post:
  skip: 0.3
