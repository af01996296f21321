# Masked temperature maps at nside 4096, to l = 5000.
nside: 4096
lmax: 5000
splits:
  - {beam: 1.4, noise: {temperature: 6}}
mask: {sky_fraction: 0.5, apodization: 30}
cmb:
  tt: {range: [41, 5000], width: 20}
lensing:
  estimator: temperature
  cmb_range: [30, 5000]
  bins: {range: [8, 2007], width: 100}
simulations: {count: 300}
