"""Bagging (Breiman, 1996): the fit and the predictions that forests and bagging share."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Self

import joblib
import numpy as np
from sklearn.base import is_classifier

from skensemble._bagging.draws import Draws
from skensemble._bagging.members import HostedKind, TreeKind, Workshop, tree_answers
from skensemble._bagging.oob import OOBAccumulator, Report
from skensemble._data.bins import MAX_BINS, content_hashes
from skensemble._data.dataset import Binned, Dataset
from skensemble._data.table import count_rows
from skensemble._estimator.members import check_task, rows_of
from skensemble._estimator.parallel import cluster_threads, in_parallel
from skensemble._estimator.parameters import (
    AUTO,
    FLAG,
    NONE,
    SHARE,
    CategoricalFeatures,
    MaxDepth,
    MinSamplesLeaf,
    MinWeightFractionLeaf,
    Verbose,
    estimator,
    fitted,
    whole,
)
from skensemble._estimator.progress import warn_of_idle_warm_start, with_progress
from skensemble._estimator.reading import FitArgs, Learner
from skensemble._estimator.scoring import SCORING, make_judge
from skensemble._estimator.tree_sum import TreeSum
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import ThreadPool, even_slices
from skensemble._tree.format import Trees
from skensemble._tree.growers.forest import ForestGrower, ForestTreeParams
from skensemble._tree.predict.node_targets import TargetGrid
from skensemble._tree.predict.predictor import Predictor

NMembers = Annotated[
    int | str,
    whole(1) | AUTO,
    'The number of members. "auto" adds them until the out-of-bag curve is flat, up to 2,000.',
]
_MOST_AUTOMATIC = 2000
_BATCH = 50  # With no set number, hosted members are fitted this many at a time.


@estimator
class Bagger(Learner):
    __metadata_request__fit: ClassVar = {"groups": True}

    n_estimators: NMembers = 100
    bootstrap: Annotated[bool, FLAG, "Whether rows are drawn with replacement."] = True
    max_samples: Annotated[
        int | float | None,
        whole(1, 2**31) | SHARE | NONE,
        """How many rows, or groups, each member draws: a number or a share. None is as many as
        there are, or 63.2% of them without replacement.""",
    ] = None
    scoring: Annotated[
        Any, SCORING, "The scikit-learn scorer for `oob_score_`. None is accuracy or R²."
    ] = None
    oob_importance: Annotated[bool, FLAG, "Whether to measure `oob_importances_`."] = False
    max_depth: MaxDepth = None
    min_samples_leaf: MinSamplesLeaf = 1
    min_weight_fraction_leaf: MinWeightFractionLeaf = 0.0
    categorical_features: CategoricalFeatures = "from_dtype"
    warm_start: Annotated[
        bool,
        FLAG,
        "Whether `fit` adds members to the last fit, up to `n_estimators`, on the same rows.",
    ] = False
    verbose: Verbose = 0

    n_estimators_: int = fitted("int", "The number of members.")
    oob_score_: float = fitted(
        "float", "The score of the out-of-bag predictions, on the rows that have one."
    )
    oob_error_curve_: Array = fitted(
        "ndarray of shape (n_members,)",
        "The out-of-bag error rate, or mean squared error, after each member.",
    )
    oob_importances_: Array = fitted(
        "ndarray of shape (n_features,)",
        """With `oob_importance`, how much a member's error on the rows it left out rises when a
        column is permuted among them, averaged over the members.""",
    )
    oob_importances_std_: Array = fitted(
        "ndarray of shape (n_features,)", "The standard deviation of that over the members."
    )
    feature_importances_: Array = fitted(
        "ndarray of shape (n_features,)",
        "For our own trees, each column's share of the fall in impurity over all splits.",
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the members, and predict each row with those that left it out.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The features. Text, categories, dates and missing values need no preparation.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        groups : array-like of shape (n_samples,), optional
            Members draw whole groups, so that out-of-bag results hold for new groups.

        Returns
        -------
        self
        """
        resume = self.warm_start and self.__sklearn_is_fitted__()
        with self._fitting(resume) as pool:
            given = FitArgs(X, y, sample_weight, groups=groups)
            dataset, binned = self._read_training(given, pool, getattr(self, "max_bins", MAX_BINS))
            old = self._resume(dataset, pool, resume)
            oob = OOBAccumulator(dataset, len(getattr(self, "classes_", ())))
            draws = Draws.of(dataset, self.max_samples, self.bootstrap, self._balances())
            kind = self._kind(dataset, binned, pool)
            workshop = Workshop(kind, draws, oob, self._count_permuted())

            members = []
            for member, report in self._make(workshop, old, pool):
                members.append(member)
                oob.add(report)
                if self.n_estimators == "auto" and len(members) >= len(old) and oob.is_flat():
                    break
            if len(members) == len(old):
                warn_of_idle_warm_start(self, len(old))
            self._keep(members)
            self._publish(workshop, pool)
        return self

    def _resume(self, dataset: Dataset, pool: ThreadPool, resume: bool) -> list[Any]:
        """Return the members so far. What they left out is known only for the same draws."""
        hashes = content_hashes(dataset.matrix, dataset.rows, pool)
        settings = self.bootstrap, self.max_samples, self._balances(), self._method()
        signature = joblib.hash((hashes, dataset.y, dataset.groups, settings))
        if resume and signature != self._signature_:
            raise ValueError(
                "With warm_start, the rows and the settings for drawing and voting must stay the "
                "same, or the out-of-bag results would be wrong."
            )
        if resume and self.n_estimators != "auto" and int(self.n_estimators) < self.n_estimators_:
            raise ValueError(
                f"With warm_start, n_estimators={self.n_estimators} may not be less than the "
                f"{self.n_estimators_} members already fitted."
            )
        self._signature_: str = signature
        return list(self._each_member()) if resume else []

    def _kind(self, dataset: Dataset, binned: Binned, pool: ThreadPool) -> TreeKind | HostedKind:
        classes = getattr(self, "classes_", None)
        for member in self._members():
            check_task(self, member, "estimator")
            return HostedKind(member, self._method(), dataset, classes)
        grower = ForestGrower(
            dataset, binned, 0 if classes is None else len(classes), self._growth()
        )
        votes, grid = self._method() == "vote", TargetGrid.of(dataset) if classes is None else None
        return TreeKind(grower, votes, pool.signals, self._schema_.sources, grid)

    def _count_permuted(self) -> int:
        if self.oob_importance and not hasattr(self, "n_features_in_"):
            raise ValueError("oob_importance needs X to be a table with columns.")
        return self.n_features_in_ if self.oob_importance else 0

    def _make(
        self, workshop: Workshop, old: list[Any], pool: ThreadPool
    ) -> Iterator[tuple[Any, Report]]:
        total = None if isinstance(self.n_estimators, str) else self.n_estimators
        keys = (derive(self._seed_, n) for n in range(total or max(_MOST_AUTOMATIC, len(old))))
        jobs = itertools.zip_longest(keys, old)
        n_remote = cluster_threads(self.n_jobs)
        if not (self._members() or n_remote):
            n_cells = len(workshop.oob.y) * self.n_features_in_
            return with_progress(pool.stream(workshop, jobs, n_cells), self, total)

        def made() -> Iterator[tuple[Any, Report]]:
            while batch := list(itertools.islice(jobs, total or _BATCH)):
                # Every task sent to a cluster takes the rows along, so it gets few and long ones.
                parts = even_slices(len(batch), min(len(batch), n_remote or len(batch)))
                for done in in_parallel(workshop.several, [batch[p] for p in parts], self.n_jobs):
                    yield from done

        return with_progress(made(), self, total)

    def _keep(self, members: list[Any]) -> None:
        self.n_estimators_ = len(members)
        if self._members():
            self._hosted_, self._method_ = members, self._method()
            self.estimators_ = [member.estimator for member in members]
        else:
            self._predictor_ = Predictor(Trees.join(members))
            origins = self._schema_.origins
            gains = self._predictor_.trees.gain_by_feature(len(origins))
            self.feature_importances_ = self._schema_.share_out(gains, origins)

    def _publish(self, workshop: Workshop, pool: ThreadPool) -> None:
        """Set the out-of-bag attributes, with rows in the caller's order."""
        oob = workshop.oob
        means, rows = oob.means(), oob.rows
        known = rows.take(oob.counts > 0)
        self.oob_score_, self.oob_error_curve_ = np.nan, np.array(oob.error_curve)
        if len(known):
            classes = getattr(self, "classes_", None)
            judge = make_judge(self.scoring, lambda: rows_of(known), known.y, known.weight, classes)
            self.oob_score_ = judge(means[oob.counts > 0])

        answers = np.empty((count_rows(rows.X), means.shape[1]))
        units = np.arange(len(answers)) if rows.units is None else rows.units
        answers[units[rows.rows]] = means
        answers = answers[units]  # Copies share their prediction.
        unused = np.flatnonzero(np.bincount(units[rows.rows], minlength=len(answers))[units] == 0)
        if unused.size:  # Every member left out the rows of weight 0.
            answers[unused] = self._mean(Dataset(rows.X, rows.matrix, unused, np.empty(0)), pool)
        self._publish_answers(answers, workshop)

        for name in [name for name in vars(self) if "_importances_" in name and "oob" in name]:
            delattr(self, name)
        if self.oob_importance:
            self.oob_importances_, self.oob_importances_std_ = _mean_and_std(
                oob.rises, self.n_features_in_
            )
            if is_classifier(self):
                self.oob_class_importances_, self.oob_class_importances_std_ = _mean_and_std(
                    oob.class_rises, (oob.n_classes, self.n_features_in_)
                )

    def _each_member(self) -> Iterator[Any]:
        if self._schema_ is None:
            return iter(self._hosted_)
        return (self._predictor_.trees[k : k + 1] for k in range(self.n_estimators_))

    def _each_answer(self, rows: Dataset) -> Iterator[Array]:
        if self._schema_ is None:
            X = rows_of(rows)
            return (member.answer(self._method_, X) for member in self._hosted_)
        return (tree_answers(tree, rows) for tree in self._each_member())

    def _mean(self, rows: Dataset, pool: ThreadPool) -> Array:
        total = np.zeros((len(rows), self._count_outputs()))
        if self._schema_ is None or len(rows) < rows.matrix.n_rows:
            for answers in self._each_answer(rows):
                total += answers
        else:
            self._predictor_.add_to(total, rows.matrix, pool)
        return total / self.n_estimators_

    def _predict(self, X: Any) -> Array:
        rows = self._read(X)
        with self._team() as pool:
            return self._mean(rows, pool)

    def _count_outputs(self) -> int:
        return max(1, len(getattr(self, "classes_", ())))

    def _tree_sum(self) -> TreeSum:
        start = np.zeros(self._count_outputs())
        return TreeSum(self._predictor_.trees, self._schema_, start, scale=1 / self.n_estimators_)

    def _growth(self) -> ForestTreeParams:
        return ForestTreeParams(
            max_features=self._schema_.sources.size,
            max_depth=self.max_depth,
            min_rows=self.min_samples_leaf,
            min_share=self.min_weight_fraction_leaf,
        )

    # What the task defines.

    def _balances(self) -> bool:
        return False

    def _method(self) -> str:
        return "predict"

    def _publish_answers(self, answers: Array, workshop: Workshop) -> None:
        raise NotImplementedError


def _mean_and_std(values: list[Array], shape: Any) -> tuple[Array, Array]:
    """Summarise over members, skipping those that left out no row of a class."""
    masked = np.ma.masked_invalid(values or [np.full(shape, np.nan)])
    return masked.mean(axis=0).filled(np.nan), masked.std(axis=0).filled(np.nan)
