"""The members of a stack or a blend."""

from dataclasses import dataclass
from typing import Any, Self

from skensemble._runtime.jit import Array
from skensemble.inspection._display import Display, fitted_model, label_rows


@dataclass(eq=False)
class StackDisplay(Display):
    """Each member's out-of-fold score, and beside it its weight if it has one.

    Parameters
    ----------
    names : list of str
        The members.
    scores : ndarray
        Their out-of-fold scores.
    weights : ndarray or None
        Their weights in the blend, or in a meta-learner that has one coefficient for each.
    """

    names: list[str]
    scores: Array
    weights: Array | None

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot a fitted stack or blend."""
        model = fitted_model(estimator, ["oof_results_"], "a stack or a blend")
        names, scores = model.oof_results_["name"], model.oof_results_["score"]
        weights = getattr(model, "weights_", None)
        if weights is None and hasattr(model.final_estimator_, "coef_"):
            coefficients = model.final_estimator_.coef_.ravel()
            weights = coefficients if coefficients.size == len(names) else None
        return cls(names, scores, weights).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 8, 1.2 + 0.4 * len(self.names)

    def _draw(self, ax: Any) -> None:
        rows = range(len(self.names))
        ax.plot(self.scores, rows, "o")
        ax.grid(axis="y", color="0.9")
        ax.locator_params(axis="x", nbins=5)
        ax.set_xlabel("out-of-fold score (higher is better)")
        label_rows(ax, self.names)
        if self.weights is not None:
            left, right = ax.get_subplotspec().subgridspec(1, 2, width_ratios=[3, 2])
            ax.set_subplotspec(left)
            beside = ax.figure.add_subplot(right, sharey=ax)
            beside.bar_label(beside.barh(rows, self.weights, 0.6), fmt="%.2f", padding=3)
            beside.margins(x=0.2)
            beside.tick_params(labelleft=False)
            beside.set_xlabel("weight")
