"""The ONNX nodes that do what `DataEncoder.encode` does."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from skensemble._data.calendar import Calendar, parts_of
from skensemble._data.categories import Matcher
from skensemble._data.directions import Directions
from skensemble._data.encoder import ColumnEncoding, DataEncoder, TargetEncoding
from skensemble._data.text import KINDS
from skensemble._data.words import Words
from skensemble.io._onnx_nodes import DOUBLE, FLOAT, STRING, Doubles, Graph, Tensor

#: What a Cast can read, without a number so large that it would stop with an error.
_NUMBER = r"(?i)[-+]?(\d{1,100}\.?\d*|\.\d+|(\d{1,8}\.?\d*|\.\d+)e[-+]?[012]?\d?\d|inf(inity)?)"


def add_matrix(graph: Graph, inputs: list[Tensor], encoder: DataEncoder) -> str:
    is_text = [tensor.type == STRING for tensor in inputs]
    names = [
        v.name if text else graph("Cast", v.name, to=DOUBLE) for v, text in zip(inputs, is_text)
    ]
    if not (encoder.columns or encoder.derived or any(is_text)):
        return graph("Concat", *names, axis=1)
    if len(inputs) != encoder.n_columns:
        joined, is_text = graph("Concat", *names, axis=1), [all(is_text)] * encoder.n_columns
        names = [graph("Gather", joined, [j], axis=1) for j in range(encoder.n_columns)]

    def positions(j: int, field: ColumnEncoding) -> str:
        """Return each value's position among the categories, or their number if it is not one."""
        if is_text[j]:
            found = _match_text(graph, names[j], field.matcher)
        else:
            found = _match_numbers(graph, names[j], field.matcher, encoder.labels[j])
        return graph("Reshape", found, [-1])

    columns = []
    for j, label in enumerate(encoder.labels):
        field = encoder.columns.get(j, ColumnEncoding())
        field = ColumnEncoding() if field.kind == "offset" else field
        if field.has_labels:
            codes = np.append(np.arange(len(field.categories)), float(field.unknown_code))
            columns.append(graph("Gather", codes[:, None], positions(j, field), axis=0))
            if "" in field.categories and not is_text[j]:
                is_gap = graph("IsNaN", names[j])
                columns[-1] = graph("Where", is_gap, float(field.missing_code), columns[-1])
        else:
            columns.append(_measures(graph, names[j], is_text[j], field, label))
    for derived in encoder.derived:
        match derived:
            case TargetEncoding():
                codes_by_column = map(positions, derived.positions, derived.columns)
                columns.append(_target_encoding(graph, derived, [*codes_by_column]))
            case Calendar():
                seconds = Doubles(graph, columns[derived.position]) + derived.origin
                found = parts_of(seconds, Doubles.floor)
                columns += [found[part].name for part in derived.parts]
            case Directions():
                summed = graph("Concat", *(columns[j] for j in derived.scaling.numbers), axis=1)
                columns.append(_directions(graph, derived, summed))
            case Words():
                raise ValueError(
                    f"Column {encoder.labels[derived.position]!r} cannot be exported: the model "
                    "reads its words. To have it read as labels, list it in categorical_features."
                )
    return graph("Concat", *columns, axis=1)


def _target_encoding(graph: Graph, encoding: TargetEncoding, codes: list[str]) -> str:
    # Here missing is one more category, so the keys are numbered anew.
    sizes = np.array([len(field.categories) for field in encoding.columns])
    key = graph("Constant", value=np.array(0, np.int64))
    for own, size in zip(codes, sizes):
        key = graph("Add", graph("Mul", key, size + 1), own)
    keys = np.ravel_multi_index(np.unravel_index(encoding.keys, sizes), sizes + 1).tolist()
    rows = _look_up(graph, key, dict(zip(keys, itertools.count())) or {-1: 0}, len(keys))
    return graph("Gather", encoding.values, rows, axis=0)


def _directions(graph: Graph, directions: Directions, values: str) -> str:
    scaling = directions.scaling
    values = graph("Where", graph("IsNaN", values), scaling.fills, values)
    values = graph("Div", graph("Sub", values, scaling.centres), scaling.scales)
    values = graph("Min", graph("Max", values, scaling.lows), scaling.highs)
    sums = graph("Cast", graph("MatMul", values, directions.weights), to=FLOAT)
    return graph("Cast", sums, to=DOUBLE)


def _measures(graph: Graph, column: str, is_text: bool, field: ColumnEncoding, label: str) -> str:
    if field.kind == "numbers" and field.origin:
        raise ValueError(
            f"Column {label!r} cannot be exported exactly: ONNX's trees take no integers past "
            "2**53. Subtract an origin from it before fitting."
        )
    if field.kind == "numbers":
        return _parse_numbers(graph, _strip(graph, column)) if is_text else column
    if is_text:
        raise ValueError(f"Column {label!r} holds {field.kind}: they must reach ONNX as seconds.")
    return graph("Sub", column, float(field.origin))


def _match_text(graph: Graph, column: str, matcher: Matcher) -> str:
    """Try the name as it is, then without spaces around it, and then the number that it spells."""
    unknown, stripped = len(matcher.by_name), _strip(graph, column)
    others = {text: matcher.code_of(text) for text in _other_spellings(matcher)}
    names = {text: int(code) for text, code in others.items() if code >= 0} | matcher.by_name
    found = [_look_up(graph, stripped, names or {"": unknown}, unknown)]
    if any(name != name.strip() for name in names):  # In format 1, names kept their spaces.
        found.insert(0, _look_up(graph, column, names, unknown))
    numbers = {
        float(value): matcher.by_value[value]
        for form, value in matcher.cells
        if KINDS.get(form) == "numbers" and abs(value) < 2**53
    }
    if numbers:
        found.append(_search(graph, _parse_numbers(graph, stripped), numbers, unknown))
    result = found.pop()
    for earlier in reversed(found):
        result = graph("Where", graph("Less", earlier, unknown), earlier, result)
    return result


def _other_spellings(matcher: Matcher) -> Iterator[str]:
    """ONNX cannot parse a date, so it is given the usual ways to write each one."""
    for form, value in matcher.cells:
        if KINDS.get(form) == "dates":
            text = f"{np.datetime64(value // 10**9, 's')}.{value % 10**9:09}"
            yield text[:10]
            for end, gap, zone in itertools.product((19, 23, 26, 29), "T ", ("", "Z", "+00:00")):
                yield text[:end].replace("T", gap) + zone


def _match_numbers(graph: Graph, column: str, matcher: Matcher, label: str) -> str:
    codes: dict[float, Any] = {}
    for name, (form, value) in zip(matcher.by_name, matcher.cells):
        if KINDS.get(form) == "numbers" and abs(value) >= 2**53:
            codes = {}
            break
        if KINDS.get(form) == "numbers":
            codes[float(value)] = matcher.code_of(value)
        elif value is not None:
            codes[value / 10**9] = matcher.code_of(name)
    if any(matcher.by_name) and not codes:
        raise ValueError(
            f"Column {label!r} cannot be exported exactly: categories such as "
            f"{next(iter(matcher.by_name))!r} must reach ONNX as strings."
        )
    return _search(graph, column, codes, len(matcher.by_name))


def _strip(graph: Graph, column: str) -> str:
    parts = graph("StringSplit", column, maxsplit=0)  # Of none, if all strings are blank.
    return graph(
        "Gather", graph("Concat", parts, graph("Unsqueeze", column, [2]), axis=2), 0, axis=2
    )


def _parse_numbers(graph: Graph, column: str) -> str:
    """Any other text becomes NaN."""
    text: Any = np.array("nan", object)
    for pattern, number in [("(?i)true", "1"), ("(?i)false", "0"), (_NUMBER, None)]:
        is_match = graph("RegexFullMatch", column, pattern=pattern)
        text = graph("Where", is_match, np.array(number, object) if number else column, text)
    return graph("Cast", text, to=DOUBLE)


def _search(graph: Graph, column: str, codes: dict[float, Any], unknown: int) -> str:
    """Look doubles up by bisection, as a LabelEncoder of this opset takes none."""
    known = sorted((key, code) for key, code in codes.items() if code is not None and code >= 0)
    depth = len(known).bit_length()
    keys, values = np.array(known + [(np.nan, unknown)] * (2**depth - len(known))).T
    at: Any = np.array([[0]])
    for level in reversed(range(depth)):
        further = graph("Add", at, 2**level)
        at = graph(
            "Where", graph("LessOrEqual", graph("Gather", keys, further), column), further, at
        )
    is_known = graph("Equal", graph("Gather", keys, at), column)
    return graph("Where", is_known, graph("Gather", values.astype(np.int64), at), unknown)


def _look_up(graph: Graph, values: str, codes: dict[Any, int], unknown: int) -> str:
    keys = {f"keys_{'strings' if isinstance(next(iter(codes)), str) else 'int64s'}": [*codes]}
    return graph(
        "LabelEncoder",
        values,
        ml_version=2,
        values_int64s=[*codes.values()],
        default_int64=unknown,
        **keys,
    )
