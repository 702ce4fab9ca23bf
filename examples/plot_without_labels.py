"""
Odd rows and clusters, without a target
=======================================

Made-up card payments fall into three groups, and four of them are odd, each in another way.
`AnomalyForest` ranks those first, and Shapley values name the column to blame.
`ConsensusClustering` then finds the groups, and their number.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skensemble import AnomalyForest, ConsensusClustering
from skensemble.inspection import ConsensusDisplay, shap_values

rng = np.random.default_rng(0)
group = rng.choice(3, 1500, p=[0.6, 0.3, 0.1])
payments = pd.DataFrame(
    {
        "amount": rng.normal(np.take([20, 80, 150], group), np.take([5, 9, 14], group)),
        "km from home": rng.normal(np.take([10, 45, 15], group), 3),
        "channel": np.take(["shop", "shop", "web"], group),
    }
)
payments.loc[0, "amount"] = 900
payments.loc[1, "km from home"] = 400
payments.loc[2, "channel"] = "phone"
payments.loc[3, "amount"] = np.nan

forest = AnomalyForest(random_state=0).fit(payments)
oddest = payments.assign(score=forest.score_samples(payments)).nsmallest(6, "score")
reasons = shap_values(forest, oddest[payments.columns]).values
print(oddest.assign(mostly_for=payments.columns[reasons.argmin(axis=1)]).round(2))

# %%
# Rows between two clusters would have a low stability.

usual = payments.drop(oddest.index)
clustering = ConsensusClustering(random_state=0).fit(usual)
print(f"{clustering.n_clusters_} clusters, least stability {clustering.stability_.min():.2f}")
usual.plot.scatter("amount", "km from home", c=clustering.labels_, cmap="Set2", colorbar=False)
ConsensusDisplay.from_estimator(clustering, usual)
plt.show()
