# A deep survey like CMB-S4, with iterative lensing and delensed spectra. It has no foregrounds, and
# is simulated without scatter in Planck's 2018 cosmology.
# cmblenslike forecast data/settings/deep_survey.yaml --output deep.npz
noise: {temperature: 1.414, beam: 1.7}
sky_fraction: 0.6
delensed: true
cmb:
  tt: {range: [30, 2999], width: 45}
  te: &to_5000 {range: [30, 4979], width: 55}
  ee: *to_5000
  bb: {edges: [30, 55, 80, 105, 130, 165, 200, 300, 450, 650, 900, 1200, 1600, 2000, 2500, 3000, 4000, 4980]}
lensing:
  iterative: true
  cmb_range: [30, 3000]
  polarization_range: [30, 4979]
  bins:
    edges: [30, 65, 95, 130, 170, 215, 265, 320, 380, 450, 530, 620, 720, 840, 980, 1140, 1320,
            1520, 1750, 2000, 2300, 2650, 3001]
