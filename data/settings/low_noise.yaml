# A deep polarized survey from the ground in Planck's 2018 cosmology, simulated without scatter.
# cmblenslike forecast data/settings/low_noise.yaml --output data/low_noise.npz
noise: {temperature: 1, beam: 1.4}
sky_fraction: 0.4
cmb:
  tt: {range: [30, 2999], width: 45}
  te: {range: [30, 2999], width: 45}
  ee: {range: [30, 2999], width: 45}
  bb: {range: [30, 2999], width: 135}
lensing:
  estimator: minimum_variance
  cmb_range: [30, 3000]
  bins:
    edges: [8, 20, 40, 65, 95, 130, 170, 215, 265, 320, 380, 450, 530, 620, 720, 840, 980,
            1140, 1320, 1520, 1750, 2001]
tau_nl:
  cmb_range: [30, 3000]
  range: [2, 50]
templates:
  A_point_sources: point_sources
  beam_error: beam
