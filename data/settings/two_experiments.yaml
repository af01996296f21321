# A satellite like Planck and a deeper survey inside its sky, simulated without scatter.
# cmblenslike forecast data/settings/two_experiments.yaml --output two.npz
experiments:
  - name: space
    noise: {temperature: 35, polarization: 55, beam: 5}
    sky: 0.67
    cmb:
      tt: &space_bins {range: [30, 2009], width: 45}
      te: *space_bins
      ee: *space_bins
    lensing:
      cmb_range: [100, 2048]
      bins: {edges: [8, 41, 85, 130, 220, 310, 401]}
  - name: ground
    noise: {temperature: 8, beam: 1.4}
    sky: 0.25
    cmb:
      tt: &ground_bins {range: [600, 2999], width: 50}
      te: *ground_bins
      ee: *ground_bins
    lensing:
      cmb_range: [600, 3000]
      bins: {edges: [40, 100, 200, 340, 530, 760, 1100]}
    templates: {A_point_sources: point_sources}
overlaps:
  - {between: [space, ground], fraction: 0.22}
