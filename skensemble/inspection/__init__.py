"""Why a model predicts what it does: Shapley values, its trees, and plots.

The functions and displays also take a fitted `Pipeline` or search that ends in a model. Plots need
the ``plots`` extra.
"""

from skensemble.inspection._consensus import ConsensusDisplay
from skensemble.inspection._curves import CurveDisplay
from skensemble.inspection._importances import ImportanceDisplay
from skensemble.inspection._intervals import IntervalDisplay
from skensemble.inspection._shap import ShapValues, shap_interaction_values, shap_values
from skensemble.inspection._stack import StackDisplay
from skensemble.inspection._tree_plot import TreeDisplay
from skensemble.inspection._trees import export_text, tree_table

__all__ = [
    "ConsensusDisplay",
    "CurveDisplay",
    "ImportanceDisplay",
    "IntervalDisplay",
    "ShapValues",
    "StackDisplay",
    "TreeDisplay",
    "export_text",
    "shap_interaction_values",
    "shap_values",
    "tree_table",
]
