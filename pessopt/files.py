"""Writing files without ever leaving half of one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pessopt.errors import InputError, require

FilePath = str | os.PathLike[str]


def require_writable(path: FilePath) -> None:
    """Refuse a bad destination before long work starts."""
    target = Path(path)
    require(not target.is_dir(), f"{target} is a folder; give a file name")
    require(target.parent.is_dir(), f"cannot write {target}: create {target.parent} first")


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces `path` if the block succeeds."""
    target = Path(path)
    require_writable(target)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".pessopt-") as folder:
            scratch = Path(folder, target.name)
            yield scratch
            scratch.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}; choose another path") from error


def write_text(path: FilePath, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
