"""The boosting loop and the algorithms that run on it."""
