"""A stack of nodes, worked off in slices by several lanes.

The number of lanes and the work in a slice are fixed, and lanes meet only between slices. The
course of a search therefore does not depend on how many threads run them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.regression.search.design import Design
from pessopt.solvers.regression.search.nodes import (
    CUTOFF,
    FLOOR,
    FOUND,
    NODES,
    QUOTA,
    SHARE,
    TALLY,
    WORK,
    Scratch,
    scratch,
)
from pessopt.solvers.regression.search.prover import headroom, widest

Kernel = Callable[[Design, Array, int, Array, Array, Scratch, Any], int]
Mapper = Callable[[Callable[["Lane"], Array], list["Lane"]], Iterable[Array]]

LANES = 8


@dataclass(eq=False)
class Lane:
    stack: Array
    found: Array
    work: Scratch
    top: int = 0

    def add(self, nodes: Array) -> None:
        needed = self.top + len(nodes) + headroom(self.work)
        if needed + 32 > len(self.stack):
            stack = np.empty((needed + 64 + self.top, self.stack.shape[1]))
            stack[: self.top] = self.stack[: self.top]
            self.stack = stack
        self.stack[self.top : self.top + len(nodes)] = nodes
        self.top += len(nodes)

    @property
    def share(self) -> float:
        return float(self.stack[: self.top, SHARE].sum())


class Lanes:
    """Runs `kernel`, whose last argument is `extra`, and which reports rows of shape `found`."""

    def __init__(
        self, kernel: Kernel, design: Design, extra: object, nodes: Array, found: tuple[int, int]
    ) -> None:
        self._kernel, self._design, self._extra = kernel, design, extra
        self._width, self._found = nodes.shape[1], found
        self._lanes: list[Lane] = []
        self.work, self.nodes, self.floor = 0.0, 0, np.inf
        self._idle_lane().add(nodes)

    @property
    def open(self) -> bool:
        return any(lane.top for lane in self._lanes)

    @property
    def share(self) -> float:
        return sum(lane.share for lane in self._lanes)

    def add(self, nodes: Array) -> None:
        self._lanes[0].add(nodes)

    def advance(self, cutoff: float, quota: float, mapper: Mapper) -> Array:
        """Give each lane one slice; return what they report."""

        def run(lane: Lane) -> Array:
            tally = np.zeros(TALLY)
            tally[CUTOFF], tally[FLOOR], tally[QUOTA] = cutoff, np.inf, quota
            lane.top = self._kernel(
                self._design, lane.stack, lane.top, tally, lane.found, lane.work, self._extra
            )
            return tally

        if self.work > 0:
            self._share_out()
        busy = [lane for lane in self._lanes if lane.top]
        reports = []
        for lane, tally in zip(busy, list((mapper if busy[1:] else map)(run, busy)), strict=True):
            self.work += tally[WORK]
            self.nodes += int(tally[NODES])
            self.floor = min(self.floor, tally[FLOOR])
            reports.append(lane.found[: int(tally[FOUND])])
            lane.add(lane.stack[:0])
        return np.concatenate(reports)

    def _share_out(self) -> None:
        """Idle lanes take every other node of the busiest."""
        for _ in range(LANES - sum(lane.top > 0 for lane in self._lanes)):
            donor = max(self._lanes, key=lambda lane: (lane.top > 1, lane.share, lane.top))
            if donor.top < 2:
                return
            nodes = donor.stack[: donor.top].copy()
            self._idle_lane().add(nodes[::2])
            donor.top = 0
            donor.add(nodes[1::2])

    def _idle_lane(self) -> Lane:
        for lane in self._lanes:
            if lane.top == 0:
                return lane
        work = scratch(widest(self._design) + 1, self._design.columns.shape[1])
        self._lanes.append(Lane(np.empty((0, self._width)), np.empty(self._found), work))
        return self._lanes[-1]
