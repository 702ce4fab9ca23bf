import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# scikit-learn skips its array API check without this, and SciPy reads it on import.
os.environ["SCIPY_ARRAY_API"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:  # The workers fill the cores. Tests of threads set n_jobs.
    os.environ |= dict.fromkeys(
        ["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"
    )

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded_global_generator():
    """Estimators without a `random_state` draw their seed from it."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture
def eight_cores(monkeypatch):
    """`n_jobs` is cut down to the cores, so only this starts more threads than there are."""
    monkeypatch.setattr("skensemble._runtime.threads._count_cores", lambda process: 8)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
