"""Spectra in, spectra out. Imports nothing else of ours."""
