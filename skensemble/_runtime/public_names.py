"""Pickles name our classes by where users import them from, so that their files can move."""

import pkgutil
from dataclasses import dataclass
from typing import Any

_PACKAGE = "skensemble"


def public_module(module: str) -> str:
    """Return the package that exports a module's names: the path up to its first private part."""
    return module.split("._")[0] if module.startswith(f"{_PACKAGE}.") else module


@dataclass(frozen=True)
class _Import:
    name: str

    def __reduce__(self) -> Any:
        return pkgutil.resolve_name, (self.name,)


def reduce_by_public_name(instance: Any, state: Any) -> Any:
    """Implement `__reduce_ex__`. Users' subclasses and our private classes are named as usual."""
    cls: Any = type(instance)
    module = public_module(cls.__module__)
    if module != cls.__module__ and hasattr(pkgutil.resolve_name(module), cls.__name__):
        cls = _Import(f"{module}:{cls.__name__}")
    return object.__new__, (cls,), state
