"""A fitted `TableEncoder`."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from skensemble._data.encoder import DataEncoder
from skensemble._data.matrix import Matrix
from skensemble._data.scaling import Scaling

#: XGBoost or LightGBM refuses a column with one of these in its name.
_SAFE = str.maketrans('[]{}:,"', "()()___") | {ord("<"): "lt"}


@dataclass(frozen=True)
class Encoding:
    encoder: DataEncoder
    scaling: Scaling | None  # None for trees.

    def apply(self, matrix: Matrix) -> Any:
        return self.scaling.apply(matrix) if self.scaling else matrix.unwrap().astype(float)

    def names(self, labels: list[str]) -> list[str]:
        """Name the output's columns, given the names of the table's."""
        derived = [name for own in self.encoder.derived for name in own.names(labels)]
        names = [*labels, *(re.sub(":? ", "_", name).translate(_SAFE) for name in derived)]
        if scaling := self.scaling:
            columns = self.encoder.columns
            names = [
                *np.array(names, object)[scaling.numbers],
                *(f"{names[j]}_missing" for j in scaling.flagged),
                *(
                    f"{names[j]}_{(*columns[j].categories, 'other')[k].translate(_SAFE)}"
                    for j, k in scaling.categories
                ),
            ]
        return _made_unique(names)


def _made_unique(names: list[str]) -> list[str]:
    unique: dict[str, None] = {}
    for name in names:
        while name in unique:
            name += "_"
        unique[name] = None
    return list(unique)
