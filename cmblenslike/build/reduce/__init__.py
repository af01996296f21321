"""From the stored spectra of every sky to bandpowers and their covariance."""
