"""The versioned state that both pickles and model files carry.

It is the estimator's attributes, with our records flattened. To change any attribute or record
that a released version wrote, raise `FORMAT` and bring older states up to date in `read_state`.
"""

from typing import Any

from skensemble._runtime.records import flatten, rebuild

FORMAT = 1


def write_state(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "attributes": flatten(attributes)}


def read_state(state: dict[str, Any]) -> dict[str, Any]:
    check_format(state.get("format"))
    return rebuild(state["attributes"])


def check_format(version: Any) -> None:
    if version not in range(1, FORMAT + 1):
        raise ValueError(
            f"The model was saved in format {version}, and this version of skensemble reads up to "
            f"format {FORMAT}. Upgrade skensemble."
        )
