"""A fitted model seen as a sum of trees: what explanations and exports work from."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skensemble._data.encoder import DataEncoder
from skensemble._runtime.jit import Array
from skensemble._tree.format import Trees


@dataclass(frozen=True)
class TreeSum:
    """The raw scores are ``start + scale * Σ trees``. The prediction is ``link(stretch * raw)``."""

    trees: Trees
    encoder: DataEncoder
    start: Array
    scale: float = 1.0
    #: "identity", "exp", "logistic" or "softmax"; or None if it is not one of those.
    link: str | None = "identity"
    stretch: float = 1.0
    bounds: Array | None = None  # On the raw scores, before the link.

    @property
    def predicts_first(self) -> bool:
        """Whether the outputs are a distribution's parameters, the first giving its mean."""
        return self.bounds is not None and self.link in ("identity", "exp")

    def first_output(self) -> Self:
        trees = Trees.join([self.trees[k : k + 1] for k in np.flatnonzero(self.trees.outputs == 0)])
        return replace(self, trees=trees, start=self.start[:1], bounds=None)


def tree_sum(model: Any) -> TreeSum:
    if hasattr(model, "_check_fitted"):
        model._check_fitted()
    found = (
        model._tree_sum() if all(hasattr(model, n) for n in ("_predictor_", "_tree_sum")) else None
    )
    if found is None:
        raise TypeError(
            f"This needs a sum or mean of skensemble's own trees, which {type(model).__name__} is "
            "not. Stacks, blends, ensembles of other estimators and AdaBoost.R2's median are not."
        )
    return found


def exportable(model: Any) -> TreeSum:
    """Return the model as a sum of trees, or say why it has no exact counterpart elsewhere."""
    total = tree_sum(model)
    if total.link is None:
        raise ValueError(
            f"{type(model).__name__} cannot be exported exactly: its prediction is a function of "
            "the trees' sum that the format lacks, as with your own loss or a log-normal mean."
        )
    return total
