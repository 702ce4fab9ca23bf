"""Model files: skops archives, whose loading runs no code but that of trusted types."""

import importlib
import json
import os
import pkgutil
import shutil
import uuid
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from sklearn import model_selection

from skensemble._model.serialisation import FORMAT, check_format
from skensemble._runtime.public_names import public_module
from skensemble.io._plain import with_plain_parameters

# Our public classes and functions, and plain data that skops does not trust by itself.
_PUBLIC = ("skensemble", "skensemble.losses", "skensemble.distributions")
_DATA = ("numpy.dtype",)
# These hold only their settings.
_SPLITTERS = [own for own in vars(model_selection).values() if hasattr(own, "get_n_splits")]


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to a file, which is either replaced whole or left as it was.

    Parameters
    ----------
    model : estimator
        Any of ours, or a `Pipeline` or search that holds one.
    path : str or path
        The file to write.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skensemble import RandomForestOOB, io
    >>> model = RandomForestOOB(random_state=0).fit([[0], [1]] * 9, ["low", "high"] * 9)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     io.save(model, pathlib.Path(folder, "model.skops"))
    ...     io.load(pathlib.Path(folder, "model.skops")).predict([[1]]).tolist()
    ['high']
    """
    import skops.io  # Importing it takes a second, which only those who save should pay.

    target = Path(path).resolve()
    # Not through `tempfile`, whose files and folders only their owner may read.
    draft = target.with_name(f".saving-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            content = {"skensemble": FORMAT, "model": with_plain_parameters(model)}
            skops.io.dump(content, file, compression=ZIP_DEFLATED, compresslevel=1)
            file.flush()
            os.fsync(file.fileno())
        for name in skops.io.get_untrusted_types(file=draft):
            _check_findable(name)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _check_findable(name: str) -> None:
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        raise ValueError(
            f"The model holds {name}, which could not be found again on loading. Define it at the "
            "top level of a module. Nothing was written."
        ) from None


def load(path: str | os.PathLike[str], trusted: Iterable[Any] = ()) -> Any:
    """Read a model that `save` wrote, in this or any earlier version.

    Parameters
    ----------
    path : str or path
        The file to read.
    trusted : list of classes, functions or their full names
        What else the file may hold, such as your own loss or another library's model. Trusting a
        type lets the file run that type's code on loading.

    Returns
    -------
    estimator
    """
    import skops.io

    data = Path(path).read_bytes()
    allowed = {*_DATA, *map(_full_name, [*_SPLITTERS, *trusted])}
    for module in map(importlib.import_module, _PUBLIC):
        allowed |= {
            f"{module.__name__}.{name}"
            for name in module.__all__
            if callable(getattr(module, name))
        }
    try:
        data = _mended(data)
        needed = skops.io.get_untrusted_types(data=data)
        unknown = sorted(set(needed) - allowed)
        content = {} if unknown else skops.io.loads(data, trusted=needed)
    except Exception as error:
        raise ValueError(
            f"Cannot load {path}, which is cut short, damaged or too new: {error}"
        ) from error
    if unknown:
        raise ValueError(
            f"{path} holds types that are not trusted by default. If you trust where it came from, "
            f"call load(path, trusted={unknown})."
        )
    if not isinstance(content, dict) or content.keys() != {"skensemble", "model"}:
        raise ValueError(f"{path} was not written by skensemble.io.save.")
    check_format(content["skensemble"])
    return content["model"]


def _mended(data: bytes) -> bytes:
    """Name our classes by where they are public, as the files that define them may have moved.

    Also, skops writes a dict's key False as "false", and reads that back with `bool`, as True.
    """

    def respell(node: dict[str, Any]) -> dict[str, Any]:
        if "__loader__" in node:
            node["__module__"] = public_module(node["__module__"])
        if node.get("__loader__") == "DictNode":
            types = (kind["__class__"] for kind in node["key_types"]["content"])
            node["content"] = {
                "" if (key, kind) == ("false", "bool") else key: value
                for (key, value), kind in zip(node["content"].items(), types)
            }
        return node

    with ZipFile(BytesIO(data)) as old, ZipFile(mended := BytesIO(), "w") as new:
        schema = json.loads(old.read("schema.json"), object_hook=respell)
        new.writestr("schema.json", json.dumps(schema))
        for name in set(old.namelist()) - {"schema.json"}:
            new.writestr(name, old.read(name))
    return mended.getvalue()


def _full_name(item: Any) -> str:
    return item if isinstance(item, str) else f"{item.__module__}.{item.__name__}"
