"""Boosting of trees on the derivatives of a loss, as Friedman's and Newton's methods share it."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from sklearn.base import is_classifier

from skensemble._boosting.additive import Additive, stage_of
from skensemble._boosting.descent import Descent
from skensemble._boosting.loop import Round, Training
from skensemble._data.dataset import Dataset, condensed
from skensemble._data.exact import target_sums
from skensemble._estimator.parameters import (
    FLAG,
    MinSamplesLeaf,
    estimator,
    fitted,
)
from skensemble._estimator.tree_sum import TreeSum
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import FEW_CELLS, ThreadPool
from skensemble._tree.format import Trees
from skensemble._tree.growers.base import Grower
from skensemble.losses._base import ClassificationLoss, Loss
from skensemble.losses._exponential import Exponential
from skensemble.losses._log_loss import LogLoss
from skensemble.losses._squared import SquaredError
from skensemble.losses._tweedie import Gamma, Poisson, Tweedie

_LINKS = {
    Loss.inverse_link: ("identity", 1),
    Tweedie.inverse_link: ("exp", 1),
    ClassificationLoss.inverse_link: ("logistic", 1),
    LogLoss.inverse_link: ("logistic", 1),
    Exponential.inverse_link: ("logistic", 2),
}
_FOR_THE_MEAN = SquaredError, Tweedie, Poisson, Gamma
MAX_SCORED_ROWS = 10_000
# Past these sizes, a copy of the rows and histograms for each thread would take much memory.
_MAX_CELLS_PER_GROWER, _MAX_BINS_PER_GROWER = 2**21, 2**16


@estimator
class TreeBooster(Additive):
    min_samples_leaf: MinSamplesLeaf = 1
    warm_start: Annotated[
        bool, FLAG, "Whether `fit` adds rounds to the last fit, up to `n_estimators` in all."
    ] = False

    train_score_: Array = fitted(
        "ndarray",
        "The score after each round that was run, on at most 10,000 of the training rows.",
    )

    def _rounds(self, training: Training) -> Iterator[Round]:
        dataset, pool = training.dataset, training.pool
        scored, growers = self._rows_to_score(dataset), self._make_growers(training)
        judge = self._judge(dataset.take(scored))
        raw = self._state_of(dataset, pool, training.first_round)
        leaves = np.empty(raw.T.shape, np.uint32)
        derivatives = growers[0].room[None] if len(leaves) == 1 else np.empty((*leaves.shape, 2))
        descent = Descent(dataset, pool, self._loss_, raw, derivatives, leaves)
        differentiate = self._differentiator(descent)

        for number in itertools.count(training.first_round):
            descent.loss = self._loss_.adapt(dataset.y, self._raw_of(raw), dataset.weight)
            descent.active = self._draw_rows(dataset, derive(training.seed, number))
            differentiate()
            keys = [derive(training.seed, number, output) for output in range(len(leaves))]
            trees = self._grow_all(growers, descent, keys)
            steps = self._steps(trees, descent)
            stage = stage_of(trees, [self.learning_rate * step for step in steps])
            facts = self._descend(descent, stage)
            if training.keeps_facts:
                facts["train_score_"] = judge(self._raw_of(raw[scored]))
            yield Round(stage, facts)

    def _rows_to_score(self, dataset: Dataset) -> Any:
        """Scoring every training row every round would take a good part of the fit."""
        if len(dataset) <= MAX_SCORED_ROWS:
            return slice(None)
        # Evenly through the targets, the ends included, so that even a rare class is there.
        order = np.argsort(dataset.y, kind="stable")
        picked = order[np.linspace(0, len(dataset) - 1, MAX_SCORED_ROWS).astype(np.intp)]
        if dataset.y.dtype.kind == "i":
            picked = np.append(picked, order[np.flatnonzero(np.diff(dataset.y[order]))])
        return np.unique(picked)

    def _differentiator(self, descent: Descent) -> Callable[[], Any]:
        """Return a function that brings the weighted gradient and Hessian up to date."""
        return lambda: descent.differentiate(self._curvature, self._splits_on_ties())

    def _splits_on_ties(self) -> bool:
        """Whether a node with unequal gradients is split even if no split gains by itself."""
        return True

    def _make_growers(self, training: Training) -> list[Grower]:
        """On a small table, threads do better with a class's tree each than with a share of one."""
        n_threads, n_cells = training.pool.size, training.dataset.n_cells
        n_bins = training.binned.bins.edges.size
        is_small = n_cells < _MAX_CELLS_PER_GROWER and n_bins < _MAX_BINS_PER_GROWER
        if not (is_small and n_cells > FEW_CELLS and self._start_.size >= n_threads):
            return [self._make_grower(training)]
        return training.pool.each(
            self._make_grower, [replace(training, pool=ThreadPool(1)) for _ in range(n_threads)]
        )

    def _grow_all(self, growers: list[Grower], descent: Descent, keys: list[int]) -> list[Trees]:
        trees: list[Any] = [None] * len(keys)
        outputs = iter(range(len(keys)))

        def work(grower: Grower) -> None:
            for output in outputs:
                descent.pool.check()
                trees[output] = self._grow(grower, descent, output, keys[output])

        descent.pool.together(work, growers)
        return trees

    def _grow(self, grower: Grower, descent: Descent, output: int, key: int) -> Trees:
        return grower.grow(descent.derivatives[output], descent.active, key, descent.leaves[output])

    def _loss_steps(self, trees: list[Trees], descent: Descent) -> list[Array]:
        """Set the leaves by the loss's own rule."""
        dataset = descent.dataset
        raw, leaves = self._raw_of(descent.raw), self._raw_of(descent.leaves.T)
        values = descent.loss.leaf_values(
            *descent.drawn(dataset.y, raw, dataset.weight_or_ones(), leaves)
        )
        values = values.reshape(len(values), -1)
        return [tree.averaged_upward(values[:, k]) for k, tree in enumerate(trees)]

    def _descend(self, descent: Descent, stage: Trees) -> dict[str, float]:
        """Add the round's trees to the training rows' scores."""
        descent.add(stage)
        return {}

    def _begin(self, training: Training) -> None:
        dataset, n_classes = training.dataset, len(getattr(self, "classes_", ()))
        if dataset.offset is None and self._starts_from_sums(self._loss_):
            dataset = condensed(target_sums(dataset.y, dataset.weight, n_classes), n_classes)
        self._start_from(dataset)

    def _to_average(self, dataset: Dataset) -> tuple[Array, Array]:
        """With an offset, a category's statistic is the Newton step that its rows ask for."""
        if dataset.offset is None or self._count_outputs() > 1:
            return super()._to_average(dataset)
        loss, weight = self._make_loss(), dataset.weight_or_ones()
        loss.check(dataset.y)
        if type(loss).inverse_link is Loss.inverse_link:
            return super()._to_average(replace(dataset, y=dataset.y - dataset.offset))
        raw = dataset.offset + loss.start(dataset.y, dataset.offset, weight)
        gradient, hessian = loss.derivatives(dataset.y, raw)
        hessian = (
            np.maximum(hessian, 1e-9 * np.max(hessian)) if loss.has_hessian else np.ones(len(raw))
        )
        return (-gradient / hessian)[:, None], weight * hessian

    def _starts_from_sums(self, loss: Loss) -> bool:
        """Whether the best constant depends only on the classes' weights, or on the mean."""
        adapts = type(loss).adapt is not Loss.adapt
        return not adapts and (is_classifier(self) or type(loss) in _FOR_THE_MEAN)

    def _start_from(self, dataset: Dataset) -> None:
        self._start_ = np.zeros(self._count_outputs())
        offset = self._raw_of(self._initial_state(dataset))
        self._start_ += self._loss_.start(dataset.y, offset, dataset.weight_or_ones())
        # Scores of different rounds compare only if a loss that adapts is held still for them.
        start = self._raw_of(self._initial_state(dataset))
        self._judged_loss_ = self._loss_.adapt(dataset.y, start, dataset.weight)

    def _check(self, dataset: Dataset) -> None:
        loss = self._make_loss()
        if repr(getattr(self, "_loss_", loss)) != repr(loss):
            raise ValueError(f"With warm_start, the loss must stay {self._loss_!r}.")
        self._loss_: Loss = loss
        loss.check(dataset.y)

    def _has_log_link(self) -> bool:
        return type(self._loss_).inverse_link is Tweedie.inverse_link

    def _tree_sum(self) -> TreeSum:
        link, stretch = _LINKS.get(type(self._loss_).inverse_link, (None, 1))
        link = "softmax" if link and self._start_.size > 1 else link
        return TreeSum(self._predictor_.trees, self._schema_, self._start_, 1, link, stretch)

    def _mean_loss(self, rows: Dataset, raw: Array) -> float:
        return rows.mean(self._judged_loss_.value(rows.y, raw))

    # What an algorithm defines.

    def _make_loss(self) -> Loss:
        raise NotImplementedError

    def _make_grower(self, training: Training) -> Grower:
        raise NotImplementedError

    @staticmethod
    def _curvature(hessian: Array, loss: Loss) -> Array:
        """Return what the trees are to take as each row's Hessian."""
        raise NotImplementedError

    def _steps(self, trees: list[Trees], descent: Descent) -> list[Array]:
        """Return the values of each tree's nodes, before shrinkage."""
        raise NotImplementedError
