"""What must hold on any table, for every estimator.

Each estimator meets every shape of table once. ``SKENSEMBLE_SWEEP=6`` makes that six seeds, on
larger tables too and at full size.
"""

import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.metrics import ndcg_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.tree import DecisionTreeRegressor

import skensemble as ske
from tests.common import CLASSIFIERS, STACKS, STUMPS, SUPERVISED, each, output, quick
from tests.tables import SHAPES, draw_problem

N_SEEDS = int(os.environ.get("SKENSEMBLE_SWEEP", 0))
PEERS = {
    ske.AdaBoostStumps: ensemble.AdaBoostClassifier(),
    ske.AdaBoostStumpsRegressor: ensemble.AdaBoostRegressor(DecisionTreeRegressor(max_depth=1)),
    ske.GradientBoostingTree: ensemble.GradientBoostingClassifier(),
    ske.GradientBoostingTreeRegressor: ensemble.GradientBoostingRegressor(),
    ske.RandomForestOOB: ensemble.RandomForestClassifier(),
    ske.RandomForestOOBRegressor: ensemble.RandomForestRegressor(),
    ske.GridSearchOOB: ensemble.RandomForestClassifier(),
    ske.BaggingOOB: ensemble.BaggingClassifier(),
    ske.BaggingOOBRegressor: ensemble.BaggingRegressor(),
}
every_table = pytest.mark.parametrize(
    ("shape", "seed"), [(shape, seed) for seed in range(N_SEEDS or 1) for shape in SHAPES]
)


def draw(cls, shape, seed):
    return draw_problem(shape, cls in CLASSIFIERS, seed, (600, 2500, 300)[seed % 3])


def fitted(cls, problem):
    model = cls(random_state=0) if N_SEEDS or cls not in STACKS else quick(cls)
    return model.fit(problem.X, problem.y, problem.weight, groups=problem.groups)


def as_columns(y, responses):
    """Return targets and predictions with a column per class, or with one."""
    if responses.ndim == 1:
        return y[:, None], responses[:, None]
    return np.eye(responses.shape[1])[y], responses


def squared_errors(y, responses):
    return np.square(np.subtract(*as_columns(y, responses))).sum(axis=1)


def errors_on_unseen_rows(model, problem):
    return squared_errors(problem.y_test, output(model, problem.X_test))


def constant(cls, problem):
    model = DummyClassifier() if cls in CLASSIFIERS else DummyRegressor()
    return model.fit(problem.X, problem.y, problem.weight)


def peer(cls, problem, n_estimators):
    encoder = TargetEncoder(cv=KFold(5, shuffle=True, random_state=0))
    encoder.set_params(target_type="auto" if cls in CLASSIFIERS else "continuous")
    text = make_column_selector(dtype_exclude="number")
    columns = make_column_transformer((encoder, text), remainder=SimpleImputer())
    model = clone(PEERS[cls]).set_params(n_estimators=n_estimators, random_state=0)
    model.fit(columns.fit_transform(problem.X, problem.y), problem.y, problem.weight)
    return make_pipeline(columns, model)


def assert_no_worse(errors, others, slack):
    rise = errors - others
    assert rise.mean() < slack * others.mean() + 3 * rise.std() / np.sqrt(rise.size)


def chance_gap(values, problem):
    """Return three and a half standard errors of a training mean less a test mean."""
    n_units = len(problem.X.drop_duplicates()) if problem.X.shape[1] > 3 else len(problem.y)
    n_units = n_units if problem.groups is None else np.unique(problem.groups).size
    if problem.weight is not None:
        n_units = problem.weight.sum() ** 2 / np.square(problem.weight).sum()
    return 3.5 * values.std(axis=0) * np.sqrt(1 / n_units + 1 / len(values))


def own_errors(model, problem):
    """Return a model, and its squared errors on the training rows that it held out, if it says."""
    model = getattr(model, "best_estimator_", model)
    responses = getattr(model, "oob_decision_function_", getattr(model, "oob_prediction_", None))
    if type(model) in STACKS:  # Of its first member.
        width = len(getattr(model, "classes_", ()))
        responses = model.oof_predictions_[:, : width if width > 2 else 1]
        responses = {0: responses[:, 0], 2: np.hstack([1 - responses, responses])}.get(
            width, responses
        )
        model = model.estimators_[0]
    if responses is None:
        return model, None
    return model, squared_errors(problem.y, responses)


def validation_losses(model, problem):
    """Return the losses of unseen rows in the terms of `validation_score_`."""
    X, y = problem.X_test, problem.y_test
    if is_classifier(model):
        return -model.predict_log_proba(X)[np.arange(len(y)), y]
    if isinstance(model, ske.NaturalBoostRegressor):
        return -model.predict_dist(X).logpdf(y)
    return ske.losses.SquaredError().value(y, model.predict(X))


@every_table
@each(SUPERVISED)
def test_a_default_model_is_sound(cls, shape, seed):
    problem = draw(cls, shape, seed)
    model = fitted(cls, problem)
    errors = errors_on_unseen_rows(model, problem)

    # No worse than a constant, or than scikit-learn's version of a classic.
    if cls in STUMPS[:1]:  # The two scale their scores differently, so they are compared by labels.
        pair = model, peer(cls, problem, model.n_estimators)
        assert_no_worse(*(1.0 * (m.predict(problem.X_test) != problem.y_test) for m in pair), 0.1)
    elif cls in PEERS:
        rival = peer(cls, problem, getattr(model, "n_estimators", 100))
        # scikit-learn's AdaBoost.R2 resamples where ours weighs, and either can be well ahead.
        slack = 0.3 if cls in STUMPS else 0.1
        assert_no_worse(errors, errors_on_unseen_rows(rival, problem), slack)
    else:
        assert_no_worse(errors, errors_on_unseen_rows(constant(cls, problem), problem), 0.01)

    # The mean prediction is the mean target. AdaBoost estimates neither a mean nor a chance.
    if cls not in STUMPS:
        truth, responses = as_columns(problem.y_test, output(model, problem.X_test))
        assert (abs((responses - truth).mean(axis=0)) < chance_gap(truth, problem)).all()

    # Its own estimates track the truth.
    judged, own = own_errors(model, problem)
    if own is not None:
        real = errors_on_unseen_rows(judged, problem)
        gap = 0.1 * real.mean() + max(chance_gap(errors, problem) for errors in (real, own))
        assert abs(np.average(own, weights=problem.weight) - real.mean()) < gap
    if len(getattr(model, "validation_score_", ())):
        real = validation_losses(model, problem)  # A fifth of the rows, at least, were held out.
        baseline = output(constant(cls, problem), problem.X)
        gap = 0.1 * abs(real.mean()) + np.sqrt(5) * max(
            chance_gap(real, problem), chance_gap(squared_errors(problem.y, baseline), problem)
        )
        assert abs(model.validation_score_.max() + real.mean()) < gap
    if hasattr(model, "predict_interval"):
        low, high = model.predict_interval(problem.X_test, 0.9).T
        inside = (low <= problem.y_test) & (problem.y_test <= high)
        gap = chance_gap(np.arange(3000) % 10 == 0, problem)
        assert 0.9 - gap < inside.mean() < 0.93 + gap

    # The column with signal is used.
    shuffled = problem.X_test.assign(main=np.roll(problem.X_test["main"], 99))
    assert errors_on_unseen_rows(model, replace(problem, X_test=shuffled)).mean() != errors.mean()


@every_table
@each(SUPERVISED)
def test_a_column_that_adds_nothing_changes_little(cls, shape, seed):
    problem, rng = draw(cls, shape, seed), np.random.default_rng(seed)
    size = problem.X_test.index[-1] + 1  # Rows are numbered, and copies have one number.
    extra = [
        np.char.add("k", rng.integers(len(problem.y) // 4, size=size).astype(str)),
        pd.concat([problem.X, problem.X_test]).groupby(level=0)["main"].first() * 2,
        np.char.add("k", rng.integers(8, size=size).astype(str)),
        rng.normal(size=size),
    ][(seed + SHAPES.index(shape)) % 4]
    wider = problem.with_column(pd.Series(extra))
    after, before = (errors_on_unseen_rows(fitted(cls, p), p) for p in (wider, problem))
    if cls in PEERS:  # Full trees fit any noise that they are given, in scikit-learn too.
        rival = errors_on_unseen_rows(peer(cls, wider, getattr(cls(), "n_estimators", 100)), wider)
        before = max(before, rival, key=np.mean)
    assert_no_worse(after, before, 0.12)


@every_table
@each([cls for cls in SUPERVISED if cls not in STUMPS and "Gradient" not in cls.__name__])
def test_no_row_gives_its_own_target_away(cls, shape, seed):
    """With targets that have nothing to do with their rows, no estimate may beat a constant."""
    problem = draw(cls, shape, seed)
    problem = replace(
        problem, y=problem.y_test[problem.X.index], y_test=np.roll(problem.y_test, 99)
    )
    model, baseline = fitted(cls, problem), constant(cls, problem)
    if (own := own_errors(model, problem)[1]) is not None:
        floor = squared_errors(problem.y, output(baseline, problem.X))
        assert np.average(own - 0.97 * floor, weights=problem.weight) > 0
    if cls not in PEERS:
        slack = 25 / problem.X.index.nunique()  # A small table has patterns by chance.
        assert_no_worse(*(errors_on_unseen_rows(m, problem) for m in (model, baseline)), slack)


@every_table
def test_the_ranker_beats_chance_with_the_column_that_has_signal(shape, seed):
    problem = draw(ske.NewtonBoost, shape, seed)
    model = ske.NewtonBoostRanker(random_state=0)
    model.fit(problem.X, problem.y, qid=problem.X.index // 30)

    def ndcg(scores):
        return ndcg_score(problem.y_test.reshape(-1, 30), scores.reshape(-1, 30))

    shuffled = problem.X_test.assign(main=np.roll(problem.X_test["main"], 99))
    found = ndcg(model.predict(problem.X_test))
    assert found > max(ndcg(np.zeros(3000)), ndcg(model.predict(shuffled)))
