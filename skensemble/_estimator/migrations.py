"""What brings the attributes of an older format up to the next one, before records are rebuilt."""

from collections.abc import Callable
from typing import Any

from skensemble._runtime.records import rebuild

Attributes = dict[str, Any]


def _from_format_1(attributes: Attributes) -> Attributes:
    attributes = dict(attributes)
    # A number now turns early stopping on, so the old defaults must not count as one.
    old_default = 20 if "n_folds" in attributes else None if "preset" in attributes else 10
    if old_default and attributes.get("n_iter_no_change") == old_default:
        attributes["n_iter_no_change"] = "auto"
    if "_start_" in attributes:
        attributes["_unbalanced_start_"] = attributes["_start_"]
    if "oob_prediction_" in attributes:
        attributes |= {"_node_targets_": None, "_quantile_forest_": None}
    if encoder := attributes.get("_schema_"):
        lookups = tuple(lookup | {"counts": None} for lookup in encoder["lookups"])
        attributes["_schema_"] = encoder | {"lookups": lookups}
        attributes["feature_types_"] = rebuild(attributes["_schema_"]).types
    return attributes


#: By the format that each starts from.
MIGRATIONS: dict[int, Callable[[Attributes], Attributes]] = {1: _from_format_1}
