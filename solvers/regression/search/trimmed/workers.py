"""A stack of nodes, worked off depth first, in slices, by several workers.

The number of workers and the work in a slice are fixed, and workers meet only between slices. The
course of a search therefore does not depend on how many threads run them.
"""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.regression.search.trimmed.nodes import (
    CUTOFF,
    FOUND,
    LEAST,
    NODES,
    QUOTA,
    SHARE,
    TALLY,
    WORK,
)

Space = TypeVar("Space")

WORKERS = 8
_FIRST_SLICE, _LONGEST_SLICE = 2e6, 1e7


@dataclass(eq=False)
class Worker(Generic[Space]):
    stack: Array
    frames: Array  # what its nodes share
    space: Space  # working arrays, which keep nothing between slices
    top: int = 0

    @property
    def share(self) -> float:
        return float(self.stack[: self.top, SHARE].sum())


class Workers(Generic[Space]):
    """Calls `run` with a worker and a tally. It moves the worker's top, and returns what it found.

    One step of `run` pushes at most `headroom` nodes. No worker is added once the stacks take
    half of `memory`, and MemoryError is raised when the open nodes take all of it.
    """

    def __init__(
        self,
        run: Callable[[Worker[Space], Array], Array],
        first: Worker[Space],
        new_space: Callable[[], Space],
        headroom: int,
        memory: float,
    ) -> None:
        self._run, self._new_space, self._headroom, self._memory = run, new_space, headroom, memory
        self._workers = [first]
        self.work, self.nodes, self.least = 0.0, 0, np.inf

    @property
    def open(self) -> bool:
        return any(worker.top for worker in self._workers)

    @property
    def share(self) -> float:
        return sum(worker.share for worker in self._workers)

    def add(self, nodes: Array) -> None:
        self._add(self._workers[0], nodes)

    def fork(self) -> Self:
        """A copy with the same open nodes and no work done. The two must take turns."""
        twin = copy.copy(self)
        twin.work, twin.nodes, twin.least = 0.0, 0, np.inf
        twin._workers = [
            replace(worker, stack=worker.stack[: worker.top].copy(), frames=worker.frames.copy())
            for worker in self._workers
        ]
        return twin

    def advance(self, cutoff: float, threads: int) -> Array:
        """Give each worker one slice; return what they report."""
        quota = min(max(_FIRST_SLICE, self.work / 16), _LONGEST_SLICE)

        def run(worker: Worker[Space]) -> tuple[Array, Array]:
            tally = np.zeros(TALLY)
            tally[CUTOFF], tally[LEAST], tally[QUOTA] = cutoff, np.inf, quota
            self._add(worker, worker.stack[:0])
            return self._run(worker, tally)[: int(tally[FOUND])], tally

        if self.work > _FIRST_SLICE * WORKERS / 2:
            self._share_out()
        busy = [worker for worker in self._workers if worker.top]
        if sum(worker.stack[: worker.top].nbytes for worker in busy) > self._memory:
            raise MemoryError
        if min(threads, len(busy)) > 1:  # threads live for one slice, so a fork never lacks them
            with ThreadPoolExecutor(threads) as pool:
                results = list(pool.map(run, busy))
        else:
            results = list(map(run, busy))
        for _, tally in results:
            self.work += tally[WORK]
            self.nodes += int(tally[NODES])
            self.least = min(self.least, tally[LEAST])
        return np.concatenate([found for found, _ in results])

    def _add(self, worker: Worker[Space], nodes: Array) -> None:
        top = worker.top + len(nodes)
        if top + self._headroom + 32 > len(worker.stack):
            stack = np.empty((2 * top + self._headroom + 64, worker.stack.shape[1]))
            stack[: worker.top] = worker.stack[: worker.top]
            worker.stack = stack
        worker.stack[worker.top : top] = nodes
        worker.top = top

    def _share_out(self) -> None:
        """Idle workers take every other node of the busiest."""
        workers = self._workers
        for _ in range(WORKERS - sum(worker.top > 0 for worker in workers)):
            donor = max(workers, key=lambda worker: (worker.top > 1, worker.share, worker.top))
            idle = next((worker for worker in workers if worker.top == 0), None)
            crowded = (len(workers) + 1) * donor.stack.nbytes > self._memory / 2
            if donor.top < 2 or (idle is None and crowded):
                return
            if idle is None:
                idle = Worker(donor.stack[:0], donor.frames, self._new_space())
                workers.append(idle)
            nodes, donor.top = donor.stack[: donor.top].copy(), 0
            idle.frames = donor.frames.copy()
            self._add(idle, nodes[::2])
            self._add(donor, nodes[1::2])
