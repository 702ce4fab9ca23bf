"""``python -m skensemble compile`` fills the cache of compiled code."""

import argparse

import joblib

from skensemble._precompile import PARTS
from skensemble._runtime.cache import folders, writable_folder
from skensemble._runtime.threads import count_threads


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m skensemble")
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("compile", help="compile all code now, so that no fit waits")
    command.add_argument("--only", nargs="+", choices=PARTS, default=[*PARTS], help="these parts")
    command.add_argument("--jobs", type=int, help="how many processes; by default one per core")
    arguments = parser.parse_args()
    if not (folder := writable_folder()):
        tried = " or ".join(map(str, folders()))
        parser.exit(1, f"Cannot write to {tried}. Set NUMBA_CACHE_DIR to a folder that you can.\n")
    joblib.Parallel(count_threads(arguments.jobs), batch_size=1)(
        joblib.delayed(PARTS[name])() for name in arguments.only
    )
    print(f"The compiled code is in {folder}")


if __name__ == "__main__":
    main()
