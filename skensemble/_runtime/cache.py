"""The disk cache of compiled code: a file for each function, signature and processor.

A file's name says all that its content depends on, so there is no index for two processes to
disagree about. Files appear whole or not at all, and one that is damaged later counts as absent.
"""

import contextlib
import functools
import hashlib
import os
import re
import uuid
from pathlib import Path

from platformdirs import user_cache_path

_PACKAGE = Path(__file__).parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folders() -> list[Path]:
    """All are read. The first that can be written to gets new files."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "skensemble")]
    return [_PACKAGE / "__pycache__", user_cache_path("skensemble")]


def _file_name(name: str, key: str) -> str:
    return f"{name}.{hashlib.sha256(key.encode()).hexdigest()[:24]}.kernel"


@functools.cache
def source_digest(module: str) -> bytes:
    """Hash a module's source and, in turn, those of the package's modules that it imports."""
    source = (_PACKAGE.parent / f"{module.replace('.', '/')}.py").read_bytes()
    imported = re.findall(rb"^from (skensemble\.\S+) import", source, re.MULTILINE)
    return hashlib.sha256(source + b"".join(source_digest(m.decode()) for m in imported)).digest()


def read_file(name: str, key: str) -> bytes | None:
    for folder in folders():
        with contextlib.suppress(OSError):
            stored = (folder / _file_name(name, key)).read_bytes()
            checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(content).digest():
                return content
    return None


def write_file(name: str, key: str, content: bytes) -> None:
    """Without a folder to write to, or room in it, the next process compiles again."""
    if folder := writable_folder():
        draft = folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(folder / _file_name(name, key))
        except OSError:
            draft.unlink(missing_ok=True)


def writable_folder() -> Path | None:
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None
