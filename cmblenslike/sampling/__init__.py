"""Sampling with a checked surrogate for CAMB."""

from cmblenslike.sampling.theory import CambSurrogate

__all__ = ["CambSurrogate"]
