import re

import skensemble

project = "skensemble"
version = release = skensemble.__version__
extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
html_theme = "furo"
html_show_copyright = False

autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "download_all_examples": False,
    "write_computation_times": False,
    "within_subsection_order": "FileNameSortKey",
}


def drop_foreign_links(app, what, name, obj, options, lines):
    """Inherited docstrings link to labels in scikit-learn's manual."""
    lines[:] = [re.sub(r":ref:`(.*?) <.*?>`", r"\1", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", drop_foreign_links)
