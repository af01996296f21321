# pr4, 2018, or the path of another Planck lensing .dataset.
lensing: pr4
