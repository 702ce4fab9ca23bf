"""Distributions for `NaturalBoostRegressor` and `NaturalBoost`, and scorers for their forecasts.

Pass one as ``distribution=``, by name or as an instance. To write your own, subclass
`Distribution`.
"""

from skensemble.distributions._base import Distribution
from skensemble.distributions._categorical import Categorical
from skensemble.distributions._exponential import Exponential
from skensemble.distributions._gamma import Gamma
from skensemble.distributions._laplace import Laplace
from skensemble.distributions._log_normal import LogNormal
from skensemble.distributions._negative_binomial import NegativeBinomial
from skensemble.distributions._normal import Normal
from skensemble.distributions._poisson import Poisson
from skensemble.distributions._scorers import neg_crps, neg_log_likelihood
from skensemble.distributions._student_t import StudentT

__all__ = [
    "Categorical",
    "Distribution",
    "Exponential",
    "Gamma",
    "Laplace",
    "LogNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "StudentT",
    "neg_crps",
    "neg_log_likelihood",
]
# A scorer may be a parameter of a saved model, where it must go by its public name.
neg_crps.__module__ = neg_log_likelihood.__module__ = __name__
