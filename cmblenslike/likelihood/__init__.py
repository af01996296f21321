"""Gaussian and Hamimeche-Lewis blocks, and the cobaya classes over them."""
