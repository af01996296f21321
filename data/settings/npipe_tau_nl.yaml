# The baseline analysis of Marzouk, Lewis and Carron (arXiv:2205.14408): the minimum-variance
# modulation across the A and B splits of Planck's NPIPE maps, cleaned by SMICA.
#
# Those maps were not available to us. This file has only been run on small simulated files with
# the same layout, and the noise levels, the mask's taper and the file names are ours to replace.
# Link your files into a folder npipe/ beside this one. It is a job for a cluster.
nside: 2048
lmax: 2048
pixel_window: true
# The noise of these maps is not white. The levels below only set the filters' weights: the
# simulations carry the real noise, and the observer's motion too.
mismatch_allowed: noise
splits:
  - beam: 5
    noise: {temperature: 45, polarization: 70}
    data: {file: npipe/A/data.fits, unit: K, polarization_convention: COSMO}
    simulations:
      files: npipe/A/cmb_%04d.fits
      noise: npipe/A/noise_%04d.fits
      unit: K
      polarization_convention: COSMO
  - beam: 5
    noise: {temperature: 45, polarization: 70}
    data: {file: npipe/B/data.fits, unit: K, polarization_convention: COSMO}
    simulations:
      files: npipe/B/cmb_%04d.fits
      noise: npipe/B/noise_%04d.fits
      unit: K
      polarization_convention: COSMO
mask:
  map: npipe/mask.fits  # That of the lensing analysis, which keeps 67% of the sky.
  apodization: 15       # The optimal filter does not use the taper.
filter:
  kind: optimal
  # For frequency maps, project out dust: templates: [npipe/857.fits]
tau_nl:
  estimator: minimum_variance
  joint_filter: false
  across_splits: true
  cmb_range: [100, 2018]
  range: [1, 50]
  modulated: 60
simulations:
  first: 200
  count: 600
  power_matching: 30
