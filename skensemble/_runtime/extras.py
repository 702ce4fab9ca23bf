"""Optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import a module, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise type(error)(
            f"Cannot import {module} ({error}). In your clone of skensemble, run: "
            f'pip install ".[{extra}]"',
            name=error.name,
        ) from error
