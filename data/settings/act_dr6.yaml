# ACT DR6: the CMB-only spectra (arXiv:2503.14452) joined with the lensing spectrum
# (arXiv:2304.05202, 2304.05203). docs/join.md lists the files that DIR/act_dr6 must hold.
# cmblenslike join data/settings/act_dr6.yaml --data DIR --output act_dr6.npz

# 10,000 and 9,400 square degrees. The overlap is our assumption: nearly all of the smaller.
sky_fraction: {cmb: 0.242, lensing: 0.228, overlap: 0.22}

cmb:
  tables:
    convention: D_l
    unit: uK^2
    values: act_dr6/cmb_only/ACT_DR6_CMB_only_bdp.txt
    covariance: act_dr6/cmb_only/ACT_DR6_CMB_only_cov.txt
    spectra:
      tt: {windows: act_dr6/cmb_only/windows/TT_lxl_window_functions.txt}
      te: {windows: act_dr6/cmb_only/windows/TE_lxl_window_functions.txt}
      ee: {windows: act_dr6/cmb_only/windows/EE_lxl_window_functions.txt}

lensing:
  tables: &lensing
    convention: C_l
    values: act_dr6/lensing/clkk_bandpowers_act.txt
    covariance: act_dr6/lensing/covmat_act.txt
    spectra:
      kk:
        windows: act_dr6/lensing/binning_matrix_act.txt
        first_ell: 0
        edges: [8, 21, 40, 66, 101, 145, 199, 264, 339, 426, 526, 638, 763, 902, 1100, 1300,
                1500, 1700, 2049]
  marginalized:
    tables:
      <<: *lensing
      covariance: act_dr6/lensing/covmat_act_cmbmarg.txt
  bins: {pp: [3, 12]}  # The baseline range, 40 < L < 763.
  simulations: 796
  # Our stand-in for ACT's estimator, from which D4 and the linear corrections are computed.
  reconstruction:
    estimator: minimum_variance
    cmb_range: [600, 3000]
    # An effective level, with foregrounds, atmosphere and hardening in it. It is well above the
    # maps' depth, and gives error bars between 0.7 and 1.1 times the published ones.
    noise: {temperature: 30, beam: 1.4}
