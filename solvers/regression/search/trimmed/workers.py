"""A stack of nodes, worked off depth first, in slices, by several workers.

The number of workers and the work in a slice are fixed, and workers meet only between slices. The
course of a search therefore does not depend on how many threads run them.
"""

import copy
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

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


class Workers(ABC, Generic[Space]):
    """One step of a worker pushes at most `headroom` nodes.

    No worker is added once the stacks take half of `memory`, and MemoryError is raised when the
    open nodes take all of it.
    """

    def __init__(self, first: Worker[Space], headroom: int, memory: float) -> None:
        self._headroom, self._memory = headroom, memory
        self._workers = [first]
        self.work, self.nodes, self.least = 0.0, 0, np.inf

    @abstractmethod
    def _run(self, worker: Worker[Space], tally: Array) -> Array:
        """Move the worker's top, and return what it found."""

    @property
    def open(self) -> bool:
        return any(worker.top for worker in self._workers)

    @property
    def done(self) -> float:
        return min(1.0, max(0.0, 1 - sum(worker.share for worker in self._workers)))

    def run_slice(self, cutoff: float, threads: int) -> Array:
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
                idle = Worker(donor.stack[:0], donor.frames, copy.deepcopy(donor.space))
                workers.append(idle)
            nodes, donor.top = donor.stack[: donor.top].copy(), 0
            idle.frames = donor.frames.copy()
            self._add(idle, nodes[::2])
            self._add(donor, nodes[1::2])
