"""What all estimators share: parameters, the steps around a fit, and tags."""
