"""A table that went through a CSV file gives the clean model or a clear error, and nothing else."""

import io
import re
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import skensemble as ske
from skensemble._data import text
from skensemble._data.columns import Labels
from skensemble._data.text import read_cell
from tests.common import SUPERVISED, each, output, quick, target_for
from tests.distributed.common import assert_same_model, cut, plain

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "price": np.where(np.arange(400) % 50, RNG.lognormal(7, 1, 400).round(2), np.nan),
        "sold": pd.Timestamp("2019-01-01") + pd.to_timedelta(RNG.integers(999, size=400), "D"),
        "town": RNG.choice(["Ames", "Bath", "Cork"], 400),
    }
)
SIGNAL = (CLEAN["price"].rank().fillna(0) + CLEAN["sold"].rank()).to_numpy() / 100 + (
    CLEAN["town"] == "Bath"
).to_numpy()


def saved_again(price="{}".format, sold="%Y-%m-%d", town="{}", gap="", read=pd.read_csv):
    text = pd.DataFrame(
        {
            "price": [gap if np.isnan(value) else price(value) for value in CLEAN["price"]],
            "sold": CLEAN["sold"].dt.strftime(sold),
            "town": [town.format(t) if k % 2 else t for k, t in enumerate(CLEAN["town"])],
        }
    )
    return read(io.BytesIO(text.to_csv(index=False).encode()))


def forest(X, y=SIGNAL, **params):
    return ske.RandomForestOOBRegressor(5, random_state=0, **params).fit(X, y)


@each(SUPERVISED)
def test_every_estimator_reads_numbers_and_dates_that_are_text(cls):
    X, y = saved_again(gap="?"), target_for(cls, SIGNAL)
    model, expected = quick(cls).fit(X, y), output(quick(cls).fit(CLEAN, y), CLEAN)
    assert_array_equal(output(model, X), expected)
    assert_array_equal(output(model, CLEAN), expected)


@pytest.mark.parametrize(
    "spelling",
    [
        *({"gap": gap} for gap in ["?", "-", " ", "n.a.", "#DIV/0!", "#VALUE!", "#N/A", "Err:502"]),
        {"gap": "?", "price": " {} ".format, "town": " {}  "},
        {"gap": "missing", "price": "{:+.10E}".format},
        {"gap": "?", "read": pl.read_csv},
        *({"sold": f"%Y-%m-%d{end}"} for end in [" ", " 00:00", "T00:00:00Z", " 02:00:00+02:00"]),
    ],
    ids=lambda spelling: next(iter(spelling.values())),
)
def test_spellings_with_one_meaning_give_the_clean_model(spelling):
    X = saved_again(**spelling)
    model = forest(X)
    assert model.feature_types_.tolist() == ["numbers", "dates", "categories"]
    assert_allclose(model.predict(X), forest(CLEAN).predict(CLEAN))


@pytest.mark.parametrize(
    "spelling",
    [
        *({"price": form.format} for form in ["{:,}", "${:,.0f}", "{} €", "{}%", "{} kg", "({})"]),
        {"price": lambda value: str(value).replace(".", ",")},
        {"price": lambda value: f"{value:,}".replace(",", " ")},
        {"price": lambda value: "".join(chr(0xFEE0 + ord(c)) for c in f"{value % 9:.1f}")},
        {"gap": "ask the agent"},
        {"gap": "about 2", "price": lambda value: str(value // 1 % 12 / 4)},
        *({"sold": form} for form in ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y"]),
        {"sold": "%m/%d/%Y %I:%M %p"},
    ],
    ids=lambda spelling: next(iter(spelling)),
)
def test_other_spellings_are_refused_with_column_cell_and_fix(spelling):
    X, column = saved_again(**spelling), "sold" if "sold" in spelling else "price"
    message = f"Column '{column}' holds .* such as '.*read_csv"
    with pytest.raises(ValueError, match=message):
        forest(X)
    with pytest.raises(ValueError, match=message):
        ske.disk.fit(ske.NewtonBoostRegressor(), cut(X, SIGNAL))
    assert forest(X, categorical_features=[column]).n_features_in_ == 3


@pytest.mark.parametrize(
    "codes",
    [
        [f"{code:05}" for code in range(900, 1000)],
        [*(f"{code / 10}" for code in range(2500, 2595)), *(f"V4{code}" for code in range(5))],
        [f"{code}A" for code in range(100)],
        ["1", "2", "3", "4+"] * 25,
    ],
    ids=lambda codes: codes[-1],
)
def test_codes_stay_categories(codes):
    model = forest(pd.DataFrame({"code": codes * 4}), np.arange(400) % 4)
    assert model.feature_types_.tolist() == ["categories"]


def test_batches_are_read_as_the_whole_table_is():
    X = saved_again(gap="?")
    model = ske.disk.fit(plain(ske.NewtonBoostRegressor), cut(X, SIGNAL, parts=20))
    assert_same_model(model, plain(ske.NewtonBoostRegressor).fit(CLEAN, SIGNAL))


def test_an_ensemble_leaves_text_to_its_members():
    X = np.arange(400).astype(str)[:, None].astype(object)
    assert not hasattr(
        ske.BaggingOOBRegressor(Ridge(), n_estimators=2).fit(X, SIGNAL), "feature_types_"
    )


@given(st.floats(allow_nan=False) | st.integers(-(10**30), 10**30))
def test_numbers_are_read_as_python_writes_them(number):
    assert read_cell(repr(number))[1] == number


@given(st.datetimes(pd.Timestamp.min.ceil("D"), pd.Timestamp.max.floor("D")), st.sampled_from("T "))
def test_instants_are_read_as_pandas_reads_them(instant, separator):
    assert read_cell(instant.isoformat(separator))[1] == pd.Timestamp(instant).value


@given(st.text())
def test_any_text_has_a_form(text):
    form, value = read_cell(text)
    assert value is None or (form != "word" and any(c.isalnum() for c in text))


@given(
    st.lists(
        st.datetimes().map(str)
        | st.dates().map(str)
        | st.floats().map(str)
        | st.from_regex(r"-?[0-9]{1,3}\.[0-9]{0,3}", fullmatch=True)
        | st.from_regex(
            r"[0-2]0[0-9]{2}-[01][0-9]-[0-3][0-9](T[0-2][0-9]:[0-6]0)?", fullmatch=True
        ),
        max_size=6,
    )
)
def test_cells_are_read_alike_in_bulk_and_one_by_one(values):
    labels, found = Labels(np.arange(len(values)), values), []
    for many in (0, 100):
        with mock.patch.object(text, "_MANY_CELLS", many):
            found.append(text.Cells.of(labels))
    for name in ("forms", "coarse", "fine"):
        assert_array_equal(*(getattr(cells, name) for cells in found))


@pytest.mark.parametrize("label", ["A{}", "0{}", "word x{}y"])
@pytest.mark.parametrize("n_labels", [0, 1, 19, 20, 21, 200, 201, 2000])
def test_a_glance_at_a_long_column_decides_as_reading_all_of_it_does(label, n_labels):
    cells = [label.format(k) if k < n_labels else f"{k}.5" for k in range(2000)]

    def read():
        model = ske.NewtonBoostRegressor(preset="plain", n_estimators=1)
        try:
            return model.fit(pd.DataFrame({"a": cells}), np.arange(2000)).feature_types_[0]
        except ValueError as error:
            return str(error)

    with mock.patch("skensemble._data.parsed_table._MANY_VALUES", 2000):
        in_full = read()
    assert read() == in_full


@given(st.sampled_from(list(text.KINDS)), st.sampled_from(["", " ", "\xa0", "c"]), st.data())
def test_the_quick_way_to_a_value_misses_none(form, before, data):
    pattern = re.compile(text._FORMS[form], re.IGNORECASE | re.ASCII)
    cell = before + data.draw(st.from_regex(pattern, fullmatch=True))
    assert text.read_value(cell) == text.read_cell(cell)[1]
