import os

from hypothesis import HealthCheck, settings

# scikit-learn skips its array API check without this, and SciPy reads it on import.
os.environ["SCIPY_ARRAY_API"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
