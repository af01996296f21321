# A small simulated survey from the ground: four splits in CAR pixels, with the atmosphere's
# noise, a cut of stripes, and foregrounds against which the lensing estimator is hardened.
# cmblenslike build data/settings/small_ground.yaml --output ground.npz
car: {resolution: 8, declination: [-50, 0], right_ascension: [-90, 90]}
lmax: 800
pixel_window: true
splits:  # Together, 2 uK-arcmin.
  - &quarter
    beam: 5
    noise: {temperature: 4, knee: 200, slope: 3}
  - *quarter
  - *quarter
  - *quarter
mask: {apodization: 240}
stripes: {lx: 20, ly: 10}
foregrounds:
  radio: {kind: point_sources, count: 300000, power: 10}
cmb:
  tt: &bins {range: [100, 799], width: 50}
  te: *bins
  ee: *bins
lensing:
  cmb_range: [100, 800]
  hardened_against: point_sources
  bins:
    edges: [20, 80, 150, 256]
simulations:
  count: 40
