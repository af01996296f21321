# A small, blind build of simulated skies, with a null test of each kind.
# cmblenslike build data/settings/null_tests.yaml --output tests.npz
blind: true
nside: 64
lmax: 128
splits:
  - &half
    beam: 60
    noise: {temperature: 1, contrast: 3}
  - *half
mask: {sky_fraction: 0.8, apodization: 600}
maps:
  smaller: {mask: {sky_fraction: 0.6, apodization: 600}}
  halves: {difference: splits}
lensing:
  cmb_range: [8, 128]
  bins: {edges: [4, 16, 32, 64]}
tau_nl: {estimator: temperature, cmb_range: [8, 128], range: [1, 20], modulated: 4}
reconstructions:
  tt: {like: lensing, estimator: temperature}
  pol: {like: lensing, estimator: polarization}
  low: {like: lensing, cmb_range: [8, 96]}
  cut: {like: tau_nl, maps: smaller}
  hardened: {like: tau_nl, hardened_against: point_sources}
  noise: {like: tau_nl, maps: halves}
simulations:
  count: 24
  input_lmax: 400
