"""The tree engine: one format, its growers and its predictors."""
