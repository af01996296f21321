# The temperature of planck_like at low resolution, with 40 simulations.
nside: 512
lmax: 640
splits:
  - &half
    beam: 5
    noise: {temperature: 49.5, contrast: 6}
  - *half
mask:
  sky_fraction: 0.69
  apodization: 60
  holes: {count: 250, radius: 20, apodization: 40}
cmb:
  tt: {range: [30, 629], width: 40}
lensing:
  estimator: temperature
  cmb_range: [100, 640]
  bins:
    edges: [8, 41, 85, 130, 175, 220, 265, 310, 355, 401]
simulations:
  count: 40
