"""Bagging (Breiman, 1996): fit each member on a bootstrap sample, and test it on the rest."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib
import numpy as np
from sklearn.metrics import make_scorer

from skensemble._bagging.bootstrap import by_table_row, row_draws
from skensemble._bagging.learners import Learner
from skensemble._bagging.oob import MemberReport, OOBAccumulator, count_responses
from skensemble._bagging.results import calibrate_quantiles, publish_oob
from skensemble._data.bins import content_hashes
from skensemble._data.dataset import Dataset
from skensemble._estimator.fitting import FitContext
from skensemble._estimator.parallel import cluster_threads, in_parallel
from skensemble._estimator.progress import Step
from skensemble._model.checkpoint import Checkpoint
from skensemble._model.draws import Draws
from skensemble._model.ensembles import Stage, ensemble_of, output_of
from skensemble._model.links import IDENTITY
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool, even_slices

_MOST_AUTOMATIC = 2000
_BATCH = 50  # With no set number, other estimators are fitted this many at a time.

#: A member's key, and the member itself if a warm start already has it.
Job = tuple[int, Any]


@dataclass(frozen=True)
class BaggingConfig:
    n_estimators: Any
    bootstrap: bool
    max_samples: Any
    scoring: Any
    oob_importance: bool
    n_jobs: int | None
    oob_score: Any
    balance_classes: bool = False

    @property
    def tests_members(self) -> bool:
        return bool(self.oob_score or self.oob_importance or self.n_estimators == "auto")

    def scorer(self) -> Any:
        if callable(self.oob_score) and self.scoring is not None:
            raise ValueError("oob_score and scoring both say how to score: set one.")
        return make_scorer(self.oob_score) if callable(self.oob_score) else self.scoring


def fit_and_test(
    job: Job, learner: Learner, bootstrap: Draws, rows: Dataset, n_permuted: int, tests: bool
) -> tuple[Stage, MemberReport]:
    """Make one member, and predict the `rows` that it left out. All follows from its key."""
    (key, member), n_outputs = job, count_responses(rows)
    counts, targets, importances = bootstrap.counts(key), None, None
    if member is None:
        member, targets = learner.fit(counts, key)
    left_out = np.flatnonzero((counts == 0) & tests)
    if not left_out.size:
        return member, MemberReport(left_out, np.empty((0, n_outputs)), targets)
    rows = rows.take(left_out)
    if n_permuted:  # Shifting shuffled rows permutes each feature in its own way.
        rng = np.random.default_rng(key)
        shuffled = rows.take(rng.permutation(len(rows)))
        shifts = rng.integers(1, max(len(rows), 2), n_permuted) % len(rows)
        importances = learner.importances(member, shuffled, shifts)
    responses = output_of(member, rows, n_outputs, ThreadPool(1))
    return member, MemberReport(left_out, responses, targets, importances)


def bag(
    estimator: Any, learner: Learner, train: Dataset, config: BaggingConfig, fit: FitContext
) -> None:
    """Fit the members, and give the estimator its model and its out-of-bag results."""
    if config.oob_importance and not hasattr(estimator, "n_features_in_"):
        raise ValueError("oob_importance needs X to be a table with columns.")
    checkpoint = _checkpoint(train, config, learner.method, fit)
    is_auto = config.n_estimators == "auto"
    total = (
        max(_MOST_AUTOMATIC, fit.n_earlier)
        if is_auto
        else fit.n_earlier + fit.count_new(config.n_estimators)
    )
    bootstrap = row_draws(train, config.max_samples, config.bootstrap, bool(config.balance_classes))
    oob, members, scoring = OOBAccumulator(train), [], config.scorer()

    n_permuted = estimator.n_features_in_ if config.oob_importance else 0
    work = partial(
        fit_and_test,
        learner=learner,
        bootstrap=bootstrap,
        rows=oob.rows,
        n_permuted=n_permuted,
        tests=config.tests_members,
    )
    jobs = itertools.zip_longest((derive(fit.seed, k) for k in range(total)), fit.earlier_stages())

    def steps() -> Iterator[Step]:
        for member, report in _in_order(
            work, jobs, _BATCH if is_auto else total, train, config, fit
        ):
            members.append(member)
            oob.add(report)
            is_enough = is_auto and len(members) >= fit.n_earlier and oob.is_flat()
            is_last = is_enough or len(members) == total
            if is_last or len(members) > fit.n_earlier:  # Earlier members are only tested again.
                yield Step(oob.error_curve[-1], is_last)
            if is_last:
                return

    def publish(estimator: Any) -> None:
        estimator._column_draws = learner.columns
        baseline = np.zeros(count_responses(train))
        model = ensemble_of(list(members), train.encoder, baseline, IDENTITY, averages=True)
        for name in [
            name for name in vars(estimator) if name.startswith("oob_") and name[-1] == "_"
        ]:
            delattr(estimator, name)
        if config.tests_members:
            publish_oob(estimator, model, oob, scoring, n_permuted, fit.pool)
        if not train.n_classes:
            earlier = estimator._quantiles if fit.earlier else None
            estimator._quantiles = calibrate_quantiles(
                model, oob, learner.grid, earlier, bootstrap, fit.seed
            )
        if isinstance(model, TreeEnsemble):
            estimator.feature_importances_ = model.importances()
        estimator._model, estimator._checkpoint = model, checkpoint
        estimator._draws, estimator.n_estimators_ = by_table_row(bootstrap, train), len(members)

    fit.progress.run(steps(), "member", None if is_auto else max(total - fit.n_earlier, 1), publish)
    publish(estimator)


def _checkpoint(train: Dataset, config: BaggingConfig, method: str, fit: FitContext) -> Checkpoint:
    """What earlier members left out is known only if the draws can be made again."""
    hashes = content_hashes(train.matrix, train.rows, fit.pool)
    settings = config.bootstrap, config.max_samples, bool(config.balance_classes), method
    signature = joblib.hash((hashes, train.y, train.groups, settings))
    if fit.checkpoint and signature != fit.checkpoint.signature:
        raise ValueError(
            "With warm_start, the rows and the settings for drawing and voting must stay the "
            "same, or the out-of-bag results would be wrong."
        )
    return Checkpoint(fit.seed, signature=signature)


def _in_order(
    work: Any,
    jobs: Iterator[Job],
    batch_size: int,
    train: Dataset,
    config: BaggingConfig,
    fit: FitContext,
) -> Iterator[tuple[Stage, MemberReport]]:
    """Our trees grow in our own threads. Other estimators, and a cluster, go through joblib."""
    n_remote = cluster_threads(config.n_jobs)
    if train.encoder and not n_remote:
        yield from fit.pool.stream(work, jobs, len(train) * train.encoder.n_columns)
        return
    while batch := list(itertools.islice(jobs, batch_size)):
        # Every task sent to a cluster takes the rows along, so it gets few and long ones.
        parts = even_slices(len(batch), min(len(batch), n_remote or len(batch)))
        for done in in_parallel(partial(_each, work), [batch[p] for p in parts], config.n_jobs):
            yield from done


def _each(work: Any, jobs: list[Job]) -> list[Any]:
    return [*map(work, jobs)]
