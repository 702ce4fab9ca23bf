"""
Training from disk and on Dask
==============================

One folder of Parquet files is fitted three ways: in memory, from disk within a memory budget, and
on a cluster. With ``preset="plain"`` the three models are the same, bit for bit. This needs the
``disk`` and ``dask`` extras.
"""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from skensemble import NewtonBoost, dask, disk


def write_month(path, rng, n_rows=20_000):
    plan, logins = rng.choice(["free", "pro", "team"], n_rows), rng.poisson(8, n_rows)
    risk = 1.5 * (plan == "free") - logins / 5 + rng.logistic(size=n_rows)
    pd.DataFrame({"plan": plan, "logins": logins, "left": risk > 0}).to_parquet(path)


def booster():
    return NewtonBoost(preset="plain", n_estimators=30)


# Dask's workers import this file, and must not start a cluster of their own.
if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for month in range(6):
            write_month(Path(folder, f"{month}.parquet"), np.random.default_rng(month))

        X = pd.read_parquet(folder)
        y = X.pop("left")
        expected = booster().fit(X, y).predict_proba(X)

        model = disk.fit(booster(), folder, target="left", memory_budget="100MB")
        print("From disk, the same:", (model.predict_proba(X) == expected).all())

        with Client(n_workers=2, host="127.0.0.1", dashboard_address=None):
            table = dd.read_parquet(folder)
            features = table.drop(columns="left")
            model = dask.fit(booster(), features, table["left"])
            chances = dask.predict_proba(model, features).compute()
        print("On Dask, the same:", (chances.to_numpy() == expected).all())
