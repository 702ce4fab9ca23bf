"""
A stack of other libraries' models
==================================

`TableEncoder` lets models that need numbers share a raw table with ours. LightGBM stops early on
a part of each fold's training rows. This example needs the ``lightgbm`` package.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from skensemble import KFoldStacker, TableEncoder, default_members

rng, n = np.random.default_rng(0), 2000
X = pd.DataFrame(
    {
        "income": rng.lognormal(10, 0.5, n),
        "debt": rng.lognormal(9, 0.7, n),
        "job": rng.choice(["employed", "own business", "retired"], n),
        "since": pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(3000, size=n), "D"),
    }
)
risk = 2 * np.log(X["debt"] / X["income"]) + (X["job"] == "own business") + rng.logistic(size=n)
pays_late = risk > -1
X.loc[::10, "income"] = np.nan

lightgbm = LGBMClassifier(n_estimators=500, early_stopping_rounds=20, verbose=-1)
members = [
    *default_members(),
    ("lightgbm", make_pipeline(TableEncoder(output="trees"), lightgbm)),
    ("logistic", make_pipeline(TableEncoder(), LogisticRegression())),
    ("neighbours", make_pipeline(TableEncoder(), KNeighborsClassifier(40))),
]
stack = KFoldStacker(members, cv=3, random_state=0).fit(X, pays_late)
print(pd.DataFrame(stack.oof_results_).round(3))

said = pd.DataFrame(stack.oof_predictions_, columns=stack.oof_feature_names_)
said.plot.scatter("logistic", "lightgbm", s=4, title="Out-of-fold probabilities of paying late")
plt.show()
