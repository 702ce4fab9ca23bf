"""An offset that is a column of X."""

from typing import Any

import numpy as np

from skensemble._data.encoder import ColumnEncoding
from skensemble._data.table import Table
from skensemble._data.target import read_numbers


def offset_from(table: Table, position: int | None, given: Any) -> Any:
    """Return the offset in a column of the table, or if there is none, the one that is given."""
    if position is None:
        return given
    if given is not None:
        raise ValueError("With offset_column, the offset is in X. Do not pass one as well.")
    name = table.name(position)
    values = np.broadcast_to(
        ColumnEncoding().encode(table.column(position, False), name), table.shape[:1]
    )
    return read_numbers(values, f"The offset column {name!r}", table.shape[0])
