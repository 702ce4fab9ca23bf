"""The values that a parameter may take, in words and as a test."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

#: The most rounds, members, leaves or levels of depth.
MAX_COUNT = 10**7


@dataclass(frozen=True)
class Rule:
    text: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.text} or {other.text}", lambda v: self.allows(v) or other.allows(v))


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def whole(low: int, high: int = MAX_COUNT) -> Rule:
    text = f"int in [{low}, {high}]"
    return Rule(text, lambda v: _is_number(v, numbers.Integral) and low <= v <= high)


def real(low: float, high: float = math.inf, ends: str = "[)") -> Rule:
    def allows(value: Any) -> bool:
        closed = [end for end, bracket in zip((low, high), ends) if bracket in "[]"]
        return _is_number(value, numbers.Real) and (low < value < high or value in closed)

    return Rule(f"float in {ends[0]}{low:g}, {high:g}{ends[1]}", allows)


def one_of(*options: str) -> Rule:
    listed = ", ".join(f'"{option}"' for option in options)
    text = f"{{{listed}}}" if len(options) > 1 else listed
    return Rule(text, lambda v: isinstance(v, str) and v in options)


def instance(text: str, *kinds: type) -> Rule:
    return Rule(text, lambda v: isinstance(v, kinds))


def with_methods(text: str, *methods: str) -> Rule:
    return Rule(text, lambda v: not isinstance(v, type) and all(hasattr(v, m) for m in methods))


NONE = Rule("None", lambda v: v is None)
AUTO = one_of("auto")
FLAG = instance("bool", bool, np.bool_)
SHARE = real(0, 1, "(]")
CALLABLE = Rule("callable", callable)
DICT = instance("dict", Mapping)
LIST = Rule("list", lambda v: np.iterable(v) and not isinstance(v, str | Mapping))
ESTIMATOR = with_methods("estimator", "fit", "get_params")


def count_of(amount: Any, total: int, name: str) -> int:
    """Resolve a count, a share, "sqrt", "log2" or None (all) against a total."""
    if isinstance(amount, numbers.Integral):
        if int(amount) > total:
            raise ValueError(f"{name}={amount}, but there are only {total} to draw from.")
        return int(amount)
    named = {None: total, "sqrt": math.sqrt(total), "log2": math.log2(total)}
    return max(1, int(named[amount] if amount in named else amount * total + 1e-9))


def rows_for(amount: float, n_rows: int) -> int:
    """Resolve a least number of rows, which may be given as a share of them."""
    return int(amount) if isinstance(amount, numbers.Integral) else math.ceil(amount * n_rows)
