"""Writing files without losing one: neither an input, nor half of an output."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pessopt.errors import InputError, require

FilePath = str | os.PathLike[str]


def check_outputs(outputs: Mapping[str, FilePath | None], inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file.

    `outputs` is keyed by what a message should call each one. Inputs that are no paths are ignored.
    """
    taken = [("an input", Path(given)) for given in inputs if isinstance(given, str | os.PathLike)]
    taken = [(role, path) for role, path in taken if os.path.exists(path)]
    for name, output in outputs.items():
        if output is None:
            continue
        require_writable(output)
        if _is_stream(Path(output)):
            continue
        for role, other in taken:
            require(
                not _overlaps(Path(output), other),
                f"{name} would overwrite {other}, which is {role}; give {name} another path",
            )
        taken.append((f"also {name}", Path(output)))


def _overlaps(output: Path, other: Path) -> bool:
    """Whether they are one file under any names, or `output` is a file of the folder `other`."""
    if not (output.exists() and other.exists()):
        return output.resolve() == other.resolve()
    return output.samefile(other) or other.resolve() in output.resolve().parents


def _is_stream(path: Path) -> bool:
    """A device or a pipe is written through, since renaming would put a file in its place."""
    return path.exists() and not path.is_file()


@contextmanager
def _explained(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"cannot write {target}: {cause}; choose another path") from error


def require_writable(path: FilePath) -> None:
    target = Path(path)
    with _explained(target):
        require(not target.is_dir(), f"{target} is a folder; give a file name")
        require(
            not target.exists() or os.access(target, os.W_OK),
            f"{target} is read-only; choose another path",
        )
        if not _is_stream(target):
            folder = Path(os.path.realpath(target)).parent
            require(folder.is_dir(), f"cannot write {target}: create {folder} first")
            tempfile.TemporaryDirectory(dir=folder, prefix=".pessopt-").cleanup()


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces `path` if the block succeeds.

    A link is followed, and a file that is replaced keeps its permissions.
    """
    target = Path(path)
    require_writable(target)
    stream, real = _is_stream(target), target.resolve()
    beside = None if stream else real.parent
    with _explained(target), tempfile.TemporaryDirectory(dir=beside, prefix=".pessopt-") as folder:
        scratch = Path(folder, target.name)
        yield scratch
        if stream:
            target.write_bytes(scratch.read_bytes())
            return
        if real.exists():
            shutil.copymode(real, scratch)
        scratch.replace(real)


def write_text(path: FilePath, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
