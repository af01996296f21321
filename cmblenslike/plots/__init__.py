"""Figures of data sets, builds and chains."""
