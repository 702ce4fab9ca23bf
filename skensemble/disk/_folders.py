"""The files in a folder, and the columns that subfolders named ``column=value`` give them."""

import contextlib
import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote

#: A file, and its value in each column of folders. None is missing.
File = tuple[Path, dict[str, str | None]]

_MISSING = "__HIVE_DEFAULT_PARTITION__"


def files_in(path: Path) -> list[File]:
    if not path.is_dir():
        path.stat()
        return [(path, {})]
    found: dict[Path, Path] = {}  # By its real path, so that a file with links to it counts once.
    for folder, subfolders, names in os.walk(path, onerror=_fail, followlinks=True):
        subfolders[:] = sorted(filter(_is_data, subfolders))
        for name in sorted(filter(_is_data, names)):
            found.setdefault(Path(folder, name).resolve(), Path(folder, name))
    if not found:
        raise ValueError(f"There are no Parquet files in {path}.")
    return [(file, _keys(file.parent.relative_to(path))) for file in found.values()]


def _fail(error: OSError) -> None:
    raise error


def _is_data(name: str) -> bool:
    return not name.startswith((".", "_"))


def _keys(folder: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in folder.parts if "=" in part)
    return {unquote(name): None if text == _MISSING else unquote(text) for name, text in pairs}


def as_value(text: Any) -> Any:
    """Read a folder's value as a target or a weight. As a feature it stays a level."""
    if text in ("true", "false"):
        return text == "true"
    for kind in (int, float):
        with contextlib.suppress(TypeError, ValueError):
            return kind(text)
    return text
