"""How what the matrix's columns earn, in importances or Shapley values, goes to the table's.

The *players* are the table's columns, each with all that is derived from it alone; then each pair
that has a target encoding; and last each direction.
"""

import numpy as np

from skensemble._data.directions import Directions
from skensemble._data.encoder import DataEncoder
from skensemble._runtime.jit import Array


def _origins(encoder: DataEncoder) -> tuple[list[tuple[int, ...]], int]:
    """Return the origins of the columns before the directions, and the number of those."""
    origins = encoder.origins
    n_directions = sum(len(own.origins) for own in encoder.derived_of(Directions))
    return origins[: len(origins) - n_directions], n_directions


def players_of(encoder: DataEncoder) -> Array:
    """Return the player of each column of the matrix."""
    origins, n_directions = _origins(encoder)
    numbers = {origin: player for player, origin in enumerate(dict.fromkeys(origins))}
    return np.array([*map(numbers.get, origins), *range(len(numbers), len(numbers) + n_directions)])


def share_out(encoder: DataEncoder, amounts: Array, scaled: Array | None = None) -> Array:
    """Turn rows × players × anything into rows × the table's columns × the same.

    A pair shares evenly. A direction shares by the rows' `scaled` values, if they are given.
    """
    origins, shares = [*dict.fromkeys(_origins(encoder)[0])], amounts[:, : encoder.n_columns].copy()
    for player in range(encoder.n_columns, len(origins)):
        shares[:, list(origins[player])] += amounts[:, [player]] / len(origins[player])
    for own in encoder.derived_of(Directions):
        columns = own.scaling.numbers
        values = np.zeros((len(amounts), columns.size)) if scaled is None else scaled
        shares[:, columns] += own.share_out(amounts[:, len(origins) :], values)
    return shares
