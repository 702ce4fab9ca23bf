"""Learning curves and out-of-bag curves."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skensemble._runtime.jit import Array
from skensemble.inspection._display import Display, fitted_model


@dataclass(eq=False)
class CurveDisplay(Display):
    """A booster's scores after each round, or a forest's out-of-bag error after each member.

    Parameters
    ----------
    curves : dict of str to ndarray
        A value per round for each line.
    xlabel, ylabel : str
        The axes' labels.
    n_kept : int or None
        The round that early stopping went back to, if any.
    """

    curves: dict[str, Array]
    xlabel: str
    ylabel: str
    n_kept: int | None = None

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot the curves that a fitted booster, forest or bagging recorded."""
        model = fitted_model(
            estimator, ["validation_score_", "oob_error_curve_"], "a booster or a forest"
        )
        if hasattr(model, "oob_error_curve_"):
            error = "error rate" if hasattr(model, "classes_") else "mean squared error"
            return cls({"out of bag": model.oob_error_curve_}, "members", error).plot(ax)
        recorded = {
            "training": getattr(model, "train_score_", []),
            "validation": model.validation_score_,
        }
        curves = {name: np.asarray(scores) for name, scores in recorded.items() if len(scores)}
        if not curves:
            raise ValueError(
                "The model has no scores to plot. Fit it with early stopping or X_val."
            )
        stopped = model.n_estimators_ < len(model.validation_score_)
        name = model.scoring if isinstance(model.scoring, str) else "score"
        kept = model.n_estimators_ if stopped else None
        return cls(curves, "rounds", f"{name} (higher is better)", kept).plot(ax)

    def _draw(self, ax: Any) -> None:
        for name, values in self.curves.items():
            ax.plot(np.arange(1, len(values) + 1), values, label=name)
        if self.n_kept is not None:
            ax.axvline(self.n_kept, color="0.4", linestyle=":", label="rounds kept")
        ax.set(xlabel=self.xlabel, ylabel=self.ylabel)
        ax.legend()
