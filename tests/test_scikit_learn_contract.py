import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.validation import has_fit_parameter

from tests.common import PUBLIC, SUPERVISED, UNSUPERVISED, each, output, quick, raw_frame


@estimator_checks.parametrize_with_checks([cls() for cls in SUPERVISED + UNSUPERVISED])
def test_check_estimator(estimator, check):
    check(estimator)


@each(SUPERVISED + UNSUPERVISED)
def test_column_names_are_checked(cls):
    estimator_checks.check_dataframe_column_names_consistency(cls.__name__, cls())


@each(PUBLIC)
def test_fit_names_sample_weight(cls):
    assert has_fit_parameter(cls(), "sample_weight")


@each(SUPERVISED + UNSUPERVISED)
def test_every_public_fitted_attribute_is_documented(cls):
    model = quick(cls).fit(*raw_frame(cls))
    for name in vars(model):
        assert name.startswith("_") or f"\n{name} : " in inspect.getdoc(cls)


@each(PUBLIC)
def test_a_bad_value_of_any_parameter_is_named(cls):
    X, y = np.eye(4), [0, 1, 0, 1]
    extra = {"qid": [0, 0, 1, 1]} if has_fit_parameter(cls(), "qid") else {}
    for name in cls().get_params(deep=False):
        with pytest.raises(ValueError, match=f"'{name}' parameter of {cls.__name__} must be"):
            cls(**{name: -0.5}).fit(X, y, **extra)


@each(SUPERVISED)
def test_raw_frame_in_a_pipeline_under_grid_search(cls):
    X, y = raw_frame(cls)
    scale = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough")
    pipeline = make_pipeline(scale.set_output(transform="pandas"), quick(cls))
    grid = {f"{cls.__name__.lower()}__random_state": [0, 1]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_score_ > (0.75 if hasattr(search, "classes_") else 0.3)


@pytest.mark.skipif(
    "enable_metadata_auto_requests" not in get_config(), reason="new in scikit-learn 1.10"
)
@each(SUPERVISED)
def test_a_search_routes_weights_without_being_asked(cls):
    X, y = raw_frame(cls)
    weight = np.arange(len(y)) % 3
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(quick(cls), {"random_state": [0]}, cv=2, error_score="raise")
        search.fit(X, y, sample_weight=weight)
    assert_array_equal(output(search, X), output(quick(cls).fit(X, y, weight), X))


@each(SUPERVISED + UNSUPERVISED)
def test_pickle_and_clone_on_a_raw_frame(cls):
    X, y = raw_frame(cls)
    model = quick(cls).fit(X, y)
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), output(model, X))
    assert_array_equal(output(clone(model).fit(X, y), X), output(model, X))
