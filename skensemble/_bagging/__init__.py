"""Bootstrap ensembles and their out-of-bag tools."""
