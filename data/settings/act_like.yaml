# An analysis like ACT DR6's lensing (arXiv:2304.05202), on simulated maps. It is a job for a
# cluster, so ask first: cmblenslike build data/settings/act_like.yaml --output act_like.npz --dry-run
#
# The multipoles, the bins, the cut and the four splits are ACT's. The field, the noise and the
# foregrounds are rough stand-ins. For real maps, see "Maps from the ground" in the manual.
car: {resolution: 2, declination: [-60, 20], right_ascension: [-60, 90]}
lmax: 3000
pixel_window: true
splits:  # Together, 12 uK-arcmin.
  - &quarter
    beam: 1.4
    noise: {temperature: 24, knee: 1000, slope: 3, plateau: 10}
  - *quarter
  - *quarter
  - *quarter
mask: {apodization: 180}
stripes: {lx: 90, ly: 50}
foregrounds:
  radio: {kind: point_sources, count: 300000, power: 10}
  tsz: {kind: clusters, count: 50000, power: 4, profile: 2.5}
cmb:
  tt: &bins {range: [600, 2999], width: 50}
  te: *bins
  ee: *bins
lensing:
  cmb_range: [600, 3000]
  hardened_against: {profile: 2.5}
  bins:
    edges: [40, 66, 101, 145, 199, 264, 339, 426, 526, 638, 764]
simulations:
  count: 400
blind: true
