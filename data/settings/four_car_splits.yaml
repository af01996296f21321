# Four CAR splits from files. Put this file beside them, since its paths are relative to it.
# `python validation/pixell_survey.py FOLDER` writes simulated files with these names.
#
# The analysis is that of act_like.yaml, but it ends at l = 1200, since those pixels are 5 arcmin.
car: mask.fits
lmax: 1200
pixel_window: true
deboosted: true  # Those files lack the observer's motion. For real maps, give simulations.doppler.
splits:
  - data: set0_map.fits
    beam: set0_beam.txt
    noise: {variance: {file: set0_ivar.fits, inverse: true}, knee: 1000, slope: 3, plateau: 10}
  - data: set1_map.fits
    beam: set1_beam.txt
    noise: {variance: {file: set1_ivar.fits, inverse: true}, knee: 1000, slope: 3, plateau: 10}
  - data: set2_map.fits
    beam: set2_beam.txt
    noise: {variance: {file: set2_ivar.fits, inverse: true}, knee: 1000, slope: 3, plateau: 10}
  - data: set3_map.fits
    beam: set3_beam.txt
    noise: {variance: {file: set3_ivar.fits, inverse: true}, knee: 1000, slope: 3, plateau: 10}
mask: {map: mask.fits, apodization: 0}  # It has its own tapers, at the edge and the source holes.
stripes: {lx: 90, ly: 50}
foregrounds:
  radio: {kind: point_sources, count: 300000, power: 10}
  tsz: {kind: clusters, count: 50000, power: 4, profile: 2.5}
cmb:
  tt: &bins {range: [600, 1199], width: 50}
  te: *bins
  ee: *bins
lensing:
  cmb_range: [600, 1200]
  hardened_against: {profile: 2.5}
  bins:
    edges: [40, 66, 101, 145, 199, 264, 339, 426, 526, 638, 764]
tau_nl: {estimator: temperature, cmb_range: [600, 1200], range: [2, 10], modulated: 8}
simulations:
  count: 40
