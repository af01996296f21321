# The settings of the simulated data set and the store in this folder.
nside: 8
lmax: 16
splits:
  - &half {beam: 60, noise: {temperature: 100}}
  - *half
mask: {sky_fraction: 0.9, apodization: 600}
cmb:
  tt: {range: [2, 13], width: 6}
lensing:
  estimator: temperature
  cmb_range: [2, 16]
  monte_carlo_normalization: false
  bins: {edges: [2, 6, 12]}
tau_nl: {estimator: temperature, cmb_range: [2, 16], range: [1, 3], modulated: 2}
covariance: analytic
simulations: {count: 8, input_lmax: 32}
