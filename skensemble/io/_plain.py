"""Parameters in types that a model file can hold."""

import copy
from collections.abc import KeysView
from pathlib import PurePath
from typing import Any

from sklearn.base import BaseEstimator

from skensemble._estimator.base import BaseEnsemble
from skensemble._model.migrations import map_items


def with_plain_parameters(value: Any) -> Any:
    """Return a shallow copy of a model, with lists for the likes of ``df.columns``, and no paths.

    Only our estimators and scikit-learn's are looked into, as others may rely on those types.
    """
    if isinstance(value, range | KeysView):
        return list(value)
    if isinstance(value, PurePath):
        return str(value)
    module = type(value).__module__
    if module.startswith(("pandas", "polars")) and len(getattr(value, "shape", ())) == 1:
        return list(value)
    is_sklearns = isinstance(value, BaseEstimator) and module.startswith("sklearn.")
    if is_sklearns or isinstance(value, BaseEnsemble) or module.startswith("skensemble._model."):
        twin = copy.copy(value)
        vars(twin).update(with_plain_parameters(vars(value)))
        return twin
    return map_items(with_plain_parameters, value)
