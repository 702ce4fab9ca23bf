"""Training on a table that does not fit in memory. It needs the ``disk`` extra."""

from skensemble.disk._fit import fit

__all__ = ["fit"]
