"""Out-of-fold predictions (Wolpert, 1992): the first level, which stacking and blending share."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_is_fitted, check_memory

from skensemble._data.bins import MAX_BINS
from skensemble._data.copies import merge_copies
from skensemble._data.dataset import Dataset
from skensemble._data.prepare import (
    FitArgs,
    bin_and_sort,
    count_given_rows,
    read_targets_and_weights,
    with_raw_rows,
)
from skensemble._data.table import count_rows
from skensemble._data.target import read_numbers
from skensemble._data.weights import weigh_classes
from skensemble._estimator.fitting import FitContext, config_from
from skensemble._estimator.inputs import describe_inputs, require_target
from skensemble._estimator.members import MemberData, check_clonable, seeded_clone
from skensemble._estimator.parallel import cluster_threads, in_parallel
from skensemble._estimator.progress import Step
from skensemble._estimator.rules import whole
from skensemble._estimator.scoring import Scorer, response_scorer
from skensemble._model.estimators import Fitted, FittedEstimator, FittedMultiLabel
from skensemble._model.stack import FoldAverage, Member, informative_columns
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import FEW_CELLS
from skensemble._stacking.fits import Job, Outcome, fit_and_respond, has_oob, oob_responses, run
from skensemble._stacking.folds import Split, content_folds, given_folds
from skensemble._stacking.pools import as_probabilities
from skensemble._stacking.shortcuts import as_tuned, has_sound_oob, tunes_itself

_DEFAULT_FOLDS, _FEW_ROWS = 5, 2500
_TINY_WEIGHT = 0.1


@dataclass(frozen=True)
class FirstLevelConfig:
    estimators: Any
    cv: Any
    refit: bool
    scoring: Any
    memory: Any
    n_jobs: int | None
    random_state: Any
    seed: int
    class_weight: Any = None

    @property
    def mode(self) -> str | None:
        return self.cv if isinstance(self.cv, str) else None

    @property
    def has_own_folds(self) -> bool:
        return self.cv is None or whole(2).allows(self.cv)

    def count_folds(self, n_rows: int) -> int:
        """On a small table, our booster is much worse for lack of a fifth of the rows."""
        if whole(2).allows(self.cv):
            return int(self.cv)
        return _DEFAULT_FOLDS * (2 if self.estimators is None and n_rows <= _FEW_ROWS else 1)

    def seeded(self, member: Any, name: str) -> Any:
        if self.random_state is None:
            return member
        return seeded_clone(member, derive(self.seed, *name.encode()), overwrite=False)


@dataclass(frozen=True)
class MemberResult:
    member: Member
    responses: Array  # For each row of the table, by models that did not fit it; or else NaN.
    seconds: float


@dataclass(frozen=True)
class SecondLevel:
    """What there is to combine: the rows for which every member has a response."""

    config: FirstLevelConfig
    members: list[Member]
    responses: list[Array]
    data: MemberData

    def scorer(self, data: MemberData) -> Scorer:
        has_probabilities = {member.method for member in self.members} == {"predict_proba"}
        scoring = self.config.scoring or ("neg_log_loss" if has_probabilities else None)
        return response_scorer(scoring, data.as_dataset())

    def scores(self) -> list[float]:
        scorer, classes = self.scorer(self.data), self.data.classes
        if classes is None:
            return [*map(scorer, self.responses)]
        return [
            scorer(as_probabilities(own, member.method, len(classes), self.data.n_targets))
            for member, own in zip(self.members, self.responses)
        ]


def fit_first_level(
    stack: Any,
    args: FitArgs,
    metadata: dict[str, Any],
    methods: dict[str, str],
    combine: Callable[[Any, SecondLevel], None],
    fit: FitContext,
) -> None:
    """Fit the members, which are asked by these `methods`, and have `combine` finish the stack."""
    config = config_from(FirstLevelConfig, stack, seed=fit.seed)
    routed = _route(stack, metadata)
    require_target(stack, args)
    rows = with_raw_rows(read_targets_and_weights(args, count_given_rows(args.X)), fit.pool)
    describe_inputs(stack, rows, args.takes_several)
    weighted = weigh_classes(rows, config.class_weight)
    data, used = _member_data(weighted, args.sample_weight, config), weighted.rows
    splits = _splits(
        rows, data, used, args.groups, routed.get("cv", {}).get("split", {}), config, fit
    )

    members, results = stack._members.active, []
    jobs = {
        name: _jobs(name, members[name], method, routed, data, used, splits, config)
        for name, method in methods.items()
    }

    def steps() -> Iterator[Step]:
        n_cells = len(data.y) * getattr(stack, "n_features_in_", 1)
        outcomes = _run([*filter(None, jobs.values())], data, n_cells, config)
        for name, method in methods.items():
            done = list(zip(jobs[name], outcomes))
            model = _model(done) if done else _adopt(name, members[name], data)
            results.append(_result(Member(name, method, model), done, data, used, config))
            is_shown = fit.progress.is_verbose
            loss = (
                -_second_level(results[-1:], data, used, {}, config).scores()[0]
                if is_shown
                else None
            )
            if is_last := len(results) == len(methods):
                next(outcomes, None)  # Lets joblib finish.
            yield Step(loss, is_last)

    def publish(stack: Any) -> None:
        final_metadata = routed.get("final_estimator", {}).get("fit", {})
        level = _second_level(results, data, used, final_metadata, config)
        stack.oof_predictions_ = np.hstack(
            [informative_columns(r.responses, data.n_targets) for r in results]
        )
        stack.oof_results_ = {
            "name": [member.name for member in level.members],
            "score": np.array(level.scores()),
            "fit_time": np.array([result.seconds for result in results]),
        }
        combine(stack, level)

    fit.progress.run(steps(), "member", len(methods), publish)
    publish(stack)


def _route(stack: Any, metadata: dict[str, Any]) -> Any:
    if metadata and not get_config()["enable_metadata_routing"]:
        raise ValueError(
            f"fit got {sorted(metadata)}, which needs "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    return process_routing(stack, "fit", **metadata) if metadata else {}


def _member_data(rows: Dataset, sample_weight: Any, config: FirstLevelConfig) -> MemberData:
    """Return all rows in the caller's order, with the weights as the caller gave them."""
    n_rows, weight, by_row = count_rows(rows.X), None, rows.by_table_row
    if config.class_weight is not None:
        weight = by_row(rows.weight_or_ones())
    elif np.ndim(np.asarray(sample_weight)):
        weight = read_numbers(sample_weight, "sample_weight", n_rows)
        if weight[rows.rows].mean() < _TINY_WEIGHT:  # Members' penalties would swamp them.
            weight = by_row(rows.weight_or_ones())
    groups = None if rows.groups is None else by_row(rows.groups)
    if config.mode == "oob" and groups is None:  # Out of bag, too, copies go together.
        groups = rows.units
    return MemberData(rows.X, by_row(rows.y), rows.classes, weight, groups, units=rows.units)


def _splits(
    rows: Dataset,
    data: MemberData,
    used: Array,
    groups: Any,
    metadata: Any,
    config: FirstLevelConfig,
    fit: FitContext,
) -> list[Split]:
    if config.has_own_folds or config.mode == "oob":
        # Without a seed the folds are still fixed, so that `memory` recognises them.
        seed = 0 if config.random_state is None else fit.seed
        distinct = bin_and_sort(
            weigh_classes(merge_copies(rows), config.class_weight), MAX_BINS, fit.pool
        )
        return content_folds(
            distinct, used, config.count_folds(len(distinct)), rows.classes is not None, seed
        )
    return [] if config.mode else given_folds(config.cv, data, used, groups, metadata)


def _jobs(
    name: str,
    member: Any,
    method: str,
    routed: Any,
    data: MemberData,
    used: Array,
    splits: list[Split],
    config: FirstLevelConfig,
) -> list[Job]:
    """List a member's fits: on all rows first, if there is to be one, and then on the folds."""
    if config.mode == "prefit":
        return []
    check_clonable(member, f"The member {name!r}")
    metadata = dict(routed.get(name, {}).get("fit", {}))
    on_all = Job(name, "all rows", config.seeded(member, name), method, metadata, used)
    may_spare = config.refit and (config.has_own_folds or config.mode == "oob")
    wants_oob = config.mode == "oob" or (may_spare and has_sound_oob(member))
    folds = [] if wants_oob and has_oob(member, method, data) else splits
    on_folds = [
        replace(on_all, place=f"fold {k}", train=a, test=b) for k, (a, b) in enumerate(folds)
    ]
    tunes_once = tunes_itself(member) and data.n_targets == 1
    on_all = replace(
        on_all, is_shortcut=may_spare and (tunes_once if folds else has_sound_oob(member))
    )
    return [on_all, *on_folds] if config.refit or not folds else on_folds


def _run(
    jobs: list[list[Job]], data: MemberData, n_cells: int, config: FirstLevelConfig
) -> Iterator[Outcome]:
    """Take each member's jobs, and yield their outcomes in order."""
    fit, digest = fit_and_respond, ""
    if (memory := config.memory) is not None:
        memory = check_memory(str(memory) if isinstance(memory, Path) else memory)
        # Equal frames hash alike only in the layout that a copy has.
        X = data.X.copy() if hasattr(data.X, "iloc") else data.X
        fit, digest = memory.cache(fit, ignore=["data"]), joblib.hash(replace(data, X=X))
    work = functools.partial(run, data=data, digest=digest, keep=not config.refit, fit=fit)
    # Our own members are mostly Python on a tiny table, so threads would only slow them.
    is_tiny = (
        config.estimators is None and not cluster_threads(config.n_jobs) and n_cells < FEW_CELLS
    )
    run_all = functools.partial(in_parallel, work, n_jobs=1 if is_tiny else config.n_jobs)
    # A shortcut is one long fit, which would leave cores idle if it had only its share of them.
    for _, batch in itertools.groupby(jobs, lambda own: own[0].is_shortcut and own[0].name):
        first, *rest = itertools.chain(*batch)
        if not first.is_shortcut:
            yield from run_all([first, *rest])
            continue
        (outcome,) = run_all([first])
        yield outcome
        if rest and outcome.model:
            tuned = as_tuned(first.member, outcome.model.estimator, 1 - 1 / len(rest))
            yield from run_all([replace(job, member=tuned) for job in rest])


def _model(done: list[tuple[Job, Outcome]]) -> Any:
    models: list[Any] = [outcome.model for _, outcome in done]
    return models[0] if done[0][0].test is None else FoldAverage(models)


def _adopt(name: str, member: Any, data: MemberData) -> Fitted:
    """Take a member that is fitted already, and knows classes by their labels."""
    check_is_fitted(
        member, msg=f"The prefit member {name!r} must be fitted, and in a search be frozen."
    )
    if (classes := data.classes) is None or not hasattr(member, "classes_"):
        return FittedEstimator(member)
    if data.n_targets > 1:
        return FittedMultiLabel(member, classes.tolist()[-1])
    labels, seen = classes.tolist(), np.asarray(member.classes_).tolist()
    if not set(seen) <= set(labels):
        raise ValueError(f"The member {name!r} has the classes {seen}, but y has {labels}.")
    return FittedEstimator(member, len(labels), np.array([labels.index(label) for label in seen]))


def _result(
    member: Member,
    done: list[tuple[Job, Outcome]],
    data: MemberData,
    used: Array,
    config: FirstLevelConfig,
) -> MemberResult:
    parts = [(job.test, outcome.responses) for job, outcome in done if job.test is not None]
    if not parts:
        is_oob = config.mode not in ("prefit", "insample")
        parts = [
            (used, oob_responses(member.model) if is_oob else member.response(data.take(used).X))
        ]
    rows, responses = (np.concatenate(column) for column in zip(*parts))
    sums, counts = np.zeros((len(data.y), responses.shape[1])), np.bincount(rows, None, len(data.y))
    np.add.at(sums, rows, responses)
    means = sums / np.where(counts, counts, np.nan)[:, None]
    return MemberResult(member, means, sum(outcome.seconds for _, outcome in done))


def _second_level(
    results: list[MemberResult],
    data: MemberData,
    used: Array,
    metadata: Any,
    config: FirstLevelConfig,
) -> SecondLevel:
    gaps = {r.member.name: np.isnan(r.responses[used]).any(axis=1) for r in results}
    complete = used[~np.any([*gaps.values()], axis=0)]
    if not complete.size:
        names = [name for name, own in gaps.items() if own.any()]
        raise ValueError(f"No row has a prediction from every member: {names} gave NaN.")
    members, responses = [r.member for r in results], [r.responses[complete] for r in results]
    return SecondLevel(config, members, responses, replace(data, metadata=metadata).take(complete))
