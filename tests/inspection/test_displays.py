import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import skensemble as ske
from skensemble.inspection import (
    CurveDisplay,
    ImportanceDisplay,
    IntervalDisplay,
    StackDisplay,
    TreeDisplay,
)
from tests.common import numbers, raw_frame

ODD = r"$\nothing{$ a^b_"


@pytest.fixture(scope="module")
def forest():
    X, y = raw_frame(ske.RandomForestOOBRegressor)
    X = X.replace({"city": {"Oslo": ODD}}).rename(columns={"city": ODD})
    return ske.RandomForestOOBRegressor(40, oob_importance=True, random_state=0).fit(X, y), X, y


def test_curves(forest):
    (line,) = CurveDisplay.from_estimator(forest[0]).ax_.lines
    assert_array_equal(line.get_ydata(), forest[0].oob_error_curve_)
    X, y = numbers(ske.GradientBoostingTree, noise=2)
    model = ske.GradientBoostingTree(early_stopping=True, random_state=0).fit(X, y)
    training, validation, kept = CurveDisplay.from_estimator(model).ax_.lines
    assert_array_equal(training.get_ydata(), model.train_score_)
    assert_array_equal(validation.get_ydata(), model.validation_score_)
    assert kept.get_xdata()[0] == model.n_estimators_
    with pytest.raises(ValueError, match="no scores to plot"):
        CurveDisplay.from_estimator(ske.AdaBoostStumps().fit(X, y))
    with pytest.raises(TypeError, match="needs a booster or a forest"):
        CurveDisplay.from_estimator(Ridge())


def test_importances_keep_names_as_text(forest):
    display = ImportanceDisplay.from_estimator(forest[0], max_features=3)
    display.figure_.canvas.draw()
    assert_allclose(
        [bar.get_width() for bar in display.ax_.patches],
        np.sort(forest[0].oob_importances_)[:-4:-1],
    )
    assert {label.get_text() for label in display.ax_.get_yticklabels()} == {ODD, "size", "when"}
    assert (display.errors > 0).all()


def test_a_tree_shows_real_names_as_text(forest):
    display = TreeDisplay.from_estimator(forest[0], max_depth=2)
    display.figure_.canvas.draw()
    texts = [text.get_text() for text in display.ax_.texts]
    assert texts.count("yes") == texts.count("no") == 3
    assert any(text.startswith(ODD) and "in {" in text for text in texts)


def test_intervals_count_the_rows_inside(forest):
    model, (X, y) = forest[0], raw_frame(ske.RandomForestOOBRegressor, seed=1)
    X = X.replace({"city": {"Oslo": ODD}}).rename(columns={"city": ODD})
    low, high = model.predict_interval(X, 0.8).T
    _, inside, outside = IntervalDisplay.from_estimator(model, X, y, coverage=0.8).ax_.collections
    assert (
        len(inside.get_offsets())
        == ((low <= y) & (y <= high)).sum()
        == 300 - len(outside.get_offsets())
    )


@pytest.mark.parametrize("cls", [ske.KFoldStackerRegressor, ske.KFoldBlenderRegressor])
def test_a_stacks_scores_and_weights(cls):
    model = cls([(ODD, Ridge()), ("stiff", Ridge(1e4))]).fit(*numbers(cls))
    display = StackDisplay.from_estimator(model)
    display.figure_.canvas.draw()
    assert_array_equal(display.ax_.lines[0].get_xdata(), model.oof_results_["score"])
    weights = model.weights_ if hasattr(model, "weights_") else model.final_estimator_.coef_
    assert_allclose([bar.get_width() for bar in display.figure_.axes[1].patches], weights)


def test_a_missing_extra_names_the_install_command(forest, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[plots\]"'):
        CurveDisplay.from_estimator(forest[0])
    monkeypatch.undo()
