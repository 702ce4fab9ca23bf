"""scikit-learn's callbacks, and the bar of `verbose`, in every estimator."""

import pickle
import re

import numpy as np
import optuna
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.model_selection import GridSearchCV

import skensemble as ske
from tests.common import BAGGERS, BOOSTERS, STACKS, SUPERVISED, each, numbers, output, quick
from tests.distributed.common import cut

IS_1_9 = sklearn.__version__.startswith("1.9.")


class Watcher(FitCallback):
    """Keeps the model of each step, and stops the fit at the `last` one."""

    def __init__(self, last=None, look=repr):
        self.last, self.look, self.events, self.models = last, look, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append("begin")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append("end")
        if context.max_subtasks != 0:
            return False
        self.models.append(fitted_estimator)
        self.look(fitted_estimator)
        return len(self.models) == self.last


def small(cls, **params):
    if cls is ske.GridSearchOOB:
        return cls(ske.RandomForestOOB(5), {"max_depth": [1, 2, 3, 4]}, random_state=0, **params)
    return quick(cls, **params, **({} if cls in STACKS else {"n_estimators": 6}))


@each(SUPERVISED)
def test_watching_changes_nothing_and_the_last_step_is_the_model(cls):
    (X, y), watcher = numbers(cls), Watcher()
    model = small(cls).set_callbacks(watcher).fit(X, y)
    expected = output(small(cls).fit(X, y), X)
    assert_array_equal(output(model, X), expected)
    assert_array_equal(output(watcher.models[-1], X), expected)
    assert (watcher.events[0], watcher.events[-1]) == ("setup", "teardown")
    assert watcher.events.count("begin") == watcher.events.count("end") > 4


@each(SUPERVISED)
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_callback_stops_the_fit_with_the_model_that_it_saw(cls):
    (X, y), watcher = numbers(cls), Watcher(last=2)
    model = small(cls).set_callbacks(watcher).fit(X, y)
    assert len(watcher.models) == 2
    assert_array_equal(output(model, X), output(watcher.models[1], X))
    if cls in STACKS:
        assert list(model.named_estimators_.values())[2:] == ["drop"] * 3
    elif cls in BOOSTERS + BAGGERS:
        assert model.n_estimators_ <= 2


def test_steps_are_the_stages_of_the_model():
    (X, y), watcher = numbers(ske.GradientBoostingTreeRegressor), Watcher()
    model = small(ske.GradientBoostingTreeRegressor).set_callbacks(watcher).fit(X, y)
    assert_array_equal([m.predict(X) for m in watcher.models], list(model.staged_predict(X)))


@each([ske.AdaBoostStumps, ske.AdaBoostStumpsRegressor])
def test_a_perfect_first_round_is_the_only_step(cls):
    cls().set_callbacks(watcher := Watcher()).fit([[0], [1]] * 9, [0, 1] * 9)
    assert len(watcher.models) == 1


def test_the_ranker_and_a_fit_from_disk_can_be_stopped():
    X, y = numbers(ske.NewtonBoost)
    ranker = ske.NewtonBoostRanker().set_callbacks(Watcher(last=3))
    assert ranker.fit(X, y, qid=np.arange(300) % 9).n_estimators_ == 3
    booster = ske.NewtonBoost(preset="plain").set_callbacks(Watcher(last=3))
    assert ske.disk.fit(booster, cut(X, y)).n_estimators_ == 3


@each([ske.NewtonBoostRegressor, ske.RandomForestOOBRegressor, ske.KFoldStackerRegressor])
def test_scikit_learns_own_callbacks(cls, capsys, tmp_path):
    X, y = numbers(cls)
    monitor = ScoringMonitor(**{"scoring" if IS_1_9 else "scoring_train": "r2"})
    model = small(cls).set_callbacks(monitor, ProgressBar()).fit(X, y)
    assert re.search(f"{cls.__name__}.*100%", capsys.readouterr().out)
    logs = monitor.get_logs()
    scores = (logs.data_as_pandas if IS_1_9 else logs.train_scores_as_pandas)["r2"]
    assert scores.nunique() > 1
    assert scores[0] == pytest.approx(model.score(X, y))
    ske.io.save(model, tmp_path / "file")
    assert_array_equal(ske.io.load(tmp_path / "file").predict(X), model.predict(X))


@pytest.mark.skipif(IS_1_9, reason="callbacks request metadata from scikit-learn 1.10 on")
def test_callbacks_get_the_metadata_that_they_request():
    (X, y), (X_val, y_val) = (numbers(ske.NewtonBoostRegressor, seed=seed) for seed in (0, 1))
    with sklearn.config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val="r2")
        model = small(ske.NewtonBoostRegressor).set_callbacks(monitor, ProgressBar())
        model.fit(X, y, np.arange(len(y)) % 3, X_val=X_val, y_val=y_val)
    scores = monitor.get_logs().val_scores_as_pandas["r2"]
    assert scores[0] == pytest.approx(model.score(X_val, y_val))


def test_callbacks_reach_clones_and_other_processes_and_come_from_a_search(capsys):
    X, y = numbers(ske.NewtonBoost)
    model = small(ske.RandomForestOOB).set_callbacks(Watcher(last=2))
    assert pickle.loads(pickle.dumps(clone(model))).fit(X, y).n_estimators_ == 2
    search = GridSearchCV(small(ske.NewtonBoost), {"max_depth": [2]}, cv=2)
    search.set_callbacks(ProgressBar()).fit(X, y)
    assert "NewtonBoost" in capsys.readouterr().out


def test_optuna_prunes_a_trial():
    (X, y), (X_val, y_val) = numbers(ske.NewtonBoost), numbers(ske.NewtonBoost, seed=1)
    watchers = []

    def objective(trial):
        def report(model):
            trial.report(model.score(X_val, y_val), len(watchers[-1].models))
            if trial.should_prune():
                raise optuna.TrialPruned

        watchers.append(Watcher(look=report))
        model = ske.NewtonBoost(n_estimators=8, gamma=[0, 1e9][trial.number], random_state=0)
        return model.set_callbacks(watchers[-1]).fit(X, y).score(X_val, y_val)

    pruner = optuna.pruners.MedianPruner(n_startup_trials=1)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    study.optimize(objective, n_trials=2)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED"]
    assert (len(watchers[1].models), watchers[1].events[-1]) == (1, "teardown")


@each(SUPERVISED)
def test_verbose_shows_a_total_and_the_loss(cls, capsys):
    small(cls, verbose=1).fit(*numbers(cls))
    assert re.search(rf"{cls.__name__}.* \d+/\d+ .*loss=-?\d", capsys.readouterr().err)
