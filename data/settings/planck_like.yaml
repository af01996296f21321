# A simulated experiment of Planck's depth, in its 2018 cosmology. One further sky is the "data".
# cmblenslike build data/settings/planck_like.yaml --output planck_like.npz
nside: 1024
lmax: 2048
splits:  # Together, 35 and 55 uK-arcmin.
  - &half
    beam: 5
    noise: {temperature: 49.5, polarization: 77.8, contrast: 6}
  - *half
mask:
  sky_fraction: 0.69
  apodization: 60
  holes: {count: 1000, radius: 10, apodization: 20}
cmb:
  tt: &bins {range: [30, 2029], width: 40}
  te: *bins
  ee: *bins
lensing:
  across_splits: false
  cmb_range: [100, 2048]
  bins:
    edges: [8, 41, 85, 130, 175, 220, 265, 310, 355, 401]
tau_nl:
  cmb_range: [100, 2048]
  range: [1, 25]
  modulated: 10
simulations:
  count: 200
