"""What editors and type checkers see of the estimators, and what a subclass may do."""

import inspect
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import jedi
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import skensemble as ske
from skensemble._estimator.parameters import rules_of
from tests.common import CLASSES, PUBLIC, each, numbers

ROOT = Path(ske.__file__).parents[1]


def documented(cls, section):
    """Return the name and the type of each entry in a section of the docstring."""
    text = inspect.getdoc(cls).split(f"{section}\n{'-' * len(section)}\n")[1].split("\n\n")[0]
    return [(name, " ".join(kind.split())) for name, kind in re.findall(r"(?m)^(\w+) : (.*)", text)]


@each(CLASSES)
def test_the_docstring_has_the_parameters_in_order_with_their_ranges_and_defaults(cls):
    expected = [
        (name, f"{rules_of(cls)[name].text}, default={parameter.default!r}".replace("'", '"'))
        for name, parameter in inspect.signature(cls).parameters.items()
    ]
    assert documented(cls, "Parameters") == expected


@each(PUBLIC)
def test_the_constructor_and_fit_are_written_in_the_estimators_own_class(cls):
    source = inspect.getsource(cls)
    assert "def __init__(" in source
    assert "def fit(" in source
    with pytest.raises(TypeError, match=rf"{cls.__name__}\.fit\(\) missing"):
        cls().fit()
    assert sum(base.__module__.startswith("skensemble") for base in cls.__mro__[1:]) <= 2


def test_jedi_offers_the_parameters_and_nothing_else():
    script = jedi.Script(
        "from skensemble import NewtonBoost\nNewtonBoost(",
        project=jedi.Project(ROOT),
        environment=jedi.InterpreterEnvironment(),
    )
    (signature,) = script.get_signatures()
    assert [p.name for p in signature.params] == list(inspect.signature(ske.NewtonBoost).parameters)
    assert "learning_rate :" in signature.docstring()


def test_pyright_accepts_the_readme_and_catches_mistakes(tmp_path):
    blocks = re.findall(
        r"code-block:: python\n\n((?:   .*\n|\n)+)", (ROOT / "README.rst").read_text()
    )
    right = [line[3:] for line in "".join(blocks).splitlines()] + [
        "import skensemble as ske",
        "ske.KFoldStacker([('forest', ske.RandomForestOOB(200, max_features=0.5))], cv=3)",
        "ske.NewtonBoostRegressor(loss=ske.losses.Huber(), monotonic_cst={'age': 1})",
        "ske.NewtonBoost(categorical_features=['zip']).fit(X, y).n_estimators_ + 1",
    ]
    wrong = ["NewtonBoost(max_dept=3)", "NewtonBoost(preset='plane')", "NewtonBoost(gamma='0')"]
    (tmp_path / "program.py").write_text("\n".join(right + wrong))
    settings = {"typeCheckingMode": "basic", "extraPaths": [str(ROOT)]}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    command = [sys.executable, "-m", "basedpyright", "--outputjson", "--pythonpath", sys.executable]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    errors = [d for d in json.loads(done.stdout)["generalDiagnostics"] if d["severity"] == "error"]
    lines = {error["range"]["start"]["line"] - len(right) for error in errors}
    assert lines == set(range(len(wrong))), [error["message"] for error in errors]


class Shallow(ske.NewtonBoost):
    def __init__(self, depth=2, random_state=0):
        super().__init__(max_depth=depth, n_estimators=5, random_state=random_state)
        self.depth, self._note = depth, "kept"


def test_a_subclass_with_other_parameters_fits_and_pickles():
    X, y = numbers(ske.NewtonBoost)
    model = pickle.loads(pickle.dumps(clone(Shallow(depth=3)).fit(X, y)))
    expected = ske.NewtonBoost(max_depth=3, n_estimators=5, random_state=0).fit(X, y)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert (type(model), model.depth, model._note) == (Shallow, 3, "kept")
