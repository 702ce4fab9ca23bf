"""Fitted models as plain objects, and the format in which they are saved."""
