# The temperature of planck_like, with 40 simulations.
nside: 1024
lmax: 2048
splits:
  - &half
    beam: 5
    noise: {temperature: 49.5, contrast: 6}
  - *half
mask:
  sky_fraction: 0.69
  apodization: 60
  holes: {count: 1000, radius: 10, apodization: 20}
cmb:
  tt: {range: [30, 2029], width: 40}
lensing:
  estimator: temperature
  cmb_range: [100, 2048]
  bins:
    edges: [8, 41, 85, 130, 175, 220, 265, 310, 355, 401]
simulations:
  count: 40
