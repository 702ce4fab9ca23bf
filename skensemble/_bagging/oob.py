"""The running record of what members say about the rows that they left out."""

from dataclasses import dataclass, replace

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._runtime.jit import Array, U, kernel

_MIN_MEMBERS = 50
# The curve is flat when doubling the members gained less than this share of the loss, or than a
# hundredth of that of the target's variance.
_FLAT = 0.01


@dataclass(frozen=True)
class MemberReport:
    """One member's responses for the rows that it left out, which are given by position."""

    left_out: Array
    responses: Array
    targets: Array | None  # Those in the nodes of a new regression tree.
    importances: Array | None = None  # The increase in error, by class and permuted feature.


class OOBAccumulator:
    """Reports are added in the members' order, so threads do not change any sum."""

    def __init__(self, dataset: Dataset) -> None:
        n_classes = dataset.n_classes
        weight = (
            dataset.weight_or_ones() if dataset.sample_weight is None else dataset.sample_weight
        )
        self.rows = rows = replace(
            dataset.as_new(), weight=None if (weight == 1).all() else weight, binned=None
        )
        self.weight, self.n_classes, self.y = weight, n_classes, rows.y.astype(float)
        self.sums = np.zeros((len(rows), max(n_classes, 1)))
        self.counts, self.squares, self.errors, self.losses = np.zeros((4, len(rows)))
        self.error_curve: list[float] = []
        self.loss_curve: list[float] = []
        self.node_targets: list[Array] = []
        self.importances: list[Array] = []
        self.class_importances: list[Array] = []

    def add(self, report: MemberReport) -> None:
        running = self.sums, self.counts, self.squares, self.errors, self.losses
        error, loss = _add(
            report.left_out, report.responses, self.y, self.weight, self.n_classes > 0, *running
        )
        self.error_curve.append(error)
        self.loss_curve.append(loss)
        if report.targets is not None:
            self.node_targets.append(report.targets)
        if report.importances is not None:
            labels = self.rows.y[report.left_out] if self.n_classes else 0 * report.left_out
            totals = np.bincount(labels, self.weight[report.left_out], len(report.importances))
            self.importances.append(report.importances.sum(axis=0) / totals.sum())
            self.class_importances.append(
                report.importances / np.where(totals, totals, np.nan)[:, None]
            )

    def means(self) -> Array:
        """Return each row's out-of-bag prediction, or NaN if no member left it out."""
        return self.sums / np.where(self.counts, self.counts, np.nan)[:, None]

    def variances(self) -> Array:
        """Return the variance of the members' predictions for each row of a regression."""
        mean_square = self.squares / np.where(self.counts, self.counts, np.nan)
        return np.maximum(mean_square - self.losses, 0)

    def is_flat(self) -> bool:
        """Go by squared error, which unlike the error rate falls smoothly, as 1 / members."""
        size = len(self.loss_curve)
        if size < _MIN_MEMBERS or size % 10:
            return False
        then, now = (
            np.mean(self.loss_curve[size // 2 - 5 : size // 2]),
            np.mean(self.loss_curve[-5:]),
        )
        spread = 0.5 if self.n_classes else self.y.var()
        return not then - now > _FLAT * np.maximum(now, _FLAT * spread)


@kernel
def _add(
    left_out: Array,
    responses: Array,
    y: Array,
    weight: Array,
    has_classes: bool,
    sums: Array,
    counts: Array,
    squares: Array,
    errors: Array,
    losses: Array,
) -> tuple[float, float]:
    """Add a member's responses. Return the mean error and the mean squared error so far."""
    for k in range(left_out.size):
        row = U(left_out[k])
        counts[row] += 1
        loss, best = 0.0, 0
        for column in range(sums.shape[1]):
            sums[row, column] += responses[k, column]
            target = 1.0 * (column == y[row]) if has_classes else y[row]
            loss += (sums[row, column] / counts[row] - target) ** 2
            best = column if sums[row, column] > sums[row, U(best)] else best
        squares[row] += (responses[k, 0] - y[row]) ** 2
        losses[row], errors[row] = loss, 1.0 * (best != y[row]) if has_classes else loss
    error = loss = total = 0.0
    for i in range(y.size):
        error, loss = error + weight[i] * errors[i], loss + weight[i] * losses[i]
        total += weight[i] * (counts[i] > 0)
    return error / total, loss / total
