# A quick build of simulated skies: deep, coarse, polarized maps on three quarters of the sky.
# cmblenslike build data/settings/small_build.yaml --output small.npz
nside: 256
lmax: 512
splits:
  - &half
    beam: 10
    noise: {temperature: 1, contrast: 3}
  - *half
mask: {sky_fraction: 0.8, apodization: 300}
cmb:
  tt: &bins {range: [30, 479], width: 30}
  te: *bins
  ee: *bins
lensing:
  cmb_range: [30, 512]
  bins:
    edges: [10, 50, 100, 170, 256]
simulations:
  count: 40
