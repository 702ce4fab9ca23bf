"""Ensembles built on out-of-fold predictions."""
