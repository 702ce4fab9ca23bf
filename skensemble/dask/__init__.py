"""Training and prediction on a Dask cluster. They need the ``dask`` extra."""

from skensemble.dask._fit import fit
from skensemble.dask._predict import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
