"""A joint CMB, lensing and tau_NL likelihood for cobaya."""
