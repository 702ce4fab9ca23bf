"""Fitted neural networks, whose responses are averaged."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skensemble._data.coordinates import Coordinates
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder
from skensemble._data.scaling import Scaling
from skensemble._network.examples import Outputs, responses
from skensemble._network.layers import Network
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool, even_slices

_ROWS_AT_ONCE = 20_000
_STEPS = 512  # In a standard deviation.


@dataclass(frozen=True)
class NetworkInputs:
    """Each number comes twice: by its rank, which spreads out a skewed column, and scaled."""

    coordinates: Coordinates
    scaling: Scaling

    @classmethod
    def learn(cls, train: Dataset, targets: Array) -> Self:
        assert train.binned
        bins = train.binned.bins
        coordinates = Coordinates.learn(train, bins, targets - targets.mean(axis=0))
        is_number = ~bins.categorical & (np.diff(bins.starts) > 3)
        numbers = np.intersect1d(np.array(coordinates.columns, np.intp), np.flatnonzero(is_number))
        return cls(coordinates, Scaling.of_numbers(train.matrix, train.rows, numbers))

    def of(self, rows: Dataset) -> Array:
        # Rounded, the scaled numbers are the same whatever a column's unit does to its last bits.
        scaled = (self.scaling.numbers_of(rows.matrix, rows.rows) * _STEPS).round() / _STEPS
        return np.hstack([self.coordinates.of(rows.matrix, rows.rows), scaled], dtype=np.float32)


@dataclass(frozen=True)
class NetworkEnsemble:
    encoder: DataEncoder
    inputs: NetworkInputs
    outputs: Outputs
    networks: list[Network]

    def responses(self, rows: Dataset, pool: ThreadPool) -> Array:
        """Return predictions, or the probabilities of classes or of each label's second."""
        outputs, blocks = self.outputs, []
        for part in even_slices(len(rows), -(-len(rows) // _ROWS_AT_ONCE)):
            inputs = self.inputs.of(rows.take(part))
            found = [own(inputs, pool)[:, : outputs.scales.size] for own in self.networks]
            blocks.append(sum(responses(own, outputs.link) for own in found) / len(found))
        return outputs.centres + outputs.scales * np.vstack(blocks)
