# The Simons Observatory's large telescope at its baseline depth (arXiv:1808.07445), and Planck on
# the rest of its clean sky, simulated without scatter in Planck's 2018 cosmology.
# DIR is your copy of https://github.com/simonsobs/so_noise_models
# cmblenslike forecast data/settings/simons_observatory.yaml --data DIR --output simons.npz
experiments:
  - name: so
    sky: 0.4
    noise:
      # The first curve of each file is the noise and foregrounds left by the standard linear
      # combination of frequencies. The other three also null a foreground or two.
      curves:
        - &curve
          file: LAT_comp_sep_noise/v3.1.0/SO_LAT_Nell_T_atmv1_baseline_fsky0p4_ILC_CMB.txt
          columns: [l, tt, deproj1, deproj2, deproj3]
          convention: C_l
          unit: uK^2
        - <<: *curve
          file: LAT_comp_sep_noise/v3.1.0/SO_LAT_Nell_P_baseline_fsky0p4_ILC_CMB_E.txt
          columns: [l, ee, deproj1, deproj2, deproj3]
        - <<: *curve
          file: LAT_comp_sep_noise/v3.1.0/SO_LAT_Nell_P_baseline_fsky0p4_ILC_CMB_B.txt
          columns: [l, bb, deproj1, deproj2, deproj3]
    cmb:
      tt: &so_bins {range: [40, 2999], width: 40}
      te: *so_bins
      ee: {range: [40, 4999], width: 40}
    lensing:
      cmb_range: [40, 3000]
      polarization_range: [40, 5000]
      bins:
        edges: [8, 20, 40, 65, 95, 130, 170, 215, 265, 320, 380, 450, 530, 620, 720, 840, 980,
                1140, 1320, 1520, 1750, 2001]
    templates: {A_point_sources: point_sources}
  - name: planck
    sky: 0.27  # With the other 0.4, the 0.67 that Planck's own analysis uses.
    noise: {temperature: 35, polarization: 55, beam: 5}
    cmb:
      tt: &planck_bins {range: [30, 2029], width: 40}
      te: *planck_bins
      ee: *planck_bins
    lensing:
      cmb_range: [100, 2048]
      bins: {edges: [8, 41, 85, 130, 175, 220, 265, 310, 355, 401]}
overlaps:
  - {between: [so, planck], fraction: 0}
