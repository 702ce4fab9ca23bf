"""Optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import a module, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {error.name}. In your clone of skensemble, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
