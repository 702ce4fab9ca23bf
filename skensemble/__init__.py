"""Boosting, forests and stacking for raw tables, as scikit-learn estimators."""

from skensemble import dask, disk, distributions, inspection, io, losses
from skensemble._bagging.bagging import BaggingOOB, BaggingOOBRegressor
from skensemble._bagging.forest import RandomForestOOB, RandomForestOOBRegressor
from skensemble._bagging.search import GridSearchOOB
from skensemble._boosting.adaboost import AdaBoostStumps, AdaBoostStumpsRegressor
from skensemble._boosting.gradient import GradientBoostingTree, GradientBoostingTreeRegressor
from skensemble._boosting.natural import NaturalBoost, NaturalBoostRegressor
from skensemble._boosting.newton import NewtonBoost, NewtonBoostRegressor
from skensemble._boosting.ranker import NewtonBoostRanker
from skensemble._stacking.blender import KFoldBlender, KFoldBlenderRegressor
from skensemble._stacking.defaults import default_members
from skensemble._stacking.stacker import KFoldStacker, KFoldStackerRegressor
from skensemble._stacking.table_encoder import TableEncoder
from skensemble._unsupervised.anomaly import AnomalyForest
from skensemble._unsupervised.consensus import ConsensusClustering

__version__ = "0.2.0"

__all__ = [
    "AdaBoostStumps",
    "AdaBoostStumpsRegressor",
    "AnomalyForest",
    "BaggingOOB",
    "BaggingOOBRegressor",
    "ConsensusClustering",
    "GradientBoostingTree",
    "GradientBoostingTreeRegressor",
    "GridSearchOOB",
    "KFoldBlender",
    "KFoldBlenderRegressor",
    "KFoldStacker",
    "KFoldStackerRegressor",
    "NaturalBoost",
    "NaturalBoostRegressor",
    "NewtonBoost",
    "NewtonBoostRanker",
    "NewtonBoostRegressor",
    "RandomForestOOB",
    "RandomForestOOBRegressor",
    "TableEncoder",
    "dask",
    "default_members",
    "disk",
    "distributions",
    "inspection",
    "io",
    "losses",
]
