"""Time each estimator's first fit and prediction in a new process, with and without a cache.

    python examples/benchmarks/start_up.py [--beside CHECKOUT] [--only NAME ...] [--repeats N]

--beside also times another checkout of the project, such as the last release, turn by turn.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import print_row

PROGRAM = """
import time, numpy as np, pandas as pd, skensemble
rng = np.random.default_rng(0)
X = rng.random((3000, 4))
y = X[:, 0] + rng.random(3000) > 1
if {has_text}:
    X = pd.DataFrame(X, columns=[*"abcd"]).assign(text=rng.choice([*"uvwxyz"], 3000))
began = time.perf_counter()
skensemble.{name}({settings}).fit(X[:300], y[:300]).predict(X)
print(time.perf_counter() - began)
"""
NAMES = ["AdaBoostStumps", "GradientBoostingTree", "NewtonBoost", "RandomForestOOB", "KFoldStacker"]
HERE = Path(__file__).parents[2]


def seconds(program, checkout, n_runs=1):
    """Return the time of each run in a row, of which the first finds the cache empty."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(checkout.resolve())}
        command = [sys.executable, "-P", "-c", program]
        return [float(subprocess.check_output(command, env=env)) for _ in range(n_runs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--beside", type=Path, help="another checkout to time")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--repeats", type=int, default=3, help="of which the best counts")
    arguments = parser.parse_args()
    others = [arguments.beside] if arguments.beside else []
    print_row(
        "seconds", "cold", "from cache", "cold, 1 core", *["other, cold"] * len(others), first=30
    )
    for name in arguments.only:
        for table in ("numbers", "with text"):
            usual, alone = (
                PROGRAM.format(name=name, settings=settings, has_text=table != "numbers")
                for settings in ("", "n_jobs=1")
            )
            runs = [(usual, HERE, 2), (alone, HERE), *((usual, other) for other in others)]
            times = [np.hstack([seconds(*run) for run in runs]) for _ in range(arguments.repeats)]
            print_row(f"{name}, {table}", *np.min(times, axis=0).round(2).tolist(), first=30)


if __name__ == "__main__":
    main()
