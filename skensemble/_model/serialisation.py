"""The saved format, which both pickles and model files carry.

An estimator's state is a dict of its parameters, its public fitted attributes, and the `PARTS` of
its model. Those are written as tagged dicts by the table `RECORDS`, so the names and modules of our
classes and their attributes are free to change. To change what a released version wrote, raise
`FORMAT` and add a step to `migrations.py`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from skensemble._data.calendar import Calendar
from skensemble._data.coordinates import Coordinates
from skensemble._data.directions import Directions
from skensemble._data.encoder import ColumnEncoding, DataEncoder, TargetEncoding
from skensemble._data.scaling import Scaling
from skensemble._data.words import Words
from skensemble._model.checkpoint import Checkpoint
from skensemble._model.consensus import Clusterings, Consensus, Prototypes, Space
from skensemble._model.draws import Draws
from skensemble._model.encoding import Encoding
from skensemble._model.estimators import (
    EstimatorEnsemble,
    EstimatorStage,
    FittedEstimator,
    FittedMultiLabel,
    FittedPerTarget,
    Term,
    VoteTerm,
)
from skensemble._model.initial import InitialModel
from skensemble._model.kernel import KernelModel, RBFExpansion
from skensemble._model.links import DistributionLink, LossLink
from skensemble._model.median import MedianEnsemble
from skensemble._model.migrations import MIGRATIONS, TAG, map_items
from skensemble._model.networks import NetworkEnsemble, NetworkInputs
from skensemble._model.quantile_forest import QuantileForest
from skensemble._model.quantiles import (
    BaggingQuantiles,
    Deferred,
    DistributionQuantiles,
    QuantilesByTarget,
    by_target,
)
from skensemble._model.residuals import Residuals
from skensemble._model.scaled_residuals import ScaledResiduals
from skensemble._model.stack import FoldAverage, Member, Stack
from skensemble._model.trees import TreeEnsemble
from skensemble._network.examples import Outputs
from skensemble._network.layers import Network
from skensemble._tree.format import Trees
from skensemble._tree.predict.node_targets import NodeTargets
from skensemble.losses._per_output import PerOutput, Quantiles

T = TypeVar("T", bound=type)

FORMAT = 2

#: An estimator's private attributes, by the keys under which they are saved.
PARTS = {
    "model": "_model",
    "quantiles": "_quantiles",
    "checkpoint": "_checkpoint",
    "initial": "_initial",
    "labels": "_labels",
    "draws": "_draws",
    "column draws": "_column_draws",
}

#: Each record's tag, its class, and the keys of the arguments that the class takes, in order.
RECORDS: dict[str, tuple[Any, str]] = {
    "encoder": (DataEncoder, "n_columns names columns derived"),
    "column": (ColumnEncoding, "kind origin categories"),
    "target encoding": (TargetEncoding, "positions columns keys values counts"),
    "calendar": (Calendar, "position origin parts"),
    "words": (Words, "position vocabulary rarities weights flagged"),
    "directions": (Directions, "scaling weights"),
    "scaling": (Scaling, "numbers fills centres scales lows highs flagged categories"),
    "encoding": (Encoding, "encoder scaling"),
    "trees": (Trees, "nodes values cover gain category_sets starts outputs"),
    "tree ensemble": (TreeEnsemble, "encoder trees stage_starts baseline link averages"),
    "fitted estimator": (FittedEstimator, "estimator n_classes seen"),
    "fitted multi-label": (FittedMultiLabel, "estimator second_class"),
    "fitted per target": (FittedPerTarget, "models shares_out_columns"),
    "initial model": (InitialModel, "member link n_outputs"),
    "term": (Term, "member method output limit factor columns"),
    "vote term": (VoteTerm, "member smoothing factor"),
    "stage": (EstimatorStage, "terms"),
    "estimator ensemble": (EstimatorEnsemble, "stages baseline link averages"),
    "median ensemble": (MedianEnsemble, "members weights"),
    "losses per output": (PerOutput, "losses factors"),
    "quantile losses": (Quantiles, "losses factors"),
    "loss link": (LossLink, "loss stretch"),
    "distribution link": (DistributionLink, "distribution bounds"),
    "fold average": (FoldAverage, "models"),
    "member": (Member, "name method model"),
    "stack": (Stack, "members names final columns passthrough n_targets"),
    "coordinates": (Coordinates, "columns edges places"),
    "rbf expansion": (RBFExpansion, "gamma centres coefficients"),
    "kernel model": (KernelModel, "encoder coordinates mean expansion sharpness"),
    "network": (Network, "widths weights"),
    "network inputs": (NetworkInputs, "coordinates scaling"),
    "network outputs": (Outputs, "link centres scales"),
    "network ensemble": (NetworkEnsemble, "encoder inputs outputs networks"),
    "prototypes": (Prototypes, "centre points labels"),
    "clusterings": (Clusterings, "steps runs"),
    "space": (Space, "encoding factors"),
    "consensus": (Consensus, "space members starts shares"),
    "residuals": (Residuals, "levels values"),
    "scaled residuals": (ScaledResiduals, "floor residuals"),
    "node targets": (NodeTargets, "grid codes starts"),
    "quantile forest": (QuantileForest, "node_size shares needs"),
    "deferred": (Deferred, "value"),
    "bagging quantiles": (BaggingQuantiles, "residuals bounds node_targets forest"),
    "quantiles by target": (QuantilesByTarget, "targets"),
    "distribution quantiles": (DistributionQuantiles, "scores shift"),
    "draws": (Draws, "strata size replace unit_of_row"),
    "checkpoint": (Checkpoint, "seed baseline scored_loss signature"),
}
_TAGS = {cls: tag for tag, (cls, _) in RECORDS.items()}
_PRIVATE_ESTIMATORS: dict[str, type] = {}


def saved_as(tag: str) -> Callable[[T], T]:
    """Give an estimator that users cannot import a lasting name in the format."""

    def register(cls: T) -> T:
        _PRIVATE_ESTIMATORS[tag], _TAGS[cls] = cls, tag
        return cls

    return register


def write_state(attributes: dict[str, Any]) -> dict[str, Any]:
    """Take an estimator's attributes. "other" is what scikit-learn or a subclass keeps on it."""
    state: dict[str, Any] = {"parameters": {}, "attributes": {}, "other": {}}
    keys = {name: key for key, name in PARTS.items()}
    for name, value in attributes.items():
        if name in keys:
            state[keys[name]] = value
        elif name.startswith("_"):
            state["other"][name] = value
        else:
            state["attributes" if name.endswith("_") else "parameters"][name] = value
    return {"format": FORMAT} | _to_plain(state)


def read_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes that `write_state` took, in this version or an earlier one."""
    check_format(state.get("format"))
    for version in range(state["format"], FORMAT):
        state = MIGRATIONS[version](state)
    state = _from_plain(state)
    for quantiles in by_target(state.get("quantiles")):
        if node_targets := getattr(quantiles, "node_targets", None):
            node_targets.check(state["model"].trees)
    parts = {name: state[key] for key, name in PARTS.items() if key in state}
    return state["parameters"] | state["attributes"] | state["other"] | parts


def check_format(version: Any) -> None:
    if version not in range(1, FORMAT + 1):
        raise ValueError(
            f"The model was saved in format {version}, and this version of skensemble reads up to "
            f"format {FORMAT}. Upgrade skensemble."
        )


def _to_plain(value: Any) -> Any:
    tag = _TAGS.get(type(value))
    if tag is None:
        return map_items(_to_plain, value)
    if tag in _PRIVATE_ESTIMATORS:
        return {TAG: tag, "state": write_state(vars(value))}
    names = zip(RECORDS[tag][1].split(), value.__match_args__, strict=True)
    return {TAG: tag} | {key: _to_plain(getattr(value, name)) for key, name in names}


def _from_plain(value: Any) -> Any:
    if type(value) is not dict or TAG not in value:
        return map_items(_from_plain, value)
    if value[TAG] in _PRIVATE_ESTIMATORS:
        estimator: Any = object.__new__(_PRIVATE_ESTIMATORS[value[TAG]])
        vars(estimator).update(read_state(value["state"]))
        return estimator
    cls, keys = RECORDS[value[TAG]]
    record = cls(*(_from_plain(value[key]) for key in keys.split()))
    if isinstance(record, TreeEnsemble):
        record.check()
    return record
