"""Timing us and a peer side by side."""

import gc
import math
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Run(Generic[Answer]):
    answer: Answer
    seconds: float
    megabytes: float  # peak resident memory above the level at the start


@dataclass(frozen=True)
class Comparison:
    """One case. Rows with the same `work` and `peer` share a geometric mean."""

    work: str
    case: str
    seconds: float
    megabytes: float | None = None
    peer: str | None = None  # None: a figure of our own, such as reach or scaling
    peer_seconds: float | None = None  # a time-out counts as its limit
    peer_megabytes: float | None = None
    peer_timed_out: bool = False
    agree: bool = True  # False fails the run
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return None if self.peer_seconds is None else self.peer_seconds / self.seconds


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def measure(work: Callable[[], Answer], repeat_under: float = 0.2) -> Run[Answer]:
    """Wall time and peak memory. Quick work repeats for `repeat_under` seconds, for a median."""
    gc.collect()
    levels, done = [_resident_megabytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            levels.append(_resident_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    times: list[float] = []
    try:
        while not times or sum(times) < repeat_under:
            started = time.perf_counter()
            answer = work()
            times.append(time.perf_counter() - started)
    finally:
        done.set()
    peak = max(*levels, _resident_megabytes())
    return Run(answer, sorted(times)[len(times) // 2], peak - levels[0])


def measure_command(arguments: Sequence[str]) -> Run[str]:
    """A whole `pessopt` process, start-up included: its output, wall time and peak memory."""
    program = (
        "import atexit, sys; from pessopt.cli import main; "
        "atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr)); main()"
    )
    started = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True
    )
    seconds = time.perf_counter() - started
    kilobytes = int(process.stderr.rpartition("VmHWM:")[2].split()[0])
    return Run(process.stdout, seconds, kilobytes / 1e3)


def versus(
    work: str, case: str, ours: Run[object], peer: str, theirs: Run[object], **facts
) -> Comparison:
    return Comparison(
        work, case, ours.seconds, ours.megabytes, peer, theirs.seconds, theirs.megabytes, **facts
    )


def geometric_mean(values: Sequence[float]) -> float:
    return math.exp(sum(map(math.log, values)) / len(values))
