"""A forecast from the date alone, beside LightGBM on calendar parts that were made by hand.

    python examples/benchmarks/series.py FOLDER

Each figure is a root mean squared error, as a mean over the last four years, each held out in turn.
"""

import numpy as np
import pandas as pd
from common import parser_with_data, print_row, read_index, read_table
from lightgbm import LGBMRegressor
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

import skensemble as ske


def error(model, X, y):
    years = TimeSeriesSplit(4, test_size=365)
    return -cross_val_score(model, X, y, cv=years, scoring="neg_root_mean_squared_error").mean()


def main():
    folder = parser_with_data(__doc__.splitlines()[0]).parse_args().data / "series"
    names = read_index(folder).index
    print_row("table", "NewtonBoost", "least", "most", "LightGBM")
    for name in names:
        X, y = read_table(folder, name)
        ours = [error(ske.NewtonBoostRegressor(random_state=seed), X, y) for seed in range(5)]
        dates = pd.to_datetime(X["date"])
        parts = ["month", "day", "day_of_week", "day_of_year", "year"]
        by_hand = pd.DataFrame({part: getattr(dates.dt, part) for part in parts})
        by_hand["time"] = dates.astype("int64")
        peer = error(LGBMRegressor(verbose=-1), by_hand, y)
        print_row(name, np.mean(ours), min(ours), max(ours), peer)


if __name__ == "__main__":
    main()
