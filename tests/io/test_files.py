import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skensemble as ske
from skensemble._model import serialisation
from skensemble.io import load, save
from tests.boosting.test_gradient import LogCosh
from tests.common import PUBLIC, UNSUPERVISED, numbers, raw_frame
from tests.io.write_fixtures import FOLDER, fit, later_models, responses, small_models, table


@pytest.mark.parametrize(
    ("name", "model"), list(small_models()), ids=lambda v: v if isinstance(v, str) else ""
)
def test_every_estimator_comes_back_whole(name, model, tmp_path):
    X = table()
    save(fit(model, X), tmp_path / name)
    loaded = load(tmp_path / name)
    assert_array_equal(responses(loaded, X), responses(model, X))
    assert (repr(loaded), vars(loaded).keys()) == (repr(model), vars(model).keys())
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert b"skensemble._" not in pickle.dumps(model)  # Nothing private is part of the format.


@pytest.mark.parametrize("version", range(1, serialisation.FORMAT + 1))
def test_models_of_every_released_format_predict_as_they_did(version):
    folder = FOLDER / f"format{version}"
    X, expected = pd.read_parquet(folder / "table.parquet"), np.load(folder / "answers.npz")
    pickled = pickle.loads(gzip.decompress((folder / "all.pickle.gz").read_bytes()))
    for name in expected:
        for model in (load(folder / f"{name}.skops"), pickled[name]):
            assert_allclose(responses(model, X), expected[name], rtol=1e-12)
    if version == serialisation.FORMAT:
        assert {cls.__name__ for cls in PUBLIC} <= set(expected)


def test_nothing_private_is_saved_of_later_models():
    for _, model in later_models():
        assert b"skensemble._" not in pickle.dumps(model)
        assert b"losses._" not in pickle.dumps(model)


def test_a_migrated_model_has_the_parameters_and_targets_of_a_new_one():
    for name, model in small_models():
        if type(model) in UNSUPERVISED:  # They are new in format 2.
            continue
        old, new = load(FOLDER / "format1" / f"{name}.skops"), fit(model, table())
        assert old.get_params(deep=False).keys() == new.get_params(deep=False).keys()
        assert getattr(old, "n_outputs_", None) == getattr(new, "n_outputs_", None)


def test_the_current_format_has_the_attributes_that_a_fit_sets():
    for name, model in small_models():
        saved = load(FOLDER / f"format{serialisation.FORMAT}" / f"{name}.skops")
        assert vars(saved).keys() == vars(fit(model, table())).keys()


@pytest.fixture
def model():
    return ske.GradientBoostingTree(n_estimators=3).fit(*raw_frame(ske.NewtonBoost))


def test_pipelines_and_scikit_learn_members_need_no_trust(tmp_path):
    X, y = numbers(ske.KFoldStacker)
    members = [("linear", LogisticRegression()), ("boost", ske.NewtonBoost(n_estimators=3))]
    model = make_pipeline(StandardScaler(), ske.KFoldStacker(members)).fit(X, y)
    save(model, tmp_path / "file")
    loaded = load(tmp_path / "file")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded[-1].named_estimators_.linear is loaded[-1].estimators_[0]


@pytest.mark.parametrize(
    "keys", [(True, False), (np.False_, np.True_), ("false", "true"), (0.0, 7)]
)
def test_the_keys_of_class_weights_come_back_in_any_member(keys, tmp_path):
    (X, y), weights = numbers(ske.KFoldStacker), dict(zip(keys, [5, 1]))
    members = [("linear", LogisticRegression(class_weight=weights))]
    model = ske.KFoldStacker(members, class_weight=weights).fit(X, np.array(keys)[y])
    save(model, tmp_path / "file")
    loaded = load(tmp_path / "file")
    assert loaded.class_weight == loaded.estimators_[0].class_weight == weights


FRAME = pd.DataFrame(np.random.default_rng(0).integers(4, size=(60, 3)), columns=[*"abc"])
BY_INDEX = make_pipeline(
    make_column_transformer((StandardScaler(), FRAME.columns[:2])), LogisticRegression()
)


@pytest.mark.parametrize(
    "model",
    [
        ske.RandomForestOOB(2, categorical_features=FRAME.columns[:1]),
        ske.RandomForestOOB(2, categorical_features=FRAME.max() > 0),
        ske.RandomForestOOB(2, categorical_features=range(2)),
        ske.NewtonBoost(n_estimators=2, interaction_cst=[FRAME.columns[:2]]),
        ske.KFoldStacker([("linear", BY_INDEX)], cv=[(FRAME.index[:30], FRAME.index[30:])]),
    ],
    ids=["index", "series", "range", "nested", "in a member"],
)
def test_parameters_from_a_frame_are_saved_as_lists(model, tmp_path):
    before = repr(model.fit(FRAME, FRAME["a"] % 2))
    save(model, tmp_path / "file")
    assert repr(model) == before
    assert_array_equal(load(tmp_path / "file").predict_proba(FRAME), model.predict_proba(FRAME))


def test_a_file_is_made_in_its_own_folder_like_any_other(model, tmp_path, monkeypatch):
    """On Windows, it would keep the permissions of a private folder that it was moved out of."""
    drafts, dump = [], skops.io.dump

    def spy(content, file, **options):
        drafts.append(Path(file.name))
        dump(content, file, **options)

    monkeypatch.setattr(skops.io, "dump", spy)
    save(model, tmp_path / "file")
    (tmp_path / "other").touch()
    assert [draft.parent for draft in drafts] == [tmp_path]
    assert (tmp_path / "file").stat().st_mode == (tmp_path / "other").stat().st_mode


def test_other_types_must_be_trusted_by_name(tmp_path):
    X, y = numbers(ske.NewtonBoostRegressor)
    model = ske.NewtonBoostRegressor(loss=LogCosh(), n_estimators=3).fit(X, y)
    save(model, tmp_path / "file")
    with pytest.raises(ValueError, match=r"trusted=\['tests.boosting.test_gradient.LogCosh'\]"):
        load(tmp_path / "file")
    assert_array_equal(load(tmp_path / "file", trusted=[LogCosh]).predict(X), model.predict(X))


def test_a_failed_save_leaves_the_old_file(model, tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(ValueError, match="could not be found again"):
        save(model.set_params(scoring=lambda *_: 0), tmp_path / "file")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_cut_and_damaged_files_are_refused_or_unharmed(model, tmp_path):
    path, X = tmp_path / "file", raw_frame(ske.NewtonBoost)[0]
    save(model, path)
    data, n_refused = path.read_bytes(), 0
    for position in range(0, len(data), len(data) // 40):
        path.write_bytes(data[:position])
        with pytest.raises(ValueError, match="cut short, damaged"):
            load(path)
        path.write_bytes(data[:position] + bytes([data[position] ^ 0x55]) + data[position + 1 :])
        try:
            loaded = load(path)
        except ValueError:
            n_refused += 1
        else:  # The byte was a time stamp, or padding.
            assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert n_refused > 20


def test_other_files_are_refused(model, tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(model))
    with pytest.raises(ValueError, match="Cannot load"):
        load(tmp_path / "pickle")
    skops.io.dump([1], tmp_path / "list")
    with pytest.raises(ValueError, match="not written by"):
        load(tmp_path / "list")


def test_a_newer_format_is_refused(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(serialisation, "FORMAT", serialisation.FORMAT + 1)
        save(model, tmp_path / "file")
        pickled = pickle.dumps(model)
    with pytest.raises(ValueError, match="Upgrade skensemble"):
        load(tmp_path / "file")
    with pytest.raises(ValueError, match="Upgrade skensemble"):
        pickle.loads(pickled)


@pytest.mark.parametrize(
    ("array", "value"),
    [
        ("left", 10**6),
        ("left", -1),
        ("left", 2),
        ("left", 3),
        ("left", 0),
        ("feature", 6),
        ("feature", -1),
        ("category_set", 10**6),
        ("threshold", np.nan),
        ("starts", 1),
        ("outputs", 1),
        ("outputs", -1),
        ("values", np.inf),
    ],
)
def test_unsound_trees_are_refused_on_loading(model, tmp_path, array, value):
    trees = model._model.trees
    (trees.nodes[array] if array in trees.nodes.dtype.names else getattr(trees, array))[0] = value
    save(model, tmp_path / "file")
    with pytest.raises(ValueError, match="model is damaged"):
        load(tmp_path / "file")
    with pytest.raises(ValueError, match="model is damaged"):
        pickle.loads(pickle.dumps(model))
