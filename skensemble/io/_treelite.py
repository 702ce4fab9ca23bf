"""Export to Treelite."""

from dataclasses import replace
from typing import Any

import numpy as np

from skensemble._data.directions import Directions
from skensemble._data.pipelines import steps_before, unwrap
from skensemble._estimator.inputs import count_targets, read_rows
from skensemble._estimator.predicting import tree_ensemble
from skensemble._model.trees import TreeEnsemble
from skensemble._runtime.extras import require
from skensemble._tree.format import NODE, Trees
from skensemble.io._exportable import exportable, predicts_first

_POSTPROCESSORS = {
    "identity": "identity",
    "exp": "exponential",
    "logistic": "sigmoid",
    "softmax": "softmax",
}


def encode(model: Any, X: Any) -> Any:
    """Return X as the numbers that a model's trees test, which is what Treelite needs.

    Categories become codes, dates become seconds, and derived columns are added. Even a table of
    plain numbers may gain some, unless the model has no `oblique_splits`.

    Parameters
    ----------
    model : fitted estimator
        The model that was exported, or a `Pipeline` that ends in it.
    X : data frame, array or sparse matrix of shape (n_samples, n_features)
        The rows to predict.

    Returns
    -------
    ndarray of float64, in which NaN is missing
    """
    model, X = unwrap(model, X)
    tree_ensemble(model)
    matrix = read_rows(model, X).matrix
    # Treelite would read what a sparse matrix leaves out as missing.
    return np.array(
        matrix.unwrap().toarray() if matrix.is_sparse else matrix.unwrap(), float, order="C"
    )


def to_treelite(model: Any) -> Any:
    """Convert a model to a `treelite.Model`. It needs the ``treelite`` extra.

    The result predicts on the output of `encode`. It gives the probability of each class, or for
    a two-class booster or several labels that of the second; for `AnomalyForest` minus
    `score_samples`; and otherwise `predict`.
    Natural-gradient boosters lose the bounds that hold a parameter within ±25 of its start.

    Parameters
    ----------
    model : fitted estimator
        A sum or mean of trees.

    Returns
    -------
    treelite.Model
    """
    if steps_before(model):
        raise TypeError(
            "Treelite holds only trees. Export the last step, and `encode` with the Pipeline."
        )
    model, _ = unwrap(model)
    ensemble, api = exportable(model), require("treelite.model_builder", "treelite")
    ensemble = _first_output(ensemble) if predicts_first(ensemble) else ensemble
    trees, n_outputs, width = ensemble.trees, ensemble.baseline.size, ensemble.trees.values.shape[1]
    if ensemble.encoder.offset_column is not None:
        raise ValueError("Treelite cannot add an offset_column to its trees. Use to_onnx.")
    if ensemble.formula.ranks is not None:
        raise ValueError("Treelite cannot sort quantiles so that they never cross. Use to_onnx.")
    if ensemble.encoder.derived_of(Directions):
        trees = Trees.join([trees, _guard(ensemble)])
    outputs, zeros = [-1] * len(trees) if width > 1 else trees.outputs.tolist(), [0] * len(trees)
    if count_targets(model) > 1:  # Its outputs are targets × classes. We have one or the other.
        task, n_classes, leaf_shape, ids = (
            "kRegressor",
            [1] * n_outputs,
            (width, 1),
            (outputs, zeros),
        )
    else:
        task = "kMultiClf" if n_outputs > 1 else "kRegressor"
        n_classes, leaf_shape, ids = [n_outputs], (1, width), (zeros, outputs)
    task = "kBinaryClf" if ensemble.formula.name == "logistic" else task
    n_features = ensemble.encoder.sources.size
    builder = api.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=api.Metadata(n_features, task, False, len(n_classes), n_classes, leaf_shape),
        tree_annotation=api.TreeAnnotation(len(trees), *ids),
        postprocessor=api.PostProcessorFunc(_POSTPROCESSORS[str(ensemble.formula.name)]),
        base_scores=(ensemble.baseline * ensemble.formula.stretch).tolist(),
    )
    for number in range(len(trees)):
        _add_tree(builder, trees[number : number + 1], ensemble)
    return builder.commit()


def _first_output(ensemble: TreeEnsemble) -> TreeEnsemble:
    trees = ensemble.trees
    first = Trees.join([trees[k : k + 1] for k in np.flatnonzero(trees.outputs == 0)])
    return replace(ensemble, trees=first, baseline=ensemble.baseline[:1])


def _guard(ensemble: TreeEnsemble) -> Trees:
    """Return a stump that adds NaN if the last column, a direction, is missing, and otherwise 0.

    Treelite takes a table that was not encoded, and reads the columns that it lacks as missing.
    """
    nodes, ones = np.zeros(3, NODE), np.ones(3)
    nodes[0], nodes["category_set"] = (np.inf, ensemble.encoder.sources.size - 1, 1, -1, 0), -1
    values = np.outer([0, 0, np.nan], np.ones(ensemble.trees.values.shape[1]))
    return Trees.one(nodes, values, ones, ones, ensemble.trees.category_sets)


def _add_tree(builder: Any, tree: Trees, ensemble: TreeEnsemble) -> None:
    builder.start_tree()
    values = (tree.values * (ensemble.scale * ensemble.formula.stretch)).tolist()
    for key, (node, value) in enumerate(zip(tree.nodes, values)):
        builder.start_node(key)
        left, categories = int(node["left"]), tree.categories_left(node)
        test = {"feature_id": int(node["feature"]), "default_left": bool(node["missing_left"])}
        test |= {"left_child_key": left, "right_child_key": left + 1}
        if not left:
            builder.leaf(value if len(value) > 1 else value[0])
        elif categories is None:
            builder.numerical_test(threshold=float(node["threshold"]), opname="<=", **test)
        else:
            codes = np.flatnonzero(
                categories[1 : 1 + ensemble.encoder.n_categories[node["feature"]]]
            )
            builder.categorical_test(
                category_list=codes.tolist(), category_list_right_child=False, **test
            )
        builder.sum_hess(float(tree.cover[key]))
        builder.end_node()
    builder.end_tree()
