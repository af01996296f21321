"""Sampling with a checked surrogate for CAMB."""
