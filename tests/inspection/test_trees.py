import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skensemble import (
    AdaBoostStumpsRegressor,
    KFoldStackerRegressor,
    NewtonBoostRegressor,
    RandomForestOOBRegressor,
)
from skensemble.inspection import export_text, tree_table
from tests.common import many_categories, quick, raw_frame


def with_calendar(X):
    if "when" not in X:
        return X
    dates = X["when"].dt
    parts = {"weekday": dates.day_of_week, "day": dates.day, "month": dates.month}
    parts["day of year"] = dates.day_of_year + (~dates.is_leap_year & (dates.month > 2))
    return X.join(pd.DataFrame(parts).add_prefix("when: "))


def follow(nodes, row):
    """Predict from the table alone, with the user's own values."""
    node = nodes[0]
    while node["left"] >= 0:
        value = row[node["feature"]]
        if pd.isna(value):
            left = node["missing_left"]
        else:
            left = (
                value <= node["threshold"]
                if node["levels"] is None
                else (value in node["levels"]) != node["missing_left"]
            )
        node = nodes[node["left"] if left else node["right"]]
    return node["value"]


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (RandomForestOOBRegressor(3, max_depth=5), raw_frame),
        (NewtonBoostRegressor(n_estimators=3), many_categories),
    ],
)
def test_the_table_alone_gives_the_predictions(model, data):
    X, y = data(NewtonBoostRegressor)
    total = model.set_params(random_state=0).fit(X, y)._model
    X = X.iloc[:40]
    if "when" in X:  # The table writes a split of present from missing dates as infinity.
        X = X[X["when"].isna()] if np.isinf(total.trees.nodes["threshold"]).any() else X
    assert len(pd.DataFrame(tree_table(model))) == total.trees.nodes.size
    tables = [
        pd.DataFrame(tree_table(model, k), dtype=object).to_dict("records")
        for k in range(len(total.trees))
    ]
    sums = [sum(follow(nodes, row) for nodes in tables) for _, row in with_calendar(X).iterrows()]
    assert_allclose(total.baseline + total.scale * np.array(sums), model.predict(X))


@pytest.mark.parametrize(
    ("values", "question"),
    [
        ([1.0, 2.0], "x <= 1.5?"),
        ([1.0, np.nan], "x is present?"),
        ([2**60, 2**60 + 4], f"x <= {2**60 + 2}?"),
        (pd.to_datetime(["2020-01-01", "2020-01-02"]), "x <= 2020-01-01T12:00:00?"),
        (pd.to_timedelta([0, 1], "min"), "x <= 30 seconds?"),
        (["a\nb", "c"], "x in {'a\\nb'}?"),
    ],
)
def test_splits_are_written_in_the_users_terms(values, question):
    X = pd.DataFrame({"x": values}).iloc[[0, 0, 1, 1, 1]]
    model = AdaBoostStumpsRegressor().fit(X, [9, 9, 1, 1, 1])
    assert export_text(model).splitlines() == [question, "  yes: 9", "  no: 1"]


def test_depth_limits_and_refusals():
    X, y = raw_frame(NewtonBoostRegressor)
    model = RandomForestOOBRegressor(2).fit(X, y)
    assert [line.endswith("...") for line in export_text(model, 1, max_depth=1).splitlines()] == [
        0,
        1,
        1,
    ]
    with pytest.raises(ValueError, match="tree must be from 0 to 1"):
        export_text(model, 2)
    with pytest.raises(TypeError, match="not trees of its own"):
        tree_table(quick(KFoldStackerRegressor).fit(X, y))
