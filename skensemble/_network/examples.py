"""Rows as a network learns from them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, softmax

from skensemble._data.dataset import Dataset
from skensemble._data.target_sizes import deviations, without_outliers
from skensemble._runtime.jit import Array

#: What the outputs are: numbers, the log-odds of labels, or the scores of classes.
IDENTITY, LOGISTIC, SOFTMAX = range(3)

_LIMIT = 20  # Of a target, in standard deviations.


class Examples(NamedTuple):
    inputs: Array
    targets: Array  # A column for each output.
    weight: Array
    link: int


@dataclass(frozen=True)
class Outputs:
    """What a network's outputs stand for."""

    link: int
    centres: Array
    scales: Array

    @classmethod
    def of(cls, rows: Dataset) -> Self:
        y = rows.y.reshape(len(rows), -1)
        varies = np.ptp(y, axis=0) > 0  # A target that does not is predicted exactly.
        if rows.n_classes > 2:
            return cls(SOFTMAX, np.zeros(rows.n_classes), np.ones(rows.n_classes))
        if rows.n_classes:
            return cls(LOGISTIC, 1.0 * y[0] * ~varies, 1.0 * varies)
        rows = without_outliers(rows)
        y = rows.y.reshape(len(rows), -1)
        centres = y[0] + np.average(y - y[0], 0, rows.weight)
        return cls(IDENTITY, centres, deviations(y, rows.weight) * (np.ptp(y, axis=0) > 0))

    def examples(self, inputs: Array, rows: Dataset) -> Examples:
        y, weight = rows.y.reshape(len(rows), -1), rows.weight_or_ones()
        y = y == np.arange(rows.n_classes) if self.link == SOFTMAX else y
        arrays = (
            inputs,
            ((y - self.centres) / np.where(self.scales, self.scales, np.inf)).clip(-_LIMIT, _LIMIT),
            weight / weight.mean(),
        )
        return Examples._make([*(np.array(a, np.float32, order="C") for a in arrays), self.link])


def responses(outputs: Array, link: int) -> Array:
    outputs = outputs.astype(float)
    return expit(outputs) if link == LOGISTIC else softmax(outputs, 1) if link else outputs
