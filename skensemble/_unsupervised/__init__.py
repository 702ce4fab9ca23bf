"""Ensembles that learn without a target."""
