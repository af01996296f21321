# The experiment of Schmittfull et al. (arXiv:1308.0286), simulated without scatter.
# cmblenslike forecast data/settings/schmittfull2013.yaml --output data/schmittfull2013.npz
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
noise: {temperature: 27, beam: 7}
sky_fraction: 1
derivative_order: first
cmb:
  tt: {range: [2, 2002], width: 10}
lensing:
  estimator: temperature
  cmb_range: [2, 2750]
  weights: lensed
  linear_corrections: false
  bins:
    edges: [2, 13, 35, 75, 115, 155, 195, 235, 275, 315, 355, 395, 435, 475, 515, 555, 595,
            635, 675, 715, 755, 795, 835, 875, 915, 955, 995, 1003]
tau_nl:
  estimator: temperature
  cmb_range: [2, 2750]
  range: [1, 50]
