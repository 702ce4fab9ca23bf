"""Predicted intervals against the targets."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skensemble._data.pipelines import unwrap
from skensemble._data.target import read_numbers, split_columns
from skensemble._estimator.inputs import count_targets
from skensemble._estimator.rules import whole
from skensemble._runtime.jit import Array
from skensemble.inspection._display import Display, fitted_model


@dataclass(eq=False)
class IntervalDisplay(Display):
    """Each row's interval and target, with the rows in the order of their predictions.

    Parameters
    ----------
    y, predictions : ndarray of shape (n_samples,)
        The targets and the predictions.
    intervals : ndarray of shape (n_samples, 2)
        The lower and upper ends.
    coverage : float
        The coverage that was asked for.
    """

    y: Array
    predictions: Array
    intervals: Array
    coverage: float

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        coverage: float = 0.9,
        target: int = 0,
        ax: Any = None,
    ) -> Self:
        """Plot `predict_interval` on rows that the model was not fitted on, for one `target`."""
        model = fitted_model(estimator, ["predict_interval"], "a model with predict_interval")
        X = unwrap(estimator, X)[1]
        intervals, predictions = model.predict_interval(X, coverage), model.predict(X)
        if not whole(0, (last := count_targets(model) - 1)).allows(target):
            raise ValueError(f"target must be from 0 to {last}, got {target!r}.")
        if last:
            if len(columns := [*split_columns(y, "y").values()]) != last + 1:
                raise ValueError(f"y must have the model's {last + 1} targets as its columns.")
            y, predictions, intervals = (
                columns[target],
                predictions[:, target],
                intervals[:, target],
            )
        return cls(read_numbers(y, "y", len(intervals)), predictions, intervals, coverage).plot(ax)

    def _draw(self, ax: Any) -> None:
        order = np.argsort(self.predictions, kind="stable")
        y, (low, high), rank = self.y[order], self.intervals[order].T, np.arange(order.size)
        inside = (low <= y) & (y <= high)
        label = f"{100 * self.coverage:g}% interval"
        ax.fill_between(rank, low, high, step="mid", alpha=0.25, linewidth=0, label=label)
        ax.plot(rank, self.predictions[order], label="prediction")
        ax.scatter(rank[inside], y[inside], s=6, color="0.3", label=f"inside: {inside.mean():.1%}")
        ax.scatter(rank[~inside], y[~inside], s=14, color="tab:red", marker="x", label="outside")
        ax.set(xlabel="rows, in the order of their predictions", ylabel="y")
        ax.legend()
