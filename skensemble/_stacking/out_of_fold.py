"""Out-of-fold predictions (Wolpert, 1992): the first level, which stacking and blending share."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import joblib
import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_is_fitted, check_memory

from skensemble._data.bins import MAX_BINS
from skensemble._data.copies import merge_copies
from skensemble._data.dataset import Dataset
from skensemble._data.table import count_rows
from skensemble._data.target import read_numbers
from skensemble._estimator.members import FittedEstimator, MemberData, seeded_clone
from skensemble._estimator.parallel import cluster_threads, in_parallel
from skensemble._estimator.parameters import (
    FLAG,
    LIST,
    NONE,
    Verbose,
    estimator,
    fitted,
    instance,
    one_of,
    whole,
    with_methods,
)
from skensemble._estimator.progress import with_progress
from skensemble._estimator.reading import FitArgs
from skensemble._estimator.scoring import SCORING, make_judge
from skensemble._estimator.state import write_state
from skensemble._runtime.jit import Array
from skensemble._runtime.seeds import derive
from skensemble._runtime.threads import FEW_CELLS, ThreadPool
from skensemble._stacking.defaults import as_probabilities
from skensemble._stacking.fits import (
    FoldAverage,
    Job,
    Outcome,
    fit_and_answer,
    has_oob,
    oob_answers,
    run,
)
from skensemble._stacking.folds import Split, content_folds, given_folds
from skensemble._stacking.roster import Roster

_DEFAULT_FOLDS = 5
_TINY_WEIGHT = 0.1


@estimator
class OutOfFold(Roster):
    cv: Annotated[
        Any,
        whole(2)
        | with_methods("splitter", "split", "get_n_splits")
        | LIST
        | one_of("oob", "prefit", "insample")
        | NONE,
        """How members' predictions for the training rows are made. A number makes that many
        shuffled folds, stratified by class, that keep `groups` and copies of a row together; None
        is 5. Any splitter or list of (train, test) rows also serves. "oob" takes out-of-bag
        predictions from members that have them, and 5 folds for the others. "prefit" takes members
        that were fitted on other rows. "insample" predicts the rows just fitted, and overfits.""",
    ] = _DEFAULT_FOLDS
    refit: Annotated[
        bool,
        FLAG,
        """Whether each member is fitted again on all rows. Otherwise its fold models are averaged.
        Unused where there are no folds.""",
    ] = True
    scoring: Annotated[
        Any,
        SCORING,
        """The scikit-learn scorer for out-of-fold predictions. None is R²; or for classes minus
        log loss, and accuracy if a member gives no probabilities.""",
    ] = None
    memory: Annotated[
        Any,
        instance("path", str, Path) | with_methods("joblib.Memory", "cache") | NONE,
        "Where to cache the members' fits, by the member's parameters and the content of the rows.",
    ] = None
    verbose: Verbose = 0

    estimators_: list[Any] = fitted(
        "list",
        """The fitted members. With
        ``refit=False``, each entry holds its fold models as its own `estimators_`.""",
    )
    named_estimators_: Bunch = fitted("Bunch", 'The same by name, with "drop" for dropped ones.')
    oof_predictions_: Array = fitted(
        "ndarray of shape (n_samples, n_columns)",
        """The members' out-of-fold predictions side by side: the mean if a row was predicted more
        than once, and NaN if never. Two classes take one column per member.""",
    )
    oof_results_: dict[str, Any] = fitted(
        "dict",
        """A table for `pandas.DataFrame`: each member's "name", its out-of-fold "score", and the
        "fit_time" of all its fits in seconds.""",
    )

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **metadata: Any
    ) -> Self:
        """Fit the members, and learn to combine them from their out-of-fold predictions.

        Parameters
        ----------
        X : anything that the members take, with n_samples rows
            The features.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row, at both levels. Rows are repeated or resampled for a member
            that takes no weights.
        groups : array-like of shape (n_samples,), optional
            Passed to `cv`, and to every estimator whose `fit` takes it.
        **metadata
            Anything else, for the estimators that request it through metadata routing.

        Returns
        -------
        self
        """
        with self._fitting() as pool:
            self._check_members()
            self._methods_ = {name: self._method(name, m) for name, m in self._active().items()}
            routed = self._route(metadata)
            rows = self._read_rows(FitArgs(X, y, sample_weight, groups=groups), pool)[0]
            dataset = self._with_class_weights(rows)
            data, used = self._lesson(dataset, sample_weight), dataset.rows

            splits = self._splits(rows, data, used, groups, routed, pool)
            answers, seconds = self._first_level(data, used, splits, routed)
            self.oof_predictions_ = self._side_by_side(answers)
            complete = used[~np.isnan(self.oof_predictions_[used]).any(axis=1)]
            if not complete.size:
                gaps = [n for n, part in zip(self._active(), answers) if np.isnan(part[used]).any()]
                raise ValueError(f"No row has a prediction from every member: {gaps} gave NaN.")

            data, answers = data.take(complete), [part[complete] for part in answers]
            self._report(answers, data, seconds)
            self._second_level(answers, data, complete, routed)
        return self

    def _route(self, metadata: dict[str, Any]) -> Any:
        if metadata and not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"fit got {sorted(metadata)}, which needs "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return process_routing(self, "fit", **metadata) if metadata else {}

    def _mode(self) -> str | None:
        return self.cv if isinstance(self.cv, str) else None

    def _deals_folds(self) -> bool:
        return self.cv is None or self._mode() == "oob" or whole(2).allows(self.cv)

    def _lesson(self, dataset: Dataset, sample_weight: Any) -> MemberData:
        """Return all rows in the caller's order, with the weights as the caller gave them."""
        n_rows, weight = count_rows(dataset.X), None
        if getattr(self, "class_weight", None) is not None:
            weight = np.bincount(dataset.rows, dataset.weight_or_ones(), n_rows)
        elif np.ndim(np.asarray(sample_weight)):
            weight = read_numbers(sample_weight, "sample_weight", n_rows)
            if weight[dataset.rows].mean() < _TINY_WEIGHT:  # Members' penalties would swamp them.
                weight = np.bincount(dataset.rows, dataset.weight_or_ones(), n_rows)

        def by_row(values: Array) -> Array:
            spread = np.zeros(n_rows, values.dtype)
            spread[dataset.rows] = values
            return spread

        groups = None if dataset.groups is None else by_row(dataset.groups)
        if self._mode() == "oob" and groups is None:  # Out of bag, too, copies go together.
            groups = dataset.units
        classes = getattr(self, "classes_", None)
        return MemberData(
            dataset.X, by_row(dataset.y), classes, weight, groups, units=dataset.units
        )

    def _splits(
        self,
        dataset: Dataset,
        data: MemberData,
        used: Array,
        groups: Any,
        routed: Any,
        pool: ThreadPool,
    ) -> list[Split]:
        if self._deals_folds():
            n_folds = self.cv if whole(2).allows(self.cv) else _DEFAULT_FOLDS
            # Without a seed the folds are still fixed, so that `memory` recognises them.
            seed = 0 if self.random_state is None else self._seed_
            distinct = self._with_class_weights(merge_copies(dataset))
            distinct = self._bin_and_sort(distinct, pool, MAX_BINS)[0]
            return content_folds(distinct, used, int(n_folds), is_classifier(self), seed)
        if self._mode():
            return []
        return given_folds(self.cv, data, used, groups, routed.get("cv", {}).get("split", {}))

    def _seeded(self, member: Any, name: str) -> Any:
        if self.random_state is None:
            return member
        return seeded_clone(member, derive(self._seed_, *name.encode()), overwrite=False)

    def _first_level(
        self, data: MemberData, used: Array, splits: list[Split], routed: Any
    ) -> tuple[list[Array], list[float]]:
        """Fit the members. Return each one's answers for all rows, and the time it took."""
        jobs: list[Job] = []
        for name, member in self._active().items() if self._mode() != "prefit" else ():
            method, metadata = self._methods_[name], dict(routed.get(name, {}).get("fit", {}))
            whole_fit = Job(name, "all rows", self._seeded(member, name), method, metadata, used)
            folds = [] if self._mode() == "oob" and has_oob(member, method, data) else splits
            jobs += [whole_fit] if self.refit or not folds else []
            for number, (train, test) in enumerate(folds):
                jobs.append(replace(whole_fit, place=f"fold {number}", train=train, test=test))
        done = list(zip(jobs, self._run(jobs, data)))

        by_member = [[pair for pair in done if pair[0].name == name] for name in self._active()]
        self._models_ = [self._model(name, own) for name, own in zip(self._active(), by_member)]
        self._roster_ = list(self._named())
        self._name_members()
        answers = [
            self._own_answers(model, method, own, data, used)
            for model, method, own in zip(self._models_, self._methods_.values(), by_member)
        ]
        return answers, [sum(outcome.seconds for _, outcome in own) for own in by_member]

    def _name_members(self) -> None:
        self.estimators_ = [getattr(model, "estimator", model) for model in self._models_]
        fitted = dict(zip(self._methods_, self.estimators_))
        self.named_estimators_ = Bunch(**{name: fitted.get(name, "drop") for name in self._roster_})

    def __getstate__(self) -> dict[str, Any]:
        derived = "estimators_", "named_estimators_"
        return write_state({k: v for k, v in vars(self).items() if k not in derived})

    def _restore(self) -> None:
        self._name_members()

    def _run(self, jobs: list[Job], data: MemberData) -> list[Outcome]:
        fit, digest = fit_and_answer, ""
        if self.memory is not None:
            memory = check_memory(
                str(self.memory) if isinstance(self.memory, Path) else self.memory
            )
            # Equal frames hash alike only in the layout that a copy has.
            X = data.X.copy() if hasattr(data.X, "iloc") else data.X
            fit, digest = memory.cache(fit, ignore=["lesson"]), joblib.hash(replace(data, X=X))
        work = functools.partial(run, data=data, digest=digest, keep=not self.refit, fit=fit)
        # Our own members are mostly Python on a tiny table, so threads would only slow them.
        is_tiny = (
            self.estimators is None
            and not cluster_threads(self.n_jobs)
            and len(data.y) * getattr(self, "n_features_in_", 1) < FEW_CELLS
        )
        return list(
            with_progress(in_parallel(work, jobs, 1 if is_tiny else self.n_jobs), self, len(jobs))
        )

    def _model(self, name: str, done: list[tuple[Job, Outcome]]) -> Any:
        if not done:
            return self._adopt(name, self._active()[name])
        models: list[Any] = [outcome.model for _, outcome in done]
        return models[0] if done[0][0].test is None else FoldAverage(models)

    def _adopt(self, name: str, member: Any) -> FittedEstimator:
        """Take a member that is fitted already, and knows classes by their labels."""
        check_is_fitted(
            member,
            msg=f"The prefit member {name!r} must be fitted, and in a search be frozen.",
        )
        if not (is_classifier(self) and hasattr(member, "classes_")):
            return FittedEstimator(member)
        labels, seen = self.classes_.tolist(), np.asarray(member.classes_).tolist()
        if not set(seen) <= set(labels):
            raise ValueError(f"The member {name!r} has the classes {seen}, but y has {labels}.")
        return FittedEstimator(
            member, len(labels), np.array([labels.index(label) for label in seen])
        )

    def _own_answers(
        self,
        model: Any,
        method: str,
        done: list[tuple[Job, Outcome]],
        data: MemberData,
        used: Array,
    ) -> Array:
        parts = [(job.test, outcome.answers) for job, outcome in done if job.test is not None]
        if not parts and self._mode() == "oob":
            parts = [(used, oob_answers(model))]
        elif not parts:
            parts = [(used, model.answer(method, data.take(used).X))]
        rows, answers = (np.concatenate(column) for column in zip(*parts))
        sums, counts = (
            np.zeros((len(data.y), answers.shape[1])),
            np.bincount(rows, None, len(data.y)),
        )
        np.add.at(sums, rows, answers)
        return sums / np.where(counts, counts, np.nan)[:, None]

    def _answers(self, X: Any) -> list[Array]:
        self._read(X)
        return [m.answer(method, X) for m, method in zip(self._models_, self._methods_.values())]

    def _columns(self, answers: list[Array]) -> list[Array]:
        """With two classes, the second column says it all."""
        return [part[:, 1:] if part.shape[1] == 2 else part for part in answers]

    def _side_by_side(self, answers: list[Array]) -> Array:
        return np.hstack(self._columns(answers))

    def _judge(self, data: MemberData) -> Any:
        has_probabilities = set(self._methods_.values()) == {"predict_proba"}
        scoring = "neg_log_loss" if self.scoring is None and has_probabilities else self.scoring
        return make_judge(scoring, lambda: data.X, data.y, data.weight, data.classes)

    def _report(self, answers: list[Array], data: MemberData, seconds: list[float]) -> None:
        judge, n_classes = self._judge(data), len(getattr(self, "classes_", ()))
        scores = [
            judge(as_probabilities(part, method, n_classes) if n_classes else part)
            for part, method in zip(answers, self._methods_.values())
        ]
        names = list(self._active())
        self.oof_results_ = {
            "name": names,
            "score": np.array(scores),
            "fit_time": np.array(seconds),
        }

    # What a way of combining defines.

    def _method(self, name: str, member: Any) -> str:
        """Return how a member is asked; see `FittedEstimator.answer`."""
        return "predict"

    def _second_level(
        self, answers: list[Array], data: MemberData, rows: Array, routed: Any
    ) -> None:
        raise NotImplementedError
