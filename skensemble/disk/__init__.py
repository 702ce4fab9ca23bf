"""Training on a table that does not fit in memory. It needs the ``disk`` extra."""

from skensemble._runtime.records import make_public
from skensemble.disk._fit import fit

__all__ = ["fit"]
make_public(globals())
