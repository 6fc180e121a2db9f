"""Run many independent cases through joblib, keeping each result as soon as it arrives."""

import hashlib
import json
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

from joblib import Parallel, delayed

from pessopt.errors import InputError
from pessopt.files import FilePath, write_text
from pessopt.progress import progress

Case = Mapping[str, Any]  # of JSON values
Row = dict[str, Any]


@dataclass(frozen=True)
class Runs:
    rows: list[Row]  # each case that ran, in order, with its measurements or an "error"
    resumed: int
    interrupted: bool


class _Stopped(BaseException):
    """Ctrl-C. A learner would catch KeyboardInterrupt, and its half-done answer would be kept."""


@contextmanager
def _stopping_on_ctrl_c() -> Iterator[None]:
    def stop(*_: object) -> NoReturn:
        raise _Stopped

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _file_name(case: Case, version: str) -> str:
    """Another release may answer differently, so it starts afresh."""
    key = json.dumps([version, case], sort_keys=True)
    return hashlib.sha256(key.encode()).hexdigest()[:24] + ".json"


def _saved(path: Path) -> Row | None:
    try:
        row = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    return row if isinstance(row, dict) else None


def _run(measure: Callable[[Case], Row], position: int, case: Case) -> tuple[int, Row]:
    with progress("run"):  # never updated: it keeps a worker from drawing bars of its own
        try:
            return position, {**case, **measure(case)}
        except InputError as error:
            return position, {**case, "error": str(error)}


def run_cases(
    measure: Callable[[Case], Row], cases: Sequence[Case], folder: FilePath, jobs: int | None = None
) -> Runs:
    """Measure the cases that `folder` does not hold yet. A refused case is tried again next time.

    Only this process writes, so workers need not share its disk.
    """
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {folder}: {error.strerror}; change `out`") from error
    version = metadata.version("pessopt")
    paths = [Path(folder, _file_name(case, version)) for case in cases]
    rows = [_saved(path) for path in paths]
    missing = [position for position, row in enumerate(rows) if row is None]
    parallel = Parallel(jobs, return_as="generator_unordered", batch_size=1)
    interrupted = False
    try:
        with _stopping_on_ctrl_c(), progress("Sweeping", len(missing)) as task:
            results = parallel(delayed(_run)(measure, i, cases[i]) for i in missing)
            for done, (position, row) in enumerate(results, 1):
                if "error" not in row:
                    write_text(paths[position], json.dumps(row))
                rows[position] = row
                task.update(done, f"{done} of {len(missing)} runs")
    except (_Stopped, KeyboardInterrupt):
        interrupted = True
    return Runs([row for row in rows if row is not None], len(cases) - len(missing), interrupted)
