"""The distributions that can be given by name."""

from skensemble.distributions._exponential import Exponential
from skensemble.distributions._gamma import Gamma
from skensemble.distributions._laplace import Laplace
from skensemble.distributions._log_normal import LogNormal
from skensemble.distributions._negative_binomial import NegativeBinomial
from skensemble.distributions._normal import Normal
from skensemble.distributions._poisson import Poisson
from skensemble.distributions._student_t import StudentT

DISTRIBUTIONS = {
    "normal": Normal,
    "lognormal": LogNormal,
    "laplace": Laplace,
    "t": StudentT,
    "exponential": Exponential,
    "gamma": Gamma,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
}
