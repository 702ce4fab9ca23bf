"""Fitting and querying other people's estimators."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skensemble._data.dataset import NO_MATRIX, Dataset
from skensemble._data.holdout import hold_out
from skensemble._data.pipelines import unwrap
from skensemble._data.table import count_rows, is_every_row, is_raw, take_rows
from skensemble._estimator.base import BaseEnsemble
from skensemble._estimator.eval_sets import fit_with_eval_set, last_step, wants_eval_set
from skensemble._model.estimators import FittedEstimator, FittedMultiLabel, FittedPerTarget
from skensemble._runtime.jit import Array

# libsvm and liblinear draw from one generator per process, so their fits must take turns.
_SHARED_GENERATOR = threading.RLock()
_EVAL_FRACTION = 0.1
_MAX_REPEATS = 4  # For a member that takes no weights. More would swell its table.


@dataclass(frozen=True)
class MemberData:
    """Rows for a member to learn from."""

    X: Any
    y: Array  # Numbers, or positions in `classes`. Several targets have a column each.
    classes: Array | None = None
    weight: Array | None = None
    groups: Array | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    units: Array | None = None  # A number that each row shares with its copies.

    @classmethod
    def of(cls, rows: Dataset) -> "MemberData":
        return cls(rows.features(), rows.y, rows.classes, rows.weight, rows.groups)

    @property
    def n_targets(self) -> int:
        return self.y.shape[1] if self.y.ndim == 2 else 1

    def as_dataset(self) -> Dataset:
        rows = np.arange(len(self.y))
        return Dataset(self.X, NO_MATRIX, rows, self.y, self.weight, classes=self.classes)

    def take(self, rows: Array) -> "MemberData":
        if is_every_row(rows, len(self.y)):
            return self
        per_row = self.weight, self.groups, self.units
        weight, groups, units = (None if a is None else a[rows] for a in per_row)
        metadata = pick_rows(self.metadata, rows, len(self.y))
        return MemberData(
            take_rows(self.X, rows), self.y[rows], self.classes, weight, groups, metadata, units
        )


def pick_rows(metadata: Mapping[str, Any], rows: Array, n_rows: int) -> dict[str, Any]:
    """Select rows of the values that have one entry per row, and pass the rest whole."""

    def pick(values: Any) -> Any:
        is_sequence = isinstance(values, list | tuple) or len(getattr(values, "shape", ())) > 0
        return take_rows(values, rows) if is_sequence and count_rows(values) == n_rows else values

    return {name: pick(values) for name, values in metadata.items()}


def fit_member(member: Any, data: MemberData, key: int) -> Any:
    """Fit an unfitted member. If it takes no weights, rows are repeated or resampled instead.

    If it takes only one target and there are several, each gets a copy of it.
    """
    if data.y.ndim == 2 and not fits_all_targets(member, data):
        columns = [replace(data, y=own) for own in data.y.T]
        return FittedPerTarget([_fit_one(clone(member), own, key) for own in columns])
    return _fit_one(member, data, key)


def fits_all_targets(member: Any, data: MemberData) -> bool:
    """Whether a member, and each step in it that learns from y, can take all the targets."""
    if any(map(_learns_from_one_target, parts_of(member)[1:])):
        return False
    tags = get_tags(member)
    if tags.classifier_tags is None or not tags.target_tags.single_output:
        return tags.target_tags.multi_output
    # Some refuse a label that no row has, or that all have.
    has_both = isinstance(member, BaseEnsemble) or bool(np.ptp(data.y, axis=0).all())
    return tags.classifier_tags.multi_label and has_both


def _learns_from_one_target(step: Any) -> bool:
    if not (isinstance(step, TransformerMixin) and isinstance(step, BaseEstimator)):
        return False
    tags = get_tags(step).target_tags  # A selector's say that it can do without y.
    return (tags.required or isinstance(step, SelectorMixin)) and not tags.multi_output


def _fit_one(member: Any, data: MemberData, key: int) -> Any:
    if data.weight is not None and not _accepts_weights(member):
        data = replace(data, weight=None)
    elif data.weight is not None and not _keyword(member, "sample_weight"):
        data = data.take(_resample(data.weight, key))
    y, seen, classes = data.y, None, data.classes
    if classes is not None and y.ndim == 1 and not is_regressor(member):
        seen, y = np.unique(y, return_inverse=True)
        if seen.size == 1:
            return FittedEstimator(DummyClassifier().fit(data.X, y), len(classes), seen)
        if not _needs_positions(member):  # Its settings may name labels.
            y = classes[data.y]
    # A fold or a draw may hold a single group, in which the member can only hold out rows.
    groups = data.groups if data.groups is not None and np.ptp(data.groups) else None
    extra = row_keywords(member, data.weight, groups)
    lock = _SHARED_GENERATOR if _shares_generator(member) else contextlib.nullcontext()
    with lock, advising(member, data.X):
        if wants_eval_set(member) and not data.metadata:
            rows = replace(data.as_dataset(), groups=groups, units=data.units)
            flags = hold_out(rows, _EVAL_FRACTION, classes is not None, np.random.default_rng(key))
            fit_with_eval_set(member, data.X, y, data.weight, flags)
        else:
            member.fit(data.X, y, **extra, **data.metadata)
    if y.ndim == 2 and is_classifier(member):
        return FittedMultiLabel(member)
    return FittedEstimator(member, 0 if classes is None else len(classes), seen)


def _needs_positions(member: Any) -> bool:
    """XGBoost takes only 0, 1, 2 and so on as classes, and so does LightGBM in `eval_y`."""
    last = last_step(member)
    if wants_eval_set(last) and has_fit_parameter(last, "eval_y"):
        return not isinstance(getattr(last, "class_weight", None), Mapping)
    return any(type(part).__module__.startswith("xgboost") for part in parts_of(member))


@contextlib.contextmanager
def advising(member: Any, X: Any) -> Iterator[None]:
    """If another library's estimator fails on a raw table, say what would help."""
    try:
        yield
    except Exception as error:
        is_ours = any(isinstance(part, BaseEnsemble) for part in parts_of(member))
        if not is_ours and is_raw(X):
            error.add_note(
                "X holds text, dates or gaps. If the estimator cannot read those, put "
                "skensemble.TableEncoder() before it, with make_pipeline."
            )
        raise


def _accepts_weights(member: Any) -> bool:
    """Under metadata routing, ask for weights on behalf of a member that has not said no."""
    last = unwrap(member)[0]
    if not get_config()["enable_metadata_routing"] or not has_fit_parameter(last, "sample_weight"):
        return True
    routing = get_routing_for_object(last)
    if hasattr(routing, "fit") and routing.fit.requests.get("sample_weight") is None:
        last.set_fit_request(sample_weight=True)
    # From scikit-learn 1.10 on, estimators ask for weights themselves, unless this is off.
    with config_context(
        **dict.fromkeys(get_config().keys() & {"enable_metadata_auto_requests"}, True)
    ):
        return bool(get_routing_for_object(last).consumes("fit", ["sample_weight"]))


def _resample(weight: Array, key: int) -> Array:
    if weight.max() <= _MAX_REPEATS and (weight == weight.round()).all():
        return np.repeat(np.arange(weight.size), weight.astype(np.intp))
    # Systematic resampling: equal weights give each row once.
    points = (np.arange(weight.size) + np.random.default_rng(key).random()) / weight.size
    return np.searchsorted(np.cumsum(weight)[:-1], points * weight.sum(), "right")


def _keyword(member: Any, name: str) -> str | None:
    """Return the keyword under which an estimator's `fit` takes row data, if it does."""
    if isinstance(member, Pipeline):
        step, last = member.steps[-1]
        inner = _keyword(last, name)
        return inner if get_config()["enable_metadata_routing"] else inner and f"{step}__{inner}"
    if name == "groups" and getattr(member, "balance_classes", False):
        return None  # It draws rows.
    if has_fit_parameter(member, name):
        return name
    is_search = hasattr(member, "param_grid") or hasattr(member, "param_distributions")
    if is_search and name == "groups":
        return name if "Group" in type(getattr(member, "cv", None)).__name__ else None
    return _keyword(member.estimator, name) if is_search else None


def row_keywords(member: Any, weight: Any, groups: Any) -> dict[str, Any]:
    """Return the arguments that hand weights and groups to a `fit` that takes them."""
    given = {"sample_weight": weight, "groups": groups}
    named = {_keyword(member, name): values for name, values in given.items() if values is not None}
    return {keyword: values for keyword, values in named.items() if keyword}


def takes_groups(member: Any) -> bool:
    return _keyword(member, "groups") is not None


def parts_of(member: Any) -> list[Any]:
    """Return an estimator and all that are nested in it."""
    nested = member.get_params().values()
    return [member, *(v for v in nested if hasattr(v, "get_params") and not isinstance(v, type))]


def _shares_generator(member: Any) -> bool:
    parts = parts_of(member)
    if any(isinstance(part, BaseEnsemble) for part in parts):
        return False  # An ensemble of ours takes the lock for its own members, from other threads.
    uses_liblinear = any(getattr(part, "solver", None) == "liblinear" for part in parts)
    return uses_liblinear or any(type(part).__module__.startswith("sklearn.svm") for part in parts)


def seeded_clone(member: Any, key: int, overwrite: bool = True) -> Any:
    """Clone an estimator and seed it, and all that are nested in it, from `key`."""
    member = clone(member)
    params = member.get_params()
    names = sorted(name for name in params if name.split("__")[-1] == "random_state")
    seeds = {
        name: (key + position) % 2**31
        for position, name in enumerate(names)
        if overwrite or params[name] is None
    }
    if seeds:
        member.set_params(**seeds)
    return member


def check_clonable(member: Any, name: str) -> None:
    try:
        clone(member)
    except RuntimeError as error:
        raise ValueError(
            f"{name} cannot be copied for each fit: {error}. Give such a parameter as a tuple, "
            'as in CatBoostClassifier(cat_features=("city",)).'
        ) from error


def check_task(member: Any, has_classes: bool, name: str) -> None:
    wanted, is_other = ("classifier", is_regressor) if has_classes else ("regressor", is_classifier)
    if get_tags(member).input_tags.pairwise:
        raise ValueError(
            f"{name} takes a precomputed kernel or distances, which cannot be resampled."
        )
    if any(np.size(getattr(part, "quantile", 0)) > 1 for part in parts_of(member)):
        raise ValueError(f"{name} predicts several quantiles, but must give one value per target.")
    if is_other(member):
        raise ValueError(f"{name} must be a {wanted}, but {member!r} is not.")
