"""Make many independent runs through joblib or Dask, keeping each result as soon as it arrives."""

import hashlib
import json
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from pessopt.clock import interrupted, stoppable
from pessopt.errors import InputError, require
from pessopt.files import FilePath, check_outputs, write_text
from pessopt.progress import progress

Settings = Mapping[str, Any]  # of JSON values
Record = dict[str, Any]
_Results = Generator[tuple[int, Record | None], None, None]

_FIRST_RELEASE = "0.1.0"  # its runs do not name their release


@dataclass(frozen=True)
class Run:
    settings: Settings  # what the run is known by
    measure: Callable[[Settings], Record]
    resumable: bool = (
        True  # False where the settings cannot tell whether an earlier run still holds
    )


@dataclass(frozen=True)
class Finished:
    records: list[Record]  # each run's settings, in order, with its measurements or an "error"
    resumed: int
    interrupted: bool


def prepare_folder(
    folder: FilePath, outputs: Mapping[str, FilePath | None], inputs: Sequence[object] = ()
) -> None:
    """Create the folder of an experiment, and check the files that it is to get."""
    runs = Path(folder, "runs")
    try:
        runs.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {runs}: {error.strerror}; change `out`") from error
    check_outputs({"`out`'s runs": runs / "any.json", **outputs}, inputs)


def saved_records(folder: FilePath) -> list[Record]:
    """Every run that the folder holds, from any grid and any release."""
    records = map(_saved, sorted(Path(folder, "runs").glob("*.json")))
    return [{"release": _FIRST_RELEASE, **record} for record in records if record is not None]


@stoppable()
def run_all(
    runs: Sequence[Run], folder: FilePath, jobs: int | None = None, scheduler: str | None = None
) -> Finished:
    """Make the runs that `folder` does not hold yet. A refused run is tried again next time.

    Only this process writes, so workers need not share its disk.
    """
    require(jobs != 0, "`jobs` is 0; give 1 or more, or -1 for one on each core")
    prepare_folder(folder, {})
    release = metadata.version("pessopt")
    paths = [Path(folder, "runs", _file_name(run.settings, release)) for run in runs]
    records = [
        _saved(path) if run.resumable else None for run, path in zip(runs, paths, strict=True)
    ]
    missing = [position for position, record in enumerate(records) if record is None]
    done = 0
    work = [(position, runs[position]) for position in missing]
    with (
        closing(_on_dask(work, scheduler) if scheduler else _on_joblib(work, jobs)) as results,
        progress("Running", len(missing)) as task,
        suppress(KeyboardInterrupt),  # a second Ctrl-C, or a worker's: what is done still counts
    ):
        for position, record in results:
            if record is None:
                break
            records[position] = record = record | {"release": release}
            if "error" not in record and runs[position].resumable:
                write_text(paths[position], json.dumps(record))
            done += 1
            task.update(done, f"{done} of {len(missing)} runs")
            if interrupted():
                break
    found = [record for record in records if record is not None]
    return Finished(found, len(runs) - len(missing), interrupted=done < len(missing))


@stoppable()
def _make(position: int, run: Run) -> tuple[int, Record | None]:
    """A run that Ctrl-C cut short gives nothing, since its answer is not the one asked for."""
    with progress("run"):  # never updated: it keeps a worker from drawing bars of its own
        try:
            measured = run.measure(run.settings)
        except InputError as error:
            measured = {"error": str(error)}
    return position, None if interrupted() else {**run.settings, **measured}


def _file_name(settings: Settings, release: str) -> str:
    """Another release may answer differently, so it starts afresh."""
    key = json.dumps([release, settings], sort_keys=True)
    return hashlib.sha256(key.encode()).hexdigest()[:24] + ".json"


def _saved(path: Path) -> Record | None:
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) else None


def _on_joblib(work: Sequence[tuple[int, Run]], jobs: int | None) -> _Results:
    parallel = Parallel(jobs, return_as="generator_unordered", batch_size=1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="joblib")  # of the runs that Ctrl-C abandons
        yield from parallel(delayed(_make)(*each) for each in work)


def _on_dask(work: Sequence[tuple[int, Run]], scheduler: str) -> _Results:
    """Not through joblib, which would keep the runs here if the cluster had only one thread."""
    try:
        from distributed import Client, as_completed

        client = Client(scheduler)
    except ImportError as error:
        raise InputError("Dask is missing; run pip install 'dask[distributed]'") from error
    except (OSError, ValueError) as error:
        raise InputError(f"`scheduler={scheduler!r}`: {error}; give a Dask address") from error
    with client:
        futures = [client.submit(_make, *each, pure=False, priority=-each[0]) for each in work]
        yield from (future.result() for future in as_completed(futures))
