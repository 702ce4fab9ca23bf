"""Another estimator's predictions, as the raw scores that a booster starts from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from skensemble._model.estimators import FittedEstimator
from skensemble._model.links import LossLink, squeezed
from skensemble._model.running_sum import check_offset
from skensemble._runtime.jit import Array

_TINY = np.finfo(float).eps


@dataclass(frozen=True)
class InitialModel:
    member: FittedEstimator
    link: LossLink
    n_outputs: int

    def scores(self, X: Any, offset: Array | None) -> Array:
        """Return the raw scores that the link turns into the predictions, plus any offset."""
        found = self.member.response("predict_proba" if self.member.n_classes else "predict", X)
        formula = self.link.formula(self.n_outputs)
        if formula.name == "softmax":
            logs = np.log(found.clip(_TINY))
            found = logs - logs.mean(axis=1, keepdims=True)
        elif formula.name == "logistic":
            found = logit(found[:, -1:].clip(_TINY, 1 - _TINY)) / formula.stretch
        elif formula.name == "exp":
            found = np.log(np.where(found > 0, found, np.nan))
        elif formula.name is None:
            raise ValueError("init needs a loss whose link is the identity, the log or the logit.")
        if not np.isfinite(found).all():
            raise ValueError("init must predict finite numbers, and with a log link positive ones.")
        if offset is not None:
            check_offset(self.n_outputs)
            found = found + offset[:, None]
        return squeezed(found + np.zeros(self.n_outputs))  # Quantiles all start from one score.
