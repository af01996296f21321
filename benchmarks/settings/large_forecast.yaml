# 2000 bandpowers to l = 5000.
noise: {temperature: 2, beam: 1.4}
sky_fraction: 0.4
cmb:
  tt: &bins {range: [41, 5000], width: 8}
  te: *bins
  ee: *bins
  bb: {range: [41, 5000], width: 50}
lensing:
  cmb_range: [30, 5000]
  bins: {range: [8, 3007], width: 75}
tau_nl:
  cmb_range: [30, 5000]
