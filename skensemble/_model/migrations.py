"""What brings a saved state up to the next format. These steps see only plain data.

Format 1 was an estimator's whole ``__dict__``, with our objects in it as tagged dicts.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from skensemble.losses._log_loss import LogLoss
from skensemble.losses._squared import SquaredError

TAG = "skensemble record"

State = dict[str, Any]

_PRIVATE_ESTIMATORS = ("smoother", "smoother regressor", "log pool", "linear pool")
#: Records that only have a new tag or new keys.
_RENAMED = {
    "field": ("column", {"levels": "categories"}),
    "lookup": ("target encoding", {"fields": "columns"}),
    "schema": ("encoder", {"fields": "columns", "lookups": "derived"}),
    "trees": ("trees", {"level_sets": "category_sets"}),
    "hosted": ("fitted estimator", {}),
    "bumps": ("rbf expansion", {"heights": "coefficients"}),
    "calibration": ("scaled residuals", {}),
}
#: Public attributes that now follow from the model.
_DERIVED = ("estimators_", "final_estimator_", "distribution_", "stack_method_")
_NODE = [("threshold", "f8"), ("feature", "i4"), ("left", "i4")]
_NODE += [("category_set", "i4"), ("missing_left", "i4")]


def map_items(convert: Callable[[Any], Any], value: Any) -> Any:
    """Convert what is in a list, tuple or dict. Return anything else as it is."""
    if type(value) is dict:
        return {key: convert(item) for key, item in value.items()}
    return type(value)(map(convert, value)) if type(value) in (list, tuple) else value


def _record(tag: str, **values: Any) -> State:
    return {TAG: tag, **values}


def _from_format_1(state: State) -> State:
    old = _renamed(state["attributes"])
    public = {k: v for k, v in old.items() if not k.startswith("_") and k not in _DERIVED}
    parameters = {k: v for k, v in public.items() if not k.endswith("_")}
    # A number now turns early stopping on, so the old defaults must not count as one.
    old_default = 20 if "n_folds" in old else None if "preset" in old else 10
    if old_default and old.get("n_iter_no_change") == old_default:
        parameters["n_iter_no_change"] = "auto"
    if "n_iter_no_change" in old:
        parameters["validation_splitter"] = None
    if "distribution" in old or ("loss" in old and "subsample" in old):
        parameters["offset_column"] = None
    if "oob_importance" in old and "estimator" in old:
        parameters |= {"max_features": 1.0, "bootstrap_features": False}
    if "line_search" in old:
        parameters |= {"min_impurity_decrease": 0.0, "min_samples_split": 2, "tol": None}
        parameters["init"] = None
    if "line_search" in old and "quantile" in old:
        parameters["alpha"] = None
    if "splitter" in old:
        parameters |= {"min_impurity_decrease": 0.0, "ccp_alpha": 0.0, "monotonic_cst": None}
        parameters.setdefault("criterion", "squared_error")
    if "oob_importance" in old:
        parameters["oob_score"] = True
    if "oob_importance" in old and not old["bootstrap"] and old["max_samples"] is None:
        parameters["max_samples"] = 0.632  # What None meant. Now it is all rows.
        old |= {"_signature_": None} if "_signature_" in old else {}
    if "preset" in old:
        parameters["sampling_method"] = "auto"
    if "preset" in old and "loss" in old:
        parameters |= {"multi_strategy": "auto", "oblique_splits": "auto"}
    if (
        "_signature_" in old
        or "_roster_" in old
        or ("preset" in old and "loss" in old and "_loss_" in old)
    ):
        public["n_outputs_"] = 1
    return {
        "format": 2,
        "parameters": parameters,
        "attributes": {k: v for k, v in public.items() if k.endswith("_")},
        "other": {k: v for k, v in old.items() if k.startswith("_") and not k.endswith("_")},
    } | _parts(old)


def _renamed(value: Any) -> Any:
    tag = value.get(TAG) if type(value) is dict else None
    if tag in _PRIVATE_ESTIMATORS:
        attributes = {key: item for key, item in value.items() if key != TAG}
        return _record(str(tag), state={"format": 1, "attributes": attributes})
    value = map_items(_renamed, value)
    if tag not in _RENAMED:
        return value
    new_tag, keys = _RENAMED[tag]
    value = {keys.get(key, key): item for key, item in value.items()} | {TAG: new_tag}
    if tag == "trees":
        value["nodes"] = value["nodes"].view(_NODE)
    return value | ({"counts": None} if tag == "lookup" else {})


def _parts(old: State) -> State:
    """Each kind of estimator is known by an attribute that only it had once fitted."""
    if "_loss_" in old:
        checkpoint = _checkpoint(old, baseline=old["_start_"], scored_loss=old.get("_judged_loss_"))
        link = _record("loss link", loss=old["_loss_"], stretch=1.0)
        return {"model": _ensemble(old, [], old["_start_"], link), "checkpoint": checkpoint}
    for name, parts in [
        ("_rule_", _natural),
        ("estimator_weights_", _adaboost),
        ("_signature_", _bagging),
        ("_roster_", _stack),
        ("_bumps_", _kernel),
    ]:
        if name in old:
            return parts(old)
    return {}


def _checkpoint(old: State, **known: Any) -> State:
    unknown = dict.fromkeys(["baseline", "scored_loss", "signature"])
    return _record("checkpoint", seed=old["_seed_"], **unknown | known)


def _ensemble(
    old: State, terms: list[Any], baseline: Any, link: State, averages: bool = False
) -> State:
    shared = {"baseline": baseline, "link": link, "averages": averages}
    if old["_schema_"] is None:
        stages = [_record("stage", terms=own) for own in terms]
        return _record("estimator ensemble", stages=stages, **shared)
    trees = old["_predictor_"]["trees"]
    starts = old.get("_round_starts_", np.arange(len(trees["starts"])))
    return _record(
        "tree ensemble", encoder=old["_schema_"], trees=trees, stage_starts=starts, **shared
    )


def _term(member: State, method: str = "predict", **known: Any) -> State:
    usual = {"output": 0, "limit": np.inf, "factor": 1.0, "columns": None}
    return _record("term", member=member, method=method, **usual | known)


def _identity() -> State:
    return _record("loss link", loss=SquaredError(), stretch=1.0)


def _natural(old: State) -> State:
    link = _record("distribution link", distribution=old["distribution_"], bounds=old["_bounds_"])
    terms = [
        [_term(t["hosted"], output=t["output"], limit=t["limit"], factor=t["factor"]) for t in own]
        for own in old.get("_terms_", ())
    ]
    parts = {"model": _ensemble(old, terms, old["_start_"], link)}
    if "_levels_" in old:
        shift = np.zeros(old["_start_"].size)
        parts["quantiles"] = _record("distribution quantiles", scores=old["_levels_"], shift=shift)
    return parts


def _adaboost(old: State) -> State:
    members = old.get("_members_", ())
    if "classes_" not in old:
        summed = _ensemble(old, [[_term(m["hosted"])] for m in members], np.zeros(1), _identity())
        return {
            "model": _record("median ensemble", members=summed, weights=old["estimator_weights_"])
        }
    terms = [
        [_record("vote term", member=m["hosted"], smoothing=m["smoothing"], factor=m["factor"])]
        for m in members
    ]
    baseline = np.zeros(len(old["classes_"]) if len(old["classes_"]) > 2 else 1)
    link = _record("loss link", loss=LogLoss(), stretch=2.0)
    return {"model": _ensemble(old, terms, baseline, link)}


def _bagging(old: State) -> State:
    terms = [[_term(member, old["_method_"])] for member in old.get("_hosted_", ())]
    baseline = np.zeros(len(old.get("classes_", [0])))
    parts = {
        "model": _ensemble(old, terms, baseline, _identity(), averages=True),
        "checkpoint": _checkpoint(old, signature=old["_signature_"]),
    }
    if "_calibration_" in old:
        parts["quantiles"] = _record(
            "bagging quantiles",
            residuals=old["_calibration_"],
            bounds=old["_range_"],
            node_targets=None,
            forest=_record("deferred", value=None),
        )
    return parts


def _stack(old: State) -> State:
    members = [
        _record("member", name=name, method=method, model=model)
        for (name, method), model in zip(old["_methods_"].items(), old["_models_"])
    ]
    final = {"final": old.get("_final_"), "columns": old.get("_names_")}
    passthrough = old.get("_passthrough_", False)
    stack = _record(
        "stack",
        members=members,
        names=old["_roster_"],
        passthrough=passthrough,
        n_targets=1,
        **final,
    )
    return {"model": stack}


def _kernel(old: State) -> State:
    model = _record(
        "kernel model",
        encoder=old["_schema_"],
        coordinates=old["_axes_"],
        mean=old["_mean_"],
        expansion=old["_bumps_"],
        sharpness=old.get("_sharpness_", 1.0),
    )
    return {"model": model}


#: By the format that each starts from.
MIGRATIONS: dict[int, Callable[[State], State]] = {1: _from_format_1}
