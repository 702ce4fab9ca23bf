"""What ensembles of trees and of other estimators have in common."""

from dataclasses import replace
from typing import Any

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder
from skensemble._model.estimators import EstimatorEnsemble, EstimatorStage
from skensemble._model.links import Link
from skensemble._model.trees import TreeEnsemble, TreeStage
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool

Stage = TreeStage | EstimatorStage
Ensemble = TreeEnsemble | EstimatorEnsemble


def ensemble_of(
    stages: list[Any],
    encoder: DataEncoder | None,
    baseline: Array,
    link: Link,
    averages: bool = False,
) -> Ensemble:
    if encoder is None:
        return EstimatorEnsemble(stages, baseline, link, averages)
    return replace(TreeEnsemble.of(stages, encoder, baseline, link), averages=averages)


def output_of(stage: Stage, rows: Dataset, n_outputs: int, pool: ThreadPool) -> Array:
    """Return what one stage says of some rows."""
    output = np.zeros((len(rows), n_outputs))
    stage.add_to(output, rows, pool)
    return output
