"""The versioned state that both pickles and model files carry.

It is the estimator's attributes, with our records flattened. To change any attribute or record
that a released version wrote, raise `FORMAT` and add a step to `migrations.py`.
"""

from typing import Any

from skensemble._estimator.migrations import MIGRATIONS
from skensemble._runtime.records import flatten, rebuild

FORMAT = 2


def write_state(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "attributes": flatten(attributes)}


def read_state(state: dict[str, Any]) -> dict[str, Any]:
    check_format(state.get("format"))
    attributes = state["attributes"]
    for version in range(state["format"], FORMAT):
        attributes = MIGRATIONS[version](attributes)
    return rebuild(attributes)


def check_format(version: Any) -> None:
    if version not in range(1, FORMAT + 1):
        raise ValueError(
            f"The model was saved in format {version}, and this version of skensemble reads up to "
            f"format {FORMAT}. Upgrade skensemble."
        )
