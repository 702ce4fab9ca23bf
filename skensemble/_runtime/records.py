"""Fitted state as plain data, so that a saved model does not depend on where our classes live."""

import dataclasses
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_TAG = "skensemble record"
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def saved_as(name: str) -> Callable[[type[T]], type[T]]:
    """Let a class be part of a saved model. Its name and fields are then part of the format."""

    def register(cls: type[T]) -> type[T]:
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


@saved_as("deferred")
class Deferred(Generic[T]):
    """Work that a fit leaves until its result is needed. Only that result is ever saved."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work

    def result(self) -> T:
        if work := vars(self).get("_work"):
            self.__dict__ = {"value": work()}
        return vars(self)["value"]


def flatten(value: Any) -> Any:
    """Turn our records, wherever they are in lists, tuples and dicts, into tagged dicts."""
    if isinstance(value, Deferred):
        value.result()
    if name := _NAMES.get(type(value)):
        fields = vars(value)
        # Without what a record has merely cached. An estimator's state is more than its fields.
        if dataclasses.is_dataclass(value) and not hasattr(value, "fit"):
            fields = {field.name: fields[field.name] for field in dataclasses.fields(value)}
        return {_TAG: name, **_inside(flatten, fields)}
    return _inside(flatten, value)


def rebuild(value: Any) -> Any:
    """Undo `flatten`."""
    value = _inside(rebuild, value)
    if type(value) is not dict or _TAG not in value:
        return value
    record: Any = object.__new__(_CLASSES[value.pop(_TAG)])
    vars(record).update(value)
    return record


def _inside(convert: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: convert(item) for key, item in value.items()}
    return type(value)(map(convert, value)) if type(value) in (list, tuple) else value


def make_public(namespace: dict[str, Any]) -> None:
    """Have a package's classes and functions saved under its name, so that their files can move."""
    for name in namespace["__all__"]:
        if callable(namespace[name]):
            namespace[name].__module__ = namespace["__name__"]
