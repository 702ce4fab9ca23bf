"""What the cells of a text column spell, and what the column therefore holds.

One "?" is enough for a file's reader to leave a column of numbers as text, and dates are text
unless it is told otherwise. Read as categories, such columns would silently be lost.
"""

import contextlib
import datetime as dt
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skensemble._data.columns import Kind, Labels, Measures, as_measures, read_array
from skensemble._runtime.jit import Array

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]\.?m\.?)?(?: ?(?:[a-z]{1,4}|[-+]\d\d:?\d\d))?"
_DAY = r"(?:[0-2]?\d|3[01])"
_DATE = "|".join(
    [
        rf"{_DAY}[-/]{_DAY}[-/]\d\d(?:\d\d)?|{_DAY}\. ?{_DAY}\. ?\d{{4}}|[0-3]\d\.[01]\d\.\d\d",
        rf"\d{{4}}[-/.]{_DAY}[-/.]{_DAY}|[01]?\d/(?:19|20)\d\d|(?:19|20)\d\d/[01]\d",
        rf"{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}\.?[-/, ]*\d\d(?:\d\d)?",
        rf"{_MONTH}\.?[-/ ](?:{_DAY}(?:st|nd|rd|th)?[-/, ]+)?\d\d(?:\d\d)?",
        rf"{_DAY}\.? \D{{3,10}} (?:19|20)\d\d|\d{{4}}年\d\d?月\d\d?日",
    ]
)
_DIGITS = (
    r"(?:\d{1,3}(?:[ ,.'_\u2019\xa0\u2009\u202f]\d{3})+|\d\d?(?:,\d\d)+,\d{3}|\d+|(?=[.,]))"
    r"(?:[.,]\d+)?(?:e[-+]?\d+)?"
)
_SIGNS = r"(?:[-+\u2212\u2013()%$€£¥₹'=\" \xa0\u202f]|usd|eur|gbp|chf|jpy|inr|[ru]s?\$|kr\.?){0,5}"
#: The first of these that a whole cell matches is its form. Any other cell is a "word".
_FORMS = {
    "gap": (
        r"|[-?.*\u2013\u2014]{1,3}|n[./]?a\.?|na[nt]|null|none|nil|missing|unknown|<na>|\\n"
        r"|#+|#n/?[adv]|#\S+[!?]|err:\d+|0000-00-00(?: 00:00:00)?"
    ),
    "padded": r"0\d+(?:\.\d+)?",
    "whole": r"[-+]?\d{1,100}",
    "flag": "true|false",
    "fraction": r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)",
    "date": r"\d{4}-(?:\d\d-\d\d|w\d\d(?:-\d)?)(?:[t ]\d[-+:.,\d ]*(?:z|utc)?)?|\d{8}t[-+.\d]+z?",
    "month": r"(?:1[5-9]|2[01])\d\d-(?:0[1-9]|1[0-2])",
    "duration": r"(?:-?\d+ days?,? \+?)?\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?",
    "formatted": (
        rf"(?=.*\d){_SIGNS}{_DIGITS}{_SIGNS}(?<!\+)"
        rf"|(?:[a-z]{{3,9}},? )?(?:{_DATE})(?:[t, ]+{_CLOCK})?|{_CLOCK}"
        r"|(?u:[-+\uff0d]?\d[\d.,\uff0e\uff0c]*)(?<![0-9.,])"  # In the digits of another script.
    ),
    "unit": rf"(?=.*\d)[-+$€£]?{_DIGITS}(?: [^\d ]+|(?-i:[a-zµ°/²³]{{2,}}|°[CF]?|[kKMBmghs]))",
    "code": r"(?=\S*\d)(?=\S*[a-z])\S+",
}
_FORM = re.compile("|".join(f"(?P<{k}>{v})" for k, v in _FORMS.items()), re.IGNORECASE | re.ASCII)
_VALUE_START = re.compile(r"\s*(?:[-+.\d]|true|false|inf)", re.IGNORECASE)
_DURATION = re.compile(r"(?:(\S+) days?,? \+?)?(\d+):(\d+):?(\d*)", re.IGNORECASE)
_SUBSECONDS = re.compile(r":\d\d:\d\d[.,](\d+)|t\d{6}[.,](\d+)", re.IGNORECASE)
_EPOCH = dt.datetime(1970, 1, 1)
#: Cells that NumPy reads as `read_cell` would, and many at once.
_PLAINEST = {
    "fraction": (re.compile(r"-?(?:0|[1-9]\d{0,40})\.\d{1,40}", re.ASCII), float),
    "date": (
        re.compile(r"[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?", re.ASCII),
        "M8[us]",
    ),
}
_MANY_CELLS = 50

#: The kind of each form that has a value.
KINDS: dict[str, Kind] = {
    **dict.fromkeys(["padded", "whole", "flag", "fraction"], "numbers"),
    **dict.fromkeys(["date", "month"], "dates"),
    "duration": "durations",
}
_NATIVE_FORMS = {"numbers": "fraction", "dates": "date", "durations": "duration"}
_FEW = 20  # So few distinct values lose little as categories.


def read_cell(text: str) -> tuple[str, Any]:
    """Return a cell's form, and its value if it has one. Times are in nanoseconds."""
    text = text.strip()
    match = _FORM.fullmatch(text) if len(text) <= 100 else None
    form = str(match.lastgroup) if match else "word"
    if form not in KINDS:
        return form, None
    if KINDS[form] == "numbers":
        if form == "flag":
            return form, int(text.lower() == "true")
        return form, int(text) if text.lstrip("+-").isdecimal() else float(text)
    try:
        seconds = _seconds(text + "-01" * (form == "month"), form)
    except (ValueError, OverflowError):  # Such as the 30th of February.
        return "word", None
    digits = found[found.lastindex or 0] if (found := _SUBSECONDS.search(text)) else ""
    return form, seconds * 10**9 + int(digits[:9].ljust(9, "0"))


def read_value(text: str) -> Any:
    """Return only the value. It is quick for most words and codes, which have none."""
    return read_cell(text)[1] if _VALUE_START.match(text) else None


def _seconds(text: str, form: str) -> int:
    if parts := form == "duration" and _DURATION.match(text):
        days, hours, minutes, seconds = (int(part or 0) for part in parts.groups())
        return ((24 * days + hours) * 60 + minutes) * 60 + seconds
    instant = dt.datetime.fromisoformat(text.upper().replace("UTC", "").replace(" +", "+").strip())
    since = instant.replace(tzinfo=None) - _EPOCH - (instant.utcoffset() or dt.timedelta())
    return since // dt.timedelta(seconds=1)


@dataclass(frozen=True)
class Cells:
    """The form of each distinct value of a column, and its value as `Measures` hold it."""

    labels: Labels
    forms: Array
    coarse: Array
    fine: Array

    @classmethod
    def of(cls, labels: Labels) -> Self:
        values = labels.values
        forms, (coarse, fine) = np.full(len(values), "word", object), np.zeros((2, len(values)))
        others = [k for k, value in enumerate(values) if not isinstance(value, str)]
        if native := as_measures(Labels(np.arange(len(others)), [values[k] for k in others])):
            forms[others] = _NATIVE_FORMS[native.kind]
            coarse[others], fine[others] = native.coarse, native.fine
        texts = np.fromiter(values, object, len(values))
        unread = np.delete(np.arange(len(values)), others)
        for form, (pattern, dtype) in _PLAINEST.items() if unread.size > _MANY_CELLS else ():
            fits = np.fromiter(map(bool, map(pattern.fullmatch, texts[unread])), bool, unread.size)
            with contextlib.suppress(ValueError):  # Such as for the 30th of February.
                own, read = unread[fits], read_array(texts[unread[fits]].astype(dtype), False)
                assert isinstance(read, Measures)
                forms[own], coarse[own], unread = form, read.coarse, unread[~fits]
                fine[own] = 0 if read.fine is None else read.fine
        for k in unread.tolist():
            forms[k], value = read_cell(values[k])
            if value is None:
                coarse[k] = np.nan
            elif KINDS[forms[k]] != "numbers":
                coarse[k], fine[k] = value // 10**9, value % 10**9 / 1e9
            else:
                coarse[k] = value
                fine[k] = value - int(coarse[k]) if isinstance(value, int) else 0
        return cls(labels, forms, coarse, fine)

    def are(self, kind: Kind) -> Array:
        return np.isin(self.forms, [form for form in KINDS if KINDS[form] == kind])

    def stray(self, kind: Kind) -> Any:
        """Return a value that is neither of this kind nor a gap, if there is one."""
        strays = np.flatnonzero(~self.are(kind) & (self.forms != "gap"))
        return self.labels.values[strays[0]] if strays.size else None

    def measures(self, kind: Kind) -> Measures:
        """Return the rows' values, with all cells of other kinds as missing."""
        distinct = Measures(kind, np.where(self.are(kind), self.coarse, np.nan), self.fine)
        return distinct.take(self.labels.codes)

    def tally(self, rows: Array) -> "Spellings":
        counts, values = self.labels.counts(rows), self.labels.values
        n_rows, examples = Counter[str](), {}
        for form in set(self.forms[counts > 0]):
            own = np.flatnonzero((self.forms == form) & (counts > 0))
            n_rows[form] = int(counts[own].sum())
            examples[form] = {values[k] for k in own[: _FEW + 1]}
        return Spellings(n_rows, examples)


@dataclass(frozen=True)
class Spellings:
    """How many rows of a column have each form. Those of a table's parts add up."""

    n_rows: Counter[str]
    examples: dict[str, set[Any]]  # All distinct values of each form, or more than a few.

    def __add__(self, other: Self) -> Self:
        examples = other.examples | self.examples
        for form, values in other.examples.items():
            if len(examples[form]) <= _FEW:
                examples[form] = examples[form] | values
        return type(self)(self.n_rows + other.n_rows, examples)

    def kind(self, n_distinct: int, name: Any) -> Kind:
        """Decide what the column holds, or refuse one that could only be misread."""
        forms = set(self.n_rows) - {"gap"}
        n_present = self._count(forms)
        kinds = {KINDS.get(form) for form in forms}
        if len(kinds) == 1 and "padded" not in forms and (kind := kinds.pop()):
            # No reader leaves plain integers as text, so these were made text as names.
            are_names = set(self.n_rows) <= {"whole", "flag"}
            return "categories" if are_names and n_distinct <= max(_FEW, n_present / 2) else kind

        has_repeated_codes = self._count({"code", "padded"}) and n_distinct <= n_present / 10
        if has_repeated_codes or self.are_labels(n_present):
            return "categories"
        are_few_words = self.n_rows["word"] <= n_present / 10
        n_amounts = self._count_distinct(forms - {"word", "code", "padded"})
        are_measured = "formatted" in forms or self._count_distinct({"fraction"}) > 5
        if n_amounts > (2 if are_measured and are_few_words else _FEW):
            raise self._refusal(forms, name)
        return "categories"

    def are_labels(self, n_present: int) -> bool:
        """Whether these codes or words make categories of a column, whatever else it holds."""
        n_codes, are_many_words = (
            self._count({"code", "padded"}),
            self.n_rows["word"] > n_present / 10,
        )
        return 0 < n_codes >= n_present / 100 or (
            are_many_words and self._count_distinct({"word"}) > _FEW
        )

    def _count(self, forms: set[str]) -> int:
        return sum(self.n_rows[form] for form in forms)

    def _count_distinct(self, forms: set[str]) -> int:
        return sum(len(self.examples.get(form, ())) for form in forms)

    def _refusal(self, forms: set[str], name: Any) -> ValueError:
        main = KINDS.get(max(sorted(forms), key=self.n_rows.__getitem__))
        odd = [form for form in sorted(forms) if form == "padded" or KINDS.get(form, "") != main]
        form = max(odd, key=lambda form: (form == "formatted", form not in KINDS))
        cell = min(map(repr, self.examples[form]))
        if form in ("formatted", "unit"):
            problem = f"numbers or dates in a spelling that could be misread, such as {cell}"
            fix = (
                "Convert it first, as with read_csv's decimal=, thousands= or parse_dates= and "
                "date_format=, or with pandas.to_numeric or to_datetime"
            )
        else:
            problem = f"{main or 'numbers'}, and also text such as {cell}"
            fix = "Correct such cells or make them missing, as with read_csv's na_values="
        return ValueError(
            f"Column {name!r} holds {problem}. {fix}. If its values are labels, make the column a "
            'category instead, with astype("category") or categorical_features.'
        )
