"""The constant that makes a model with a log link predict the total of its training rows.

Shrinkage, penalties and the gamma and Tweedie losses themselves all leave that total short.
"""

import math

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.exact import target_sums
from skensemble._runtime.jit import Array

_LARGEST_LOG = 400.0  # Times any weight, it is still a float.


def totals_of(rows: Dataset, raw: Array) -> Array:
    """Return the observed and the predicted total. They are exact, so those of parts add up."""
    predicted = np.exp(np.minimum(raw, _LARGEST_LOG))
    return np.array([target_sums(y, rows.weight, 0)[1] for y in (rows.y, predicted)], object)


def balancing_shift(totals: Array) -> float:
    observed, predicted = totals
    return math.log(observed / predicted) if observed and predicted else 0.0
