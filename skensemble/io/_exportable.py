"""Which models have an exact counterpart in another format."""

from typing import Any

from skensemble._estimator.predicting import tree_ensemble
from skensemble._model.links import DistributionLink
from skensemble._model.trees import TreeEnsemble


def exportable(model: Any) -> TreeEnsemble:
    ensemble = tree_ensemble(model)
    if ensemble.formula.name is None:
        raise ValueError(
            f"{type(model).__name__} cannot be exported exactly: its prediction is a function of "
            "the trees' sum that the format lacks, as with your own loss or a log-normal mean."
        )
    return ensemble


def predicts_first(ensemble: TreeEnsemble) -> bool:
    """Whether the outputs are a distribution's parameters, the first of which gives its mean."""
    is_distribution = isinstance(ensemble.link, DistributionLink)
    return is_distribution and ensemble.formula.name in ("identity", "exp")
