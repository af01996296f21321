# The Simons Observatory's large telescope at its baseline depth (arXiv:1808.07445), and Planck on
# the rest of its clean sky, simulated without scatter in Planck's 2018 cosmology.
# cmblenslike forecast data/settings/simons_observatory.yaml --output simons.npz
experiments:
  - name: so
    sky: 0.4
    noise:
      # Version 3.1.1 of the observatory's noise model. Each pair is for T and for polarization.
      channels:
        - {frequency: 27, temperature: 71, beam: 7.4, knee: [320, 700], slope: &slope [3.5, 1.4]}
        - {frequency: 39, temperature: 36, beam: 5.1, knee: [320, 700], slope: *slope}
        - {frequency: 93, temperature: 8.0, beam: 2.2, knee: [1500, 700], slope: *slope}
        - {frequency: 145, temperature: 10, beam: 1.4, knee: [2730, 700], slope: *slope}
        - {frequency: 225, temperature: 22, beam: 1.0, knee: [5080, 700], slope: *slope}
        - {frequency: 280, temperature: 54, beam: 0.9, knee: [5110, 700], slope: *slope}
        # Planck gives this part of the sky its large scales, which the atmosphere hides.
        - {frequency: 100, temperature: 77, polarization: 118, beam: 9.7}
        - {frequency: 143, temperature: 33, polarization: 70, beam: 7.2}
        - {frequency: 217, temperature: 47, polarization: 105, beam: 4.9}
        - {frequency: 353, temperature: 154, polarization: 439, beam: 4.9}
    foregrounds: [tsz, ksz, cib, radio, dust]
    cmb:
      tt: &so_bins {range: [40, 2999], width: 40}
      te: *so_bins
      ee: {range: [40, 4999], width: 40}
    lensing:
      cmb_range: [40, 3000]
      polarization_range: [40, 5000]
      bins:
        edges: [8, 20, 40, 65, 95, 130, 170, 215, 265, 320, 380, 450, 530, 620, 720, 840, 980,
                1140, 1320, 1520, 1750, 2001]
  - name: planck
    sky: 0.27  # With the other 0.4, the 0.67 that Planck's own analysis uses.
    noise: {temperature: 35, polarization: 55, beam: 5}
    cmb:
      tt: &planck_bins {range: [30, 2029], width: 40}
      te: *planck_bins
      ee: *planck_bins
    lensing:
      cmb_range: [100, 2048]
      bins: {edges: [8, 41, 85, 130, 175, 220, 265, 310, 355, 401]}
overlaps:
  - {between: [so, planck], fraction: 0}
