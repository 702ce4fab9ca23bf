"""Compilation, threads and seeds: what the kernels run on."""
