"""Rows in binned or sorted form, and their sums per bin."""
