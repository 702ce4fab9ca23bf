"""A small neural network: the learner that errs most unlike trees."""
