"""What our own estimators can spare a stack whose folds need not be any particular ones."""

import math
from typing import Any

from sklearn.base import clone

from skensemble._boosting.newton import NewtonBoost, NewtonBoostRegressor
from skensemble._boosting.tuning import step_factor
from skensemble._estimator.base import BaseEnsemble

_ENOUGH_MEMBERS = 50  # With fewer, out-of-bag predictions are much worse than the ensemble's.
_FOLD_STEP = 2


def has_sound_oob(member: Any) -> bool:
    """Whether any out-of-bag predictions that a member has can stand for out-of-fold ones."""
    size, has_usual_draws = (
        vars(member).get("n_estimators", "auto"),
        not vars(member).get("max_samples"),
    )
    is_large = size == "auto" or (isinstance(size, int) and size >= _ENOUGH_MEMBERS)
    return isinstance(member, BaseEnsemble) and is_large and has_usual_draws


def tunes_itself(member: Any) -> bool:
    return isinstance(member, NewtonBoost | NewtonBoostRegressor) and member.preset == "auto"


def as_tuned(member: Any, fitted: Any, share: float) -> Any:
    """Return a member that takes over what a fit has chosen, for a share of that fit's rows."""
    if len(getattr(fitted, "settings_", ())) < 2:  # It has had no trials.
        return member
    # As in its trials, longer steps will do: the folds only have to find its weight.
    is_free = member.learning_rate == "auto" and fitted._checkpoint.scored_loss.has_hessian
    chosen = []
    for own in fitted.settings_:
        factor = step_factor(own["learning_rate"], _FOLD_STEP) if is_free else 1
        n_rounds = math.ceil(share * own["n_estimators"] / factor)
        chosen.append(
            own | {"learning_rate": own["learning_rate"] * factor, "n_estimators": n_rounds}
        )
    return clone(member).set_params(preset=chosen)
