"""Each parameter is declared once, with its type, rule, meaning and default::

    max_depth: Annotated[int | None, whole(1) | NONE, "The most splits on a path."] = 3

From that come the constructor, the check at `fit` and the entry in the docstring.
"""

import dataclasses
import inspect
import math
import numbers
import textwrap
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar, dataclass_transform

import numpy as np

from skensemble._data.bins import MAX_BINS

T = TypeVar("T")

#: The most rounds, members, leaves or levels of depth.
MAX_COUNT = 10**7


@dataclasses.dataclass(frozen=True)
class Rule:
    """The values that a parameter may take, in words and as a test."""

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


def positional(default: Any) -> Any:
    """Declare a parameter that may be passed without its name."""
    return dataclasses.field(default=default, kw_only=False)


def fitted(kind: str, meaning: str) -> Any:
    """Declare an attribute that `fit` sets."""
    return dataclasses.field(init=False, metadata={"kind": kind, "meaning": meaning})


@dataclass_transform(eq_default=False, kw_only_default=True)
def estimator(cls: type[T]) -> type[T]:
    """Write a class's constructor, and put its declarations before the docstring's examples."""
    doc = inspect.cleandoc(cls.__doc__ or "")
    made: Any = dataclasses.dataclass(cls, eq=False, repr=False, kw_only=True)
    made.__init__.__annotations__ = {}
    if "\nExamples\n" in doc:
        made.__doc__ = doc.replace("\nExamples\n", f"\n{_sections(made)}\nExamples\n")
    return made


def _sections(cls: Any) -> str:
    parameters, attributes = [], []
    # The class's own declarations come first, and the most general last.
    names = [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
    for field in sorted(dataclasses.fields(cls), key=lambda f: (f.kw_only, names.index(f.name))):
        if field.init:
            rule, meaning = field.type.__metadata__  # type: ignore[union-attr]
            default = repr(field.default).replace("'", '"')
            parameters.append(_entry(field.name, f"{rule.text}, default={default}", meaning))
        else:
            attributes.append(_entry(field.name, **field.metadata))
    return "Parameters\n----------\n{}\nAttributes\n----------\n{}".format(
        "".join(parameters), "".join(attributes)
    )


def _entry(name: str, kind: str, meaning: str) -> str:
    text = textwrap.fill(" ".join(meaning.split()), 84)
    return f"{name} : {kind}\n{textwrap.indent(text, '    ')}\n"


def check_parameters(model: Any) -> None:
    for field in dataclasses.fields(model):
        if field.init:
            rule, value = field.type.__metadata__[0], getattr(model, field.name)  # type: ignore[union-attr]
            if not rule.allows(value):
                raise ValueError(
                    f"The {field.name!r} parameter of {type(model).__name__} must be "
                    f"{rule.text}. Got {value!r} instead."
                )


def count_of(amount: Any, total: int, name: str) -> int:
    """Resolve a count, a share, "sqrt", "log2" or None (all) against a total."""
    if isinstance(amount, numbers.Integral):
        if int(amount) > total:
            raise ValueError(f"{name}={amount}, but there are only {total} to draw from.")
        return int(amount)
    named = {None: total, "sqrt": math.sqrt(total), "log2": math.log2(total)}
    return max(1, int(named[amount] if amount in named else amount * total + 1e-9))


# Parameters that several families share.

MaxDepth = Annotated[int | None, whole(1) | NONE, "The most splits from a root to a leaf."]
MaxLeafNodes = Annotated[
    int | None, whole(2) | NONE, "The most leaves in a tree. The best leaf is split first."
]
MinSamplesLeaf = Annotated[int, whole(1), "The fewest training rows in a leaf."]
MinWeightFractionLeaf = Annotated[
    float, real(0, 0.5, "[]"), "The least share of the tree's total row weight in a leaf."
]
MaxFeatures = Annotated[
    int | float | str | None,
    whole(1) | SHARE | one_of("sqrt", "log2") | NONE,
    "How many features are drawn for each split: a number, a share, a function of their number, "
    "or all.",
]
Splitter = Annotated[
    str,
    one_of("best", "random"),
    "Whether a column offers its best cut or a random one, as in extra trees.",
]
MaxBins = Annotated[int, whole(2, MAX_BINS), "The most bins that a numeric column is cut into."]
CategoricalFeatures = Annotated[
    Any,
    one_of("from_dtype") | LIST | NONE,
    "Names, positions or a mask of columns whose numbers stand for categories. Text and category "
    "columns are always categorical.",
]
Verbose = Annotated[int, whole(0) | FLAG, "Whether `fit` shows a progress bar."]
