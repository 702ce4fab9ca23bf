"""Gradient boosting's `init`: what it starts from in place of the best constant."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from skensemble._boosting.objective import count_outputs
from skensemble._data.dataset import Dataset
from skensemble._estimator.base import check_fitted
from skensemble._estimator.members import MemberData, check_task, fit_member, seeded_clone
from skensemble._model.initial import InitialModel
from skensemble._model.links import LossLink, probabilities_of, squeezed
from skensemble.losses._base import Loss


def fit_initial(init: Any, loss: Loss, train: Dataset, seed: int) -> InitialModel:
    check_task(init, train.n_classes > 0, "init")
    if train.n_classes and not hasattr(init, "predict_proba"):
        raise ValueError(f"init needs predict_proba, which {init!r} lacks.")
    member = seeded_clone(init, seed, overwrite=False)
    fitted = fit_member(member, MemberData.of(train), seed)
    return InitialModel(fitted, LossLink(loss), count_outputs(loss, train))


def starting_from(initial: InitialModel, rows: Dataset) -> Dataset:
    return replace(rows, offset=initial.scores(rows.features(), rows.offset))


def fitted_init(booster: Any) -> Any:
    """What gives the first predictions."""
    check_fitted(booster)
    if initial := vars(booster).get("_initial"):
        return initial.member.estimator
    if booster.init == "zero":
        return "zero"
    raw, link = squeezed(booster._model.baseline[None]), booster._model.link
    if (classes := vars(booster).get("classes_")) is None:
        return DummyRegressor().fit(np.zeros((1, 1)), link(raw))
    return DummyClassifier().fit(classes, classes, probabilities_of(raw, link, classes)[0])
