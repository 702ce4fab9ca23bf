"""Newton boosting on rows that are never in one place: what the disk and Dask routes share."""
