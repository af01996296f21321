# The simulations of Schmittfull et al. (arXiv:1308.0286, Sec. III), in the bins of their Eq. 67.
cosmology:
  H0: 70.4
  ombh2: 0.0226
  omch2: 0.1123
  tau: 0.087
  ns: 0.963
  As: 2.441e-9
  pivot_scalar: 0.002
  mnu: 0
  num_massive_neutrinos: 0
  lens_potential_accuracy: 4
nside: 2048
lmax: 2750
splits:
  - {beam: 7, noise: {temperature: 27}}
cmb:
  tt: {range: [2, 2750], width: 10}
lensing:
  estimator: temperature
  cmb_range: [2, 2750]
  weights: lensed
  n0: empirical
  monte_carlo_normalization: false
  linear_corrections: false
  bins:
    edges: [2, 13, 35, 75, 115, 155, 195, 235, 275, 315, 355, 395, 435, 475, 515, 555, 595, 635,
            675, 715, 755, 795, 835, 875, 915, 955, 995, 1035, 1075, 1115, 1155, 1195, 1235, 1275,
            1315, 1355, 1395, 1435, 1475, 1515, 1555, 1595, 1635, 1675, 1715, 1755, 1795, 1835,
            1875, 1915, 1955, 1995, 2035, 2075, 2115, 2155, 2195, 2235, 2275, 2315, 2355, 2395,
            2435, 2475, 2515, 2555, 2595, 2635, 2651]
covariance: analytic
simulations: {count: 1000, input_lmax: 3000}
