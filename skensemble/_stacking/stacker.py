"""Stacked generalisation: a meta-learner on the members' out-of-fold predictions."""

from dataclasses import replace
from typing import Annotated, Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin, clone, is_classifier
from sklearn.ensemble import StackingClassifier
from sklearn.utils.metaestimators import available_if

from skensemble._boosting.newton import NewtonBoost, NewtonBoostRegressor
from skensemble._data.table import is_frame
from skensemble._estimator.base import Classifier, Regressor
from skensemble._estimator.members import MemberData, check_task, fit_member, pick_rows
from skensemble._estimator.parameters import (
    ESTIMATOR,
    FLAG,
    NONE,
    estimator,
    fitted,
    one_of,
    positional,
)
from skensemble._runtime.jit import Array
from skensemble._stacking.defaults import LinearPool, LogPool
from skensemble._stacking.out_of_fold import OutOfFold

_METHODS = ("predict_proba", "decision_function", "predict")


@estimator
class _Stacker(TransformerMixin, OutOfFold):
    final_estimator: Annotated[
        Any,
        ESTIMATOR | NONE,
        """The meta-learner. None learns a weight for each member, not negative; or with
        `passthrough` it is a `NewtonBoost`.""",
    ] = positional(None)
    passthrough: Annotated[
        bool,
        FLAG,
        "Whether the meta-learner gets X too. A data frame stays one, with its columns' types.",
    ] = False

    final_estimator_: Any = fitted("estimator", "The fitted meta-learner.")

    def _check_members(self) -> None:
        super()._check_members()
        if self.final_estimator is not None:
            check_task(self, self.final_estimator, "final_estimator")

    def _routes(self) -> dict[str, Any]:
        final = {} if self.final_estimator is None else {"final_estimator": self.final_estimator}
        return super()._routes() | final

    def _second_level(
        self, answers: list[Array], data: MemberData, rows: Array, routed: Any
    ) -> None:
        prefix = type(self).__name__.lower()
        self._names_ = [
            f"{prefix}_{name}{k if part.shape[1] > 1 else ''}"
            for name, part in zip(self._active(), self._columns(answers))
            for k in range(part.shape[1])
        ]
        self._passthrough_ = bool(self.passthrough)
        metadata = pick_rows(
            routed.get("final_estimator", {}).get("fit", {}), rows, len(self.oof_predictions_)
        )
        final = clone(self._seeded(self._final_template(data), "final_estimator"))
        data = replace(data, X=self._features(answers, data.X), metadata=metadata)
        self._final_ = fit_member(final, data, key=0)
        self.final_estimator_ = self._final_.estimator

    def _final_template(self, data: MemberData) -> Any:
        if self.final_estimator is not None:
            return self.final_estimator
        if self.passthrough:
            booster = NewtonBoost if is_classifier(self) else NewtonBoostRegressor
            return booster(max_depth=3, n_jobs=self.n_jobs)
        if data.classes is None:
            return LinearPool()
        seen = tuple(np.unique(data.y).tolist())
        return LogPool(tuple(self._methods_.values()), len(data.classes), seen)

    def _features(self, answers: list[Array], X: Any) -> Any:
        """Return what the meta-learner sees."""
        stacked = self._side_by_side(answers)
        if not self._passthrough_:
            return stacked
        if sparse.issparse(X):
            return sparse.hstack([stacked, X], "csr")
        if not is_frame(X):
            table = np.asarray(X)
            if table.dtype.kind in "US":
                table = np.array(X, object)
            return np.column_stack([stacked, table])
        frame = nw.from_native(X, eager_only=True)
        frame = frame.rename({name: str(name) for name in frame.columns})
        names = list(self._names_)
        while set(names) & set(frame.columns):  # A level below has used them.
            names = [f"{name}_" for name in names]
        backend = frame.implementation
        added = [nw.new_series(n, column, backend=backend) for n, column in zip(names, stacked.T)]
        return frame.with_columns(*added).select(*names, *frame.columns).to_native()

    def _final_answer(self, method: str, X: Any) -> Array:
        features = self._features(self._answers(X), X)
        return self._final_.answer(method, features)

    def transform(self, X: Any) -> Any:
        """Return what the meta-learner sees: the members' predictions, and X with `passthrough`.

        For the training rows these are not out-of-fold; see `oof_predictions_`.
        """
        return self._features(self._answers(X), X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`."""
        self._check_fitted()
        known = getattr(self, "feature_names_in_", None)
        width = getattr(self, "n_features_in_", 1)
        if input_features is None:
            input_features = [f"x{j}" for j in range(width)] if known is None else known
        elif known is not None and list(input_features) != list(known):
            raise ValueError("input_features is not equal to feature_names_in_.")
        elif len(input_features) != width:
            raise ValueError(f"input_features should have length equal to {width}.")
        return np.array([*self._names_, *(input_features if self._passthrough_ else ())], object)

    def _sk_visual_block_(self) -> Any:
        """Draw the diagram as scikit-learn draws its own stack."""
        final = "weighted pool" if self.final_estimator is None else self.final_estimator
        return StackingClassifier(list(self._named().items()), final)._sk_visual_block_()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.passthrough is True and ESTIMATOR.allows(self.final_estimator):
            final = self.final_estimator.__sklearn_tags__().input_tags
            tags.input_tags.allow_nan &= final.allow_nan
            tags.input_tags.sparse &= final.sparse
        return tags


@estimator
class KFoldStacker(Classifier, _Stacker):
    """Stacking of any classifiers, on out-of-fold predictions.

    Each member predicts each fold after fitting on the others. The meta-learner is fitted to
    those predictions, and the members are then fitted again on all rows.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skensemble import KFoldStacker, RandomForestOOB
    >>> X, y = load_wine(return_X_y=True)
    >>> stack = KFoldStacker([("bayes", GaussianNB()), ("forest", RandomForestOOB())]).fit(X, y)
    >>> stack.oof_predictions_.shape
    (178, 6)
    """

    stack_method: Annotated[
        str,
        one_of("auto", *_METHODS),
        'How members are asked. "auto" takes the first of these methods that each has.',
    ] = "auto"

    stack_method_: list[str] = fitted("list of str", "How each member is asked.")

    def _method(self, name: str, member: Any) -> str:
        wanted = _METHODS if self.stack_method == "auto" else (self.stack_method,)
        for method in wanted:
            if hasattr(member, method):
                return method
        raise ValueError(f"The member {name!r} has no {wanted[-1]}, which stack_method asks for.")

    def _second_level(
        self, answers: list[Array], data: MemberData, rows: Array, routed: Any
    ) -> None:
        self.stack_method_ = list(self._methods_.values())
        super()._second_level(answers, data, rows, routed)

    def predict(self, X: Any) -> Array:
        """Return the meta-learner's label for each row."""
        positions = self._final_answer("predict", X)[:, 0].astype(np.intp)
        return self.classes_[positions]

    @available_if(
        lambda self: self.final_estimator is None or hasattr(self.final_estimator, "predict_proba")
    )
    def predict_proba(self, X: Any) -> Array:
        """Return the meta-learner's probability of each class in `classes_`."""
        return self._final_answer("predict_proba", X)

    @available_if(lambda self: hasattr(self.final_estimator, "decision_function"))
    def decision_function(self, X: Any) -> Array:
        """Return the meta-learner's scores: one per row for two classes, and else one per class."""
        scores = self._final_answer("decision_function", X)
        return scores[:, 1] if scores.shape[1] == 2 else scores


@estimator
class KFoldStackerRegressor(Regressor, _Stacker):
    """Stacking of any regressors, on out-of-fold predictions.

    Each member predicts each fold after fitting on the others. The meta-learner is fitted to
    those predictions, and the members are then fitted again on all rows.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import RidgeCV
    >>> from sklearn.model_selection import TimeSeriesSplit
    >>> from skensemble import KFoldStackerRegressor, RandomForestOOBRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> members = [("ridge", RidgeCV()), ("forest", RandomForestOOBRegressor())]
    >>> KFoldStackerRegressor(members, cv=TimeSeriesSplit()).fit(X, y).predict(X).shape
    (442,)
    """

    def predict(self, X: Any) -> Array:
        """Return the meta-learner's prediction for each row."""
        return self._final_answer("predict", X)[:, 0]
